"""From a table and a request to a model."""

import math

import numpy as np
from msgspec import structs, to_builtins
from scipy import sparse

from glmengine.covariance import Covariance
from glmengine.design.blocks import Data, prepare
from glmengine.design.rows import needed_columns
from glmengine.errors import GlmError
from glmengine.formula.functions import columns_of, kind_of, transforms_of
from glmengine.formula.syntax import Node
from glmengine.inference.clusters import clustered
from glmengine.inference.covariance import inverse_information, sandwich
from glmengine.inference.notices import notices, separation_cures
from glmengine.inference.profile import check_profile_size, profile_limits
from glmengine.inference.statistics import fit_statistics
from glmengine.likelihood import Likelihood
from glmengine.limits import DEFAULT_LIMITS, Limits
from glmengine.model import Aliasing, Divergence, Model, Statistics
from glmengine.numerics import REAL
from glmengine.reference import Reference
from glmengine.runtime import DEFAULT_RUNTIME, Runtime
from glmengine.solvers.firth import maximise_firth
from glmengine.solvers.maximise import maximise
from glmengine.solvers.problem import Point, Problem, not_converged
from glmengine.solvers.shrinkage import Shrinkage, maximise_penalised
from glmengine.solvers.theta import maximise_with_theta
from glmengine.solvers.variance_power import maximise_with_power
from glmengine.spec import Plan, Spec, factor_key, make_plan
from glmengine.table import Table


def fit_table(table: Table, spec: Spec, runtime: Runtime = DEFAULT_RUNTIME) -> Model:
    plan = make_plan(spec, table.kinds, runtime.limits)
    with runtime.start(table) as run:
        data = prepare(run, plan)
        problem = Problem.of(run, data.blocks, data.design, Likelihood.of(plan.family, plan.link))
        if plan.spec.intervals == "profile":
            check_profile_size(len(problem.columns))
        point, shrinkage = _estimate(problem, plan)
        run.report("summarising", point.iterations, point.deviance)
        return _model(table, plan, data, point, shrinkage)


def estimate_memory(table: Table, spec: Spec, limits: Limits = DEFAULT_LIMITS) -> int:
    """Roughly the bytes that a fit takes beyond its table, judged from the first block's levels."""
    plan = make_plan(spec, table.kinds, limits)
    sizes = [_guess_columns(node, table) for node in plan.formula.variables]
    terms = [math.prod(sizes[index] for index in term) for term in plan.formula.terms]
    width = 1 + sum(terms)
    products = min(80 * width * (width - max(terms, default=0)), limits.design_bytes)
    return 32 * 2**20 + products + min(table.n_rows, 20_000_000) * 8 * (len(needed_columns(plan)) + 1)


def _guess_columns(node: Node, table: Table) -> int:
    if kind_of(node, table.kinds) == "text" and (name := factor_key(node)) in table.kinds:
        return len(table.partitions[0].column(name).categorical().levels.values)
    return 5 if any(transforms_of(node)) else 1


def _estimate(problem: Problem, plan: Plan) -> tuple[Point, Shrinkage | None]:
    spec, unknown = plan.spec, plan.family.unknown_option
    try:
        if spec.penalty:
            return maximise_penalised(problem, spec.penalty)
        if spec.method == "firth":
            return maximise_firth(problem), None
        if unknown == "theta":
            return maximise_with_theta(problem), None
        if unknown == "variance_power":
            return maximise_with_power(problem), None
        return maximise(problem), None
    except GlmError as error:
        if error.code != "separation":
            raise
        raise _separated(problem, plan) from None


def _separated(problem: Problem, plan: Plan) -> GlmError:
    """The solver cannot know which cures the request allows."""
    totals, cures = problem.totals, separation_cures(plan)
    lowest, highest = plan.family.mean_range
    if totals.y / totals.weight in (lowest, highest):
        cause, cure = "The response never varies", "Check the response and the filter"
        cures = [other for other in cures if "penalty" not in other]  # The intercept is not penalised.
    elif plan.family.mean_range == REAL:
        cause, cure = f"Under the {plan.link.name} link the best mean is 0 for every row", "Choose another link"
        cures = []
    else:
        cause, cure = "The terms predict every response exactly", "Remove the term that gives the response away"
    advice = ", or use ".join([cure, *cures])
    return GlmError("separation", f"{cause}, so no coefficient has a finite estimate. {advice}.")


def _model(table: Table, plan: Plan, data: Data, point: Point, shrinkage: Shrinkage | None) -> Model:
    spec, design, family = plan.spec, data.design, point.problem.likelihood.family
    has_likelihood = family.has_likelihood and spec.sampling_weights is None
    n_options = int(plan.family.unknown_option is not None)
    df = shrinkage.effective_df if shrinkage else None
    statistics = fit_statistics(point, plan.formula.intercept, data.n_dropped, n_options, has_likelihood, df)
    if spec.method == "ml" and plan.formula.intercept:
        _require_better_than_null(statistics, point)
    reference = Reference(statistics.df_residual if family.estimates_dispersion else None)
    covariance = None
    if spec.cluster:
        covariance, n_clusters = clustered(point, spec.cluster, spec.letter_case)
        covariance = covariance if statistics.df_residual else None
        statistics, reference = structs.replace(statistics, n_clusters=n_clusters), Reference(n_clusters - 1)
    elif not shrinkage:
        covariance = _covariance(point, str(spec.covariance), statistics)
    divergence, profile = _divergence(point.problem), None
    if spec.intervals == "profile" and statistics.dispersion:
        rise = statistics.dispersion * Reference(None).critical(spec.confidence_level) ** 2
        profile = profile_limits(point, divergence.directions if divergence else None, rise, spec.method == "firth")
    inputs = [name for node in (*design.nodes, *design.offsets) for name in columns_of(node)]
    model = Model(
        spec=spec,
        inputs={name: table.kinds[name] for name in (*inputs, spec.exposure) if name is not None},
        encoding=design.encoding,
        event_level=data.event_level,
        fitted_family=family.name,
        fitted_options=to_builtins(family),
        beta=point.beta,
        covariance=covariance,
        reference=reference,
        statistics=statistics,
        warnings=(),
        aliasing=_aliasing(point.problem),
        divergence=divergence,
        profile=profile,
        shrinkage=shrinkage,
    )
    model = structs.replace(model, warnings=tuple(notices(model, plan, data, point)))
    vars(model).update(design=design, likelihood=point.problem.likelihood)  # Saves building them again.
    return model


def _require_better_than_null(statistics: Statistics, point: Point) -> None:
    """The null model is one of the candidates, so a fit that it beats has stopped at a lesser peak."""
    null, deviance = statistics.null_deviance, statistics.deviance
    if null is not None and deviance > null and deviance > null * (1 + 1e-6) + 1e-9 * point.size():
        raise not_converged("it reached only a local maximum, which is worse than the intercept alone")


def _covariance(point: Point, kind: str, statistics: Statistics) -> Covariance | None:
    if kind != "model":
        return sandwich(point, kind, statistics.df_residual) if statistics.df_residual else None
    return None if statistics.dispersion is None else inverse_information(point).scaled(statistics.dispersion)


def _aliasing(problem: Problem) -> Aliasing | None:
    if problem.aliased is None:
        return None
    columns, directions, lengths = problem.aliased
    return Aliasing(columns, directions @ (np.random.default_rng(0).uniform(1, 2, len(columns)) / lengths))


def _divergence(problem: Problem) -> Divergence | None:
    if problem.separation is None:
        return None
    cone = problem.separation.cone
    return Divergence(cone, cone.limits(sparse.eye_array(problem.basis.width, format="csr")))
