"""Sums by the value of a number, in order and in bounded memory: all that ranks, bands and quantiles need."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from glmengine.numerics import Array

_MOST_VALUES = 2**17


@dataclass(frozen=True)
class Tally:
    """Exact up to 131,072 distinct values. Past that, values that share their leading bits count as ties."""

    lower: Array
    upper: Array
    """The least and greatest of each group of ties."""
    sums: Array
    """One row for each quantity, the first being the weight, and one column for each group."""
    dropped_bits: int = 0

    @staticmethod
    def of(values: Array, *quantities: Array) -> "Tally":
        order = np.argsort(values := values + 0.0)  # Adding 0 turns −0 into 0.
        return Tally(values[order], values[order], np.array(quantities).take(order, axis=1))._tied()

    def __add__(self, other: "Tally") -> "Tally":
        lower, upper = np.concatenate([self.lower, other.lower]), np.concatenate([self.upper, other.upper])
        sums = np.hstack([self.sums, other.sums])
        order = np.argsort(lower, kind="stable")
        bits = max(self.dropped_bits, other.dropped_bits)
        return Tally(lower[order], upper[order], sums.take(order, axis=1), bits)._tied()

    def bands(self, count: int) -> "Tally":
        """Up to `count` groups of about equal weight. Ties stay together."""
        middles = np.cumsum(self.sums[0]) - self.sums[0] / 2
        return self._grouped(np.floor(middles * count / self.sums[0].sum()).astype(np.int64))

    def quantiles(self, shares: Array) -> Array:
        cumulative = np.cumsum(self.sums[0])
        places = np.searchsorted(cumulative, shares * cumulative[-1]).clip(max=len(cumulative) - 1)
        return np.asarray(self.lower[places] / 2 + self.upper[places] / 2)

    def _tied(self) -> "Tally":
        bits = self.dropped_bits
        while np.count_nonzero(np.diff(keys := self.lower.view(np.int64) >> bits)) >= _MOST_VALUES:
            bits = max(bits + 1, 20)
        return replace(self, dropped_bits=bits)._grouped(keys)

    def _grouped(self, keys: NDArray[np.int64]) -> "Tally":
        starts = np.flatnonzero(np.diff(keys, prepend=keys[:1] - 1))
        if len(starts) == len(keys):
            return self
        upper, sums = np.maximum.reduceat(self.upper, starts), np.add.reduceat(self.sums, starts, axis=1)
        return Tally(self.lower[starts], upper, sums, self.dropped_bits)
