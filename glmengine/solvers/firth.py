"""Firth's method: the maximum of the likelihood times Jeffreys's prior, √det(information). It is always finite."""

from collections.abc import Callable
from functools import partial

import numpy as np
from msgspec import structs

from glmengine import passes
from glmengine.design.blocks import Block
from glmengine.families import Derivatives
from glmengine.likelihood import Likelihood
from glmengine.numerics import Array, Values
from glmengine.solvers.cholesky import Factor
from glmengine.solvers.newton import PRECISION, improve_basis
from glmengine.solvers.problem import Point, Problem, not_converged, settle, visit
from glmengine.solvers.start import first_point, from_response, regress

_MOST_ITERATIONS = 500
_REMEMBERED = 8


def maximise_firth(problem: Problem) -> Point:
    """The plain likelihood's point, with its expected information, at the penalised maximum."""
    if len((aliased := problem.dependencies(problem.blocks)).columns):
        problem = problem.without_columns(aliased.columns)
        problem = problem._replace(aliased=aliased)
    point, iterations = first_point(problem, regress(problem, from_response(problem))), 0
    for _ in range(3):
        if not point.factor.is_accurate():
            point = improve_basis(point, problem.likelihood)
        best = climb_penalised(_required(visit_penalised(point.problem, point.gamma)))
        point = _required(visit(point.problem, problem.likelihood, best.gamma + best.step, observed=False))
        iterations += best.iterations
        if point.factor.is_accurate():
            break
    return point._replace(iterations=iterations)


def visit_penalised(problem: Problem, gamma: Array) -> Point | None:
    """The point of deviance − log det(information). One pass gives the information, and a second the leverages.

    The penalty's own second derivative couples every pair of rows. Taking only each row's effect on itself gives a
    curvature that is exact for a saturated model and never too small.
    """
    basis, likelihood = problem.basis, problem.likelihood
    plain = visit(problem, likelihood, gamma, observed=False)
    if plain is None or not plain.factor.least_pivot:
        return None
    diagonal, root = plain.factor.inverse()
    beta, inverse = basis.spread(gamma), (basis.spread(diagonal), basis.spread(root), np.ones(root.shape[1]))

    def adjusted(block: Block) -> passes.Sums | None:
        matrix = basis.apply(block.matrix)
        eta = block.add_offset(matrix.times(beta))
        if (terms := likelihood.terms(block.response.y, eta, likelihood.link.log_concave)) is None:
            return None
        deviance, (score, expected, observed) = terms
        half_leverage = expected * matrix.quadratic_form(*inverse) / 2
        slope = _log_weight_slope(likelihood, eta)
        bend = np.maximum((slope - _log_weight_slope(likelihood, eta + 1e-4)) / 1e-4, 0.0)  # It only guides the steps.
        derivatives = Derivatives(score + half_leverage * slope, expected, observed + half_leverage * bend)
        return passes.sum_terms(matrix, (deviance, derivatives), block.response.weight)

    if (sums := problem.blocks.reduce(adjusted, passes.merge_sums)) is None:
        return None
    penalised = structs.replace(sums, deviance=sums.deviance - plain.factor.log_determinant())
    return settle(problem, likelihood, gamma, penalised, observed=False)


def climb_penalised(point: Point, held: Array | None = None) -> Point:
    """To the penalised maximum; with `held`, among the points at which heldᵀγ is what it is now."""
    problem, history = point.problem, list[tuple[Array, Array]]()
    rounding, previous = 1e-14 * point.size() + 1e-12 * abs(point.sums.deviance) + 1e-9, np.inf
    for iteration in range(1, _MOST_ITERATIONS):
        problem.run.report("fitting", iteration, point.sums.deviance)
        score = _unopposed(point.factor, held, point.information.score)
        step = _secant_step(score, history[-_REMEMBERED:], partial(_solve_holding, point.factor, held))
        decrement = float(step @ score)
        if decrement <= PRECISION or previous <= decrement <= 1e-11:
            return point._replace(step=step, iterations=iteration)
        for length in 0.5 ** np.arange(60):
            trial = visit_penalised(problem, point.gamma + length * step)
            if trial and trial.sums.deviance <= point.sums.deviance - 0.1 * length * decrement + rounding:
                break
        else:
            raise not_converged("no step lowers the penalised deviance")
        assert trial is not None
        moved, change = length * step, point.information.score - trial.information.score
        history = [*history, (moved, change)] if moved @ change > 0 and decrement < 1 else []
        point, previous = trial, decrement
    raise not_converged(f"the penalised deviance was still falling after {_MOST_ITERATIONS} iterations")


def _secant_step(score: Array, history: list[tuple[Array, Array]], solve: Callable[[Array], Array]) -> Array:
    """BFGS: the curvature, corrected by how the score changed over the latest moves."""
    if not history:
        return solve(score)
    moved, change = history[-1]
    along = moved @ score / (moved @ change)
    step = _secant_step(score - along * change, history[:-1], solve)
    return np.asarray(step + (along - change @ step / (moved @ change)) * moved)


def _solve_holding(factor: Factor, held: Array | None, score: Array) -> Array:
    return factor.solve(_unopposed(factor, held, score))


def _unopposed(factor: Factor, held: Array | None, score: Array) -> Array:
    """The score, less the part that pushes against what is held."""
    if held is None:
        return score
    direction = factor.solve(held)
    return np.asarray(score - held * (direction @ score) / (direction @ held))


def _log_weight_slope(likelihood: Likelihood, eta: Array) -> Values:
    """The derivative in η of the logarithm of the working weight μ′² / V(μ)."""
    if not likelihood.family.counts_successes:
        return 1.0  # A Poisson's weight is exp(η).
    mean = likelihood.link.probability(eta)
    return 2 * mean.bend - mean.rise + mean.fall


def _required(point: Point | None) -> Point:
    if point is None:
        raise not_converged("the likelihood is flat in some direction")
    return point
