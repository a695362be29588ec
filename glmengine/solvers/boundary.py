"""A maximum on the edge of the mean's range, such as a risk of exactly 1 under the log link.

A logarithmic barrier keeps the rows off the edge, and is weakened until it no longer changes the answer.
"""

import math
from typing import NamedTuple

import numpy as np

from glmengine.design.blocks import Block
from glmengine.families import Derivatives
from glmengine.likelihood import Likelihood, Terms
from glmengine.numerics import Array, kernel, larger
from glmengine.solvers.newton import climb, improve_basis
from glmengine.solvers.problem import Point, not_converged, visit
from glmengine.solvers.start import typical_predictor

_TOUCHING = 1e-10  # Of the largest linear predictor.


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
            limit = self.likelihood.family.deviance_at_limit(y, end.mu)
            strength, nearness, push, stiffness = _repulsion(eta - end.eta, limit, self.strength, self.reach)
            deviance, score = deviance + 2 * strength * np.log1p(nearness), score + push
            expected, curvature = expected + stiffness, curvature + stiffness
        return deviance, Derivatives(score, expected, curvature)


@kernel
def _repulsion(gaps: Array, limits: Array, strength: float, reach: float) -> Array:
    """Each row's strength s and nearness n, and the score and information of the barrier −s log(1 + n).

    A row whose deviance is infinite in the limit keeps off the edge by itself.
    """
    terms = np.empty((4, len(gaps)))
    for i in range(len(gaps)):
        own = strength if limits[i] < np.inf else 0.0
        near, far = 1 / abs(gaps[i]), 1 / (abs(gaps[i]) + reach)
        push = own * reach * near * far
        terms[0, i], terms[1, i] = own, reach * near
        terms[2, i], terms[3, i] = math.copysign(push, gaps[i]), push * (near + far)
    return terms


class _Pinned(NamedTuple):
    """The likelihood, with rows that are all but on an edge counted as on it: their deviance can be very steep."""

    likelihood: Likelihood
    within: float

    def terms(self, y: Array, eta: Array, observed: bool) -> Terms | None:
        terms = self.likelihood.terms(y, eta, observed)
        if terms is None:
            return None
        deviance, derivatives = terms
        for end in self.likelihood.edges:
            limit = self.likelihood.family.deviance_at_limit(y, end.mu)
            deviance = np.where((np.abs(eta - end.eta) < self.within) & np.isfinite(limit), limit, deviance)
        return deviance, derivatives


def follow_barrier(start: Point) -> Point:
    """The constrained maximum, from a point well inside the range."""
    likelihood, totals = start.problem.likelihood, start.problem.totals
    unit, (gap, scale) = _deviance_per_weight(start), _least_gap(start)
    barrier, point, before = Barrier(likelihood, unit, scale), start, None
    for stage in range(60):
        # Once a row is as near the edge as rounding allows, the barrier is narrowed instead, to free the others.
        touching = stage > 0 and gap < _TOUCHING * scale
        if touching:
            barrier = barrier._replace(reach=barrier.reach / 10)
        else:
            barrier = barrier._replace(strength=barrier.strength / 10)
        ahead = _extrapolate(before, point, barrier) or visit(point.problem, barrier, point.gamma)
        if ahead is None:
            raise not_converged("the maximum is too close to the edge of the mean's range")
        before = point if stage else None
        enough = 1e-4 * barrier.strength * min(1, 1e3 * barrier.reach / scale) * totals.weight / totals.n_obs
        point = climb(ahead._replace(iterations=point.iterations), barrier, enough, patient=True)
        previous, (gap, scale), unit = gap, _least_gap(point), min(unit, _deviance_per_weight(point))
        on_boundary = touching or gap < 0.9 * previous
        faint = barrier.strength * barrier.reach < 1e-11 * unit * scale
        if faint and (touching or not on_boundary):
            break
    objective = _Pinned(likelihood, 100 * _TOUCHING * scale) if on_boundary else likelihood
    final = visit(point.problem, objective, point.gamma, observed=not on_boundary)
    assert final is not None, "the barrier keeps every row inside"
    final = final._replace(iterations=point.iterations, on_boundary=on_boundary)
    if on_boundary:
        return final if final.factor.is_accurate() else improve_basis(final, objective)
    return climb(final, likelihood, patient=True)


def _deviance_per_weight(point: Point) -> float:
    return max(point.deviance, 1e-6 * point.problem.response_size() or 1e-6) / point.problem.totals.weight


def _extrapolate(before: Point | None, point: Point, barrier: Barrier) -> Point | None:
    """The maximum moves almost linearly with the barrier's strength, so the last move predicts the next."""
    if before is None or before.problem.basis is not point.problem.basis:
        return None
    return visit(point.problem, barrier, point.gamma + (point.gamma - before.gamma) / 10)


def _least_gap(point: Point) -> tuple[float, float]:
    """How near to an edge the nearest row is, of those that could lie on it; and the size of the predictors."""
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
    return -float(least), max(float(largest), 1e-2 * abs(typical_predictor(point.problem)))


def is_near_edge(point: Point) -> bool:
    gap, scale = _least_gap(point)
    return gap < 1e-3 * scale
