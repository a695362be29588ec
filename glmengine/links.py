"""Link functions. Each is defined once, and stays accurate where the mean rounds to 0 or 1."""

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np
from msgspec import Struct
from scipy import special

from glmengine.errors import GlmError, quoted
from glmengine.numerics import POSITIVE, REAL, UNIT, Array, Interval, Values, erfcx, kernel
from glmengine.options import choose, read_options


class Mean(NamedTuple):
    """μ and its derivatives in η."""

    value: Array
    slope: Array  # μ′
    bend: Values  # μ″ / μ′


class PositiveMean(NamedTuple):
    """A positive μ, in terms that survive its underflow."""

    value: Array
    log: Array
    rise: Values  # μ′ / μ
    bend: Values


class Probability(NamedTuple):
    """A μ between 0 and 1, in terms that survive in both tails."""

    log: Array
    log_complement: Array  # log(1 − μ)
    rise: Values  # μ′ / μ
    fall: Array  # μ′ / (1 − μ)
    bend: Values


class End(NamedTuple):
    """One end of the valid linear predictors, and the mean that is approached there."""

    eta: float
    mu: float


class Link(Struct, frozen=True, forbid_unknown_fields=True):
    """g, with g(μ) = η. Its fields are its options."""

    name: ClassVar[str]
    mean_range: ClassVar[Interval]
    log_concave: ClassVar[bool] = False
    """Whether log μ and log(1 − μ) are concave in η, which gives a binomial likelihood one peak."""

    def link(self, mu: Array) -> Array:
        raise NotImplementedError

    def inverse(self, eta: Array) -> Mean:
        raise NotImplementedError

    @property
    def power(self) -> float | None:
        """λ, if g is μ^λ; 0 for the logarithm."""
        return None

    def positive_mean(self, eta: Array) -> PositiveMean:
        mu, slope, bend = self.inverse(eta)
        return PositiveMean(mu, np.log(mu), slope / mu, bend)

    def probability(self, eta: Array) -> Probability:
        mu, log, rise, bend = self.positive_mean(eta)
        complement = -np.expm1(log)
        return Probability(log, np.log(complement), rise, mu * rise / complement, bend)

    def ends(self, means: Interval = REAL) -> tuple[End, End]:
        """The lower and upper end of the linear predictors whose mean lies in `means`."""
        limits = means & self.mean_range
        with np.errstate(all="ignore"):
            lower, upper = sorted(map(End, self.link(np.array(limits)).tolist(), limits))
        return lower, upper


LINKS: dict[str, type[Link]] = {}
_Link = TypeVar("_Link", bound=type[Link])


def register(link: _Link) -> _Link:
    LINKS[link.name] = link
    return link


def make_link(name: str, options: Mapping[str, Any] | None = None) -> Link:
    return read_options(choose(LINKS, name, "link"), options, f"the {name} link", "link_options")


@register
class Identity(Link, frozen=True):
    """g(μ) = μ"""

    name = "identity"
    mean_range = REAL
    log_concave = True

    @property
    def power(self) -> float:
        return 1.0

    def link(self, mu: Array) -> Array:
        return mu

    def inverse(self, eta: Array) -> Mean:
        return Mean(eta, np.ones_like(eta), 0.0)


@register
class Log(Link, frozen=True):
    """g(μ) = log μ"""

    name = "log"
    mean_range = POSITIVE
    log_concave = True

    @property
    def power(self) -> float:
        return 0.0

    def link(self, mu: Array) -> Array:
        return np.log(mu)

    def inverse(self, eta: Array) -> Mean:
        mu = np.exp(eta)
        return Mean(mu, mu, 1.0)

    def positive_mean(self, eta: Array) -> PositiveMean:
        return PositiveMean(np.exp(eta), eta, 1.0, 1.0)


class PowerLink(Link, frozen=True):
    """g(μ) = μ^λ"""

    mean_range = POSITIVE

    @property
    def power(self) -> float:
        raise NotImplementedError

    def link(self, mu: Array) -> Array:
        return mu**self.power

    def inverse(self, eta: Array) -> Mean:
        root = 1 / self.power
        mu = eta**root
        return Mean(mu, root * mu / eta, (root - 1) / eta)


