"""One numeric variable across all blocks: what a transform learns from."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from glmengine.executors import Shards
from glmengine.numerics import REAL, Array, Interval, Values, per_row, scaled, subset, total

_MOST_GATHERED = 2_000_000
_BINS = 4096


class Extent(NamedTuple):
    lower: float
    upper: float
    rows: int
    size: float
    """The rows, counted with their frequencies."""

    @property
    def span(self) -> Interval:
        return Interval(self.lower, self.upper)

    def merge(self, other: "Extent") -> "Extent":
        lower, upper = min(self.lower, other.lower), max(self.upper, other.upper)
        return Extent(lower, upper, self.rows + other.rows, self.size + other.size)


class Sample:
    """Values with their frequencies. Every summary is what repeating the rows would give."""

    def __init__(self, shards: Shards[tuple[Array, Values]]) -> None:
        self.shards = shards
        self.extent = shards.reduce(lambda part: _extent(*part), Extent.merge)

    def sums(self, functions: Callable[[Array], tuple[Array, ...]]) -> list[float]:
        sums = self.shards.reduce(lambda part: np.array([scaled(f, part[1]).sum() for f in functions(part[0])]))
        return [float(value) for value in sums]

    def mean(self) -> float:
        origin = self.extent.lower
        return origin + self.sums(lambda x: (x - origin,))[0] / self.extent.size

    def within(self, limits: Interval) -> "Sample":
        """The values from `lower` to `upper`, both included."""
        if limits == REAL or (limits.lower <= self.extent.lower and self.extent.upper <= limits.upper):
            return self

        def inside(part: tuple[Array, Values]) -> tuple[Array, Values]:
            keep = (part[0] >= limits.lower) & (part[0] <= limits.upper)
            return part[0][keep], subset(part[1], keep)

        return Sample(self.shards.map(inside))

    def quantiles(self, probabilities: Array) -> Array:
        """R's default quantiles (type 7), exactly."""
        position = (self.extent.size - 1) * probabilities
        below = np.floor(position)
        low, high = np.split(self._ranked(np.concatenate([below, np.ceil(position)])), 2)
        return np.asarray(low + (position - below) * (high - low))

    def _ranked(self, ranks: Array) -> Array:
        """The values at these ranks, from 0. A histogram narrows the search until the rest fits in memory."""
        lower, upper, rows, count = self.extent
        if lower == upper:
            return np.full(len(ranks), lower)
        if rows <= _MOST_GATHERED:
            values = np.concatenate(self.shards.reduce(lambda part: [part[0]]))
            if count == rows:
                return np.sort(values)[ranks.astype(np.intp)]
            order = np.argsort(values)
            cumulative = np.cumsum(np.concatenate(self.shards.reduce(lambda part: [_frequencies(*part)]))[order])
            return values[order[np.searchsorted(cumulative, ranks, side="right")]]
        edges = np.unique(np.linspace(lower, upper, _BINS))

        def histogram(part: tuple[Array, Values]) -> Array:
            bins = np.searchsorted(edges, part[0], side="right") - 1
            return np.bincount(bins, _frequencies(*part), len(edges)).astype(float)

        before = np.concatenate([[0], np.cumsum(self.shards.reduce(histogram))])
        tops = np.append(np.nextafter(edges[1:], -np.inf), upper)
        bins, found = np.searchsorted(before, ranks, side="right") - 1, np.empty(len(ranks))
        for index in np.unique(bins):
            narrowed = self.within(Interval(edges[index], tops[index]))
            found[bins == index] = narrowed._ranked(ranks[bins == index] - before[index])
        return found


def _extent(x: Array, frequency: Values) -> Extent:
    return Extent(float(x.min(initial=np.inf)), float(x.max(initial=-np.inf)), len(x), total(frequency, len(x)))


def _frequencies(x: Array, frequency: Values) -> Array:
    return per_row(frequency, len(x))
