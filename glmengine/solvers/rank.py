"""Dependent and nearly dependent columns, by a QR factorisation that works a block at a time.

Cross-products square the condition number, so they can only say which columns are doubtful. Each of those is
replaced, in the rows themselves, by its residual on the columns before it; then the cross-products are taken again.
This is Gram–Schmidt with reorthogonalisation, as accurate as Householder's QR, and it leaves factors as codes.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from glmengine import passes
from glmengine.design.basis import Basis
from glmengine.design.blocks import Block
from glmengine.design.matrix import CrossProducts
from glmengine.errors import GlmError
from glmengine.executors import Shards
from glmengine.numerics import Array, Indices, Mask, kernel
from glmengine.solvers.cholesky import Information

TOLERANCE = 1e-11
"""As in R's glm: a column is dependent if less than this share of its length is left."""
_NOISE = 1e-8  # In a dependency, a part this much smaller than the largest is rounding.


class Dependencies(NamedTuple):
    columns: Indices
    """The columns that depend on earlier ones in the formula."""
    directions: sparse.csc_array
    """For each, a raw beta with Xβ = 0 that is 1 at that column and 0 at the others."""
    lengths: Array
    """Of those columns, or 1 for one that is all zeros."""


def residual_columns(information: Information) -> tuple[Indices, Array]:
    """The doubtful coefficients, and for each a gamma that gives its column less what earlier ones explain."""
    q = len(information.schur)
    diagonal, factor = information.diagonal[:q], information.factorise()
    lower, sound = _cholesky_of_sound(information.schur, diagonal, max(1e-4, 2 * factor.least_pivot if factor else 0))
    kept, doubtful = np.flatnonzero(sound), np.flatnonzero(~sound)
    narrow = np.zeros((q, len(doubtful)))
    narrow[doubtful, np.arange(len(doubtful))] = 1
    explained = lower[np.ix_(doubtful, kept)].T
    narrow[kept] = -linalg.solve_triangular(
        lower[np.ix_(kept, kept)], explained, trans="T", lower=True, check_finite=False
    )
    return doubtful, np.vstack([narrow, -information.coupling @ narrow])


@kernel
def _cholesky_of_sound(matrix: Array, diagonal: Array, least_pivot: float) -> tuple[Array, Mask]:
    """A Cholesky factor that passes over each column whose pivot is too small."""
    q = len(matrix)
    lower, sound = np.zeros((q, q)), np.zeros(q, np.bool_)
    for j in range(q):
        pivot = matrix[j, j] - np.sum(lower[j, :j] ** 2)
        sound[j] = pivot > least_pivot * diagonal[j] > 0
        for i in range(j, q if sound[j] else j):
            known = 0.0
            for k in range(j):
                known += lower[i, k] * lower[j, k]
            lower[i, j] = (matrix[i, j] - known) / np.sqrt(pivot)
    return lower, sound


def raw_squares(diagonal: Array, basis: Basis) -> Array:
    """Near enough, each column's squared length before centring: R's tolerance is relative to that."""
    centres = np.zeros(basis.width)
    centres[1 : 1 + len(basis.centres)] = basis.centres
    return diagonal + centres[basis.columns] ** 2 * diagonal[:1]


def check_squares(squares: Array) -> None:
    if not np.isfinite(squares).all():
        raise GlmError("invalid_value", "A predictor is too large to square. Rescale it to below 1e150.")


def find_dependencies(blocks: Shards[Block], columns: Indices, centres: Array, width: int, narrow: int) -> Dependencies:
    """`columns` are in the formula's order."""
    basis = Basis.of(columns, centres, width, narrow)
    centres, products = basis.centres, _gram(blocks, basis)
    check_squares(products.diagonal)
    floors, lengths = np.zeros(width), np.sqrt(products.diagonal)
    floors[basis.columns] = TOLERANCE**2 * raw_squares(products.diagonal[basis.columns], basis)
    is_empty = products.diagonal[columns] <= floors[columns]
    basis, found = Basis.of(columns[~is_empty], centres, width, narrow), [np.empty((0, width))]
    for _ in range(60):
        information = Information.of(products, basis)
        doubtful, gammas = residual_columns(information)
        factor = information.factorise()
        vanished = np.flatnonzero(information.diagonal <= floors[basis.columns])
        if len(vanished):  # A replacement that the sums show to be nothing but rounding.
            doubtful, gammas = vanished, np.equal.outer(np.arange(basis.size), vanished) * 1.0
        elif not len(doubtful) or (factor and factor.is_accurate()):
            break
        dependent = _squared_lengths(blocks, basis, gammas) <= floors[basis.columns[doubtful]]
        found.append(basis.centred(gammas[:, dependent]).T)
        if dependent.all():
            basis = basis.without(doubtful)
        else:
            basis = basis.replace(doubtful[~dependent], gammas[:, ~dependent]).without(doubtful[dependent])
            products = _gram(blocks, basis)
    pivots, directions = _latest_columns(np.vstack(found), columns, lengths)
    empty = columns[is_empty]
    units = sparse.csc_array((np.ones(len(empty)), (empty, np.arange(len(empty)))), shape=(width, len(empty)))
    centred = sparse.hstack([sparse.csc_array(directions.T), units], format="csc")
    later = np.concatenate([pivots, empty])
    raw_lengths = np.sqrt(floors[later]) / TOLERANCE
    raw = centred if is_empty.all() else _uncentre(centred, centres)
    return Dependencies(later, raw, np.where(raw_lengths > 0, raw_lengths, 1.0))


def _gram(blocks: Shards[Block], basis: Basis) -> CrossProducts:
    return blocks.reduce(lambda block: passes.gram(block, basis))


def _squared_lengths(blocks: Shards[Block], basis: Basis, gammas: Array) -> Array:
    return blocks.reduce(lambda block: passes.squared_lengths(block, basis, gammas))


def _latest_columns(directions: Array, order: Indices, lengths: Array) -> tuple[Indices, Array]:
    """Gauss–Jordan from the right, so that each dependency is laid on the last column that takes part in it."""
    parts = directions[:, order] * lengths[order]
    parts /= np.abs(parts).max(axis=1, keepdims=True, initial=0)
    parts[np.abs(parts) < _NOISE] = 0
    pivots = np.full(len(parts), -1)
    for column in np.flatnonzero(parts.any(axis=0))[::-1]:
        sizes = np.abs(parts[:, column]) * (pivots < 0)
        if sizes.any():
            row = int(sizes.argmax())
            pivots[row] = column
            others = np.setdiff1d(np.flatnonzero(parts[:, column]), row)
            reduced = parts[others] - np.outer(parts[others, column] / parts[row, column], parts[row])
            reduced /= np.abs(reduced).max(axis=1, keepdims=True, initial=0)
            reduced[:, column] = 0
            parts[others] = np.where(np.abs(reduced) < _NOISE, 0, reduced)
    cleaned = np.zeros_like(directions)
    cleaned[:, order] = np.where(parts != 0, parts / lengths[order], 0)
    return order[pivots], cleaned / cleaned[np.arange(len(cleaned)), order[pivots]][:, None]


def _uncentre(directions: sparse.csc_array, centres: Array) -> sparse.csc_array:
    dense = directions[: 1 + len(centres)].toarray()
    constant = dense[0] - centres @ dense[1:]
    constant[np.abs(constant) <= 1e-12 * (np.abs(centres) @ np.abs(dense[1:]))] = 0
    return sparse.vstack([sparse.csc_array(constant[None]), directions[1:]], format="csc")
