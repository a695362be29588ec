"""The coordinates in which the solver works.

They span the same model as the design's columns, but are better conditioned: dense columns are centred, and a column
that nearly depends on others is replaced by what is left of it. Vectors come in three forms. A `gamma` has one entry
for each working coefficient; a centred or raw `beta` has one for each column of the matrix.
"""

from typing import NamedTuple

import numpy as np

from glmengine.design.matrix import Matrix
from glmengine.numerics import Array, Indices


class Basis(NamedTuple):
    columns: Indices
    """The matrix's column for each coefficient: in the formula's order, but with the widest factor's last."""
    n_narrow: int
    centres: Array
    replaced: Indices
    """The coefficients whose columns are replaced; −1 for one that has since been dropped."""
    combinations: Array
    """What replaces each, as a centred beta."""
    positions: Indices
    """Each coefficient's column in the matrix that `apply` gives."""

    @staticmethod
    def of(columns: Indices, centres: Array, width: int, narrow: int) -> "Basis":
        """Centring needs the constant column, so without it there is none."""
        n_narrow = len(columns)
        if narrow < width:
            is_wide = columns >= narrow
            columns, n_narrow = np.concatenate([columns[~is_wide], columns[is_wide]]), int((~is_wide).sum())
        if not len(columns) or columns[0] != 0:
            centres = np.zeros(len(centres))
        return Basis(columns, n_narrow, centres, columns[:0], np.empty((0, width)), columns)

    @property
    def size(self) -> int:
        return len(self.columns)

    @property
    def width(self) -> int:
        return int(self.combinations.shape[1])

    def apply(self, matrix: Matrix) -> Matrix:
        centred = Matrix(matrix.dense, self.centres, matrix.cells, matrix.values, matrix.width, matrix.narrow)
        if not len(self.replaced):
            return centred
        return centred.with_columns(np.array([centred.times(combination) for combination in self.combinations]))

    def spread(self, gamma: Array) -> Array:
        """The same vector, or columns of vectors, for the matrix that `apply` gives."""
        n_replaced, width = self.combinations.shape
        spread = np.zeros((width + n_replaced, *gamma.shape[1:]))
        spread[self.positions] = gamma
        return spread

    def centred(self, gamma: Array) -> Array:
        spread, k = self.spread(gamma), len(self.replaced)
        if not k:
            return spread
        replacements = slice(1, k + 1)
        return np.delete(spread, replacements, axis=0) + self.combinations.T @ spread[replacements]

    def raw(self, gamma: Array) -> Array:
        beta = self.centred(gamma)
        beta[0] -= self.centres.dot(beta[1 : 1 + len(self.centres)])
        return beta

    def replace(self, coefficients: Indices, gammas: Array) -> "Basis":
        """These coefficients' columns give way to the combinations in the columns of `gammas`."""
        stay = ~np.isin(self.replaced, [-1, *coefficients])
        replaced = np.concatenate([self.replaced[stay], coefficients])
        combinations = np.vstack([self.combinations[stay], self.centred(gammas).T])
        positions = self.columns + len(replaced) * (self.columns > 0)
        positions[replaced] = 1 + np.arange(len(replaced))
        return self._replace(replaced=replaced, combinations=np.ascontiguousarray(combinations), positions=positions)

    def without(self, coefficients: Indices) -> "Basis":
        """Fewer coefficients, for the same matrix."""
        keep = np.ones(self.size, bool)
        keep[coefficients] = False
        replaced = np.where(keep, np.cumsum(keep) - 1, -1)[self.replaced]
        n_narrow = int(keep[: self.n_narrow].sum())
        return self._replace(
            columns=self.columns[keep], n_narrow=n_narrow, replaced=replaced, positions=self.positions[keep]
        )
