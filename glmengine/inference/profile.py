"""Profile-likelihood intervals: for each coefficient, the two values at which the best deviance has risen by φz²."""

import math
from collections.abc import Callable
from functools import cache, partial

import numpy as np
from scipy import optimize

from glmengine.design.blocks import Block
from glmengine.errors import GlmError
from glmengine.numerics import Array
from glmengine.solvers.firth import climb_penalised, visit_penalised
from glmengine.solvers.maximise import maximise
from glmengine.solvers.problem import FEW_ROWS, Point, Problem, not_converged, visit

MOST_PROFILED = 2_000
_Visit = Callable[[Problem, Array], Point | None]


def check_profile_size(n_coefficients: int) -> None:
    if n_coefficients > MOST_PROFILED:
        detail = f"Profile intervals refit the model for each of its {n_coefficients} coefficients"
        raise GlmError("too_large", f"{detail}; the limit is {MOST_PROFILED}. Use 'wald'.", field="intervals")


def profile_limits(point: Point, directions: Array | None, rise: float, firth: bool) -> Array:
    """A row of lower and a row of upper limits, over the matrix's columns. NaN where there is none.

    `directions` are those of a separated fit. A coefficient that runs to infinity has a limit on its other side.
    """
    problem, basis, beta = point.problem, point.problem.basis, point.beta
    look: _Visit = visit_penalised if firth else _visit_plain
    top = (firth and visit_penalised(problem, point.gamma)) or point
    narrow = basis.raw(np.eye(basis.size, basis.n_narrow))
    limits = np.full((2, basis.width), np.nan)
    family, link, *_ = problem.likelihood
    doubtful = not (firth or family.has_one_peak(link)) and problem.totals.n_obs <= FEW_ROWS
    for done, column in enumerate(problem.columns.tolist()):
        problem.run.report("profiling", done + 1)
        direction = 0.0 if directions is None else directions[column]
        held = np.concatenate([narrow[column], basis.columns[basis.n_narrow :] == column])  # βⱼ = heldᵀγ
        for row, side in enumerate((-1, 1)):
            if direction not in (0, -side):
                continue
            limit = None if direction or point.on_boundary else _newton_limit(top, look, held, side, rise)
            if limit is not None and doubtful and _plain_rise(point, column, limit) < rise * (1 - 1e-6):
                limit = None  # The others have a higher peak than the one that was followed.
            if limit is None:
                rise_at = _penalised_rise(top, held) if firth else partial(_plain_rise, point, column)
                stride = math.sqrt(rise * (held @ top.factor.solve(held))) if not direction else 0.0
                if direction or point.on_boundary:
                    stride = max(stride, _unit(problem, column) * (1 if direction else 1e-3))
                limit = _bracketed_limit(rise_at, beta[column], side * stride, rise)
            limits[row, column] = limit
    return limits


def _visit_plain(problem: Problem, gamma: Array) -> Point | None:
    return visit(problem, problem.likelihood, gamma)


def _newton_limit(top: Point, look: _Visit, held: Array, side: int, rise: float) -> float | None:
    """Venzon and Moolgavkar's method: go to the quadratic expansion's limit, and expand again. None if it strays."""
    point, previous = top, 0.0
    for _ in range(40):
        direction = point.factor.solve(held)
        room = top.sums.deviance + rise - point.sums.deviance + point.decrement
        if not (room > -10 * rise and point.factor.least_pivot > 1e-10):
            return None
        push = side * math.sqrt(max(room, 0.0) / (held @ direction))
        step = point.step + push * direction
        length = float(step @ (point.information.score + push * held)) / rise
        if room > 0 and length < 1e-8 and length * length <= 1e-16 * max(previous, length):
            return float(held @ (point.gamma + step))
        try:
            following = look(top.problem, point.gamma + step)
        except GlmError as error:
            if error.code != "not_converged":
                raise
            return None
        if following is None:
            return None
        point, previous = following, length
    return None


def _bracketed_limit(rise_at: Callable[[float], float], start: float, stride: float, rise: float) -> float:
    """Walk from `start` until the limit is passed, and close in on it. Slower, but asks nothing of the shape."""

    @cache
    def excess(value: float) -> float:
        return math.sqrt(min(max(rise_at(value) / rise, 0.0), 100.0)) - 1

    way, tolerance = 1 if excess(start) < 0 else -1, 1e-10 * abs(stride)
    try:
        for _ in range(30):
            if excess(start + way * stride) * way >= 0:
                return float(optimize.brentq(excess, start, start + way * stride, xtol=tolerance, rtol=1e-12))
            start, stride = start + way * stride, 2 * stride
    except GlmError as error:
        if error.code != "not_converged":
            raise
    return math.nan


def _plain_rise(point: Point, column: int, value: float) -> float:
    """With the coefficient moved into the offset, the others may separate or meet an edge as in any fit."""
    problem, beta = point.problem, np.zeros(point.problem.basis.width)
    beta[column] = value

    def shifted(block: Block) -> Block:
        return block._replace(offset=block.predictor(beta))

    totals = problem.totals._replace(has_offset=True)
    rest = problem._replace(blocks=problem.all_blocks.map(shifted), totals=totals, aliased=None, separation=None)
    try:
        return maximise(rest.with_columns(problem.columns[problem.columns != column])).deviance - point.deviance
    except GlmError as error:
        if error.code != "not_converged" or not problem.likelihood.edges:
            raise
        return math.inf  # No values of the others give every row a valid mean.


def _penalised_rise(top: Point, held: Array) -> Callable[[float], float]:
    """The penalty stays that of the whole model, as in R's logistf."""
    visited = [top]

    def rise_at(value: float) -> float:
        near = min(visited, key=lambda point: abs(held @ point.gamma - value))
        direction = near.factor.solve(held)
        start = visit_penalised(top.problem, near.gamma + direction * (value - held @ near.gamma) / (held @ direction))
        if start is None:
            raise not_converged("the information vanished")
        visited[1:] = [*visited[1:][-2:], climb_penalised(start, held)]
        return visited[-1].sums.deviance - top.sums.deviance

    return rise_at


def _unit(problem: Problem, column: int) -> float:
    """The change in a coefficient that moves no linear predictor by more than 1."""
    beta = np.zeros(problem.basis.width)
    beta[column] = 1
    return 1 / problem.all_blocks.reduce(lambda block: float(np.abs(block.matrix.times(beta)).max(initial=0)), max)
