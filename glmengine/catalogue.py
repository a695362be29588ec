"""What is published about each link and family: its formulas, and in words, what the numerical code cannot say."""

import math
from typing import Literal, NamedTuple

from msgspec import Struct

from glmengine.errors import GlmError, quoted
from glmengine.families import FAMILIES, FAMILY_SYNONYMS
from glmengine.links import LINKS
from glmengine.numerics import Interval
from glmengine.symbolic.notation import equation, prose
from glmengine.symbolic.shapes import Density, Domain, Expression, Source, VarianceLaw

Symmetry = Literal["symmetric", "asymmetric", "depends_on_options", "not_applicable"]


class _LinkText(NamedTuple):
    link: str
    inverse: str
    derivative: str
    symmetry: Symmetry
    tails: str
    interpretation: str


class _FamilyText(NamedTuple):
    title: str
    variance_function: str
    when_to_use: str
    source: Source
    remark: str = ""
    """Ends the derivation. Formulas stand between dollar signs."""


_RISE = "When the predictor rises by 1, "
_SIGN_ONLY = " For the change in the mean itself, compare predictions."

LINK_TEXTS = {
    "identity": _LinkText(
        "mu", "eta", "1", "symmetric",
        "A straight line: nothing keeps the mean inside the family's range.",
        _RISE + "the mean changes by the coefficient. For a probability, that is a risk difference.",
    ),
    "log": _LinkText(
        "log(mu)", "exp(eta)", "exp(eta)", "not_applicable",
        "The mean falls exponentially towards 0 and grows without bound, so a probability needs eta <= 0.",
        _RISE + "the mean is multiplied by exp(coefficient): a rate ratio, or for a probability a risk ratio.",
    ),
    "inverse": _LinkText(
        "1/mu", "1/eta", "-1/eta^2", "not_applicable",
        "The mean is unbounded as eta nears 0, and falls slowly towards 0 as eta grows.",
        _RISE + "1/mean changes by the coefficient, so a positive coefficient lowers the mean.",
    ),
    "inverse_squared": _LinkText(
        "1/mu^2", "1/sqrt(eta)", "-1/(2 * eta^(3/2))", "not_applicable",
        "Needs eta > 0. The mean is unbounded as eta nears 0, and falls very slowly as eta grows.",
        _RISE + "1/mean^2 changes by the coefficient, so a positive coefficient lowers the mean.",
    ),
    "sqrt": _LinkText(
        "sqrt(mu)", "eta^2", "2 * eta", "not_applicable",
        "Needs eta > 0. The mean reaches 0 there, and grows as a square.",
        _RISE + "the square root of the mean changes by the coefficient." + _SIGN_ONLY,
    ),
    "power": _LinkText(
        "mu^exponent", "eta^(1/exponent)", "eta^(1/exponent - 1)/exponent", "not_applicable",
        "Needs eta > 0. The mean rises with eta if the exponent is positive, and falls if it is negative.",
        _RISE + "mean^exponent changes by the coefficient. A negative exponent reverses the direction.",
    ),
    "logit": _LinkText(
        "log(mu/(1 - mu))", "1/(1 + exp(-eta))", "exp(eta)/(1 + exp(eta))^2", "symmetric",
        "Exponential on both sides: between probit's and cauchit's.",
        _RISE + "the odds are multiplied by exp(coefficient), the odds ratio.",
    ),
    "probit": _LinkText(
        "qnorm(mu)", "pnorm(eta)", "exp(-eta^2/2)/sqrt(2 * pi)", "symmetric",
        "Light on both sides: the probability nears 0 and 1 sooner than under logit.",
        _RISE + "a latent normal score moves by the coefficient, in standard deviations. Logit coefficients are "
        "usually about 1.6 to 1.8 times as large; a link comparison gives the ratio for your data.",
    ),
    "cauchit": _LinkText(
        "tan(pi * (mu - 1/2))", "atan(eta)/pi + 1/2", "1/(pi * (1 + eta^2))", "symmetric",
        "Heavy on both sides, so a few surprising outcomes move the fit little.",
        _RISE + "a latent Cauchy score moves by the coefficient, in half interquartile ranges." + _SIGN_ONLY,
    ),
    "loglog": _LinkText(
        "-log(-log(mu))", "exp(-exp(-eta))", "exp(-eta - exp(-eta))", "asymmetric",
        "Heavier on the right: the probability nears 1 slowly and 0 quickly.",
        _RISE + "the probability is raised to the power exp(-coefficient), so a positive coefficient increases it.",
    ),
    "cloglog": _LinkText(
        "log(-log(1 - mu))", "1 - exp(-exp(eta))", "exp(eta - exp(eta))", "asymmetric",
        "Heavier on the left: the probability nears 0 slowly and 1 quickly.",
        _RISE + "the hazard of the event is multiplied by exp(coefficient), the hazard ratio.",
    ),
    "quantile": _LinkText(
        "F_inverse(mu)", "F(eta)", "F'(eta)", "depends_on_options",
        "Those of the chosen distribution, whose distribution function is F.",
        _RISE + "a latent score with the chosen distribution moves by the coefficient." + _SIGN_ONLY,
    ),
}  # fmt: skip

