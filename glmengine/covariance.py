"""The covariance of the coefficients, in a form that never needs a dense matrix for a factor of many levels."""

from typing import NamedTuple

import numpy as np

from glmengine.design.matrix import Matrix
from glmengine.numerics import Array, Indices

_MOST_ROTATED = 10_000  # A larger F has too many combinations of levels to gain by it.


class Covariance(NamedTuple):
    """diag(diagonal) + F diag(weights) Fᵀ, over the columns of the matrix."""

    diagonal: Array
    factor: Array
    weights: Array

    def scaled(self, scale: float) -> "Covariance":
        return Covariance(self.diagonal * scale, self.factor, self.weights * scale)

    def variances(self) -> Array:
        return np.maximum(self.diagonal + np.square(self.factor) @ self.weights, 0.0)

    def of_rows(self, matrix: Matrix) -> Array:
        """The variance of each row's xᵀβ."""
        return np.maximum(matrix.quadratic_form(*self), 0.0)

    def rotated(self, n_leading: int) -> "Covariance":
        """The same matrix, with F's leading rows zero past as many columns. Each row's variance is then less work."""
        if len(self.weights) <= n_leading or self.factor.size > _MOST_ROTATED or self.weights.min() <= 0:
            return self
        factor = self.factor * np.sqrt(self.weights)
        q, r = np.linalg.qr(factor[:n_leading].T, mode="complete")
        return Covariance(self.diagonal, np.vstack([r.T, factor[n_leading:] @ q]), np.ones(len(self.weights)))

    def of_combinations(self, combinations: Array) -> Array:
        """CVCᵀ, for the linear functions in the rows of C."""
        projected = combinations @ self.factor
        return (combinations * self.diagonal) @ combinations.T + (projected * self.weights) @ projected.T

    def among(self, columns: Indices) -> Array:
        factor = self.factor[columns]
        return np.diag(self.diagonal[columns]) + (factor * self.weights) @ factor.T
