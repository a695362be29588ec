"""What the fitter asks of a family, and the part that all families with a positive mean share."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np
from msgspec import Struct

from glmengine.links import LINKS, Link, PositiveMean
from glmengine.numerics import POSITIVE, UNIT, Array, Indices, Interval, Mask, Values, elementwise, scaled, subset
from glmengine.options import choose, read_options


class Response(NamedTuple):
    """The response of some rows. A binomial `y` is a proportion."""

    y: Array
    weight: Values = 1.0
    """All that multiplies a row's deviance: its weight of any kind, times its trials."""
    frequency: Values = 1.0
    """How many observations a row stands for."""
    trials: Array | None = None

    def take(self, rows: Indices | Mask | slice) -> "Response":
        trials = None if self.trials is None else self.trials[rows]
        return Response(self.y[rows], subset(self.weight, rows), subset(self.frequency, rows), trials)


class Derivatives(NamedTuple):
    """Of each row's log-likelihood in η, at unit weight and dispersion."""

    score: Array
    expected: Array
    """The Fisher information: IRLS's working weight."""
    observed: Array
    """Minus the second derivative. A copy of `expected` unless it was asked for."""


@elementwise
def _infinite_unless_equal(y: float, mu: float) -> float:
    return 0.0 if y == mu else np.inf


class Family(Struct, frozen=True, forbid_unknown_fields=True):
    """An exponential dispersion family. Its fields are its options."""

    name: ClassVar[str]
    mean_range: ClassVar[Interval]
    support: ClassVar[str]
    """The responses it takes, in words."""
    default_link: ClassVar[str]
    canonical_link: ClassVar[str | None] = None
    """The registered link that is canonical, up to sign and scale."""
    links: ClassVar[tuple[str, ...]] = tuple(name for name, link in LINKS.items() if link.mean_range != UNIT)
    mean_name: ClassVar[str] = "mean"
    """What its mean is called in a ratio."""
    estimates_dispersion: ClassVar[bool] = True
    has_likelihood: ClassVar[bool] = True
    counts_successes: ClassVar[bool] = False
    """Whether the response is successes out of trials."""

    def variance(self, mu: Array) -> Array:
        raise NotImplementedError

    def supports(self, y: Array) -> Mask:
        raise NotImplementedError

    def mean(self, link: Link, eta: Array) -> Any:
        """μ, in the form in which `deviance` and `derivatives` take it."""
        raise NotImplementedError

    def deviance(self, y: Array, mean: Any) -> Array:
        """Each row's deviance, at unit weight."""
        raise NotImplementedError

    def derivatives(self, y: Array, mean: Any, observed: bool) -> Derivatives:
        raise NotImplementedError

    def deviance_at_limit(self, y: Array, mu: float) -> Array:
        """Each row's deviance as its mean nears an end of its range. A row where it is finite can be fitted there."""
        return _infinite_unless_equal(y, mu)

    def has_one_peak(self, link: Link) -> bool:
        """Whether the log-likelihood is concave under this link, whatever the data."""
        return link.name == self.canonical_link

    def saturated_log_likelihood(self, response: Response, dispersion: float) -> float:
        """The log-likelihood at μ = y; NaN if these responses have none. A fit's is less by deviance ÷ 2φ."""
        raise NotImplementedError

    def likelihood_dispersion(self, deviance: float, total_weight: float, n_obs: float) -> float:
        """The φ at which R evaluates the likelihood."""
        return deviance / total_weight if self.estimates_dispersion else 1.0

    @property
    def unknown_option(self) -> str | None:
        """The option that was left out, to be estimated."""
        return next((name for name in self.__struct_fields__ if getattr(self, name) is None), None)


class PositiveFamily(Family, frozen=True):
    """A family with a positive mean. Its derivatives follow from its variance function."""

    mean_range = POSITIVE

    def variance_shape(self, mean: PositiveMean) -> tuple[Values, Values]:
        """μ / V(μ), and the elasticity μ V′(μ) / V(μ)."""
        raise NotImplementedError

    def mean(self, link: Link, eta: Array) -> PositiveMean:
        return link.positive_mean(eta)

    def derivatives(self, y: Array, mean: PositiveMean, observed: bool) -> Derivatives:
        precision, elasticity = self.variance_shape(mean)
        gain = scaled(precision, mean.rise)
        score = scaled(y - mean.value, gain)
        expected = scaled(scaled(mean.value, gain), mean.rise)
        if not observed:
            return Derivatives(score, expected, expected)
        return Derivatives(score, expected, expected - scaled(score, mean.bend - elasticity * mean.rise))


def power_has_one_peak(variance_power: float, link: Link) -> bool:
    """For V(μ) = μ^p and g(μ) = μ^λ, the log-likelihood is concave when 1 − p ≤ λ ≤ 2 − p."""
    return link.power is not None and 1 - variance_power <= link.power <= 2 - variance_power


def check_range(name: str, value: float | None, lower: float, upper: float = math.inf) -> None:
    if value is not None and not lower < value < upper:
        raise ValueError(f"{name} must be above {lower:g}" + (f" and below {upper:g}" if upper < math.inf else ""))


FAMILIES: dict[str, type[Family]] = {}
FAMILY_SYNONYMS = {"bernoulli": "binomial"}
_Family = TypeVar("_Family", bound=type[Family])


def register(family: _Family) -> _Family:
    FAMILIES[family.name] = family
    return family


def make_family(name: str, options: Mapping[str, Any] | None = None) -> Family:
    family = choose(FAMILIES, FAMILY_SYNONYMS.get(name, name), "family")
    return read_options(family, options, f"the {name} family", "family_options")
