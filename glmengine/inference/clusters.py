"""Covariance that allows any dependence within clusters: R's `sandwich::vcovCL` with HC0 and G/(G − 1)."""

import math
from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import sparse

from glmengine.columns import Level, level_text
from glmengine.covariance import Covariance
from glmengine.design.blocks import Block
from glmengine.design.levels import LevelCounts
from glmengine.errors import GlmError, quoted
from glmengine.formula.evaluate import LetterCase
from glmengine.numerics import Array, Indices, scaled
from glmengine.solvers.problem import Point, Problem

_MOST_SCORES = 2**23  # Entries of the clusters' scores held at once. More clusters take more passes.
_Codes = Callable[[Block], Indices]


def clustered(point: Point, column: str, letter_case: LetterCase) -> tuple[Covariance, int]:
    """The covariance, and the number of clusters."""
    problem, basis = point.problem, point.problem.basis
    n_clusters, codes = _number_clusters(problem, column, letter_case)
    if n_clusters < 2:
        detail = f"Clustered errors need two clusters or more, but {quoted(column)} has one value in the rows used."
        raise GlmError("invalid_request", detail, column, field="cluster")
    n_dense, n_slots = problem.blocks.reduce(lambda b: (1 + len(b.matrix.dense), len(b.matrix.cells)), max)
    entries = n_clusters * n_dense + min(problem.totals.n_rows * n_slots, n_clusters * basis.width)
    n_groups = 1 if n_clusters <= basis.size else math.ceil(entries / _MOST_SCORES)
    if n_groups == 1:
        scores = _scores(point, codes, n_clusters, 0, 1)
        # A level that lies within one cluster has a score of zero there, so it adds no dimension.
        shared = np.bincount(scores.indices, minlength=basis.size) > (not point.on_boundary)
        live = np.flatnonzero(shared | (np.arange(basis.size) < basis.n_narrow))
    else:
        live = np.arange(basis.size)
    _check_size(problem, min(n_clusters, len(live)), column)
    if n_clusters <= len(live):
        half = scores[:, live].toarray().T
    else:
        groups = (_scores(point, codes, n_clusters, k, n_groups) for k in range(n_groups))
        half = _root(np.asarray(sum(map(_squared, [scores[:, live]] if n_groups == 1 else groups))))
    diagonal, root = point.factor.inverse()
    factor = root @ (root[live].T @ half)
    factor[live] += diagonal[live, None] * half
    weights = np.full(factor.shape[1], n_clusters / (n_clusters - 1))
    return Covariance(np.zeros(basis.width), basis.raw(factor), weights), n_clusters


def _number_clusters(problem: Problem, name: str, letter_case: LetterCase) -> tuple[int, _Codes]:
    if problem.run.table.kinds[name] != "text":
        ids = np.sort(problem.all_blocks.reduce(lambda block: pd.unique(block.frame.column(name).values), _union))
        return len(ids), lambda block: np.searchsorted(ids, block.frame.column(name).values)
    levels = problem.all_blocks.reduce(lambda b: LevelCounts.of(b.frame.column(name))).present(name, letter_case)

    def keys(values: list[Level]) -> list[Level]:
        return [level_text(v).casefold() for v in values] if letter_case == "ignore" else values

    numbers = {key: number for number, key in enumerate(keys(levels))}

    def codes(block: Block) -> Indices:
        column = block.frame.column(name)
        places, used = pd.factorize(column.values)
        present = keys([column.levels.values[code] for code in used.tolist()])
        return np.array([numbers[key] for key in present], np.intp)[np.asarray(places, np.intp)]

    return len(levels), codes


def _union(one: Array, other: Array) -> Array:
    return np.asarray(pd.unique(np.concatenate([one, other])))


def _scores(point: Point, codes: _Codes, n_clusters: int, group: int, n_groups: int) -> sparse.csr_array:
    """The summed score of every `n_groups`th cluster, one to a row."""
    basis, likelihood = point.problem.basis, point.problem.likelihood
    beta = basis.spread(point.gamma)

    def summed(block: Block) -> sparse.csr_array:
        rows, groups = np.divmod(codes(block), n_groups)
        block, rows = block.where(groups == group), rows[groups == group]
        matrix, (y, weight, *_) = basis.apply(block.matrix), block.response
        score = likelihood.derivatives(y, block.add_offset(matrix.times(beta))).score
        shape = math.ceil(n_clusters / n_groups), len(y)
        membership = sparse.csc_array((scaled(score, weight), rows, np.arange(len(y) + 1)), shape)
        return membership.tocsr() @ matrix.to_sparse()

    return point.problem.blocks.reduce(summed)[:, basis.positions]


def _squared(scores: sparse.csr_array) -> Array:
    """SᵀS"""
    if scores.nnz < 0.1 * math.prod(scores.shape):
        return np.asarray((scores.T @ scores).toarray())
    parts = (scores[start : start + 4096].toarray() for start in range(0, scores.shape[0], 4096))
    return np.asarray(sum(part.T @ part for part in parts))


def _root(meat: Array) -> Array:
    """R with RRᵀ = meat. It is scaled first, so that a column in small units keeps its digits."""
    sizes = np.sqrt(meat.diagonal())
    sizes[sizes == 0] = 1
    values, axes = np.linalg.eigh(meat / sizes / sizes[:, None])
    return np.asarray(sizes[:, None] * axes * np.sqrt(np.maximum(values, 0)))


def _check_size(problem: Problem, rank: int, column: str) -> None:
    needed, limit = 8 * 6 * problem.basis.width * rank, problem.run.limits.design_bytes
    if needed > limit:
        detail = f"Clustering {problem.basis.size} coefficients by {quoted(column)} needs {needed >> 20} MB"
        cure = "Use fewer clusters or levels, or clusters that each hold whole levels of the widest factor."
        raise GlmError("too_large", f"{detail}; the limit is {limit >> 20} MB. {cure}", column, field="cluster")
