"""Closed forms and identities, and what each analysis does with an awkward model."""

import msgspec
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import glmengine
from glmengine import GlmError, as_frame
from glmengine.analyses.tally import Tally

ANALYSES = {
    "anova1": lambda r, d: r.anova(1),
    "anova3": lambda r, d: r.anova(3),
    "hypothesis": lambda r, d: r.hypothesis(["x = 0"]),
    "covariance": lambda r, d: r.covariance_matrix(),
    "effects": lambda r, d: r.effects(),
    "ratios": lambda r, d: r.effects(comparison="ratio"),
    "curve": lambda r, d: r.effect_curve("x", n_points=3),
    "levels": lambda r, d: r.effect_curve("a"),
    "doses": lambda r, d: r.doses("x", at={name: d[name][0] for name in r.model.inputs if name != "x"}),
    "rating": lambda r, d: r.rating_table(),
    "diagnose": lambda r, d: r.diagnose(),
    "evaluate": lambda r, d: r.evaluate(d, by=["a", "x"]),
    "links": lambda r, d: r.compare_links(["log", "identity"]),
    "compare": lambda r, d: r.compare(r),
    "residuals": lambda r, d: r.residuals(),
    "shape": lambda r, d: r.residual_shape(),
    "prediction": lambda r, d: r.predict(d[:20], "prediction"),
}
COUNTS, OUTCOMES = {"formula": "count ~ x + a", "family": "poisson"}, {"formula": "yes ~ x + a", "family": "binomial"}
NO_ERRORS = {"anova1", "anova3", "hypothesis", "covariance", "prediction"}
# Each kind of model, and the analyses that refuse it, besides doses and rating tables for the wrong family or link.
MODELS = {
    "aliased": (COUNTS | {"formula": "count ~ x + a + flag + twin"}, set()),
    "separated": (COUNTS | {"formula": "I(count * (a != 'r')) ~ x + a"}, set()),
    "separated and robust": (
        OUTCOMES | {"formula": "I(yes * (a != 'r')) ~ x + a", "covariance": "HC0"},
        {"anova1", "anova3"},
    ),
    "boundary": (OUTCOMES | {"link": "identity"}, set()),
    "clustered": (COUNTS | {"cluster": "wide"}, set()),
    "sampled": (OUTCOMES | {"sampling_weights": "time"}, {"prediction"}),
    "firth": (OUTCOMES | {"method": "firth"}, {"compare"}),
    "lasso": (COUNTS | {"penalty": {"strength": 0.05}}, NO_ERRORS | {"links", "compare"}),
    "profile": (COUNTS | {"intervals": "profile"}, set()),
    "quasi": (COUNTS | {"family": "quasipoisson"}, {"prediction"}),
    "theta": (COUNTS | {"family": "negative_binomial"}, set()),
    "tweedie": (COUNTS | {"family": "tweedie", "family_options": {"variance_power": 1.4}}, set()),
    "inverse": ({"formula": "amount ~ x + a", "family": "gamma"}, set()),
    "perfect": ({"formula": "twin ~ x + a + flag"}, NO_ERRORS),
    "filtered": (COUNTS | {"filter": "code > 10 & b == 'u'", "exposure": "time"}, set()),
}


def numbers_in(result):
    plain = msgspec.to_builtins(result, enc_hook=lambda value: value.tolist())
    if isinstance(plain, dict | list | tuple):
        return [n for item in (plain.values() if isinstance(plain, dict) else plain) for n in numbers_in(item)]
    return [plain] if isinstance(plain, float) else []


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("kind", MODELS)
def test_every_analysis_answers_or_refuses_every_kind_of_model(fitted, rows, kind):
    options, expected = MODELS[kind]
    result, refused = fitted("", **options), set()
    for name, analysis in ANALYSES.items():
        try:
            answer = analysis(result, rows)
        except GlmError as error:
            assert error.code in ("invalid_request", "not_comparable"), (name, error)
            refused.add(name)
        else:
            assert name in ("residuals", "shape", "prediction") or np.isfinite(numbers_in(answer)).all(), name
    unsuited = {"doses"} if options.get("family") != "binomial" else set()
    assert refused == expected | unsuited | ({"rating"} if result.model.spec.link != "log" else set())


@pytest.mark.parametrize("options", [COUNTS, OUTCOMES, {"formula": "size ~ x * a", "covariance": "HC3"}])
@pytest.mark.parametrize("name", ["anova1", "effects", "ratios", "curve", "diagnose", "evaluate"])
def test_frequency_weights_are_repeated_rows(fitted, rows, options, name):
    repeated = rows.loc[rows.index.repeat(rows.w)].reset_index(drop=True)
    weighted = ANALYSES[name](fitted("", **options, frequency_weights="w"), rows)
    assert_allclose(numbers_in(weighted), numbers_in(ANALYSES[name](fitted("", repeated, **options), repeated)), 1e-6)


