"""The procedure, run in this process. Expected values come from closed forms and from scipy.stats."""

import math
from functools import cache
from itertools import pairwise

import numpy as np
import pytest
from scipy import special, stats

from glmengine.catalogue import FAMILY_TEXTS, describe_family, describe_link
from glmengine.errors import GlmError
from glmengine.formula.syntax import parse
from glmengine.links import make_link
from glmengine.symbolic import Density, Domain, algebra, judge_link, rules
from glmengine.symbolic.checking import mp, spread_points, value
from glmengine.symbolic.procedure import derive
from glmengine.symbolic.reading import read_expression
from glmengine.symbolic.trees import Term, as_power, form
from glmengine.symbolic.working import Working

REAL, POSITIVE, UNIT = Domain(), Domain(lower=0), Domain(lower=0, upper=1)
COUNTS, FROM_ONE, BINARY = Domain("integer", 0), Domain("integer", 1), Domain("integer", 0, 1)


@cache
def family(name):
    return derive(describe_family(name).source)


def at(expression, **point):
    """The value of a published expression, which must be one that a caller could send."""
    tree = read_expression(expression.text, set(point), "density")
    return float(value(tree, {name: mp.mpf(number) for name, number in point.items()}))


def assert_describes(derivation, point, law):
    """`point` gives the parameter first, and then the constants."""
    y, mean, variance = float(law.median()), float(law.mean()), float(law.var())
    theta, a = at(derivation.theta, **point), at(derivation.a, **point)
    constants = dict(list(point.items())[1:])
    b, c = at(derivation.b, theta=theta, **constants), at(derivation.c, y=y, **constants)
    log_density = law.logpmf(y) if isinstance(law.dist, stats.rv_discrete) else law.logpdf(y)
    assert (y * theta - b) / a + c == pytest.approx(log_density)
    h, eta, t, cumulant = (at(getattr(derivation.textbook_form, part), y=y, **point) for part in ("h", "eta", "t", "a"))
    assert math.log(h) + eta * t - cumulant == pytest.approx(log_density)
    assert (at(derivation.mean, **point), at(derivation.variance, **point)) == pytest.approx((mean, variance))
    assert at(derivation.inverse, eta=theta, **constants) == pytest.approx(mean)
    assert a > 0
    if derivation.canonical_link:
        assert at(derivation.canonical_link, mu=mean, **constants) == pytest.approx(theta)
        assert a * at(derivation.variance_function, mu=mean, **constants) == pytest.approx(variance)


@pytest.mark.parametrize(
    ("name", "point", "law"),
    [
        ("bernoulli", {"p": 0.7}, stats.bernoulli(0.7)),
        ("binomial", {"p": 0.3, "n": 12}, stats.binom(12, 0.3)),
        ("poisson", {"lambda": 4.2}, stats.poisson(4.2)),
        ("gaussian", {"mu": -3, "sigma": 2}, stats.norm(-3, 2)),
        ("gamma", {"mu": 6, "nu": 3}, stats.gamma(3, scale=2)),
        ("inverse_gaussian", {"mu": 3, "phi": 0.5}, stats.invgauss(1.5, scale=2)),
        ("negative_binomial", {"mu": 6, "k": 2}, stats.nbinom(2, 0.25)),
    ],
)
def test_a_family_is_derived_from_its_density(name, point, law):
    assert family(name).canonical_link
    assert_describes(family(name), point, law)


@pytest.mark.parametrize(
    ("name", "constants", "theta", "b"),
    [
        ("quasipoisson", {}, math.log(0.3), 0.3),
        ("quasibinomial", {}, special.logit(0.3), -math.log(0.7)),
        ("tweedie", {"xi": 1.25}, -4 * 0.3**-0.25, 0.3**0.75 / 0.75),
        ("tweedie", {"xi": 3}, -0.5 / 0.3**2, -1 / 0.3),
    ],
)
def test_a_family_without_a_density_starts_from_its_variance(name, constants, theta, b):
    derivation = family(name)
    assert (derivation.starts_from, derivation.c) == ("variance_function", None)
    assert "no density" in derivation.notes[0].text
    assert at(derivation.canonical_link, mu=0.3, **constants) == pytest.approx(theta)
    assert at(derivation.b, theta=theta, **constants) == pytest.approx(b)
    assert at(derivation.inverse, eta=theta, **constants) == pytest.approx(0.3)


