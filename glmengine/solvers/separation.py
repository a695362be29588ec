"""Finding the rows that can be fitted exactly by sending coefficients to infinity.

The iterations name the suspects: rows whose deviance has all but reached its limit. A separating direction must leave
every other row alone, so it lies in their null space, which is usually empty. A linear programme settles the rest.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy import sparse

from glmengine.design.blocks import Block
from glmengine.errors import GlmError
from glmengine.executors import Shards
from glmengine.likelihood import Likelihood
from glmengine.numerics import Array, scaled
from glmengine.solvers.cone import Cone, StoredSparse, distinct_rows, most_strict, product
from glmengine.solvers.problem import Point, Problem, Separation
from glmengine.solvers.rank import Dependencies

Sides = Callable[[Block], Array]
"""For each row, the sign of the infinity that its linear predictor may go to, or 0 if it must stay put."""


class Unbounded(GlmError):
    """Every row is separated. `deviance` is its limit."""

    def __init__(self, deviance: float) -> None:
        super().__init__("separation", "Every row is fitted only in the limit, so no coefficient is finite.")
        self.deviance = deviance


def set_aside_separated(point: Point, nearness: float) -> Problem | None:
    """The problem on the overlapping rows, if more of the rows within `nearness` of their limit are separated."""
    problem, beta = point.problem, point.beta
    likelihood, before = problem.likelihood, problem.separation
    blocks = problem.all_blocks
    known = before.cone.direction() if before else np.zeros(len(beta))

    def suspects(block: Block) -> Array:
        sides = _near_limit(block, likelihood, beta, nearness)
        return np.where(moved := np.sign(block.matrix.moves(known)), moved, sides) if before else sides

    def count(block: Block) -> Array:
        sides = suspects(block)
        on_their_side = (sides * block.matrix.times(beta) > 0) & (_limit_deviance(block, likelihood, sides) == 0)
        return np.array([np.count_nonzero(sides), on_their_side.sum()])

    n_suspects, n_on_their_side = blocks.reduce(count)
    if n_on_their_side == problem.totals.n_rows and not before:
        raise Unbounded(0.0)
    n_before = _count_moved(blocks, known) if before else 0
    if n_suspects == n_before:
        return None
    guesses = (problem.basis.raw(point.step), beta)
    found = _find_cone(problem, blocks, suspects, guesses)
    if found is None:
        return None
    cone, free = found
    direction = cone.direction()
    n_separated = _count_moved(blocks, direction)
    deviance, gain, slope, wrong_way = blocks.reduce(lambda b: _judge(b, likelihood, beta, direction, suspects))
    if n_separated <= n_before or wrong_way or (deviance > 0 and (slope < 0 or gain < -1e-12 * deviance)):
        return None
    if n_separated == problem.totals.n_rows:
        raise Unbounded(float(deviance))
    rest = blocks.map(lambda block: block.where(block.matrix.moves(direction) == 0)).keep()
    basis = problem.without_columns(free.columns).basis
    return problem._replace(blocks=rest, basis=basis, separation=Separation(cone, blocks, float(deviance)))


def _find_cone(
    problem: Problem, blocks: Shards[Block], sides: Sides, guesses: tuple[Array, ...]
) -> tuple[Cone, Dependencies] | None:
    free = problem.dependencies(blocks.map(lambda block: block.where(sides(block) == 0)))
    if not len(free.columns):
        return None
    faces = sparse.vstack(blocks.reduce(lambda block: [_faces(block, sides(block), free.directions)]), format="csr")
    if not faces.shape[0]:
        return None
    scales = abs(faces).max(axis=0).toarray().ravel()
    scales[scales == 0] = 1
    span = free.directions @ sparse.diags_array(1 / scales)
    faces = distinct_rows(sparse.csr_array(faces @ sparse.diags_array(1 / scales))).rows
    for guess in guesses:  # Where the iterations were heading usually serves, and saves the programme.
        interior = guess[free.columns] * scales
        if (faces @ interior > 1e-4 * np.abs(interior).max()).all():
            break
    else:
        interior = most_strict(faces)
    if not interior.any():
        return None
    cone = Cone(StoredSparse.of(span), StoredSparse.of(faces), interior)
    if (faces @ interior > 1e-7 * (abs(faces) @ np.abs(interior))).all():
        return cone, free
    # Some suspects overlap after all. Holding them still leaves fewer directions.
    direction = np.asarray(span @ np.where(np.abs(interior) > 1e-9, interior, 0))

    def confirmed(block: Block) -> Array:
        return (suspected := sides(block)) * (suspected * block.matrix.moves(direction) > 0)

    if blocks.reduce(lambda block: np.count_nonzero(sides(block) != confirmed(block))) == 0:
        return cone, free
    return _find_cone(problem, blocks, confirmed, (direction,))


def _faces(block: Block, sides: Array, directions: sparse.csc_array) -> sparse.csr_array:
    rows = product(sparse.diags_array(sides[sides != 0]) @ block.matrix.take(sides != 0).to_sparse(), directions)
    return rows[np.diff(rows.indptr) > 0]


def _near_limit(block: Block, likelihood: Likelihood, beta: Array, nearness: float) -> Array:
    y, eta = block.response.y, block.predictor(beta)
    deviance, sides = likelihood.deviance(y, eta), np.zeros(len(y))
    lower, upper = likelihood.ends
    for side, end in ((-1, lower), (1, upper)):
        if math.isinf(end.eta):
            gap = scaled(np.abs(deviance - likelihood.family.deviance_at_limit(y, end.mu)), block.response.weight)
            sides[(gap <= nearness) & ((lower.mu != upper.mu) | (side * eta > 0))] = side
    return sides


def _limit_deviance(block: Block, likelihood: Likelihood, sides: Array) -> Array:
    low, high = (likelihood.family.deviance_at_limit(block.response.y, end.mu) for end in likelihood.ends)
    return scaled(np.where(sides < 0, low, np.where(sides > 0, high, 0.0)), block.response.weight)


def _judge(block: Block, likelihood: Likelihood, beta: Array, direction: Array, suspects: Sides) -> Array:
    """A limit whose deviance is not zero is a maximum only if it beats the present, and is still rising far out."""
    sides = np.sign(block.matrix.moves(direction))
    wrong_way = np.count_nonzero((sides != 0) & (sides != suspects(block)))
    block, sides = block.where(sides != 0), sides[sides != 0]
    limit, eta = _limit_deviance(block, likelihood, sides), block.predictor(beta)
    if not limit.any():
        return np.array([0, 0, 0, wrong_way])
    (y, weight, *_), link, (lower, upper) = block.response, likelihood.link, likelihood.ends
    heads_for_zero = np.where(sides < 0, lower.mu, upper.mu) == 0
    further = link.link(link.inverse(eta).value * np.where(heads_for_zero, 1e-12, 1e12))
    slope = scaled(likelihood.derivatives(y, further).score * sides, weight)
    gain = scaled(likelihood.deviance(y, eta), weight) - limit
    return np.array([limit.sum(), np.nansum(gain), np.nansum(slope), wrong_way])


def _count_moved(blocks: Shards[Block], direction: Array) -> int:
    return int(blocks.reduce(lambda block: np.count_nonzero(block.matrix.moves(direction))))