def test_a_level_with_no_events_has_a_limit_and_spoils_no_other_effect(fitted, rows):
    frame = rows.assign(yes=rows.yes * (rows.a != "r"))
    slope, q, r = fitted("", frame, **OUTCOMES).effects().effects
    rest = fitted("", frame[frame.a != "r"], **OUTCOMES).effects(["x"]).effects[0]
    assert (r.status, r.mean, r.estimate, r.std_error) == ("separated", 0, -r.reference_mean, None)
    assert q.status == "ok" and q.std_error > 0
    assert_allclose(
        [slope.estimate, slope.std_error], np.array([rest.estimate, rest.std_error]) * (frame.a != "r").mean()
    )


def test_an_effect_that_the_data_do_not_determine_is_null(fitted):
    found = as_frame(fitted("count ~ x + flag + twin + a", family="poisson").effects().effects)
    assert list(found.status) == ["non_estimable"] * 3 + ["ok"] * 2


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
@pytest.mark.parametrize(
    ("term", "slope"),
    [("log(z)", lambda z: 1 / z), ("I(z^2)", lambda z: 2 * z), ("sqrt(z)", lambda z: 0.5 / np.sqrt(z))],
)
def test_slopes_hold_at_any_scale(fitted, rows, scale, term, slope):
    frame = rows.assign(z=rows.z**4 * scale)
    result = fitted(f"size ~ {term}", frame)
    assert_allclose(result.effects().effects[0].estimate, result.estimates[1] * slope(frame.z).mean(), 1e-8)


def test_bands_and_steps_of_a_number(fitted):
    banded = fitted("size ~ cut(x, c(-9, 0, 1, 9))")
    assert_allclose([effect.estimate for effect in banded.effects().effects], banded.estimates[1:])
    kinked = fitted("size ~ w + I(w > 2)")
    assert_allclose(kinked.effects().effects[0].estimate, kinked.estimates[1])
    assert kinked.effects().warnings[0].code == "steps_left_out"


def test_dates_and_booleans(fitted, rows):
    frame = rows.assign(day=pd.Timestamp("2024-01-01") + pd.to_timedelta(rows.trials, "D"), on=rows.flag == 1)
    result = fitted("size ~ day + on", frame)
    assert_allclose([effect.estimate for effect in result.effects().effects], result.estimates[1:])
    (point,) = result.effect_curve("day", ["2024-01-10"], at={"on": True}).points
    predicted = result.predict(pd.DataFrame({"day": [pd.Timestamp("2024-01-10")], "on": [True]}))
    assert (point.level, point.mean) == ("2024-01-10", pytest.approx(predicted["mean"][0]))


def test_a_curve_with_all_else_fixed_is_a_prediction(fitted):
    result, at = fitted("logit"), {"a": "q", "z": 2, "flag": 1}
    points = as_frame(result.effect_curve("x", [-2, 3], at=at).points)
    columns = ["mean", "std_error", "lower", "upper"]
    assert_allclose(points[columns], result.predict(pd.DataFrame({"x": [-2, 3], **at}), "confidence")[columns])


@pytest.mark.parametrize("term", ["scale(log(z + 1, 2))", "I(-sqrt(z / 3))", "log10(0.5 + z)", "I(2 - log1p(4 * z))"])
def test_fiellers_bounds_are_where_the_confidence_band_crosses_the_probability(fitted, term):
    result, at = fitted("probit", formula=f"cbind(hits, trials - hits) ~ {term} * b"), {"b": "v"}
    (dose,) = result.doses("z", [0.6], at).doses
    band = result.predict(pd.DataFrame({"z": [dose.lower, dose.estimate, dose.upper], **at}), "confidence")
    assert_allclose(np.diag(band[["upper", "mean", "lower"]]), 0.6)


def test_a_flat_slope_leaves_a_dose_unbounded(fitted):
    (dose,) = fitted("yes ~ time", family="binomial").doses("time").doses
    assert (dose.status, dose.lower, dose.upper) == ("unbounded", None, None)


