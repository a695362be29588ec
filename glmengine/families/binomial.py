"""Successes out of a number of trials."""

import math

import numpy as np

from glmengine.families.base import Derivatives, Family, Response, register
from glmengine.links import LINKS, Link, Probability
from glmengine.numerics import UNIT, Array, Mask, at_counts, elementwise, is_whole, kernel, log_or_zero, stirling_gap


@elementwise
def _surprise(y: float, log: float, log_complement: float) -> float:
    return -2 * (y * log + (1 - y) * log_complement)


@elementwise
def _score(y: float, rise: float, fall: float) -> float:
    return y * rise - (1 - y) * fall


@elementwise
def _curvature(y: float, rise: float, fall: float, bend: float) -> float:
    return y * rise * (rise - bend) + (1 - y) * fall * (fall + bend)


@kernel
def _has_proportions(y: Array) -> bool:
    spread = 0.0
    for i in range(len(y)):
        spread += y[i] * (1 - y[i])
    return spread > 0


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
        deviance = _surprise(y, mean.log, mean.log_complement)
        if _has_proportions(y):  # A perfect fit to outcomes of 0 and 1 has no surprise.
            deviance -= _surprise(y, log_or_zero(y), log_or_zero(1 - y))
        return deviance

    def derivatives(self, y: Array, mean: Probability, observed: bool) -> Derivatives:
        _, _, rise, fall, bend = mean
        expected = rise * fall
        return Derivatives(_score(y, rise, fall), expected, _curvature(y, rise, fall, bend) if observed else expected)

    def has_one_peak(self, link: Link) -> bool:
        return link.log_concave

    def saturated_log_likelihood(self, response: Response, dispersion: float) -> float:
        if not _has_proportions(response.y):
            return 0.0
        mixed = response.take((response.y > 0) & (response.y < 1))  # The other rows are fitted with certainty.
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
