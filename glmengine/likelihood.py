"""A family and a link, joined: what one row contributes at a given linear predictor."""

import math
from functools import lru_cache
from typing import NamedTuple, Protocol

import numpy as np

from glmengine.families import Derivatives, Family
from glmengine.links import End, Link
from glmengine.numerics import Array, Interval, all_finite

Terms = tuple[Array, Derivatives]
"""Each row's deviance and derivatives, at unit weight."""


class Objective(Protocol):
    """A sum over rows that Newton's method can minimise, on the scale of the deviance."""

    def terms(self, y: Array, eta: Array, observed: bool) -> Terms | None:
        """None if a linear predictor is out of range."""


class Likelihood(NamedTuple):
    family: Family
    link: Link
    ends: tuple[End, End]
    predictors: Interval
    """The linear predictors that give a valid mean."""
    edges: tuple[End, ...]
    """The ends that a finite linear predictor reaches."""
    is_canonical: bool
    """If so, the observed information is the expected."""

    @staticmethod
    @lru_cache(maxsize=64)
    def of(family: Family, link: Link) -> "Likelihood":
        lower, upper = ends = link.ends(family.mean_range)
        edges = tuple(end for end in ends if math.isfinite(end.eta))
        return Likelihood(family, link, ends, Interval(lower.eta, upper.eta), edges, link.name == family.canonical_link)

    def is_valid(self, eta: Array) -> bool:
        lower, upper = self.predictors
        if lower != -math.inf and not eta.min(initial=math.inf) > lower:
            return False
        return upper == math.inf or bool(eta.max(initial=-math.inf) < upper)

    def terms(self, y: Array, eta: Array, observed: bool) -> Terms | None:
        if not self.is_valid(eta):
            return None
        mean = self.family.mean(self.link, eta)
        return self.family.deviance(y, mean), self.family.derivatives(y, mean, observed and not self.is_canonical)

    def derivatives(self, y: Array, eta: Array) -> Derivatives:
        """Each row's score and expected information, at unit weight."""
        return self.family.derivatives(y, self.family.mean(self.link, eta), observed=False)

    def deviance(self, y: Array, eta: Array) -> Array:
        """Each row's deviance: its limit at an end of the range, and infinite beyond."""
        deviance = self.family.deviance(y, self.family.mean(self.link, eta))
        if not (all_finite(eta) and self.is_valid(eta)):
            deviance = np.where(self.predictors.holds(eta), deviance, np.inf)
            for end in self.ends:
                deviance = np.where(eta == end.eta, self.family.deviance_at_limit(y, end.mu), deviance)
        return deviance
