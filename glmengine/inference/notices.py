"""What the reader of a fit should be told, and why any of its figures is null."""

from collections.abc import Iterator, Sequence

from glmengine.design.blocks import Data
from glmengine.errors import Notice
from glmengine.inference.statistics import is_perfect
from glmengine.model import Model
from glmengine.solvers.problem import Point
from glmengine.solvers.shrinkage import MOST_TRACED, Shrinkage
from glmengine.solvers.variance_power import POWER_LIMITS
from glmengine.spec import Penalty, Plan, allows

_FEW_CLUSTERS = 20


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
        yield from _without_estimates(model, plan)
    if model.profile is not None:
        yield from _without_limits(model)
    if model.shrinkage:
        yield from _penalised(model.shrinkage)
    if statistics.n_clusters is not None and statistics.n_clusters < _FEW_CLUSTERS:
        yield Notice(
            "few_clusters",
            f"With only {statistics.n_clusters} clusters, the standard errors tend to be too small.",
        )
    if plan.family.unknown_option == "variance_power" and statistics.variance_power in POWER_LIMITS:
        yield Notice(
            "power_at_limit",
            f"The likelihood was still rising at a variance_power of {statistics.variance_power}, where the search "
            "ends. This is the fit at that power; another family may suit these responses better.",
        )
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
        message = "The model reproduces every response exactly."
        if family.estimates_dispersion:
            message += " Nothing is left to measure error by, so there are no tests."
        yield Notice("perfect_fit", message)
    elif statistics.dispersion is None:
        yield Notice("no_dispersion", "The dispersion cannot be estimated from these rows, so there are no tests.")
    if statistics.log_likelihood is None:
        yield Notice("no_likelihood", f"There is no log-likelihood, AIC or BIC, because {_why_no_likelihood(model)}.")
    if statistics.null_deviance is None:
        yield Notice(
            "no_null_model", "Without the terms no valid mean fits the responses, so there is no null deviance."
        )


def separation_cures(plan: Plan) -> list[str]:
    """The ways to finite estimates that this request could take."""
    cures = {"method 'firth'": allows(plan, method="firth"), "a penalty": allows(plan, penalty=Penalty())}
    return [cure for cure, allowed in cures.items() if allowed]


def _without_estimates(model: Model, plan: Plan) -> Iterator[Notice]:
    coefficients = model.coefficients()
    if aliased := [c.name for c in coefficients if c.status == "aliased"]:
        yield Notice("aliased", f"These columns depend on earlier ones, and have no estimate: {_listed(aliased)}.")
    if infinite := [c.name for c in coefficients if c.status == "infinite"]:
        cures = ["merge levels", *separation_cures(plan)]
        yield Notice(
            "separation",
            f"Some rows are predicted exactly, so these coefficients are infinite: {_listed(infinite)}. "
            f"The others hold their limits. For finite estimates, {' or use '.join(cures)}.",
        )


def _without_limits(model: Model) -> Iterator[Notice]:
    if names := [c.name for c in model.coefficients() if c.status == "estimated" and None in (c.lower, c.upper)]:
        yield Notice(
            "profile_unbounded",
            f"No value was found that the likelihood rules out on one side, so that limit is null: {_listed(names)}.",
        )


def _penalised(shrinkage: Shrinkage) -> Iterator[Notice]:
    yield Notice(
        "penalised",
        "A penalty biases the estimates toward zero, so they and their predictions have no standard errors, "
        "tests or intervals.",
    )
    if not (path := shrinkage.path):
        return
    if shrinkage.strength_min == path[-1].strength:
        yield Notice("weakest_penalty", "The weakest penalty tried predicted best, so the data may need none.")
    if any(step.cv_deviance is None for step in path):
        yield Notice("no_cv_deviance", "At some strengths a held-out row has no valid mean, so cv_deviance is null.")
    if path[0].estimates is None:
        yield Notice("path_not_traced", f"The path lists estimates only for up to {MOST_TRACED} coefficients.")


def _why_no_likelihood(model: Model) -> str:
    family = model.likelihood.family
    if not family.has_likelihood:
        return f"the {family.name} family gives only a mean and a variance"
    if model.spec.sampling_weights:
        return "sampling weights do not give one"
    if model.statistics.variance_power is not None and model.statistics.deviance:
        return "the Tweedie density has no maximum in the dispersion at this variance_power"
    return "the fit is exact" if family.estimates_dispersion else "the counts are not whole numbers"


def _listed(names: Sequence[str], most: int = 10) -> str:
    shown = ", ".join(names[:most])
    return f"{shown} and {len(names) - most} more" if len(names) > most else shown