@pytest.mark.parametrize("name", FAMILY_TEXTS)
def test_every_step_is_verified_and_changes_something(name):
    steps = family(name).steps
    assert all(step.verified for step in steps)
    assert all(one.latex != other.latex for one, other in pairwise(steps))
    assert not any("U+" in step.explanation_latex + step.latex for step in steps)


def test_the_binomial_follows_the_textbook_order():
    names = [step.rule for step in family("binomial").steps]
    assert names[1:8] == [
        "Exp of a log", "Log of a product", "Log of a power", "Multiply out", "Gather the terms in y",
        "Combine the logs", "Read off the natural parameter",
    ]  # fmt: skip
    assert "1 - p = 1/(1 + exp(theta))" in [step.text for step in family("binomial").steps]


def test_the_bernoulli_moments_also_come_from_their_definitions():
    texts = {step.rule: step.text for step in family("bernoulli").steps}
    assert texts["Definition of the mean"] == "E(y) = 0 * (1 - p) + 1 * p"
    assert texts["Definition of the variance"] == "Var(y) = (0 - p)^2 * (1 - p) + (1 - p)^2 * p"


TYPED = {
    "geometric from one": (Density("p * (1 - p)^(y - 1)", "p", UNIT, FROM_ONE), {"p": 0.2}, stats.geom(0.2)),
    "scale named theta": (
        Density("1/theta * e^(-y/theta)", "theta", POSITIVE, POSITIVE), {"theta_0": 3}, stats.expon(scale=3),
    ),
    "probability named pi": (Density("pi^y * (1 - pi)^(1 - y)", "pi", UNIT, BINARY), {"pi": 0.6}, stats.bernoulli(0.6)),
    "mu that is not the mean": (
        Density("exp(mu * y - exp(mu))/gamma(y + 1)", "mu", REAL, COUNTS), {"mu_0": 1}, stats.poisson(math.e),
    ),
    "rate named e, with an exposure": (
        Density("(e * t)^y * exp(-e * t)/factorial(y)", "e", POSITIVE, COUNTS, {"t": POSITIVE}),
        {"e": 2, "t": 3}, stats.poisson(6),
    ),
    "probit score": (
        Density("pnorm(z)^y * (1 - pnorm(z))^(1 - y)", "z", REAL, BINARY), {"z": 1}, stats.bernoulli(special.ndtr(1)),
    ),
    "odds": (
        Density("binomial(10, y) * w^y/(1 + w)^10", "w", POSITIVE, Domain("integer", 0, 10)),
        {"w": 3}, stats.binom(10, 0.75),
    ),
    "Pascal": (
        Density("binomial(y - 1, r - 1) * p^r * (1 - p)^(y - r)", "p", UNIT, Domain("integer", "r"), {"r": FROM_ONE}),
        {"p": 0.4, "r": 3}, stats.nbinom(3, 0.4, loc=3),
    ),
    "logarithmic": (Density("-p^y/(y * log(1 - p))", "p", UNIT, FROM_ONE), {"p": 0.9}, stats.logser(0.9)),
    "gamma by rate": (
        Density("β^α * y^(α - 1) * exp(-β * y)/gamma(α)", "β", POSITIVE, POSITIVE, {"α": POSITIVE}),
        {"β": 2, "α": 0.5}, stats.gamma(0.5, scale=0.5),
    ),
    "normal by precision": (
        Density("sqrt(tau/(2 * pi)) * exp(-tau * (y - m)^2/2)", "m", REAL, REAL, dispersion="tau"),
        {"m": 1, "tau": 4}, stats.norm(1, 0.5),
    ),
    "narrow normal, far from zero": (
        Density("1/(0.01 * sqrt(2 * pi)) * exp(-1/2 * ((y - m)/0.01)^2)", "m", Domain(lower=10, upper=20), REAL),
        {"m": 0.1}, stats.norm(0.1, 0.01),
    ),
    "shifted exponential": (
        Density("r * exp(-r * (y - s))", "r", POSITIVE, Domain(lower="s"), {"s": REAL}),
        {"r": 2, "s": -1}, stats.expon(-1, 0.5),
    ),
    "normal with a huge mean": (
        Density("exp(-(y - m)^2/2)/sqrt(2 * pi)", "m", Domain(lower=-1e12, upper=1e12), REAL), {"m": 2}, stats.norm(2),
    ),
    "geometric with a long tail": (
        Density("p * (1 - p)^y", "p", Domain(lower=0, upper=1e-3), COUNTS), {"p": 1e-4}, stats.geom(1e-4, loc=-1),
    ),
    "truncated normal": (
        Density("exp(-(y - m)^2/2)/(sqrt(2 * pi) * pnorm(m))", "m", REAL, POSITIVE),
        {"m": 0.5}, stats.truncnorm(-0.5, math.inf, loc=0.5),
    ),
    "Poisson with a large mean": (
        Density("m^y * exp(-m)/factorial(y)", "m", Domain(lower=1e5, upper=1e6), COUNTS), {"m": 50}, stats.poisson(50),
    ),
}  # fmt: skip


