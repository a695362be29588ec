"""A penalised fit from start to end: at a given strength, or at the one that cross-validation chooses."""

import math
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from glmengine.design.blocks import Block
from glmengine.errors import GlmError
from glmengine.numerics import Array, finite_or_none, per_row
from glmengine.solvers.elastic_net import Net, Solution
from glmengine.solvers.folds import Folds
from glmengine.solvers.maximise import maximise
from glmengine.solvers.problem import Point, Problem, not_converged, visit
from glmengine.spec import Penalty

MOST_TRACED = 200
"""The path lists the coefficients of a model with no more than this many."""


class PathStep(Struct, frozen=True):
    strength: float
    n_nonzero: int
    """Not counting the intercept."""
    deviance: float
    cv_deviance: float | None
    """The held-out deviance for each unit of weight. Null if some held-out row has no valid mean."""
    cv_std_error: float | None
    estimates: tuple[float, ...] | None
    """In the order of the coefficients, for a model with no more than 200."""


class Shrinkage(Struct, frozen=True):
    """What a penalty did. The last three are there only if the strength was cross-validated."""

    strength: float
    """The one that was given or chosen."""
    n_nonzero: int
    """Not counting the intercept."""
    effective_df: float
    strength_min: float | None = None
    """The strength with the least held-out deviance."""
    strength_one_se: float | None = None
    """The strongest that is within one standard error of that."""
    path: tuple[PathStep, ...] = ()
    """From strong to weak."""


class _Path(NamedTuple):
    strengths: list[float]
    gammas: list[Array]
    deviances: list[float]


def maximise_penalised(problem: Problem, penalty: Penalty) -> tuple[Point, Shrinkage]:
    net = Net.of(problem, penalty.l1_ratio)
    intercept = float(maximise(problem.with_columns(problem.columns[:1])).beta[0]) if 0 in problem.columns else 0.0
    start = net.start(intercept)
    lasso = net if penalty.l1_ratio == 1 else Net.of(problem, 1.0)
    entering = float((np.abs(start.expansion.score) / lasso.l1)[lasso.l1 > 0].max(initial=0))
    if (strength := penalty.strength) is not None:
        # A cold start at a weak penalty would let in far more coefficients than stay.
        approach = [stronger for k in (1, 2, 3) if (stronger := entering / 10**k) > 3 * strength]
        for stronger in approach:
            start = net.solve(start, stronger, 1e-4)
        return _summarised(net, net.solve(start, strength), strength)

    if not entering > 0:
        detail = "No term varies with the response, so there is no strength to choose. Add a term or give a strength."
        raise GlmError("invalid_request", detail, field="penalty")
    path = _full_path(net, start, entering, penalty.l1_ratio)
    means, errors = _cross_validate(problem, penalty, intercept, path.strengths)
    least = int(np.argmin(means))
    within = int(np.argmax(means <= means[least] + errors[least]))
    chosen = within if penalty.rule == "one_se" else least
    best = net.solve(net.at(path.gammas[chosen]), path.strengths[chosen])
    traced, basis = len(problem.columns) <= MOST_TRACED, net.problem.basis
    steps = tuple(
        PathStep(
            strength,
            _count_nonzero(net, gamma),
            deviance,
            finite_or_none(mean),
            finite_or_none(error),
            tuple(basis.raw(gamma)[problem.columns].tolist()) if traced else None,
        )
        for strength, gamma, deviance, mean, error in zip(*path, means, errors, strict=True)
    )
    return _summarised(net, best, path.strengths[chosen], path.strengths[least], path.strengths[within], steps)


