"""Data on which other packages go wrong. hard_cases.json holds answers from 60-digit Newton, confirmed in R."""

import json
from pathlib import Path

import mpmath as mp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import glmengine
from glmengine import GlmError

CASES = json.loads(Path(__file__).with_name("hard_cases.json").read_text(encoding="utf-8"))


def codes(result):
    return {notice.code for notice in result.warnings}


def assert_fields(got, want, rtol):
    for name, value in want.items():
        assert getattr(got, name) == (pytest.approx(value, rel=rtol, abs=0) if isinstance(value, float) else value), (
            name
        )


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case(case, fit):
    options, rtol = dict(case["request"]), case.get("rtol", 1e-6)
    formula, frame = options.pop("formula"), pd.DataFrame(options.pop("columns"))
    if "error" in case:
        with pytest.raises(GlmError) as refusal:
            fit(formula, frame, **options)
        assert refusal.value.code == case["error"]
        return
    result, expect = fit(formula, frame, **options), dict(case["expect"])
    assert set(expect.pop("warnings", [])) <= codes(result)
    assert not set(expect.pop("no_warnings", [])) & codes(result)
    for got, want in zip(
        result.model.coefficients(), expect.pop("coefficients", []), strict="coefficients" in case["expect"]
    ):
        assert_fields(got, want, rtol)
    assert_fields(result, expect, rtol)
    for prediction in case.get("predictions", []):
        got = result.predict(pd.DataFrame(prediction["request"]["columns"]))
        for name, want in prediction["expect"].items():
            assert_allclose(got[name], want, rtol=1e-6)


@pytest.mark.parametrize(("x", "degree"), [(np.linspace(-8.8, -3.1, 80), 10), (np.arange(1990.0, 2025), 3)])
@mp.workdps(80)
def test_an_ill_conditioned_polynomial_keeps_its_rank_and_six_digits(x, degree, fit):
    y = np.tanh(np.linspace(-2, 2, len(x))) + np.random.default_rng(1).normal(0, 0.01, len(x))
    design = mp.matrix([[mp.mpf(value) ** k for k in range(degree + 1)] for value in x])
    inverse = (design.T * design) ** -1
    beta = inverse * design.T * mp.matrix(y)
    variance = mp.norm(design * beta - mp.matrix(y)) ** 2 / (len(x) - degree - 1)
    errors = np.array([mp.sqrt(variance * inverse[k, k]) for k in range(degree + 1)], float)
    frame = pd.DataFrame({"x": x, "y": y})
    result = fit("y ~ " + " + ".join(f"I(x^{k + 1})" for k in range(degree)), frame)
    assert_allclose(result.estimates / errors, np.array(list(beta), float) / errors, rtol=1e-6, atol=1e-6)
    assert_allclose(result.std_errors, errors, rtol=1e-6)
    first_row = float(mp.sqrt(variance * (design[0, :] * inverse * design[0, :].T)[0]))
    assert result.predict(frame).std_error[0] == pytest.approx(first_row, rel=1e-5)