@register
class Inverse(PowerLink, frozen=True):
    """g(μ) = 1/μ, on either side of zero."""

    name = "inverse"
    mean_range = REAL

    @property
    def power(self) -> float:
        return -1.0

    def ends(self, means: Interval = REAL) -> tuple[End, End]:
        return (End(-math.inf, 0.0), End(math.inf, 0.0)) if means == REAL else super().ends(means)


@register
class InverseSquared(PowerLink, frozen=True):
    """g(μ) = 1/μ²"""

    name = "inverse_squared"

    @property
    def power(self) -> float:
        return -2.0


@register
class Sqrt(PowerLink, frozen=True):
    """g(μ) = √μ"""

    name = "sqrt"

    @property
    def power(self) -> float:
        return 0.5


@register
class Power(PowerLink, frozen=True):
    """g(μ) = μ^exponent"""

    name = "power"
    exponent: float

    def __post_init__(self) -> None:
        if not 1e-3 <= abs(self.exponent) <= 100:
            raise ValueError("The exponent's size must be from 0.001 to 100; for an exponent of 0 use the log link")

    @property
    def power(self) -> float:
        return self.exponent


class ProbabilityLink(Link, frozen=True):
    """The quantile function of a distribution on the whole line. Subclasses give `probability`."""

    mean_range = UNIT

    def inverse(self, eta: Array) -> Mean:
        log, log_complement, rise, fall, bend = self.probability(eta)
        mu = np.exp(log)
        return Mean(mu, np.where(mu < 0.5, mu * rise, np.exp(log_complement) * fall), bend)


@kernel
def _symmetric(eta: Array, log_tail: Array, tail: Array, log_rest: Array, hazard: Array) -> Array:
    """A symmetric link's first four terms of `Probability`, from the tail beyond |η| and its density ÷ tail."""
    terms = np.empty((4, len(eta)))
    for i in range(len(eta)):
        small, large, steep = log_tail[i], log_rest[i], hazard[i]
        gentle = steep * tail[i] / (1 - tail[i])
        below = eta[i] < 0
        terms[0, i] = small if below else large
        terms[1, i] = large if below else small
        terms[2, i] = steep if below else gentle
        terms[3, i] = gentle if below else steep
    return terms


def _from_tail(eta: Array, log_tail: Array, tail: Array, hazard: Array, bend: Values) -> Probability:
    log, log_complement, rise, fall = _symmetric(eta, log_tail, tail, np.log1p(-tail), hazard)
    return Probability(log, log_complement, rise, fall, bend)


@register
class Logit(ProbabilityLink, frozen=True):
    """g(μ) = log(μ / (1 − μ))"""

    name = "logit"
    log_concave = True

    def link(self, mu: Array) -> Array:
        return np.asarray(special.logit(mu))

    def probability(self, eta: Array) -> Probability:
        odds = np.exp(-np.abs(eta))  # Of the less likely outcome, so it cannot overflow.
        terms = _logistic(eta, odds, np.log1p(odds))
        return Probability(terms[0], terms[1], terms[2], terms[3], terms[4])


@kernel
def _logistic(eta: Array, odds: Array, log1p_odds: Array) -> Array:
    terms = np.empty((5, len(eta)))
    log, log_complement, complement, mu, bend = terms[0], terms[1], terms[2], terms[3], terms[4]
    for i in range(len(eta)):
        larger = 1 / (1 + odds[i])
        smaller, below = odds[i] * larger, eta[i] < 0
        log[i] = (eta[i] if below else 0.0) - log1p_odds[i]
        log_complement[i] = (0.0 if below else -eta[i]) - log1p_odds[i]
        mu[i], complement[i] = (smaller, larger) if below else (larger, smaller)
        bend[i] = complement[i] - mu[i]
    return terms


@register
class Probit(ProbabilityLink, frozen=True):
    """g(μ) = Φ⁻¹(μ)"""

    name = "probit"
    log_concave = True

    def link(self, mu: Array) -> Array:
        return np.asarray(special.ndtri(mu))

    def probability(self, eta: Array) -> Probability:
        z = np.minimum(np.abs(eta), 1e150) * math.sqrt(0.5)  # Keeps z² finite; the tail vanished long before.
        lifted_tail = 0.5 * erfcx(z)  # The tail times exp(z²), which cannot underflow.
        log_tail = np.log(lifted_tail) - z * z
        return _from_tail(eta, log_tail, np.exp(log_tail), 1 / math.sqrt(2 * math.pi) / lifted_tail, -eta)


