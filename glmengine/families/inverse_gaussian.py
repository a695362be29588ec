"""Positive amounts with a long right tail."""

import math

import numpy as np

from glmengine.families.base import PositiveFamily, Response, power_has_one_peak, register
from glmengine.links import Link, PositiveMean
from glmengine.numerics import Array, Mask, Values, scaled


@register
class InverseGaussian(PositiveFamily, frozen=True):
    """V(μ) = μ³"""

    name = "inverse_gaussian"
    support = "numbers above 0"
    default_link = canonical_link = "inverse_squared"

    def variance(self, mu: Array) -> Array:
        return mu**3

    def variance_shape(self, mean: PositiveMean) -> tuple[Values, Values]:
        return 1 / np.square(mean.value), 3.0

    def supports(self, y: Array) -> Mask:
        return y > 0

    def deviance(self, y: Array, mean: PositiveMean) -> Array:
        return np.square(y / mean.value - 1) / y

    def deviance_at_limit(self, y: Array, mu: float) -> Array:
        return 1 / y if mu == math.inf else super().deviance_at_limit(y, mu)

    def has_one_peak(self, link: Link) -> bool:
        return power_has_one_peak(3, link)

    def saturated_log_likelihood(self, response: Response, dispersion: float) -> float:
        return -0.5 * float(np.sum(scaled(np.log(2 * np.pi * dispersion) + 3 * np.log(response.y), response.weight)))
