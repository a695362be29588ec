"""A block of the design matrix. Factors stay integer codes; callers see only products."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from glmengine.design import kernels
from glmengine.design.kernels import Cells
from glmengine.numerics import Array, Indices, Mask


class CrossProducts(NamedTuple):
    gram: Array
    """The first `narrow` columns of XᵀWX, below the diagonal. Among the other columns it is diagonal."""
    diagonal: Array
    gradient: Array


class Matrix(NamedTuple):
    """Column 0 is all ones, the dense columns follow, and each row of `cells` picks one column for each row."""

    dense: Array
    centres: Array
    """Subtracted from the dense columns in every product."""
    cells: Cells
    values: Array
    """The entries of the first rows of `cells`, where a factor multiplies a number. The others' entries are 1."""
    width: int
    narrow: int
    """The columns from here on are those of the widest factor."""

    @property
    def n_rows(self) -> int:
        return int(self.dense.shape[1])

    @property
    def nbytes(self) -> int:
        return self.dense.nbytes + self.cells.nbytes + self.values.nbytes

    def times(self, beta: Array) -> Array:
        return kernels.times(self.dense, self.centres, self.cells, self.values, beta)

    def cross_products(self, weight: Array, score: Array) -> CrossProducts:
        return CrossProducts(*kernels.cross_products(*self, weight, score))

    def quadratic_form(self, diagonal: Array, factor: Array, weights: Array) -> Array:
        """Each row's xᵀVx, for V = diag(diagonal) + F diag(weights) Fᵀ. The diagonal part is for cells only."""
        factor = np.ascontiguousarray(factor)
        forms = kernels.quadratic_forms(self.dense, self.centres, self.cells, self.values, factor, weights)
        if self.narrow < self.width:
            forms += self._replace(dense=self.dense[:0], values=self.values**2).times(diagonal)
        return forms

    def moves(self, direction: Array) -> Array:
        """X times a direction, with an exact zero wherever the terms cancel to rounding."""
        sizes = self._replace(
            dense=np.abs(self.dense - self.centres[:, None]), centres=0 * self.centres, values=np.abs(self.values)
        )
        product = self.times(direction)
        return np.where(np.abs(product) > 1e-8 * sizes.times(np.abs(direction)), product, 0.0)

    def take(self, rows: Indices | Mask) -> "Matrix":
        index = np.flatnonzero(rows) if rows.dtype == bool else rows
        dense, cells, values = self.dense.take(index, 1), self.cells.take(index, 1), self.values.take(index, 1)
        return self._replace(dense=dense, cells=cells, values=values)

    def with_columns(self, columns: Array) -> "Matrix":
        """The same matrix with more dense columns, placed straight after column 0."""
        k = len(columns)
        dense, centres = np.vstack([columns, self.dense]), np.concatenate([np.zeros(k), self.centres])
        return Matrix(dense, centres, self.cells + np.uint32(k), self.values, self.width + k, self.narrow + k)

    def to_sparse(self) -> sparse.csr_array:
        n, d, slots = self.n_rows, 1 + len(self.dense), len(self.cells)
        entries = np.ones((d + slots, n))
        entries[1:d] = self.dense - self.centres[:, None]
        entries[d : d + len(self.values)] = self.values
        columns = np.vstack([np.broadcast_to(np.arange(d)[:, None], (d, n)), self.cells])
        starts = np.arange(n + 1) * (d + slots)
        return sparse.csr_array((entries.T.ravel(), columns.T.ravel(), starts), shape=(n, self.width))
