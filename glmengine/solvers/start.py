"""Valid starting values, for any family and link."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from glmengine import passes
from glmengine.design.blocks import Block
from glmengine.errors import GlmError
from glmengine.families import Derivatives
from glmengine.likelihood import Terms
from glmengine.numerics import Array, Interval, at_counts, scaled
from glmengine.solvers.cholesky import Factor, Information
from glmengine.solvers.problem import Point, Problem, not_converged, visit

Guess = Callable[[Block], Array]
"""A valid linear predictor for each row, which need not be one that the model can give."""


def from_response(problem: Problem) -> Guess:
    """Each row's own response, drawn inside the range of the mean."""
    (family, link, *_), totals = problem.likelihood, problem.totals
    lower, upper = family.mean_range & link.mean_range
    typical = typical_mean(problem)
    floor = typical / 2 if family.estimates_dispersion else min(typical, 1) / 2

    def guess(block: Block) -> Array:
        y, _, _, trials = block.response
        if upper == 1 and trials is None:
            return at_counts(lambda y: link.link((y + typical) / 2), y)
        if trials is not None:
            y = (trials * y + typical) / (trials + 1)
        elif totals.least_y <= lower:
            y = np.maximum(y, floor)
        elif link.power is not None and link.power < 0:
            y = np.where(y == 0, floor, y)
        return link.link(y)

    return guess


def from_mean(problem: Problem) -> Guess:
    mean, (family, link, *_) = problem.totals.y / problem.totals.weight, problem.likelihood
    is_valid = mean and (family.mean_range & link.mean_range).holds(np.array(mean))
    eta = float(link.link(np.array(mean))) if is_valid else typical_predictor(problem)
    return lambda block: np.full(block.matrix.n_rows, eta)


def from_coefficients(beta: Array) -> Guess:
    return lambda block: block.predictor(beta)


def typical_mean(problem: Problem) -> float:
    totals = problem.totals
    mean = totals.y_size / totals.weight
    return mean if 0 < mean < problem.likelihood.family.mean_range.upper else 0.5


def typical_predictor(problem: Problem) -> float:
    return float(problem.likelihood.link.link(np.array(typical_mean(problem))))


def regress(problem: Problem, guess: Guess, step: float = 1.0) -> Information:
    """The normal equations of one IRLS step from a guess; with a `step` of 0, of the guess itself."""
    basis, likelihood = problem.basis, problem.likelihood

    def sums(block: Block) -> passes.Sums | None:
        eta = guess(block)
        if not likelihood.is_valid(eta):
            return None
        mean = likelihood.family.mean(likelihood.link, eta)
        score, weight, _ = likelihood.family.derivatives(block.response.y, mean, False)
        working = Derivatives(scaled(score, step) + weight * (eta - block.offset), weight, weight)
        return passes.sum_terms(basis.apply(block.matrix), (weight, working), block.response.weight)

    found = problem.blocks.reduce(sums, passes.merge_sums)
    if found is None:
        raise not_converged("the responses are too large or too small for this family and link")
    return Information.of(found.products, basis)


def first_point(problem: Problem, information: Information, factor: Factor | None = None) -> Point:
    factor = factor or information.factorise()
    if factor is None or factor.least_pivot < 1e-12:
        factor = information.factorise(damping=1e-9)
    gamma = factor.solve(information.score) if factor else np.zeros(problem.basis.size)
    return visit(problem, problem.likelihood, gamma) or _move_inside(problem, gamma)


class _Outside(NamedTuple):
    """The squared distance by which a linear predictor misses an interval."""

    target: Interval

    def terms(self, y: Array, eta: Array, observed: bool) -> Terms:
        miss = np.clip(eta, *self.target) - eta
        weight = np.where(miss == 0, 1e-4, 1.0)  # Rows inside are only lightly held, to keep the step defined.
        return miss * miss, Derivatives(miss, weight, weight)


def _move_inside(problem: Problem, gamma: Array) -> Point:
    """Pull the predictors within range, aiming well inside at first and then ever nearer the ends."""
    typical = abs(typical_predictor(problem)) or 1.0
    lower, upper = problem.likelihood.predictors
    margins = min(typical, upper - lower) * np.array([0.25, 1e-2, 1e-4, 1e-7])
    targets = [Interval(lower + margin, upper - margin) for margin in margins]
    if not problem.likelihood.edges:  # Then the start failed by overflowing.
        targets = [Interval(-typical - 10, typical + 10), Interval(-np.inf, typical + 10)]
    for outside in map(_Outside, targets):
        point = visit(problem, outside, gamma, observed=False)
        for _ in range(25):
            if point is None:
                break
            if inside := visit(problem, problem.likelihood, gamma := point.gamma):
                return inside
            trials = (visit(problem, outside, gamma + point.step / 2**k, observed=False) for k in range(20))
            least = point.sums.deviance * (1 - 1e-6)
            point = next((trial for trial in trials if trial and trial.sums.deviance < least), None)
    if not problem.likelihood.edges:
        raise not_converged("the deviance overflows, so the response or the offset is too large for this link")
    raise GlmError(
        "not_converged",
        f"No coefficients give every row a valid mean under the {problem.likelihood.link.name} link. "
        "Add an intercept, check the offset, or choose another link.",
    )
