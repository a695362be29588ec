"""From a table and a request to a model."""

import numpy as np
from msgspec import structs, to_builtins
from scipy import sparse

from glmengine.covariance import Covariance
from glmengine.design.blocks import Data, prepare
from glmengine.design.rows import needed_columns
from glmengine.formula.functions import columns_of
from glmengine.inference.covariance import inverse_information, sandwich
from glmengine.inference.notices import notices
from glmengine.inference.statistics import fit_statistics
from glmengine.likelihood import Likelihood
from glmengine.model import Aliasing, Divergence, Model, Statistics
from glmengine.reference import Reference
from glmengine.runtime import DEFAULT_RUNTIME, Runtime
from glmengine.solvers.maximise import maximise
from glmengine.solvers.problem import Point, Problem
from glmengine.solvers.theta import maximise_with_theta
from glmengine.spec import Plan, Spec, make_plan
from glmengine.table import Table


def fit_table(table: Table, spec: Spec, runtime: Runtime = DEFAULT_RUNTIME) -> Model:
    plan = make_plan(spec, table.kinds, runtime.limits)
    with runtime.start(table) as run:
        data = prepare(run, plan)
        problem = Problem.of(run, data.blocks, data.design, Likelihood.of(plan.family, plan.link))
        point = maximise_with_theta(problem) if plan.family.unknown_option == "theta" else maximise(problem)
        run.report("summarising", point.iterations, point.deviance)
        return _model(table, plan, data, point)


def estimate_memory(table: Table, spec: Spec) -> int:
    """Roughly the bytes that a fit takes beyond its table, judged before any row is read."""
    plan = make_plan(spec, table.kinds)
    return 32 * 2**20 + min(table.n_rows, 20_000_000) * 8 * (len(needed_columns(plan)) + 1)


def _model(table: Table, plan: Plan, data: Data, point: Point) -> Model:
    spec, design, family = plan.spec, data.design, point.problem.likelihood.family
    has_likelihood = family.has_likelihood and spec.sampling_weights is None
    n_options = int(plan.family.unknown_option is not None)
    statistics = fit_statistics(point, plan.formula.intercept, data.n_dropped, n_options, has_likelihood)
    inputs = [name for node in (*design.nodes, *design.offsets) for name in columns_of(node)]
    model = Model(
        spec=spec,
        inputs={name: table.kinds[name] for name in (*inputs, spec.exposure) if name is not None},
        encoding=design.encoding,
        event_level=data.event_level,
        fitted_family=family.name,
        fitted_options=to_builtins(family),
        beta=point.beta,
        covariance=_covariance(point, str(spec.covariance), statistics),
        reference=Reference(statistics.df_residual if family.estimates_dispersion else None),
        statistics=statistics,
        warnings=(),
        aliasing=_aliasing(point.problem),
        divergence=_divergence(point.problem),
    )
    model = structs.replace(model, warnings=tuple(notices(model, plan, data, point)))
    vars(model).update(design=design, likelihood=point.problem.likelihood)  # Saves building them again.
    return model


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