def test_aliasing_follows_the_formula_even_beside_a_wide_factor(fit):
    rng = np.random.default_rng(2)
    town = np.arange(600) % 100
    frame = pd.DataFrame(
        {"town": town, "county": town // 25, "size": rng.normal(size=100)[town], "y": rng.normal(size=600)}
    )
    for formula, aliased in [
        (
            "y ~ factor(town) + factor(county) + size",
            ["factor(county)[1]", "factor(county)[2]", "factor(county)[3]", "size"],
        ),
        ("y ~ factor(county) + factor(town)", ["factor(town)[49]", "factor(town)[74]", "factor(town)[99]"]),
    ]:
        result = fit(formula, frame)
        assert list(result.coefficients.query("status == 'aliased'").index) == aliased
        assert_allclose(result.predict(frame)["mean"], frame.groupby("town").y.transform("mean"), atol=1e-10)


def test_a_column_is_aliased_below_rs_tolerance_and_not_above(fit, frame):
    for gap, rank in ((1e-9, 3), (1e-13, 2)):
        assert fit("y ~ x + near", frame.assign(near=frame.x + gap * frame.z)).df_residual == len(frame) - rank
    assert fit("y ~ x + flat", frame.assign(flat=np.resize([0.3, 0.1 + 0.2], len(frame)))).df_residual == len(frame) - 2


def test_a_row_that_breaks_a_dependency_has_no_prediction(fit, frame):
    result = fit("y ~ x + twice", frame.assign(twice=2 * frame.x + 1))
    assert list(result.predict(pd.DataFrame({"x": [3, 3], "twice": [7, 8]})).status) == ["ok", "non_estimable"]


@pytest.mark.parametrize("reference_is_empty", [False, True])
def test_empty_levels_of_a_wide_factor_go_to_minus_infinity(reference_is_empty, fit):
    level = np.arange(5000) % 500
    empty = level % 5 == (0 if reference_is_empty else 1)
    frame = pd.DataFrame({"g": level, "y": np.where(empty, 0, 1 + np.random.default_rng(3).poisson(2, 5000))})
    result = fit("y ~ factor(g)", frame, family="poisson")
    prediction = result.predict(frame)
    assert_allclose(prediction["mean"], frame.groupby("g").y.transform("mean"), rtol=1e-9)
    assert list(prediction.status == "separated") == list(empty)
    if reference_is_empty:  # Against an empty reference, another empty level could go either way.
        assert_allclose(result.estimates, np.concatenate([[-np.inf], np.where(empty[1:500], np.nan, np.inf)]))
    else:
        assert list(result.estimates == -np.inf) == list(empty[:500])


@pytest.mark.parametrize("link", ["logit", "probit", "cauchit", "cloglog", "loglog"])
def test_separation_by_a_combination_leaves_the_overlapping_rows_their_fit(link, fit):
    frame = pd.DataFrame(
        {"a": [1, 2, 3, 4, 1, 2, 4, 4, 3], "b": [4, 3, 2, 1, 1, 2, 4, 2, 3], "y": [0, 1, 1, 0, 0, 0, 1, 1, 1]}
    )
    result = fit("y ~ a + b", frame, family="binomial", link=link)
    assert list(result.estimates) == [-np.inf, np.inf, np.inf]
    assert result.deviance == pytest.approx(fit("y ~ a", frame[:4], family="binomial", link=link).deviance)
    new = result.predict(pd.DataFrame({"a": [9, 0, 2.5], "b": [9, 0, 2.5]}))
    assert list(new.status) == ["separated", "separated", "ok"]
    assert list(new["mean"][:2]) == [1, 0]


def test_a_row_inside_the_gap_of_a_separation_has_no_prediction(fit):
    frame = pd.DataFrame({"g": list("aaaabbbb"), "x": [1, 2, 3, 4, 1, 2, 8, 9], "y": [0, 1, 0, 1, 0, 0, 1, 1]})
    new = fit("y ~ g * x", frame, family="binomial").predict(pd.DataFrame({"g": "b", "x": [0, 5, 10]}))
    assert list(new.status) == ["separated", "non_estimable", "separated"]


@pytest.mark.parametrize(
    ("family", "link"),
    [("poisson", "identity"), ("poisson", "sqrt"), ("binomial", "identity"), ("quasipoisson", "identity")],
)
def test_a_level_of_zeros_lies_on_the_boundary(family, link, fit):
    frame = pd.DataFrame({"g": list("aaaabbbb"), "y": [1, 0, 1, 1, 0, 0, 0, 0]})
    result = fit("y ~ g", frame, family=family, link=link)
    assert "boundary" in codes(result)
    assert_allclose(result.predict(frame)["mean"], [0.75] * 4 + [0] * 4, atol=1e-8)


def test_a_log_mean_with_negative_responses_goes_to_zero_only_if_they_outweigh_the_rest(fit):
    frame = pd.DataFrame({"g": list("aaabbb"), "y": [4.0, 5, 6, -1, 0.5, -0.1]})
    result = fit("y ~ g", frame, link="log")
    assert result.estimates[1] == -np.inf
    assert result.deviance == pytest.approx(2 + 1.26)
    assert fit("y ~ g", frame.assign(y=[4.0, 5, 6, -1, 1.003, 0]), link="log").estimates[1] == pytest.approx(
        np.log(0.001 / 5)
    )


def test_a_failure_where_the_complement_underflows_still_counts():
    frame = pd.DataFrame({"x": [-1.0, 0, 1, 8], "s": [31e5, 63e5, 93e5, 0], "f": [69e5, 37e5, 7e5, 1]})
    result = glmengine.fit("cbind(s, f) ~ x", frame, family="binomial", link="cloglog")

    def score(a, b):
        hazards = [mp.exp(a + b * x) for x in frame.x]
        rows = [s * h / mp.expm1(h) - f * h for s, f, h in zip(frame.s, frame.f, hazards, strict=True)]
        return sum(rows), mp.fdot(rows, frame.x)

    assert_allclose(result.estimates, np.array(list(mp.findroot(score, (0, 1), tol=1e-10)), float), rtol=1e-7)


def test_rows_of_zero_weight_change_nothing_and_may_be_invalid(fit, frame):
    frame = frame.assign(w=frame.w * (frame.y > 0))
    with_them, without = (
        fit("y ~ poly(x, 2)", rows, family="gamma", weights="w") for rows in (frame, frame[frame.y > 0])
    )
    assert_allclose(with_them.std_errors, without.std_errors, rtol=1e-9)
    assert (with_them.n_obs, with_them.aic) == pytest.approx((without.n_obs, without.aic))
    assert fit("y ~ a", frame.assign(w=frame.a != "r"), weights="w").coefficients.status["a[r]"] == "aliased"


@pytest.mark.parametrize("seed", range(6))
def test_responses_of_both_signs_under_the_inverse_link_beat_a_constant_mean(seed, fit):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": rng.normal(size=200), "y": rng.normal(0.2 * (-1) ** seed, 1, 200)})
    assert fit("y ~ x", frame, link="inverse").deviance <= np.square(frame.y - frame.y.mean()).sum()


@pytest.mark.parametrize("outlier", [60, 99, 999, 99_999])
@pytest.mark.parametrize("units", [1, 1000])
def test_an_outlying_predictor_throws_the_start_far_off(outlier, units, fit):
    frame = pd.DataFrame({"x": [1, 2, 3, 4, 5, 6, outlier], "y": np.array([1, 3, 8, 20, 55, 150, 0]) * 1000 * units})
    mu = fit("y ~ x", frame, family="poisson").predict(frame)["mean"]
    assert_allclose([mu.sum(), mu @ frame.x], [frame.y.sum(), frame.y @ frame.x], rtol=1e-9)  # The score equations.


@pytest.mark.parametrize("scale", [30, 100, 365])
def test_an_offset_that_should_have_been_logged(scale, fit):
    frame = pd.DataFrame(
        {"x": range(8), "y": [2, 1, 4, 3, 7, 5, 9, 6], "o": scale * np.array([1, 3, 2, 5, 4, 1, 2, 3])}
    )
    result = fit("y ~ x", frame, family="poisson", offset="o")
    mu = result.predict(frame)["mean"]
    assert_allclose([mu.sum(), mu @ frame.x], [frame.y.sum(), frame.y @ frame.x], rtol=1e-8)
    null = np.log(frame.y.sum()) + frame.o - special.logsumexp(frame.o)
    assert result.null_deviance == pytest.approx(2 * frame.y @ (np.log(frame.y) - null))


def test_theta_beside_an_outlying_predictor(fit):
    frame = pd.DataFrame(
        {"x": [5.3, 5.3, 4, 5.9, 4.4, 2.8, 4, 999], "y": [14383, 18728, 12652, 54670, 2583, 852, 3676, 60]}
    )
    result = fit("y ~ x", frame, family="negative_binomial")
    assert_allclose([*result.estimates, result.theta], [9.66881862, -0.00557401709, 0.941742414], rtol=1e-6)  # glm.nb


def test_a_small_group_beside_a_huge_one_is_still_fitted(fit):
    frame = pd.DataFrame({"g": list("aaaabbbb"), "y": [1, 2, 1, 3, 1e9, 2e9, 1e9, 3e9]})
    assert_allclose(fit("y ~ g", frame, link="log").estimates, np.log([1.75, 1e9]), rtol=1e-6)


@pytest.mark.parametrize(("family", "outlier"), [("poisson", 60.0), ("poisson", 9999.0), ("gamma", 60.0)])
def test_a_start_from_a_sample_that_missed_an_outlier(family, outlier):
    rng = np.random.default_rng(6)
    x = rng.normal(size=70_000)
    frame = pd.DataFrame({"x": x, "y": 1 + rng.poisson(np.exp(2 + x)), "rare": np.arange(70_000) == 50})
    frame.loc[20, "x"] = outlier
    for formula in ("y ~ x", "y ~ x + rare"):
        mu = glmengine.fit(formula, frame, family=family, link="log").predict(frame)["mean"]
        score = (frame.y - mu) / (mu if family == "gamma" else 1)
        assert_allclose([score.sum(), score @ frame.x], 0, atol=1e-8 * np.abs(score * frame.x).sum())


@pytest.mark.parametrize("seed", range(6))
@mp.workdps(40)
def test_a_row_whose_leverage_is_nearly_one(seed, fit):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": [*rng.normal(size=19), 3000], "y": rng.gamma(3, size=20)})
    result = fit("y ~ x", frame, family="inverse_gaussian", link="log")
    x, beta = mp.matrix([[1, value] for value in frame.x]), mp.matrix(result.estimates.tolist())
    for _ in range(150):  # Fisher scoring, with working weights of 1/μ.
        mu = [mp.exp(eta) for eta in x * beta]
        scores = [(y - m) / m**2 for y, m in zip(frame.y, mu, strict=True)]
        influence = (x.T * mp.diag([1 / m for m in mu]) * x) ** -1 * x.T
        beta += influence * mp.matrix(scores)
    slack = np.array([1 - (x[i, :] * influence[:, i])[0] / mu[i] for i in range(20)], float)
    errors = np.linalg.norm(np.array(influence.tolist(), float) * np.array(scores, float) / slack, axis=1)
    assert slack[-1] < 1e-5
    assert_allclose(1 - result.residuals().leverage, slack, rtol=1e-6)
    robust = fit("y ~ x", frame, family="inverse_gaussian", link="log", covariance="HC3")
    assert_allclose(robust.std_errors, errors, rtol=1e-6)
