"""The distribution of a response, from its family, its mean and its variance."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import special
from scipy.optimize import elementwise

from glmengine.families import Family
from glmengine.model import Model
from glmengine.numerics import Array


class Law(Protocol):
    """As a frozen distribution of `scipy.stats`, with one set of parameters for each row."""

    def cdf(self, y: Array) -> Array: ...
    def sf(self, y: Array) -> Array: ...
    def ppf(self, tail: Any) -> Array: ...
    def isf(self, tail: Any) -> Array: ...


class Shape(NamedTuple):
    law: Callable[[Array, Array], Law]
    """From the mean and the variance. A binomial's takes its trials and probability instead."""
    counts: bool = False
    """If so, the law is that of the response times its weight: events, not their rate."""


def shape_of(family: Family) -> Shape | None:
    power = getattr(family, "variance_power", None)
    if power is None:
        return _SHAPES.get(family.name)
    if 1 < power < 2:
        return Shape(lambda mean, variance: _CompoundPoisson.of(mean, variance, power))
    return {2: _SHAPES["gamma"], 3: _SHAPES["inverse_gaussian"]}.get(power)


def why_no_law(model: Model) -> str | None:
    family = model.likelihood.family
    if model.spec.sampling_weights:
        return "sampling weights describe how rows were chosen, and not how a response varies"
    if shape_of(family) is None:
        return f"this {family.name} family gives only a mean and a variance"
    return None if model.statistics.dispersion else "the fit leaves no residual variation"


def binomial(trials: Array, probability: Array) -> Law:
    return _law("binom", np.rint(trials), probability)


def _law(name: str, *shapes: Any, **placement: Any) -> Law:
    from scipy import stats  # Slow to import, and most processes never need it.

    law: Law = getattr(stats, name)(*shapes, **placement)
    return law


def _count(mean: Array, variance: Array) -> Law:
    """A Poisson, or the negative binomial that has the excess variance."""
    if not (variance > mean * (1 + 1e-9)).any():
        return _law("poisson", mean)
    chance = np.minimum(mean / variance, 1 - 1e-9)
    return _law("nbinom", mean * chance / (1 - chance), chance)


_SHAPES = {
    "gaussian": Shape(lambda mean, variance: _law("norm", mean, np.sqrt(variance))),
    "gamma": Shape(lambda mean, variance: _law("gamma", mean / variance * mean, scale=variance / mean)),
    "inverse_gaussian": Shape(lambda mean, variance: _law("invgauss", variance / mean**2, scale=mean**3 / variance)),
    "poisson": Shape(_count, counts=True),
    "negative_binomial": Shape(_count, counts=True),
    "binomial": Shape(binomial, counts=True),
}


class _CompoundPoisson(NamedTuple):
    """Tweedie's law for powers between 1 and 2: the sum of a Poisson number of gamma amounts."""

    rate: Array
    shape: float
    scale: Array

    @staticmethod
    def of(mean: Array, variance: Array, power: float) -> "_CompoundPoisson":
        rate, scale = mean / variance * mean / (2 - power), variance / mean * (power - 1)
        return _CompoundPoisson(rate, (2 - power) / (power - 1), scale)

    def cdf(self, y: Array) -> Array:
        return np.where(y < 0, 0.0, np.exp(-self.rate) + self._mixed(special.gammainc, y))

    def sf(self, y: Array) -> Array:
        return np.where(y < 0, 1.0, self._mixed(special.gammaincc, y))

    def ppf(self, tail: Any) -> Array:
        return self.isf(1 - tail)

    def isf(self, tail: Any) -> Array:
        def excess(y: Array, rate: Array, scale: Array) -> Array:
            return np.asarray(_CompoundPoisson(rate, self.shape, scale).sf(y) - tail)

        mean = self.rate * self.shape * self.scale
        top = mean + self.scale * np.sqrt(self.rate * self.shape * (1 + self.shape) / tail)  # Chebyshev's bound.
        by_row = (self.rate, self.scale)
        root = elementwise.find_root(excess, (0 * top, top), args=by_row, tolerances={"xrtol": 1e-8}).x
        return np.where(-np.expm1(-self.rate) <= tail, 0.0, root)

    def _mixed(self, gamma_tail: Any, y: Array) -> Array:
        """Over the likely numbers of amounts. Where there are many, the terms are smooth, and a stride serves."""
        rate, shape, scale = self
        reach, size = 9 * np.sqrt(rate) + 12, np.maximum(y, 0) / scale
        stride = np.maximum(1, np.floor(np.sqrt(rate / (1 + shape)) / 2) * (rate > reach))
        count, total = np.maximum(1, np.floor(rate - reach)), np.zeros(len(rate))
        rows = np.flatnonzero(np.isfinite(rate))
        while len(rows):
            n = count[rows]
            chance = stride[rows] * np.exp(n * np.log(rate[rows]) - rate[rows] - special.gammaln(n + 1))
            total[rows] += chance * gamma_tail(n * shape, size[rows])
            count[rows] += stride[rows]
            rows = rows[(n < rate[rows]) | (chance > 1e-17)]
        return total