def test_a_rating_table_multiplies_out_to_the_predictions(fitted, rows):
    result = fitted("count ~ a * b + x + x:a + wide", family="poisson", exposure="time")
    table, premium = result.rating_table(), np.ones(len(rows))
    for row in table.relativities:
        factors = [name for name in row.term.split(":") if name != row.per_unit]
        applies = (rows[factors].agg(":".join, axis=1) == row.level) if factors else rows.x.notna()
        premium *= row.relativity ** (applies * (rows[row.per_unit] if row.per_unit else 1))
        assert_allclose([row.exposure, row.actual], rows[applies][["time", "count"]].sum())
    assert_allclose(table.base.relativity * premium * rows.time, result.predict(rows)["mean"])
    assert [(row.level, row.status) for row in table.relativities[:2]] == [("p", "base"), ("q", "estimated")]


def test_residuals_keep_their_row_numbers_across_pages(fitted, rows):
    frame = rows.assign(x=rows.x.mask(rows.index % 7 == 0))
    result = fitted("", frame, **COUNTS, filter="b == 'u'")
    whole = as_frame(result.residuals())
    assert list(whole.row) == list(frame.index[frame.x.notna() & (frame.b == "u")] + 1)
    pages = [as_frame(result.residuals(offset, 37)) for offset in range(0, len(whole) + 37, 37)]
    assert_allclose(pd.concat(pages), whole)


def test_a_weighted_outcome_is_still_one_trial(fitted, rows):
    result = fitted("", **OUTCOMES, weights="time")
    assert stats.kstest(result.residuals().quantile, "norm").pvalue > 0.01
    assert set(result.predict(rows[["x", "a"]], "prediction").upper) <= {0, 1}


def test_evaluation_of_a_classifier(fitted, rows):
    result, held = fitted("yes ~ a + flag + w", rows[:140], family="binomial"), rows[140:]
    found, mean = result.evaluate(held, by=["b", "x"]), result.predict(held)["mean"]
    events, others = mean[held.yes == 1], mean[held.yes == 0]
    assert_allclose(found.auc, stats.mannwhitneyu(events, others).statistic / len(events) / len(others))
    assert_allclose(found.normalised_gini, 2 * found.auc - 1)
    assert_allclose(found.deviance, -2 * stats.bernoulli.logpmf(held.yes, mean).sum())
    assert_allclose(found.null_deviance, -2 * stats.bernoulli.logpmf(held.yes, held.yes.mean()).sum())
    by_b, by_x = (as_frame(breakdown.groups) for breakdown in found.by)
    assert_allclose(by_b[["actual", "expected"]], held.assign(mean=mean).groupby("b")[["yes", "mean"]].sum())
    assert list(by_x.actual) == [
        held.yes[held.x.between(a, b)].sum() for a, b in zip(by_x.lower, by_x.upper, strict=True)
    ]
    assert by_x.n_obs.sum() == len(held) and len(by_x) == 10


def test_gini_orders_by_rate_and_weighs_by_exposure(fitted, rows):
    result = fitted("", **COUNTS, exposure="time")
    order = np.argsort(result.predict(rows.assign(time=1))["mean"])
    exposure, claims = (np.r_[0, rows[name][order].cumsum()] / rows[name].sum() for name in ("time", "count"))
    assert_allclose(result.evaluate(rows).gini, 1 - 2 * np.trapezoid(claims, exposure), 1e-3)


def test_held_out_rows_that_cannot_be_scored_are_never_ignored_quietly(fitted, rows):
    frame = rows.assign(yes=np.where(rows.yes, "yes", "no"))
    result, odd = fitted("", frame, **OUTCOMES), frame.assign(a=frame.a.mask(frame.index < 3, "new"))
    with pytest.raises(GlmError, match="unknown_levels"):
        result.evaluate(odd)
    assert result.evaluate(odd, unknown_levels="drop").n_dropped == 3
    with pytest.raises(GlmError, match="its event is 'yes'"):
        result.evaluate(frame.assign(yes=frame.yes.str.title()))
    assert result.evaluate(frame.rename(columns=str.upper)).deviance == pytest.approx(result.deviance)


def test_a_tally_stays_small_and_close():
    values = np.random.default_rng(0).normal(size=600_000)
    tallies = [Tally.of(part, np.ones(len(part))) for part in np.split(values, 10)]
    merged, shares = sum(tallies[1:], tallies[0]), np.array([0.001, 0.3, 0.5, 0.99])
    assert len(merged.lower) <= 2**17 and merged.sums.sum() == len(values)
    assert_allclose(merged.quantiles(shares), np.quantile(values, shares), atol=2e-3)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.text(min_size=1, max_size=8), st.integers(-5, 5).filter(bool))
def test_any_level_can_be_written_in_a_constraint(rows, level, multiplier):
    frame = rows.assign(a=pd.Categorical(rows.a).rename_categories(["first one", "second one", level]))
    result = glmengine.fit("size ~ x * a", frame, letter_case="keep")
    (contrast,) = result.hypothesis([f"{multiplier} * a[{level}] = x:a[{level}] / 2 + 1"]).contrasts
    assert_allclose(contrast.estimate, multiplier * result.estimates[3] - result.estimates[5] / 2 - 1)


