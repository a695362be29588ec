"""Positive amounts with a constant coefficient of variation."""

import numpy as np

from glmengine.families.base import PositiveFamily, Response, power_has_one_peak, register
from glmengine.links import Link, PositiveMean
from glmengine.numerics import Array, Mask, Values, elementwise, scaled, stirling_gap


@elementwise
def _twice_the_excess(ratio: float, log: float) -> float:
    return 2 * (ratio - 1 - log)


@register
class Gamma(PositiveFamily, frozen=True):
    """V(μ) = μ²"""

    name = "gamma"
    support = "numbers above 0"
    default_link = canonical_link = "inverse"

    def variance(self, mu: Array) -> Array:
        return mu * mu

    def variance_shape(self, mean: PositiveMean) -> tuple[Values, Values]:
        return 1 / mean.value, 2.0

    def supports(self, y: Array) -> Mask:
        return y > 0

    def deviance(self, y: Array, mean: PositiveMean) -> Array:
        ratio = y / mean.value
        return _twice_the_excess(ratio, np.log(ratio))

    def has_one_peak(self, link: Link) -> bool:
        return power_has_one_peak(2, link)

    def saturated_log_likelihood(self, response: Response, dispersion: float) -> float:
        shape = np.array(1 / dispersion)
        return float(np.sum(scaled(np.log(shape) - stirling_gap(shape) - np.log(response.y), response.weight)))
