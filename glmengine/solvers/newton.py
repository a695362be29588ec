"""IRLS, as Newton's method with a line search. No test in it depends on the units of a column."""

import math

import numpy as np

from glmengine.design.blocks import Block
from glmengine.likelihood import Objective
from glmengine.numerics import Array, larger
from glmengine.passes import Sums
from glmengine.solvers.problem import Point, Problem, not_converged, settle, visit
from glmengine.solvers.rank import residual_columns
from glmengine.solvers.separation import set_aside_separated
from glmengine.solvers.start import first_point, from_coefficients, from_response, regress

PRECISION = 1e-15
"""The decrement at which to stop, in units of the dispersion. Up to 1,000 times it will do once all has settled."""
_MOST_ITERATIONS = 300
_MOST_BLOCKED = 6
_SHARE_OF_ROOM = 0.9
_FAR_OFF = 100


class AtEdge(Exception):
    """The steps keep running into an end of the valid range."""


def climb(point: Point, objective: Objective, enough: float = 0.0, patient: bool = False) -> Point:
    """Iterate to the maximum, or until the decrement is below `enough`. Unless `patient`, it may raise `AtEdge`."""
    problem, done = point.problem, point.iterations
    history, blocked, polishing = [math.inf], 0, False
    # Under a negative power the deviance falls so slowly that the coefficients would cancel before it was small.
    look_early = enough or (problem.likelihood.link.power or 0) < 0
    next_look = math.inf if look_early else 1e-2 * point.sums.deviance / problem.totals.n_obs
    for iteration in range(done + 1, done + _MOST_ITERATIONS):
        problem.run.report("fitting", iteration, point.deviance)
        if point.factor.least_pivot < 1e-11:
            point = improve_basis(point, objective)
        size, dispersion = point.size(), max(point.sums.deviance, 0.0) / problem.totals.n_obs
        tolerance = enough or (0.0 if polishing else PRECISION * dispersion) + 1e-30 * size
        decrement = point.decrement
        stalled = history[-1] <= decrement <= max(1e-9 * dispersion, 1e-20 * size, 1e3 * enough)
        converged = decrement <= tolerance or stalled or (not enough and _has_settled(point, history[-1], tolerance))
        history.append(decrement)

        if (converged and may_be_at_limit(point)) or (decrement < next_look and _is_linear(history)):
            next_look = decrement / 1e3
            if rest := set_aside_separated(point, 100 * decrement + 1e-14 * dispersion):
                point, problem, history = _resume(rest, point, objective), rest, [math.inf]
                continue
        if converged and not (polishing or enough or stalled) and _hides_small_rows(point):
            polishing = True
        elif converged:
            return point._replace(iterations=iteration)

        # If the next point should be the last, have its pass give the information that standard errors need.
        fall = decrement / (history[-2] or math.inf)
        last = len(history) > 2 and decrement * fall * fall < 0.1 * tolerance and not enough
        point, was_blocked = _line_search(point, objective, size, observed=not last)
        blocked += was_blocked
        if blocked >= _MOST_BLOCKED and not patient:
            raise AtEdge
    raise not_converged(f"the deviance was still falling after {_MOST_ITERATIONS} iterations")


def _has_settled(point: Point, previous: float, tolerance: float) -> bool:
    """The ratio of two decrements is about the relative change that the next step would make in the information."""
    is_near = point.decrement <= min(1e3, point.problem.totals.n_obs) * tolerance
    return is_near and point.decrement < 1e-7 * previous < math.inf and not point.problem.likelihood.edges


def may_be_at_limit(point: Point) -> bool:
    """While a row is separated, the decrement is at least its part of Pearson's χ². So this check costs nothing."""
    return point.sums.least_pearson <= 100 * point.decrement or point.factor.least_pivot < 1e-9


def _hides_small_rows(point: Point) -> bool:
    """Beside a dispersion that large rows set, the whole error of small ones can be a sliver of a standard error."""
    likelihood = point.problem.likelihood
    return likelihood.family.estimates_dispersion and not likelihood.edges and may_be_at_limit(point)


