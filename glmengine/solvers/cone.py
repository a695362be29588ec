"""The directions in which a separated likelihood rises for ever, and what they do to any linear function."""

from typing import NamedTuple

import numpy as np
from msgspec import Struct
from scipy import optimize, sparse
from scipy.sparse.csgraph import connected_components

from glmengine.numerics import Array, Indices, Mask

_ROUNDING = 1e-8


class StoredSparse(Struct, frozen=True):
    shape: tuple[int, int]
    rows: Indices
    columns: Indices
    values: Array

    @staticmethod
    def of(matrix: sparse.sparray) -> "StoredSparse":
        coo = matrix.tocoo(copy=True)  # SciPy may later sort the original in place.
        return StoredSparse(
            (int(coo.shape[0]), int(coo.shape[1])), coo.row.astype(np.intp), coo.col.astype(np.intp), coo.data
        )

    def load(self) -> sparse.csr_array:
        return sparse.csr_array((self.values, (self.rows, self.columns)), shape=self.shape)


class Cone(Struct, frozen=True):
    """The directions Nz with Az ≥ 0. They move no overlapping row, and move separated rows only the right way."""

    span: StoredSparse
    """N"""
    faces: StoredSparse
    """A"""
    interior: Array
    """A z that moves every separated row."""

    def direction(self) -> Array:
        return np.asarray(self.span.load() @ self.interior)

    def probe(self) -> Array:
        """A general direction in the span: it moves every row that any of them moves."""
        return np.asarray(self.span.load() @ np.random.default_rng(0).uniform(1, 2, len(self.interior)))

    def limits(self, functions: sparse.csr_array) -> Array:
        """For each row c: 0 if cᵀβ stays finite, ±1 if it must go to ±∞, and NaN if that depends on the path."""
        moved = product(functions, self.span.load())
        limits, moving = np.zeros(moved.shape[0]), np.diff(moved.indptr) > 0
        if moving.any():
            distinct = distinct_rows(moved[moving])
            signs = np.sign(product(distinct.rows, sparse.csr_array(self.interior[:, None])).toarray()[:, 0])
            forced = _never_negative(sparse.diags_array(signs) @ distinct.rows, self.faces.load()) & (signs != 0)
            limits[moving] = np.where(forced, signs, np.nan)[distinct.inverse]
        return limits


def product(left: sparse.sparray, right: sparse.sparray) -> sparse.csr_array:
    """With an exact zero wherever the terms cancel to rounding."""
    result = left @ right
    result = sparse.csr_array(result.multiply(abs(result) > _ROUNDING * (abs(left) @ abs(right))))
    result.eliminate_zeros()
    return result


class Distinct(NamedTuple):
    rows: sparse.csr_array
    inverse: Indices


def distinct_rows(matrix: sparse.csr_array) -> Distinct:
    """Rows scaled to a largest entry of 1, each kept once. None may be zero."""
    if not matrix.shape[0]:
        return Distinct(matrix, np.empty(0, np.intp))
    unit = sparse.csr_array(sparse.diags_array(1 / abs(matrix).max(axis=1).toarray().ravel()) @ matrix)
    _, first, inverse = np.unique(_fingerprints(unit), return_index=True, return_inverse=True)
    return Distinct(unit[first], inverse)


def _fingerprints(rows: sparse.csr_array) -> Array:
    probes = np.random.default_rng(0).uniform(1, 2, (rows.shape[1], 2))
    return np.asarray(np.round(rows @ probes, 12) @ np.array([1, 1j]))


def most_strict(faces: sparse.csr_array) -> Array:
    """A z with Az ≥ 0 that is strict in as many rows as can be: a linear programme."""
    m, k = faces.shape
    result = optimize.linprog(
        np.concatenate([np.zeros(k), -np.ones(m)]),
        A_ub=sparse.hstack([-faces, sparse.eye_array(m)]),
        b_ub=np.zeros(m),
        bounds=np.vstack([np.tile([-np.inf, np.inf], (k, 1)), np.tile([0.0, 1.0], (m, 1))]),
        options={"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10},
    )
    return np.asarray(result.x[:k]) if result.success and result.fun < -0.5 else np.zeros(k)


def _never_negative(functions: sparse.csr_array, faces: sparse.csr_array) -> Mask:
    """By Farkas's lemma, cᵀz ≥ 0 all over the cone just when c is a sum of faces with weights of 0 or more."""
    answers = np.isin(_fingerprints(functions), _fingerprints(faces))
    open_rows = np.flatnonzero(~answers)
    while len(open_rows) > 20:  # One point of the cone often refutes many at once.
        rows = functions[open_rows]
        point = optimize.linprog(rows.sum(axis=0), -faces, np.zeros(faces.shape[0]), bounds=(-1, 1)).x
        if point is None or not (refuted := rows @ point < -1e-6).any():
            break
        open_rows = open_rows[~refuted]
    _, groups = connected_components(abs(faces).T @ abs(faces), directed=False)
    for row in open_rows:
        function = functions[[row]]
        linked = np.flatnonzero(np.isin(groups, groups[function.indices]))
        near = faces[:, linked]
        near = near[np.diff(near.indptr) > 0].toarray()
        answers[row] = bool(len(near)) and optimize.nnls(near.T, function[:, linked].toarray()[0])[1] < _ROUNDING
    return answers
