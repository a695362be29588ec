"""Ridge, lasso and elastic net, on glmnet's scale.

The objective is deviance / 2Σw + λ Σ [α|b| + (1 − α) b² / 2], where b are the coefficients of standardised columns.
A pass gives the deviance's quadratic expansion, which is minimised with the penalty exactly. Along a path the last
expansion predicts the next strengths' answers, and how well it did last time says how many it can be trusted for.
"""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from glmengine.design.blocks import Block
from glmengine.numerics import Array, per_row
from glmengine.solvers.cholesky import Information, select
from glmengine.solvers.descent import descend, times
from glmengine.solvers.problem import Problem, not_converged
from glmengine.solvers.rank import check_squares

_PATH_PRECISION = 5e-9
"""The share of the objective by which a point on a path may miss its minimum."""
_MOST_ITERATIONS = 300


class Expansion(NamedTuple):
    """The deviance near `gamma`, to second order."""

    gamma: Array
    deviance: float
    block: Array
    diagonal: Array
    score: Array


class Solution(NamedTuple):
    gamma: Array
    deviance: float
    expansion: Expansion
    iterations: int
    reach: float = 0.0
    """The largest decrement that the expansion can be trusted for without a pass."""


class Net(NamedTuple):
    """A problem without its constant columns, and the penalty on each coefficient at a strength of 1."""

    problem: Problem
    l1: Array
    l2: Array
    mean_response: float

    @staticmethod
    def of(problem: Problem, l1_ratio: float) -> "Net":
        means, squares, (mean_response, response_spread) = _moments(problem)
        weight, variances = means[0], squares / means[0] - np.square(means / means[0])
        check_squares(variances)
        varies = variances > 1e-12 * squares / weight
        varies[0], variances[0] = True, 0.0
        problem = problem.with_columns(problem.columns[varies[problem.columns]])
        variances = variances[problem.basis.columns]
        # For least squares glmnet standardises the response too, which changes the scale of the ridge part alone.
        ridge = (1 - l1_ratio) / (response_spread if _is_least_squares(problem) and response_spread else 1.0)
        return Net(problem, weight * l1_ratio * np.sqrt(variances), weight * ridge * variances, mean_response)

    def start(self, intercept: float) -> Solution:
        """Every penalised coefficient at zero."""
        return self.at(np.where(self.problem.basis.columns == 0, intercept, 0.0))

    def at(self, gamma: Array) -> Solution:
        if (expansion := self._expand(gamma)) is None:
            raise not_converged("the penalty leaves some row without a valid mean")
        return Solution(gamma, expansion.deviance, expansion, 0)

    def path(self, start: Solution, strengths: Iterable[float]) -> Iterator[Solution]:
        for strength in strengths:
            yield (start := self.solve(start, strength, _PATH_PRECISION))

    def solve(self, start: Solution, strength: float, precision: float = 0.0) -> Solution:
        """From a nearby solution. Without a `precision`, to the last digits."""
        x, here, previous = start.gamma, start.expansion, math.inf
        l1, l2 = np.minimum(strength * self.l1, 1e300), np.minimum(strength * self.l2, 1e300)
        reach = (math.inf if _is_least_squares(self.problem) else start.reach) if precision else 0.0
        n_obs = self.problem.totals.n_obs
        size = self.problem.response_size() + float(here.diagonal @ (x * x))
        for iteration in range(start.iterations, start.iterations + _MOST_ITERATIONS):
            slope = here.score - times(here.block, here.diagonal, x - here.gamma)
            x = descend(here.block, here.diagonal, slope, x, l1, l2)
            step = x - here.gamma
            bent = float(step @ times(here.block, here.diagonal, step))
            decrement, objective = bent + float(l2 @ (step * step)), here.deviance + _penalty(here.gamma, l1, l2)
            tolerance = (precision or 1e-15 / n_obs) * objective + 1e-30 * size
            if precision and previous < math.inf:  # What a step leaves to do goes as the square of its decrement.
                reach = previous * math.sqrt(tolerance / max(decrement, tolerance / 25))
            stalled = previous <= decrement <= max(1e-9 * objective / n_obs, 1e-20 * size)
            if decrement <= max(tolerance, reach) or stalled:
                deviance = max(here.deviance - 2 * float(here.score @ step) + bent, 0.0)
                return Solution(x, deviance, here, iteration, reach)
            for length in (0.5**k for k in range(60)):
                trial = self._expand(x if length == 1 else here.gamma + length * step)
                enough = objective * (1 + 1e-12) + 1e-14 * size - 0.1 * length * decrement
                if trial and trial.deviance + _penalty(trial.gamma, l1, l2) <= enough:
                    break
            else:
                raise not_converged("no step lowers the penalised deviance")
            assert trial is not None
            here, previous = trial, decrement
        raise not_converged(f"the penalised deviance was still falling after {_MOST_ITERATIONS} iterations")

    def effective_df(self, solution: Solution, strength: float) -> float:
        """The trace of the hat matrix: 1 for each coefficient that is not zero, less what the ridge part takes."""
        _, _, block, diagonal, score = solution.expansion
        active = np.flatnonzero((solution.gamma != 0) | (self.l1 == 0))
        ridge, narrow = np.minimum(strength * self.l2[active], 1e300), active[active < block.shape[1]]
        if not ridge.any():
            return len(active)
        q, block, diagonal = len(narrow), block[np.ix_(active, narrow)], diagonal[active] + ridge
        coupling = block[q:] / diagonal[q:, None]
        information = Information(block[:q] + np.diag(ridge[:q]) - block[q:].T @ coupling, coupling, diagonal, score)
        if (factor := information.factorise() or information.factorise(damping=1e-9)) is None:
            raise not_converged("the information matrix overflowed")
        extra, root = factor.inverse()
        return len(active) - float(ridge @ (extra + np.square(root).sum(axis=1)))

    def _expand(self, gamma: Array) -> Expansion | None:
        likelihood = self.problem.likelihood
        # Observed information converges faster, but the descent needs a surface that curves the right way.
        sums = self.problem.sums(gamma, likelihood, likelihood.family.has_one_peak(likelihood.link))
        return None if sums is None else Expansion(gamma, sums.deviance, *select(sums.products, self.problem.basis))


def _penalty(gamma: Array, l1: Array, l2: Array) -> float:
    """On the scale of the deviance."""
    return float(2 * (l1 @ np.abs(gamma)) + l2 @ (gamma * gamma))


def _is_least_squares(problem: Problem) -> bool:
    return problem.likelihood.family.name == "gaussian" and problem.likelihood.is_canonical


def _moments(problem: Problem) -> tuple[Array, Array, tuple[float, float]]:
    """Each column's weighted sum and sum of squares, about its centre; and the response's mean and spread."""
    totals, intercept = problem.totals, 0 in problem.columns
    centres, typical = totals.centres, totals.y / totals.weight * intercept

    def sums(block: Block) -> tuple[Array, Array, Array]:
        y, weight = block.response.y, per_row(block.response.weight, block.matrix.n_rows)
        products = block.matrix._replace(centres=centres).cross_products(weight, weight)
        rest = y - block.offset - typical
        return products.gradient, products.diagonal, np.array([weight @ y, weight @ rest, weight @ np.square(rest)])

    means, squares, response = problem.blocks.reduce(sums)
    y, rest, rest_squared = response / means[0]
    return means, squares, (y, math.sqrt(max(rest_squared - intercept * rest**2, 0.0)))