@pytest.mark.parametrize("case", TYPED)
def test_a_typed_density_is_derived(case):
    source, point, law = TYPED[case]
    derivation = derive(source)
    assert (derivation.canonical_link is None) is (case in ("logarithmic", "truncated normal"))
    assert_describes(derivation, point, law)


@pytest.mark.parametrize(
    ("source", "mean"),
    [
        (Density("m^y/((exp(m) - 1) * factorial(y))", "m", POSITIVE, FROM_ONE), 2 / (1 - math.exp(-2))),
        (Density("m^y/(1 + m + m^2 + m^3)", "m", POSITIVE, Domain("integer", 0, 3)), 34 / 15),
    ],
)
def test_a_link_with_no_simple_form_is_null_with_a_reason(source, mean):
    derivation = derive(source)
    assert derivation.canonical_link is derivation.variance_function is None
    assert "no simple closed-form" in derivation.notes[0].text
    assert at(derivation.mean, m=2) == pytest.approx(mean)


@pytest.mark.parametrize(
    ("source", "code", "words"),
    [
        (Density("1/(pi * (1 + (y - m)^2))", "m", REAL, REAL), "not_exponential_family", "no natural parameter"),
        (Density("exp(-abs(y - m))/2", "m", REAL, REAL), "not_exponential_family", "no natural parameter"),
        (Density("a/y^(a + 1)", "a", POSITIVE, Domain(lower=1)), "not_exponential_family", "T(y)"),
        (Density("1/m", "m", POSITIVE, Domain(lower=0, upper="m")), "not_exponential_family", "support depends on m"),
        (Density("p^y", "p", UNIT, COUNTS), "invalid_value", "does not total 1"),
        (Density("p * y", "p", UNIT, COUNTS), "invalid_value", "sums to infinity"),
        (Density("p * (1 - p)^y", "p", UNIT, POSITIVE), "invalid_value", "integrates to"),
        (Density("1.0001 * r * exp(-r * y)", "r", POSITIVE, POSITIVE), "invalid_value", "1.0001"),
        (Density("p * (1 - p)^y", "p", POSITIVE, COUNTS), "invalid_value", "negative at"),
        (Density("exp(-y) * p/p", "p", UNIT, POSITIVE), "invalid_value", "same for every value"),
        (Density("s^2 * exp(-s^2 * y)", "s", REAL, POSITIVE), "invalid_value", "Narrow parameter_range"),
        (Density("p * y + (1 - p) * (1 - y)", "p", UNIT, BINARY), "invalid_formula", "product of powers"),
        (Density("m * y * 9^9^9^9", "m", REAL, REAL), "too_large", "too large"),
        (Density("p^y", "p", UNIT, Domain("integer", 3, 3)), "invalid_value", "at least two values"),
        (
            Density("r^k * y^(k - 1) * exp(-r * y)/gamma(k)", "r", POSITIVE, POSITIVE, dispersion="k"),
            "invalid_value", "k is not a dispersion",
        ),
    ],
)  # fmt: skip
def test_a_density_is_refused_with_its_cause(source, code, words):
    with pytest.raises(GlmError) as caught:
        derive(source)
    assert caught.value.code == code
    assert words in caught.value.detail