_REAL, _POSITIVE, _UNIT = Domain(), Domain(lower=0), Domain(lower=0, upper=1)
_COUNTS = Domain("integer", 0)

FAMILY_TEXTS = {
    "gaussian": _FamilyText(
        "Gaussian", "1",
        "Measurements whose spread does not change with the mean. With the identity link this is least squares.",
        Density("exp(-(y - mu)^2/(2 * sigma^2))/sqrt(2 * pi * sigma^2)", "mu", _REAL, _REAL, dispersion="sigma"),
        "A fit reports the dispersion $phi = sigma^2$.",
    ),
    "bernoulli": _FamilyText(
        "Bernoulli", "mu * (1 - mu)",
        "One yes-or-no outcome in each row. It is the binomial with one trial, and is fitted as that.",
        Density("p^y * (1 - p)^(1 - y)", "p", _UNIT, Domain("integer", 0, 1)),
        "The variance $mu * (1 - mu)$ depends on the mean and peaks at $mu = 1/2$. So a binary response can never have "
        "the constant variance that least squares assumes.",
    ),
    "binomial": _FamilyText(
        "Binomial", "mu * (1 - mu)",
        "Yes-or-no outcomes, or successes out of a known number of independent trials.",
        Density(
            "binomial(n, y) * p^y * (1 - p)^(n - y)", "p", _UNIT, Domain("integer", 0, "n"), {"n": Domain("integer", 1)}
        ),
        "Here $y$ counts the successes in $n$ trials, so $mu = n * p$ and the canonical link is the logit of $p$. A "
        "fit works with the proportion $y/n$, whose mean is $p$. The Bernoulli is the case $n = 1$.",
    ),
    "poisson": _FamilyText(
        "Poisson", "mu",
        "Counts of independent events, and rates with an exposure. The variance must equal the mean.",
        Density("lambda^y * exp(-lambda)/factorial(y)", "lambda", _POSITIVE, _COUNTS),
    ),
    "gamma": _FamilyText(
        "Gamma", "mu^2",
        "Positive amounts, such as costs, whose standard deviation is proportional to the mean. The log link is often "
        "easier to read than the default.",
        Density("(nu/mu)^nu * y^(nu - 1) * exp(-nu * y/mu)/gamma(nu)", "mu", _POSITIVE, _POSITIVE, dispersion="nu"),
        "Here $nu$ is the shape. A fit reports the dispersion $phi = 1/nu$.",
    ),
    "inverse_gaussian": _FamilyText(
        "Inverse Gaussian", "mu^3",
        "Positive amounts, such as waiting times, that are more skewed than a gamma allows.",
        Density(
            "exp(-(y - mu)^2/(2 * phi * mu^2 * y))/sqrt(2 * pi * phi * y^3)", "mu", _POSITIVE, _POSITIVE,
            dispersion="phi",
        ),
    ),
    "negative_binomial": _FamilyText(
        "Negative binomial", "mu + mu^2/k",
        "Counts that vary more than a Poisson's, with a likelihood and an AIC. The shape k is the option theta.",
        Density(
            "binomial(y + k - 1, y) * (mu/(k + mu))^y * (k/(k + mu))^k", "mu", _POSITIVE, _COUNTS, {"k": _POSITIVE}
        ),
        "This is an exponential family only while the shape $k$ is held fixed; a fit calls that shape theta. The "
        "canonical link depends on $k$ and is always negative, so fits use the log link instead.",
    ),
    "tweedie": _FamilyText(
        "Tweedie", "mu^xi",
        "Amounts with exact zeros, such as claim costs or rainfall, with xi between 1 and 2. The power xi is the "
        "option variance_power.",
        VarianceLaw("mu^xi", _POSITIVE, {"xi": Domain(lower=1, upper=2)}),
        "Up to scale, the canonical link is the power link with the exponent $1 - xi$, so no one link is canonical for "
        "every $xi$. At $xi = 1$ and $xi = 2$ an integral becomes a log, which gives the Poisson and the gamma.",
    ),
    "quasibinomial": _FamilyText(
        "Quasi-binomial", "mu * (1 - mu)",
        "Proportions that vary more or less than a binomial's. The same estimates, with rescaled standard errors.",
        VarianceLaw("mu * (1 - mu)", _UNIT),
        "The link is the binomial's, so the estimates are too. Only their standard errors change, by $sqrt(phi)$.",
    ),
    "quasipoisson": _FamilyText(
        "Quasi-Poisson", "mu",
        "Counts or amounts whose variance is a multiple of the mean. The Poisson's estimates, with rescaled standard "
        "errors.",
        VarianceLaw("mu", _POSITIVE),
        "The link is the Poisson's, so the estimates are too. Only their standard errors change, by $sqrt(phi)$.",
    ),
}  # fmt: skip


