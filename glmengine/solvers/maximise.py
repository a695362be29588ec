"""Maximum likelihood from start to end: rank, starting values, iterations and the final information."""

import contextlib
from collections.abc import Iterator

import numpy as np

from glmengine.design.blocks import Block
from glmengine.errors import GlmError
from glmengine.numerics import Array
from glmengine.solvers.boundary import follow_barrier, is_near_edge
from glmengine.solvers.cholesky import Factor, Information
from glmengine.solvers.newton import AtEdge, climb, improve_basis, may_be_at_limit
from glmengine.solvers.problem import FEW_ROWS, Point, Problem, not_converged, visit
from glmengine.solvers.rank import TOLERANCE, raw_squares
from glmengine.solvers.separation import Unbounded
from glmengine.solvers.start import Guess, first_point, from_coefficients, from_mean, from_response, regress

_MANY_ROWS = 30_000


def maximise(problem: Problem, near: Array | None = None) -> Point:
    """The maximum, with accurate expected information. `near` is a raw beta to start from, such as a larger model's."""
    likelihood = problem.likelihood
    guess = from_response(problem) if near is None or likelihood.edges else from_coefficients(near)
    problem, information, factor = _of_full_rank(problem, guess, may_sample=near is None and not likelihood.edges)
    one_start = likelihood.family.has_one_peak(likelihood.link) or problem.totals.n_obs > FEW_ROWS
    ends: list[Point | Unbounded] = []
    failure = None
    for start in _starts(problem, information, factor):
        try:
            ends.append(_ascend(start))
        except Unbounded as limit:
            if not limit.deviance:  # Nothing can beat that.
                raise
            ends.append(limit)
        except GlmError as error:
            if error.code != "not_converged":
                raise
            failure = error
        else:
            if one_start:
                break
    least = min((end.deviance for end in ends), default=0.0)
    best = next((end for end in ends if end.deviance <= least * (1 + 1e-9)), failure)  # The first, among equals.
    if not isinstance(best, Point):
        raise best or not_converged("no start was valid")
    return best


def refit(point: Point, problem: Problem) -> Point:
    """The maximum of a slightly different problem on the same basis, from this one's."""
    start = None if point.on_boundary else visit(problem, problem.likelihood, point.gamma)
    with contextlib.suppress(AtEdge):
        if start:
            return _finish(climb(start, problem.likelihood))
    return _ascend(first_point(problem, regress(problem, from_response(problem))))


def at_estimates(point: Point) -> Point:
    """With the information from after the last step. The change is tiny, but 1 − leverage can be tinier."""
    likelihood = point.problem.likelihood
    return point if likelihood.edges else visit(point.problem, likelihood, point.gamma, observed=False) or point


def _of_full_rank(problem: Problem, guess: Guess, may_sample: bool) -> tuple[Problem, Information, Factor | None]:
    """The problem without its dependent columns, the equations for its start, and their factor if it is at hand."""
    if may_sample and problem.totals.n_rows > max(_MANY_ROWS, 2500 * problem.basis.size):
        # A sample gives as good a start, and columns that are independent in it are so in the whole.
        information = regress(problem._replace(blocks=problem.blocks.map(_an_eighth)), guess)
        if _clearly_independent(problem, factor := information.factorise()):
            return problem, information, factor
    information = regress(problem, guess)
    if _clearly_independent(problem, factor := information.factorise()):
        return problem, information, factor
    aliased = problem.dependencies(problem.blocks)
    if not len(aliased.columns):
        return problem, information, factor
    problem = problem.without_columns(aliased.columns)
    return problem._replace(aliased=aliased), regress(problem, guess), None


def _an_eighth(block: Block) -> Block:
    """Short runs from all through the block, as its rows may be sorted."""
    starts = np.arange(0, block.matrix.n_rows - 15, 127)
    return block.take((starts[:, None] + np.arange(16)).ravel())


def _clearly_independent(problem: Problem, factor: Factor | None) -> bool:
    if factor is None or not factor.is_accurate():
        return False
    if not problem.basis.centres.any():
        return True
    return bool(
        (factor.diagonal * factor.least_pivot > TOLERANCE**2 * raw_squares(factor.diagonal, problem.basis)).all()
    )


def _starts(problem: Problem, information: Information, factor: Factor | None) -> Iterator[Point]:
    yield (first := first_point(problem, information, factor))
    with contextlib.suppress(GlmError):
        yield first_point(problem, regress(problem, from_mean(problem), step=0.0))
    with contextlib.suppress(GlmError):  # Undamped scoring, as in R, can leap a valley that a line search would not.
        point = visit(problem, problem.likelihood, first.gamma, observed=False)
        for _ in range(12):
            point = point and visit(problem, problem.likelihood, point.gamma + point.step, observed=False)
        if point:
            yield point


def _ascend(start: Point) -> Point:
    likelihood = start.problem.likelihood
    try:
        point = climb(start, likelihood)
        if likelihood.edges and may_be_at_limit(point) and is_near_edge(point):
            raise AtEdge
    except AtEdge:
        point = follow_barrier(start)
    except GlmError as error:
        if error.code != "not_converged" or not likelihood.edges:
            raise
        point = follow_barrier(start)
    return _finish(point)


def _finish(point: Point) -> Point:
    likelihood = point.problem.likelihood
    for _ in range(0 if point.on_boundary else 3):
        if not point.is_expected:
            expected = visit(point.problem, likelihood, point.gamma, observed=False)
            point = expected._replace(iterations=point.iterations) if expected else point
        if point.factor.is_accurate():
            break
        # Better coordinates may show that there is further to go.
        point = climb(improve_basis(point, likelihood), likelihood, patient=True)
    if not (point.is_expected and point.factor.least_pivot > 1e-9):
        raise not_converged("the likelihood is flat in some direction")
    # The last step is far below a standard error, but free, and brings the estimates to full precision.
    return point if likelihood.edges else point._replace(gamma=point.gamma + point.step)