def _full_path(net: Net, start: Solution, entering: float, l1_ratio: float) -> _Path:
    """glmnet's strengths, from the weakest that keeps every coefficient at zero until the fit stops improving."""
    span = 1e-4 if net.problem.totals.n_obs >= len(net.l1) else 1e-2
    # glmnet's 100 steps would leave a ridge still heavily shrunk, so go on to where the lasso's would end.
    lift = 1 / max(l1_ratio, 1e-3)
    count = 100 + round(99 * math.log(lift) / -math.log(span))
    strengths = (entering * lift * span ** (np.arange(count) / 99)).tolist()
    path = _Path([], [], [])
    for strength, (gamma, deviance, *_) in zip(strengths, net.path(start, strengths), strict=True):
        net.problem.run.report("following the path", len(path.gammas), deviance)
        levelled = len(path.gammas) >= 5 and path.deviances[-1] - deviance < 1e-5 * (start.deviance - deviance)
        path.strengths.append(strength)
        path.gammas.append(gamma)
        path.deviances.append(deviance)
        if levelled or (deviance < 1e-3 * start.deviance and not net.problem.likelihood.family.estimates_dispersion):
            break
    return path


def _cross_validate(
    problem: Problem, penalty: Penalty, intercept: float, strengths: list[float]
) -> tuple[Array, Array]:
    """Each strength's held-out deviance and its standard error, as `cv.glmnet` has them."""
    assert penalty.folds is not None and penalty.seed is not None, "the request is in normal form"
    if penalty.folds > problem.totals.n_obs:
        detail = f"{problem.totals.n_obs:.0f} rows cannot fill {penalty.folds} folds. Lower folds, or give a strength."
        raise GlmError("invalid_request", detail, field="penalty")
    folds = Folds.of(problem.blocks, penalty.folds, penalty.seed)
    sums = np.array([_held_out(problem, penalty, folds, fold, intercept, strengths) for fold in range(folds.size)])
    weights, by_fold = sums[:, 0], sums[:, 1:] / sums[:, :1]
    means = np.average(by_fold, axis=0, weights=weights)
    variances = np.average(np.square(by_fold - means), axis=0, weights=weights) / (folds.size - 1)
    if not np.isfinite(means).any():
        raise not_converged("at every strength, some held-out row has no valid mean")
    return np.where(np.isfinite(means), means, np.inf), np.sqrt(variances)


def _held_out(
    problem: Problem, penalty: Penalty, folds: Folds, fold: int, intercept: float, strengths: list[float]
) -> Array:
    """The fold's weight, then its deviance under each of the fits that the other folds give."""
    problem.run.report("cross-validating", fold + 1)
    likelihood = problem.likelihood
    training = problem.blocks.map(lambda block: folds.training(block, fold, drop=bool(likelihood.edges)))
    net = Net.of(problem._replace(blocks=training), penalty.l1_ratio)
    lower, upper = likelihood.family.mean_range
    if 0 in problem.columns and not lower < net.mean_response < upper * (1 - 1e-13):
        detail = "Without one of the folds the response never varies: there are too few events to cross-validate."
        raise GlmError("invalid_request", f"{detail} Give a strength.", field="penalty")
    betas = [net.problem.basis.raw(solution.gamma) for solution in net.path(net.start(intercept), strengths)]

    def deviances(block: Block) -> Array:
        block = folds.held_out(block, fold)
        y, weight = block.response.y, per_row(block.response.weight, block.matrix.n_rows)
        return np.array([weight.sum(), *(weight @ likelihood.deviance(y, block.predictor(beta)) for beta in betas)])

    return problem.blocks.reduce(deviances)


def _count_nonzero(net: Net, gamma: Array) -> int:
    return int(np.count_nonzero(gamma[net.problem.basis.columns != 0]))


def _summarised(
    net: Net,
    solution: Solution,
    strength: float,
    strength_min: float | None = None,
    strength_one_se: float | None = None,
    path: tuple[PathStep, ...] = (),
) -> tuple[Point, Shrinkage]:
    point = visit(net.problem, net.problem.likelihood, solution.gamma, observed=False)
    if point is None:
        raise not_converged("the penalised maximum is on the edge of the mean's range")
    sizes = _count_nonzero(net, solution.gamma), net.effective_df(solution, strength)
    shrinkage = Shrinkage(strength, *sizes, strength_min, strength_one_se, path)
    return point._replace(iterations=solution.iterations + 1), shrinkage
