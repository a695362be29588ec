"""The figures that describe a whole fit, by R's conventions."""

import math

import numpy as np

from glmengine.design.blocks import Block
from glmengine.design.encoding import Design, Encoding
from glmengine.design.matrix import Matrix
from glmengine.errors import GlmError
from glmengine.families.tweedie import Tweedie
from glmengine.model import Statistics
from glmengine.numerics import Array, finite_or_none, scaled
from glmengine.solvers.maximise import maximise
from glmengine.solvers.problem import Point, Problem
from glmengine.solvers.variance_power import best_dispersion

_INTERCEPT_ONLY = Encoding(True, (), (), (), None, {}, None)


def is_perfect(point: Point) -> bool:
    """Whether nothing but rounding is left of the residuals."""
    separation = point.problem.separation
    return point.sums.pearson <= 1e-27 * point.size() and not (separation and separation.deviance)


def fit_statistics(
    point: Point, intercept: bool, n_dropped: int, n_options: int, has_likelihood: bool, df: float | None = None
) -> Statistics:
    """`n_options` counts the family's options that were estimated. `df` is what a penalised fit's coefficients use."""
    problem = point.problem
    family, totals, separation = problem.likelihood.family, problem.totals, problem.separation
    n_obs, rank = round(totals.n_obs), len(problem.columns) if df is None else df
    deviance, pearson = point.deviance, point.sums.pearson + (separation.deviance if separation else 0.0)
    if is_perfect(point):
        deviance = pearson = 0.0
    dispersion: float | None = 1.0
    if family.estimates_dispersion:
        dispersion = finite_or_none(pearson / (n_obs - rank)) if n_obs > rank else None

    log_likelihood, phi = math.nan, family.likelihood_dispersion(deviance, totals.weight, n_obs)
    if has_likelihood and phi > 0 and isinstance(family, Tweedie):  # With many zeros the mean deviance is far from φ.
        _, log_likelihood = best_dispersion(problem.all_blocks, family, deviance, deviance / n_obs)
    elif has_likelihood and phi > 0:
        saturated = problem.all_blocks.reduce(lambda block: family.saturated_log_likelihood(block.response, phi))
        log_likelihood = saturated - deviance / (2 * phi)
    n_parameters = rank + family.estimates_dispersion + n_options
    return Statistics(
        n_obs=n_obs,
        n_dropped=n_dropped,
        df_residual=max(round(n_obs - rank), 0),
        df_null=n_obs - intercept,
        deviance=deviance,
        null_deviance=finite_or_none(null_deviance(problem, intercept)),
        dispersion=dispersion,
        log_likelihood=finite_or_none(log_likelihood),
        aic=finite_or_none(2 * n_parameters - 2 * log_likelihood),
        bic=finite_or_none(math.log(n_obs) * n_parameters - 2 * log_likelihood),
        theta=getattr(family, "theta", None),
        variance_power=getattr(family, "variance_power", None),
        iterations=point.iterations,
    )


def null_deviance(problem: Problem, intercept: bool) -> float:
    """Of the model with only the intercept, if there is one, and the offset. Not finite if that has no valid mean."""
    likelihood, totals, blocks = problem.likelihood, problem.totals, problem.all_blocks
    if intercept and totals.has_offset:
        constant_only = Problem.of(problem.run, blocks.map(_constant_only), Design(_INTERCEPT_ONLY), likelihood)
        try:
            return maximise(constant_only).deviance
        except GlmError as error:
            if error.code not in ("not_converged", "separation"):
                raise
            return math.nan
    constant = np.zeros(1)
    if intercept:
        constant = likelihood.link.link(np.array([max(totals.y / totals.weight, likelihood.link.mean_range.lower)]))

    def deviance(block: Block) -> float:
        eta: Array = constant + block.offset
        return float(scaled(likelihood.deviance(block.response.y, eta), block.response.weight).sum())

    return max(blocks.reduce(deviance), 0.0)


def _constant_only(block: Block) -> Block:
    dense, centres, cells, values, *_ = block.matrix
    return block._replace(matrix=Matrix(dense[:0], centres[:0], cells[:0], values[:0], 1, 1))