@register
class Cauchit(ProbabilityLink, frozen=True):
    """g(μ) = tan(π(μ − ½))"""

    name = "cauchit"

    def link(self, mu: Array) -> Array:
        tail = np.minimum(mu, 1 - mu)  # μ − ½ would round a small μ away.
        size = np.where(tail < 0.25, 1 / np.tan(np.pi * tail), np.tan(np.pi * (0.5 - tail)))
        return np.copysign(size, mu - 0.5)

    def probability(self, eta: Array) -> Probability:
        angle = np.arctan(1 / np.abs(eta))
        tail, spread = angle / np.pi, 1 + eta * eta
        return _from_tail(eta, np.log(tail), tail, 1 / (spread * angle), -2 * eta / spread)


@register
class LogLog(ProbabilityLink, frozen=True):
    """g(μ) = −log(−log μ), the Gumbel quantile."""

    name = "loglog"
    log_concave = True

    def link(self, mu: Array) -> Array:
        return -np.log(-np.log(mu))

    def probability(self, eta: Array) -> Probability:
        log, log_complement, rise, fall, bend = CLogLog().probability(-eta)
        return Probability(log_complement, log, fall, np.asarray(rise), -bend)


@register
class CLogLog(ProbabilityLink, frozen=True):
    """g(μ) = log(−log(1 − μ))"""

    name = "cloglog"
    log_concave = True

    def link(self, mu: Array) -> Array:
        return np.log(-np.log1p(-mu))

    def probability(self, eta: Array) -> Probability:
        hazard = np.exp(np.minimum(eta, 300.0))  # Lossless: the complement is exp(−10¹³⁰) there.
        mu, complement = -np.expm1(-hazard), np.exp(-hazard)
        remote = eta < -40  # Here μ is exp(η) to the last digit, and may underflow.
        log = np.where(remote, eta, np.where(mu < 0.5, np.log(mu), np.log1p(-complement)))
        return Probability(log, -hazard, np.where(remote, 1.0, hazard * complement / mu), hazard, 1 - hazard)


@register
class Quantile(ProbabilityLink, frozen=True):
    """g(μ) = F⁻¹(μ), for a distribution of `scipy.stats`."""

    name = "quantile"
    distribution: str
    shapes: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        _distribution(self.distribution, self.shapes)

    def link(self, mu: Array) -> Array:
        return np.asarray(_distribution(self.distribution, self.shapes).ppf(mu))

    def probability(self, eta: Array) -> Probability:
        law = _distribution(self.distribution, self.shapes)
        log_density, below, log_tail = law.logpdf(eta), eta < law.median(), np.empty(len(eta))
        log_tail[below], log_tail[~below] = law.logcdf(eta[below]), law.logsf(eta[~below])
        log_rest = np.log1p(-np.exp(log_tail))
        log, log_complement = np.where(below, log_tail, log_rest), np.where(below, log_rest, log_tail)
        step = 1e-5 * (1 + np.abs(eta))  # SciPy has no derivative of a density.
        bend = (law.logpdf(eta + step) - law.logpdf(eta - step)) / (2 * step)
        rise, fall = np.exp(log_density - log), np.exp(log_density - log_complement)
        # Where SciPy's tail underflows, a row on the right side adds nothing, and one on the wrong side is ruled out.
        rise, fall, bend = np.nan_to_num([rise, fall, bend], posinf=0.0, neginf=0.0)
        return Probability(np.maximum(log, -1e300), np.maximum(log_complement, -1e300), rise, fall, bend)


@lru_cache(maxsize=64)
def _distribution(name: str, shapes: tuple[float, ...]) -> Any:
    from scipy import stats  # Slow to import, and only this link needs it.

    law = vars(stats).get(name)
    if not isinstance(law, stats.rv_continuous):
        problem = "is not a continuous distribution of scipy.stats, such as 't' or 'laplace'"
    elif len(shapes) != law.numargs:
        problem = f"takes {law.numargs} shapes ({law.shapes or 'none'})"
    elif not all(map(math.isfinite, shapes)) or math.isnan(law.support(*shapes)[0]):
        problem = f"cannot take the shapes {list(shapes)}"
    elif law.support(*shapes) != REAL or name == "vonmises":  # That one is circular: its cdf passes 1.
        problem = "does not cover the whole line"
    else:
        return law(*shapes)
    raise GlmError("invalid_request", f"The distribution {quoted(name)} {problem}", field="link_options")
