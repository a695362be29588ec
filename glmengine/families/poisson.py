"""Counts whose variance is their mean."""

import math

import numpy as np

from glmengine.families.base import PositiveFamily, Response, power_has_one_peak, register
from glmengine.links import Link, PositiveMean
from glmengine.numerics import Array, Mask, Values, at_counts, is_whole, log_or_zero, scaled, stirling_gap


@register
class Poisson(PositiveFamily, frozen=True):
    """V(μ) = μ"""

    name = "poisson"
    support = "counts of 0 or more"
    default_link = canonical_link = "log"
    mean_name = "rate"
    estimates_dispersion = False

    def variance(self, mu: Array) -> Array:
        return mu

    def variance_shape(self, mean: PositiveMean) -> tuple[Values, Values]:
        return 1.0, 1.0

    def supports(self, y: Array) -> Mask:
        return y >= 0

    def deviance(self, y: Array, mean: PositiveMean) -> Array:
        return 2 * (y * (log_or_zero(y) - mean.log) - (y - mean.value))

    def has_one_peak(self, link: Link) -> bool:
        return power_has_one_peak(1, link)

    def saturated_log_likelihood(self, response: Response, dispersion: float) -> float:
        if not is_whole(response.y):
            return math.nan
        return -float(np.sum(scaled(at_counts(stirling_gap, response.y), response.weight)))


@register
class QuasiPoisson(Poisson, frozen=True):
    """The Poisson's variance, times an estimated dispersion."""

    name = "quasipoisson"
    support = "numbers of 0 or more"
    estimates_dispersion = True
    has_likelihood = False
