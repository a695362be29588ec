"""A maximum on the edge of the mean's range, such as a risk of exactly 1 under the log link.

A logarithmic barrier keeps the rows off the edge, and is weakened until it no longer changes the answer.
"""

import math
from typing import NamedTuple

import numpy as np

from glmengine.design.blocks import Block
from glmengine.families import Derivatives
from glmengine.likelihood import Likelihood, Terms
from glmengine.numerics import Array, larger
from glmengine.solvers.newton import climb
from glmengine.solvers.problem import Point, not_converged, visit


class Barrier(NamedTuple):
    likelihood: Likelihood
    strength: float
    reach: float
    """The distance over which it fades, so that it pushes no row off to infinity."""

    def terms(self, y: Array, eta: Array, observed: bool) -> Terms | None:
        terms = self.likelihood.terms(y, eta, observed)
        if terms is None:
            return None
        deviance, (score, expected, curvature) = terms
        for end in self.likelihood.edges:
            strength = self.strength * np.isfinite(self.likelihood.family.deviance_at_limit(y, end.mu))
            side, gap = np.sign(eta - end.eta), np.abs(eta - end.eta)
            near, far = 1 / gap, 1 / (gap + self.reach)
            push = strength * self.reach * near * far
            deviance = deviance + 2 * strength * np.log1p(self.reach * near)
            score = score + side * push
            expected, curvature = expected + push * (near + far), curvature + push * (near + far)
        return deviance, Derivatives(score, expected, curvature)


def follow_barrier(start: Point) -> Point:
    """The constrained maximum, from a point well inside the range."""
    likelihood, totals = start.problem.likelihood, start.problem.totals
    scale = max(start.deviance, 1e-6 * start.size()) / totals.weight
    gap, reach = _least_gap(start)
    point, before = start, None
    for power in range(1, 26):
        barrier = Barrier(likelihood, scale / 10**power, reach)
        # The maximum moves almost linearly with the barrier's strength, so the last move predicts the next.
        same_basis = before is not None and before.problem.basis is point.problem.basis
        ahead = (
            visit(point.problem, barrier, point.gamma + (point.gamma - before.gamma) / 10)
            if before and same_basis
            else None
        )
        ahead = ahead or visit(point.problem, barrier, point.gamma)
        if ahead is None:
            raise not_converged("the maximum is too close to the edge of the mean's range")
        before = point if power > 1 else None
        enough = 1e-4 * barrier.strength * totals.weight / totals.n_obs
        point = climb(ahead._replace(iterations=point.iterations), barrier, enough, patient=True)
        previous, (gap, largest) = gap, _least_gap(point)
        closing = gap < 0.9 * previous
        if (gap < 1e-11 * max(largest, reach) and power >= 8) or (power >= 10 and not closing):
            break
    final = visit(point.problem, likelihood, point.gamma, observed=not closing)
    assert final is not None, "the barrier keeps every row inside"
    final = final._replace(iterations=point.iterations, on_boundary=closing)
    return final if closing else climb(final, likelihood, patient=True)


def _least_gap(point: Point) -> tuple[float, float]:
    """How near to an edge the nearest row is, of those that could lie on it; and the largest linear predictor."""
    likelihood, basis = point.problem.likelihood, point.problem.basis
    beta = basis.spread(point.gamma)

    def extremes(block: Block) -> Array:
        y, eta = block.response.y, block.add_offset(basis.apply(block.matrix).times(beta))
        gaps = (
            np.abs(eta - end.eta)[np.isfinite(likelihood.family.deviance_at_limit(y, end.mu))]
            for end in likelihood.edges
        )
        return np.array([-min(gap.min(initial=math.inf) for gap in gaps), np.abs(eta).max(initial=0)])

    least, largest = point.problem.blocks.reduce(extremes, larger)
    return -float(least), float(largest)


def is_near_edge(point: Point) -> bool:
    gap, largest = _least_gap(point)
    return gap < 1e-3 * largest or largest < 1e-3 * abs(float(point.problem.likelihood.link.link(np.array(0.5))))