@pytest.mark.parametrize(
    ("right", "verified"),
    [
        ("log(p) + log(q^2)", True),
        ("log(p) + 2 * log(q)", False),  # True only where q is positive.
        ("log(p) * log(q^2)", False),
        ("log(p) + log(q^2) + 1e-20", False),
    ],
)
def test_a_step_is_verified_only_if_it_is_equal_everywhere(right, verified):
    working = Working(spread_points({"p": UNIT, "q": REAL}))
    working.state("Log of a product", "", "x", parse(right), parse("log(p * q^2)"))
    assert working.steps[0].verified is verified


def test_a_wrong_derivative_from_sympy_stops_the_derivation(monkeypatch):
    right = algebra.Algebra.derivative
    monkeypatch.setattr(algebra.Algebra, "derivative", lambda *given: form("1.000000001 * u", u=right(*given)))
    with pytest.raises(GlmError, match=r"'Derivative of exp'.*failed its check"):
        derive(describe_family("poisson").source)


# Slips that circulate in teaching notes.


def test_the_bernoulli_b_has_a_plus_sign():
    derivation = family("bernoulli")
    assert derivation.b.text == "log(1 + exp(theta))"
    assert (at(derivation.mean, p=0.2), at(derivation.variance, p=0.2)) == pytest.approx((0.2, 0.16))


def test_the_binomial_second_derivative_is_n_p_times_one_minus_p():
    steps = [step for step in family("binomial").steps if step.text.startswith("b''(theta) = ")]
    theta = special.logit(0.2)
    found = [value(parse(step.text.split(" = ")[1]), {"n": mp.mpf(5), "theta": mp.mpf(theta)}) for step in steps]
    assert list(map(float, found)) == pytest.approx([5 * 0.2 * 0.8] * 2)
    assert family("binomial").variance.text == "n * p * (1 - p)"


def test_the_log_of_a_power_is_a_product_and_the_slip_would_be_caught(monkeypatch):
    step = next(step for step in family("bernoulli").steps if step.rule == "Log of a power")
    assert step.text == "f(y) = exp(y * log(p) + (1 - y) * log(1 - p))"

    def slip(self, inner):
        power = as_power(inner)
        return power and [Term.of(form("log(u)^k", u=power[0], k=power[1]))]

    monkeypatch.setattr(rules.Rules, "_power", slip)
    working = Working([point | {"y": mp.mpf(3)} for point in spread_points({"p": UNIT})])
    rules.Rules(working, parse("p"), None).apply([Term.of(parse("log(p^y)"))])
    assert [(step.text, step.verified) for step in working.steps] == [("f(y) = exp(log(p)^y)", False)]


def test_logit_is_said_to_be_1_6_to_1_8_times_probit():
    assert "1.6 to 1.8 times" in describe_link("probit").interpretation
    p = np.array([0.1, 0.25, 0.75, 0.9])
    assert make_link("logit").link(p) / make_link("probit").link(p) == pytest.approx(1.7, abs=0.1)


@pytest.mark.parametrize(
    ("name", "link", "options", "canonical", "words"),
    [
        ("binomial", "logit", {}, True, "theta itself"),
        ("binomial", "quantile", {"distribution": "logistic"}, True, "theta itself"),
        ("binomial", "probit", {}, False, "up to scale and shift"),
        ("gamma", "inverse", {}, True, "theta = -g"),
        ("gamma", "power", {"exponent": -1}, True, "theta = -g"),
        ("inverse_gaussian", "inverse_squared", {}, True, "theta = -0.5 * g"),
        ("gaussian", "log", {}, False, "cannot take"),
        ("negative_binomial", "log", {}, False, "with k ="),
        ("tweedie", "power", {"exponent": -0.5}, False, "with xi ="),
    ],
)
def test_a_link_is_judged_with_a_reason(name, link, options, canonical, words):
    verdict = judge_link(family(name), make_link(link, options))
    assert verdict.canonical is canonical
    assert words in verdict.reason.text


@pytest.mark.parametrize("name", FAMILY_TEXTS)
def test_the_listed_canonical_link_is_the_derived_one(name):
    entry = describe_family(name)
    plain = [link for link in entry.links if not describe_link(link).options]
    found = [link for link in plain if judge_link(family(name), make_link(link)).canonical]
    assert found == ([entry.canonical_link] if entry.canonical_link else [])