class Range(Struct, frozen=True):
    """The numbers strictly between two ends. None is an infinite end."""

    lower: float | None
    upper: float | None


class LinkEntry(Struct, frozen=True):
    name: str
    link: Expression
    inverse: Expression
    derivative: Expression
    mean_range: Range
    symmetry: Symmetry
    tails: str
    interpretation: str
    options: tuple[str, ...]
    families: list[str]
    canonical_for: list[str]


class FamilyEntry(Struct, frozen=True):
    name: str
    title: str
    synonym_of: str | None
    support: str
    mean_range: Range
    variance_function: Expression
    dispersion: Literal["fixed", "estimated"]
    default_link: str
    canonical_link: str | None
    links: tuple[str, ...]
    options: tuple[str, ...]
    when_to_use: str
    source: Source
    remarks: list[Expression]


def family_names() -> list[str]:
    return sorted([*FAMILIES, *FAMILY_SYNONYMS], key=list(FAMILY_TEXTS).index)


def describe_link(name: str) -> LinkEntry:
    _require(name, list(LINKS), "link")
    link, text = LINKS[name], LINK_TEXTS[name]
    return LinkEntry(
        name=name,
        link=equation(text.link),
        inverse=equation(text.inverse),
        derivative=equation(text.derivative),
        mean_range=_range(link.mean_range),
        symmetry=text.symmetry,
        tails=text.tails,
        interpretation=text.interpretation,
        options=link.__struct_fields__,
        families=[family.name for family in FAMILIES.values() if name in family.links],
        canonical_for=[family.name for family in FAMILIES.values() if family.canonical_link == name],
    )


def describe_family(name: str) -> FamilyEntry:
    _require(name, family_names(), "family")
    family, text = FAMILIES[FAMILY_SYNONYMS.get(name, name)], FAMILY_TEXTS[name]
    return FamilyEntry(
        name=name,
        title=text.title,
        synonym_of=FAMILY_SYNONYMS.get(name),
        support=family.support,
        mean_range=_range(family.mean_range),
        variance_function=equation(text.variance_function),
        dispersion="estimated" if family.estimates_dispersion else "fixed",
        default_link=family.default_link,
        canonical_link=family.canonical_link,
        links=family.links,
        options=family.__struct_fields__,
        when_to_use=text.when_to_use,
        source=text.source,
        remarks=[prose(text.remark)] if text.remark else [],
    )


def _require(name: str, names: list[str], kind: str) -> None:
    if name not in names:
        raise GlmError("not_found", f"There is no {kind} {quoted(name)}. Choose from {', '.join(names)}.")


def _range(interval: Interval) -> Range:
    return Range(*(end if math.isfinite(end) else None for end in interval))
