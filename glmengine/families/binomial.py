"""Successes out of a number of trials."""

import math

import numpy as np

from glmengine.families.base import Derivatives, Family, Response, register
from glmengine.links import LINKS, Link, Probability
from glmengine.numerics import UNIT, Array, Mask, at_counts, is_whole, log_or_zero, stirling_gap


@register
class Binomial(Family, frozen=True):
    """V(μ) = μ(1 − μ)"""

    name = "binomial"
    mean_range = UNIT
    support = "two values, a proportion, or successes with their trials"
    default_link = canonical_link = "logit"
    links = (*(name for name, link in LINKS.items() if link.mean_range == UNIT), "log", "identity")
    mean_name = "risk"
    estimates_dispersion = False
    counts_successes = True

    def variance(self, mu: Array) -> Array:
        return mu * (1 - mu)

    def supports(self, y: Array) -> Mask:
        return (y >= 0) & (y <= 1)

    def mean(self, link: Link, eta: Array) -> Probability:
        return link.probability(eta)

    def deviance(self, y: Array, mean: Probability) -> Array:
        failed = 1 - y
        fit = y * mean.log + failed * mean.log_complement
        if np.count_nonzero(y * failed):  # Outcomes of 0 and 1 have no entropy.
            fit -= y * log_or_zero(y) + failed * log_or_zero(failed)
        return -2 * fit

    def derivatives(self, y: Array, mean: Probability, observed: bool) -> Derivatives:
        up, down = y * mean.rise, (1 - y) * mean.fall
        score, expected = up - down, mean.rise * mean.fall
        if not observed:
            return Derivatives(score, expected, expected)
        return Derivatives(score, expected, up * (mean.rise - mean.bend) + down * (mean.fall + mean.bend))

    def has_one_peak(self, link: Link) -> bool:
        return link.log_concave

    def saturated_log_likelihood(self, response: Response, dispersion: float) -> float:
        mixed = response.take((response.y > 0) & (response.y < 1))  # The other rows are fitted with certainty.
        if not len(mixed.y):
            return 0.0
        trials = np.ones_like(mixed.y) * mixed.weight / mixed.frequency if mixed.trials is None else mixed.trials
        successes = mixed.y * trials
        if not (is_whole(trials) and is_whole(successes)):
            return math.nan
        whole, up, down = (at_counts(stirling_gap, np.rint(n)) for n in (trials, successes, trials - successes))
        return float(np.sum((whole - up - down) * mixed.weight / trials))


@register
class QuasiBinomial(Binomial, frozen=True):
    """The binomial's variance, times an estimated dispersion."""

    name = "quasibinomial"
    estimates_dispersion = True
    has_likelihood = False
