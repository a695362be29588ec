"""Counts that vary more than a Poisson's."""

import math

import numpy as np

from glmengine.families.base import PositiveFamily, Response, check_range, register
from glmengine.links import Link, PositiveMean
from glmengine.numerics import Array, Mask, Values, at_counts, digamma_gap, is_whole, scaled, stirling_gap

_SMALLEST_MEAN = 1e-200


@register
class NegativeBinomial(PositiveFamily, frozen=True):
    """V(μ) = μ + μ²/θ"""

    name = "negative_binomial"
    support = "counts of 0 or more"
    default_link = "log"
    mean_name = "rate"
    estimates_dispersion = False
    theta: float | None = None

    def __post_init__(self) -> None:
        check_range("theta", self.theta, 0)

    @property
    def _theta(self) -> float:
        assert self.theta is not None, "theta is estimated first"
        return self.theta

    def variance(self, mu: Array) -> Array:
        return mu + mu * mu / self._theta

    def variance_shape(self, mean: PositiveMean) -> tuple[Values, Values]:
        precision = self._theta / (self._theta + mean.value)
        return precision, 2 - precision

    def supports(self, y: Array) -> Mask:
        return y >= 0

    def deviance(self, y: Array, mean: PositiveMean) -> Array:
        # Arranged so that counts far above θ do not cancel. The odds θ/μ are capped where they would overflow.
        theta, mu = self._theta, np.maximum(mean.value, _SMALLEST_MEAN)
        underflow = np.maximum(math.log(_SMALLEST_MEAN) - mean.log, 0.0)
        of_counts = np.log1p(theta / mu) + underflow - np.log1p(theta / (y + (y == 0)))
        return np.asarray(2 * (y * of_counts - theta * (np.log1p(y / theta) - np.log1p(mean.value / theta))))

    def has_one_peak(self, link: Link) -> bool:
        return link.power == 0

    def saturated_log_likelihood(self, response: Response, dispersion: float) -> float:
        if not is_whole(response.y):
            return math.nan
        theta: Array = np.array(self._theta)

        def at_own_mean(y: Array) -> Array:
            return stirling_gap(y + theta) - stirling_gap(theta) - stirling_gap(y) - np.log1p(y / theta)

        return float(np.sum(scaled(at_counts(at_own_mean, response.y), response.weight)))

    def theta_score(self, y: Array, mu: Array) -> Array:
        """Each row's ∂ log-likelihood / ∂θ, arranged so that a large θ does not cancel it away."""
        theta: Array = np.array(self._theta)
        excess = (y - mu) / (theta + mu)
        logarithm: Array = np.where(excess > -0.5, np.log1p(excess), np.log((theta + y) / (theta + mu)))
        return logarithm - excess + at_counts(lambda y: digamma_gap(theta) - digamma_gap(y + theta), y)
