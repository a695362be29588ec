"""What the reader of a fit should be told, and why any of its figures is null."""

from collections.abc import Iterator, Sequence

from glmengine.design.blocks import Data
from glmengine.errors import Notice
from glmengine.inference.statistics import is_perfect
from glmengine.model import Model
from glmengine.solvers.problem import Point
from glmengine.spec import Plan


def notices(model: Model, plan: Plan, data: Data, point: Point) -> Iterator[Notice]:
    statistics, family = model.statistics, point.problem.likelihood.family
    if data.n_dropped:
        rows = "1 row was" if data.n_dropped == 1 else f"{data.n_dropped} rows were"
        yield Notice("rows_dropped", f"{rows} left out for missing values in {_listed(data.incomplete)}.")
    for power in plan.formula.idle_powers:
        yield Notice(
            "power_ignored", f"In a formula ^ crosses terms, so {power} adds nothing. For a power, write I({power})."
        )
    for variable in model.encoding.variables:
        if variable.levels is not None and len(variable.levels) == 1:
            yield Notice("single_level", f"{variable.text} has one level in the rows used, so it has no contrast.")
    if model.aliasing or model.divergence:
        yield from _without_estimates(model)
    if point.on_boundary:
        yield Notice(
            "boundary",
            "The maximum lies on the edge of the mean's range. The estimates are the constrained maximum, "
            "but the usual theory for standard errors, tests and intervals does not hold there.",
        )
    if family.name != plan.family.name:
        yield Notice(
            "theta_unbounded",
            "The counts vary no more than a Poisson's, so theta runs to infinity and is null. This is the Poisson fit.",
        )
    if is_perfect(point):
        errors = " Nothing is left to measure error by, so there are no tests." * family.estimates_dispersion
        yield Notice("perfect_fit", f"The model reproduces every response exactly.{errors}")
    elif statistics.dispersion is None:
        yield Notice("no_dispersion", "The dispersion cannot be estimated from these rows, so there are no tests.")
    if statistics.log_likelihood is None:
        yield Notice("no_likelihood", f"There is no log-likelihood, AIC or BIC, because {_why_no_likelihood(model)}.")
    if statistics.null_deviance is None:
        yield Notice(
            "no_null_model", "Without the terms no valid mean fits the responses, so there is no null deviance."
        )


def _without_estimates(model: Model) -> Iterator[Notice]:
    coefficients = model.coefficients()
    if aliased := [c.name for c in coefficients if c.status == "aliased"]:
        yield Notice("aliased", f"These columns depend on earlier ones, and have no estimate: {_listed(aliased)}.")
    if infinite := [c.name for c in coefficients if c.status == "infinite"]:
        yield Notice(
            "separation",
            f"Some rows are predicted exactly, so these coefficients are infinite: {_listed(infinite)}. "
            "The others hold their limits. For finite estimates, merge levels or use method 'firth'.",
        )


def _why_no_likelihood(model: Model) -> str:
    family = model.likelihood.family
    if not family.has_likelihood:
        return f"the {family.name} family gives only a mean and a variance"
    if model.spec.sampling_weights:
        return "sampling weights do not give one"
    return "the fit is exact" if family.estimates_dispersion else "the counts are not whole numbers"


def _listed(names: Sequence[str], most: int = 10) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most} more" * (len(names) > most)