def test_spellings_of_one_hypothesis_agree(fitted):
    result = fitted("gaussian")
    spellings = (
        ["poly(x, 2)[1] = 0", "a[q] = 0"],
        ["poly(x,2)[1] == `a[q]` == 0"],
        ["A[Q]", "-(poly(x, 2)[1] + a[q]) * 3 = 0", "a[q] = poly(x, 2)[1]"],
    )
    found = [result.hypothesis(constraints) for constraints in spellings]
    assert {test.df for test in found} == {2}
    assert_allclose([test.statistic for test in found], found[0].statistic)


def test_a_joint_test_survives_ill_conditioning(fitted, rows):
    frame = rows.assign(year=rows.trials + 1990.0)
    cubic = fitted("size ~ year + I(year^2) + I(year^3)", frame).hypothesis(["year = I(year^2) = I(year^3) = 0"])
    assert_allclose(cubic.p_value, fitted("size ~ poly(year, 3)", frame).anova().terms[0].p_value, 1e-5)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda r: r.hypothesis(["a[p] = 0"]), "reference level"),
        (lambda r: r.hypothesis(["x * flag = 0"]), "not a linear"),
        (lambda r: r.hypothesis(["x / 0 = 1"]), "not a linear"),
        (lambda r: r.hypothesis(["x = "]), "not a linear"),
        (lambda r: r.hypothesis(["x > 0"]), "cannot use >"),
        (lambda r: r.hypothesis(["x = 0", "2 * x = 1"]), "contradict"),
        (lambda r: r.hypothesis(["x = x"]), "says nothing"),
        (lambda r: r.hypothesis(["x = 1e999"]), "too large"),
        (lambda r: r.hypothesis(["(" * 200 + "x" + ")" * 200]), "nested"),
        (lambda r: r.effects(["time"]), "does not use"),
        (lambda r: r.effect_curve("x", at={"a": "new"}), "not fitted"),
        (lambda r: r.effect_curve("x", at={"flag": "one"}), "takes a number"),
        (lambda r: r.effect_curve("z", [-1]), r"at these values: log\(z\) is not a finite number, where z is -1.$"),
        (lambda r: r.doses("x"), "depends on a, z, flag"),
        (lambda r: r.doses("a"), "one number"),
        (lambda r: r.covariance_matrix(["b"]), "no term 'b'"),
        (lambda r: r.anova(4), "1, 2 or 3"),
    ],
)
def test_refusals_name_the_cause(fitted, call, words):
    with pytest.raises(GlmError, match=words):
        call(fitted("logit"))


def test_a_slope_that_does_not_exist_is_refused(fitted):
    with pytest.raises(GlmError, match=r"both sides of every count: sqrt\(count\) is not a finite"):
        fitted("size ~ sqrt(count)").effects()


def test_more_constraints_than_clusters_are_refused(fitted):
    with pytest.raises(GlmError, match="singular"):
        fitted("size ~ x + z + flag + time", cluster="a").hypothesis(["x = z = flag = 0"])


@pytest.mark.parametrize(
    ("change", "what"),
    [({"filter": "x > 0"}, "rows"), ({"formula": "spread ~ x"}, "responses"), ({"weights": "w"}, "weights")],
)
def test_models_of_different_data_are_not_comparable(fitted, change, what):
    with pytest.raises(GlmError, match=f"different {what}") as refusal:
        fitted("", **COUNTS).compare(fitted("", **COUNTS | change))
    assert refusal.value.code == "not_comparable"


@pytest.mark.parametrize(
    "change", [{"formula": "count ~ z + a + b"}, {"exposure": "time"}, {"link": "sqrt"}, {"covariance": "HC0"}]
)
def test_models_that_are_not_nested_are_ranked_but_not_tested(fitted, change):
    larger = fitted("", **COUNTS | {"formula": "count ~ x + a + b"} | change)
    found = fitted("", **COUNTS).compare(larger)
    assert found.models[1].against_previous is None and found.warnings[0].code == "no_test"
    assert sum(model.aic_weight for model in found.models) == pytest.approx(1)


def test_an_offset_is_nested_in_its_term(fitted):
    free = fitted("count ~ x + log(time)", family="poisson")
    fixed = fitted("count ~ x", family="poisson", exposure="time")
    assert_allclose(free.compare(fixed).models[1].against_previous.statistic, fixed.deviance - free.deviance)
