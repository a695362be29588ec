"""Profiles, Firth's method and clusters, against closed forms and by simulation."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import expit, logit

import glmengine
from glmengine import GlmError, Limits, Runtime
from glmengine.inference import clusters, profile

CUT = stats.chi2.ppf(0.95, 1)
GROUPS = pd.DataFrame({"g": list("abc"), "wins": [0, 3, 12], "n": [10, 9, 12]})


def by_group(**options):
    return glmengine.fit("wins ~ 0 + g", GROUPS, family="binomial", trials="n", **options)


def test_a_separated_coefficient_has_a_limit_on_its_finite_side():
    none, _, every = by_group(intervals="profile").model.coefficients()
    assert (none.direction, none.lower, every.direction, every.upper) == (-1, None, 1, None)
    assert expit(none.upper) == pytest.approx(1 - np.exp(-CUT / 20), rel=1e-8)
    assert expit(every.lower) == pytest.approx(np.exp(-CUT / 24), rel=1e-8)
    assert none.ratio.upper == pytest.approx(np.exp(none.upper))


def test_limits_stop_at_the_edge_of_the_means_range():
    none, _, every = by_group(intervals="profile", link="identity").model.coefficients()
    expected = [0, 1 - np.exp(-CUT / 20), np.exp(-CUT / 24), 1]
    assert_allclose([none.lower, none.upper, every.lower, every.upper], expected, atol=1e-6)


def test_firth_adds_a_half_to_each_cell_of_a_saturated_model():
    result = by_group(method="firth", intervals="profile")
    wins, n = GROUPS.wins + 0.5, GROUPS.n + 1
    assert_allclose(result.estimates, logit(wins / n), rtol=1e-9)
    for c, s, m in zip(result.model.coefficients(), wins, n, strict=True):
        p = expit(np.array([c.lower, c.upper]))
        assert_allclose(2 * (s * np.log(s / m / p) + (m - s) * np.log((1 - s / m) / (1 - p))), CUT, rtol=1e-7)
    assert not result.warnings


def test_firth_fits_a_response_that_never_varies():
    result = glmengine.fit("y ~ 1", pd.DataFrame({"y": [0] * 8}), family="poisson", method="firth")
    assert result.estimates == pytest.approx([np.log(0.5 / 8)])


@pytest.mark.parametrize("total", [0, 7, 161])
def test_a_bracketed_firth_profile_holds_its_coefficient(monkeypatch, total):
    monkeypatch.setattr(profile, "_newton_limit", lambda *_: None)
    frame = pd.DataFrame({"y": [total] + [0] * 79})
    result = glmengine.fit("y ~ 1", frame, family="poisson", method="firth", intervals="profile")
    ratios = 80 * np.exp(result.model.limits()) / (total + 0.5)
    assert_allclose(2 * (total + 0.5) * (ratios - 1 - np.log(ratios)), CUT, rtol=1e-7)


def test_firth_keeps_its_digits_and_aliasing_on_dependent_columns(frame):
    options = {"family": "binomial", "method": "firth"}
    raw = glmengine.fit("rare ~ year + I(year^2) + I(year^3) + I(2 * year) + g", frame, **options)
    orthogonal = glmengine.fit("rare ~ poly(year, 3) + g", frame, **options)
    assert raw.model.coefficients()[4].status == "aliased"
    assert_allclose(raw.estimates[-3:], orthogonal.estimates[-3:], rtol=1e-6)


@pytest.mark.parametrize("method", ["ml", "firth"])
def test_bracketing_finds_the_same_limits_as_newton(frame, monkeypatch, method):
    options = {"family": "binomial", "link": "probit", "intervals": "profile", "method": method}
    newton = glmengine.fit("rare ~ year + g", frame, **options).model.limits()
    monkeypatch.setattr(profile, "_newton_limit", lambda *_: None)
    assert_allclose(glmengine.fit("rare ~ year + g", frame, **options).model.limits(), newton, rtol=1e-6)


def test_a_profile_that_levels_off_is_null_with_a_reason():
    """Under the log link a normal mean can fall to zero for a finite rise in deviance."""
    y = np.array([0.1, 2.0, -1.0, 0.9, 0.4])
    result = glmengine.fit("y ~ 1", pd.DataFrame({"y": y}), link="log", intervals="profile")
    (c,) = result.model.coefficients()
    upper = optimize.brentq(lambda b: 5 * (np.exp(b) - y.mean()) ** 2 / y.var(ddof=1) - CUT, c.estimate, 5)
    assert (c.lower, c.upper) == (None, pytest.approx(upper))
    assert [notice.code for notice in result.warnings] == ["profile_unbounded"]


@pytest.mark.parametrize(
    ("options", "firth", "penalty"),
    [({}, True, True), ({"family": "quasibinomial"}, False, True), ({"covariance": "HC0"}, False, False)],
)
def test_separation_recommends_only_what_would_be_accepted(frame, options, firth, penalty):
    options = {"family": "binomial"} | options
    with pytest.raises(GlmError) as caught:
        glmengine.fit("sure ~ x", frame, **options)
    for text in (caught.value.detail, glmengine.fit("rare ~ g", frame, **options).warnings[0].message):
        assert ("firth" in text, "penalty" in text) == (firth, penalty)


def test_intervals_cover_at_their_stated_rate():
    """400 draws put the share within 0.033 of 0.95, at three standard errors."""
    rng, covered = np.random.default_rng(5), []
    firm = np.repeat(np.arange(50), 6)
    for _ in range(400):
        x = rng.normal(size=50)[firm]
        frame = pd.DataFrame({"x": x, "firm": firm, "y": 1 + x + rng.normal(size=50)[firm] + rng.normal(size=300)})
        small = pd.DataFrame({"x": x[::6], "y": rng.binomial(1, expit(x[::6] - 1.5))})
        fits = (
            glmengine.fit("y ~ x", frame, cluster="firm"),
            glmengine.fit("y ~ x", small, family="binomial", method="firth", intervals="profile"),
            glmengine.fit("y ~ x", frame),
        )
        covered.append([lower[1] < 1 < upper[1] for lower, upper in (fit.model.limits() for fit in fits)])
    clustered, firth, naive = np.mean(covered, axis=0)
    assert_allclose([clustered, firth], 0.95, atol=0.033)
    assert naive < 0.8


def test_clusters_give_the_same_errors_however_they_are_held(frame, monkeypatch):
    def errors(frame, **options):
        return glmengine.fit("count ~ x + year + g", frame, family="poisson", cluster="shop", **options).std_errors

    expected, frame = errors(frame), frame.assign(repeats=1 + frame.firm % 3)
    mixed_case = frame.assign(shop=frame.shop.where(frame.x > 0, frame.shop.str.upper()))
    assert_allclose(errors(mixed_case, letter_case="ignore"), expected)
    assert_allclose(errors(frame.assign(shop=2**60 + frame.shop.str[1:].astype(int))), expected)
    assert_allclose(errors(frame, frequency_weights="repeats"), errors(frame.loc[frame.index.repeat(frame.repeats)]))
    monkeypatch.setattr(clusters, "_MOST_SCORES", 100)
    assert_allclose(errors(frame), expected)


def test_clustered_errors_under_separation_are_those_of_the_other_rows(frame):
    options = {"family": "binomial", "cluster": "firm"}
    whole, rest = (glmengine.fit("rare ~ x + g", rows, **options) for rows in (frame, frame[frame.g != "d"]))
    assert_allclose(whole.std_errors[:-1], rest.std_errors, rtol=1e-6)


def test_one_cluster_or_too_large_a_covariance_is_refused(frame):
    with pytest.raises(GlmError, match="two clusters"):
        glmengine.fit("level ~ x", frame, cluster="g", filter='g == "a"')
    runtime = Runtime(limits=Limits(design_bytes=100_000))
    assert glmengine.fit("level ~ x + shop", frame, cluster="shop", runtime=runtime).n_clusters == 60
    with pytest.raises(GlmError, match="Clustering") as caught:
        glmengine.fit("level ~ x + shop", frame, cluster="z", runtime=runtime)
    assert caught.value.code == "too_large"