def _is_linear(history: list[float]) -> bool:
    """Near a finite maximum the decrement is squared at each step; on the way to infinity it only shrinks."""
    return len(history) > 5 and all(history[-k] > 0.05 * history[-k - 1] for k in (1, 2, 3))


def _line_search(point: Point, objective: Objective, size: float, observed: bool) -> tuple[Point, bool]:
    """The next point, and whether the full step left the valid range."""
    problem, deviance = point.problem, point.sums.deviance
    rounding = 1e-14 * size + 1e-10 * abs(deviance)
    length, blocked = 1.0, False
    for attempt in range(70):
        gamma = point.gamma + length * point.step
        sums = problem.sums(gamma, objective, observed)
        if sums and sums.deviance <= deviance - 0.1 * length * point.decrement + rounding:
            if not attempt and point.decrement > 0.1 * deviance > _FAR_OFF * problem.response_size() > 0:
                gamma, sums = _stretch(point, objective, sums, observed)
            return settle(problem, objective, gamma, sums, observed), blocked
        length /= 2
        if sums is None and not blocked and problem.likelihood.edges:
            blocked, length = True, _SHARE_OF_ROOM * min(2 * length, _room(point))
        if attempt == 2:
            length = min(length, _plausible_length(point))
    raise not_converged("no step lowers the deviance")


def _stretch(point: Point, objective: Objective, sums: Sums, observed: bool) -> tuple[Array, Sums]:
    """Far up an exponential, Newton's step lowers the predictor by only 1. So double it for as long as that helps."""
    length = 1.0
    while length < 1024:
        further = point.problem.sums(point.gamma + 2 * length * point.step, objective, observed)
        if further is None or further.deviance >= sums.deviance:
            break
        length, sums = 2 * length, further
    return point.gamma + length * point.step, sums


def _room(point: Point) -> float:
    """The length of step at which the first row would leave the valid range."""
    basis, (lower, upper) = point.problem.basis, point.problem.likelihood.predictors
    beta, step = basis.spread(point.gamma), basis.spread(point.step)

    def room(block: Block) -> float:
        matrix = basis.apply(block.matrix)
        eta, change = block.add_offset(matrix.times(beta)), matrix.times(step)
        return float(np.maximum(change / (upper - eta), change / (lower - eta)).max(initial=0))

    return float(1 / np.float64(point.problem.blocks.reduce(room, max)))


def _plausible_length(point: Point) -> float:
    """Where the surface is flat, Newton's step is astronomical. This cuts it to the size of the predictors."""
    beta, step = point.beta, point.problem.basis.raw(point.step)

    def largest(block: Block) -> Array:
        return np.abs([block.predictor(beta), block.matrix.times(step)]).max(axis=1, initial=0)  # type: ignore[no-any-return]

    now, change = point.problem.blocks.reduce(largest, larger)
    return float(2 * (now or 1) / change) if change > 0 else 1.0


def improve_basis(point: Point, objective: Objective) -> Point:
    """The same point, in coordinates in which its information can be inverted accurately."""
    for _ in range(12):
        problem = point.problem
        doubtful, gammas = residual_columns(point.information)
        if not len(doubtful):
            break
        gamma = point.gamma - gammas @ point.gamma[doubtful]
        gamma[doubtful] = point.gamma[doubtful]
        problem = problem._replace(basis=problem.basis.replace(doubtful, gammas))
        better = visit(problem, objective, gamma, observed=not point.is_expected)
        if better is None:
            break
        point = better._replace(iterations=point.iterations, on_boundary=point.on_boundary)
        if point.factor.is_accurate():
            break
    return point


def _resume(rest: Problem, point: Point, objective: Objective) -> Point:
    """Carry on with the rows that are left, from the predictors that they have now."""
    guess = from_response(rest) if rest.likelihood.edges else from_coefficients(point.beta)
    start = first_point(rest, regress(rest, guess))
    return start if objective is rest.likelihood else visit(rest, objective, start.gamma) or start
