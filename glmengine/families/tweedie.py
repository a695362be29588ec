"""Amounts whose variance is a power of the mean. Between powers 1 and 2 they may be exactly zero."""

import math

import numpy as np

from glmengine.families.base import PositiveFamily, Response, power_has_one_peak, register
from glmengine.links import Link, PositiveMean
from glmengine.numerics import TINY, Array, Mask, Values, log_or_zero, scaled
from glmengine.tweedie_density import log_peak


@register
class Tweedie(PositiveFamily, frozen=True):
    """V(μ) = μ^p"""

    name = "tweedie"
    support = "numbers of 0 or more; above 0 if the variance power is 2 or more"
    default_link = "log"
    variance_power: float | None = None

    def __post_init__(self) -> None:
        if self.variance_power is not None and not 1 <= self.variance_power < 10:
            raise ValueError("variance_power must be at least 1, and below 10")

    @property
    def _power(self) -> float:
        assert self.variance_power is not None, "the power is estimated first"
        return self.variance_power

    def variance(self, mu: Array) -> Array:
        return mu**self._power

    def variance_shape(self, mean: PositiveMean) -> tuple[Values, Values]:
        return np.exp((1 - self._power) * np.maximum(mean.log, np.log(TINY))), self._power

    def supports(self, y: Array) -> Mask:
        return y >= 0 if self.variance_power is None or self.variance_power < 2 else y > 0

    def deviance(self, y: Array, mean: PositiveMean) -> Array:
        # In terms of log(μ/y), so that neither a close fit nor a power near 1 or 2 cancels.
        p, log_y = self._power, log_or_zero(y)
        log_ratio = mean.log - log_y
        positive = np.exp((2 - p) * log_y) * (_box_cox(log_ratio, 2 - p) - _box_cox(log_ratio, 1 - p))
        return 2 * np.where(y > 0, positive, np.exp((2 - p) * mean.log) / (2 - p))

    def deviance_at_limit(self, y: Array, mu: float) -> Array:
        p = self._power
        if p > 2 and mu == np.inf:
            return 2 * y ** (2 - p) / ((1 - p) * (2 - p))
        return super().deviance_at_limit(y, mu)

    def has_one_peak(self, link: Link) -> bool:
        return power_has_one_peak(self._power, link)

    def saturated_log_likelihood(self, response: Response, dispersion: float) -> float:
        return float(self.saturated_expansion(response, dispersion)[0])

    def saturated_expansion(self, response: Response, dispersion: float) -> Array:
        """The saturated log-likelihood and its first two derivatives in log φ. A prior weight divides φ."""
        if self._power == 1:  # All the probability is on the multiples of φ.
            return np.full(3, np.nan)
        y, weight, frequency, _ = response.take(np.flatnonzero(response.y))  # A zero is fitted with certainty.
        log_y = np.log(y)
        terms = log_peak(self._power, (self._power - 2) * log_y + (math.log(dispersion) - np.log(weight / frequency)))
        terms[0] -= log_y
        return np.asarray(scaled(terms, frequency).sum(axis=1))


def _box_cox(log: Array, power: float) -> Array:
    return np.expm1(power * log) / power if power else log
