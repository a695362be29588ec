"""Solving with the information matrix. The widest factor's block is diagonal, so it is eliminated first."""

import numpy as np
from msgspec import Struct
from scipy.linalg import lapack

from glmengine.design.basis import Basis
from glmengine.design.matrix import CrossProducts
from glmengine.numerics import TINY, Array, Indices, kernel

MOST_INFLATION = 1e6
"""Past this variance inflation, cross-products lose digits that matter, and the basis must be improved."""


class Information(Struct, frozen=True):
    """The matrix [[A, Bᵀ], [B, D]] with D diagonal, and the score, for a basis's coefficients."""

    schur: Array
    """A − BᵀD⁻¹B"""
    coupling: Array
    """D⁻¹B"""
    diagonal: Array
    """Of the whole matrix: A's, then D's."""
    score: Array

    @staticmethod
    def of(products: CrossProducts, basis: Basis) -> "Information":
        q = basis.n_narrow
        block, diagonal, score = select(products, basis)
        if q == len(diagonal):
            return Information(block, block[q:], diagonal, score)
        coupling = block[q:] / np.maximum(diagonal[q:, None], TINY)
        return Information(block[:q] - block[q:].T @ coupling, coupling, diagonal, score)

    def factorise(self, damping: float = 0.0) -> "Factor | None":
        """None unless it is positive definite. `damping` adds that share of the diagonal."""
        q = len(self.schur)
        schur, diagonal = self.schur, self.diagonal
        if damping:
            diagonal = np.abs(diagonal) + 1e-150 * np.abs(diagonal).max() + TINY
            schur = schur + np.diag(damping * diagonal[:q])
        lower, least_pivot = _cholesky(schur, diagonal)
        return Factor(lower, self.coupling, diagonal, 0.0 if damping else least_pivot) if least_pivot > 0 else None


class Factor(Struct, frozen=True):
    lower: Array
    coupling: Array
    diagonal: Array
    least_pivot: float
    """The least share of a column's information that the columns before it leave unexplained."""

    def solve(self, vector: Array) -> Array:
        q = len(self.lower)
        if q == len(vector):
            return _substitute(self.lower, vector)
        narrow = _substitute(self.lower, vector[:q] - self.coupling.T @ vector[q:])
        return np.concatenate([narrow, vector[q:] / self.diagonal[q:] - self.coupling @ narrow])

    def inverse(self) -> tuple[Array, Array]:
        """d and F such that the inverse is diag(d) + FFᵀ. F has a column for each narrow coefficient only."""
        q = len(self.lower)
        root = lapack.dtrtri(self.lower.T)[0] if q else self.lower
        extra = np.zeros(len(self.diagonal))
        if q == len(extra):
            return extra, root
        extra[q:] = 1 / self.diagonal[q:]
        return extra, np.vstack([root, -self.coupling @ root])

    def log_determinant(self) -> float:
        return float(2 * np.log(self.lower.diagonal()).sum() + np.log(self.diagonal[len(self.lower) :]).sum())

    def is_accurate(self) -> bool:
        q = len(self.lower)
        if self.least_pivot**q * MOST_INFLATION > 1:  # No inflation exceeds 1 ÷ the product of the pivots.
            return True
        if self.least_pivot < 1 / MOST_INFLATION:
            return False
        root = lapack.dtrtri(self.lower.T)[0] if q else self.lower
        return bool((np.einsum("ij,ij->i", root, root) * self.diagonal[:q]).max(initial=1) < MOST_INFLATION)


def select(products: CrossProducts, basis: Basis) -> tuple[Array, Array, Array]:
    """For a basis's coefficients: the narrow columns of the cross-products, their diagonal, and the gradient."""
    return _select(*products, basis.positions, basis.n_narrow)


@kernel
def _select(gram: Array, diagonal: Array, gradient: Array, positions: Indices, q: int) -> tuple[Array, Array, Array]:
    block = np.empty((len(positions), q))
    for i, a in enumerate(positions):
        for j in range(q):
            b = positions[j]
            block[i, j] = diagonal[a] if a == b else gram[max(a, b), min(a, b)]
    return block, diagonal[positions], gradient[positions]


@kernel
def _cholesky(matrix: Array, diagonal: Array) -> tuple[Array, float]:
    """LAPACK's factor and its least pivot, which is 0 if there is no factor."""
    try:
        lower: Array = np.ascontiguousarray(np.linalg.cholesky(matrix)) if len(matrix) else matrix
    except Exception:  # Compiled code cannot name the error.
        return matrix, 0.0
    least = 1.0
    for j in range(len(diagonal)):
        pivot = lower[j, j] ** 2 / diagonal[j] if j < len(lower) else 1.0
        if not (pivot > 0 and 0 < diagonal[j] < np.inf):
            return lower, 0.0
        least = min(least, pivot)
    return lower, least


@kernel
def _substitute(lower: Array, vector: Array) -> Array:
    """(LLᵀ)⁻¹v"""
    x = vector.copy()
    for i in range(len(x)):
        known = 0.0
        for j in range(i):
            known += lower[i, j] * x[j]
        x[i] = (x[i] - known) / lower[i, i]
    for i in range(len(x) - 1, -1, -1):
        x[i] /= lower[i, i]
        for j in range(i):
            x[j] -= lower[i, j] * x[i]
    return x
