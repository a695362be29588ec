"""Measurements with a constant variance."""

import numpy as np

from glmengine.families.base import Derivatives, Family, Response, register
from glmengine.links import Link, Mean
from glmengine.numerics import REAL, Array, Mask, total


@register
class Gaussian(Family, frozen=True):
    """V(μ) = 1"""

    name = "gaussian"
    mean_range = REAL
    support = "any finite number"
    default_link = canonical_link = "identity"

    def variance(self, mu: Array) -> Array:
        return np.ones_like(mu)

    def supports(self, y: Array) -> Mask:
        return np.isfinite(y)

    def mean(self, link: Link, eta: Array) -> Mean:
        return link.inverse(eta)

    def deviance(self, y: Array, mean: Mean) -> Array:
        return np.square(y - mean.value)

    def derivatives(self, y: Array, mean: Mean, observed: bool) -> Derivatives:
        score, expected = (y - mean.value) * mean.slope, np.square(mean.slope)
        return Derivatives(score, expected, expected - score * mean.bend if observed else expected)

    def deviance_at_limit(self, y: Array, mu: float) -> Array:
        return np.square(y - mu)

    def saturated_log_likelihood(self, response: Response, dispersion: float) -> float:
        # Here a prior weight divides the variance, where other families count it as repetition.
        variance = dispersion * response.frequency / response.weight
        return -0.5 * total(response.frequency * np.log(2 * np.pi * variance), len(response.y))

    def likelihood_dispersion(self, deviance: float, total_weight: float, n_obs: float) -> float:
        return deviance / n_obs
