"""Reading formulas, filters and options, and refusing what cannot be meant."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import glmengine
from glmengine import GlmError, Limits, Runtime, Spec, Table, resolve
from tests.fuzz.fuzz_formulas import try_one


@pytest.mark.parametrize(
    ("formula", "names"),  # In the order of R's model.matrix.
    [
        ("y ~ b * x", ["(Intercept)", "b[v]", "x", "b[v]:x"]),
        ("y ~ x:b + b", ["(Intercept)", "b[v]", "x:b[u]", "x:b[v]"]),
        ("y ~ b * x - b", ["(Intercept)", "x", "b[v]:x"]),
        ("y ~ x + b - 1", ["x", "b[u]", "b[v]"]),
        ("y ~ b / poly(x, 2)", ["(Intercept)", "b[v]", *(f"b[{b}]:poly(x, 2)[{k}]" for k in "12" for b in "uv")]),
        ("y ~ hit + cut(w, c(0, 1.5, Inf))", ["(Intercept)", "hit[true]", "cut(w, c(0, 1.5, Inf))[(1.5,Inf]]"]),
        ("log(y + 1) ~ . - a - hit - z", ["(Intercept)", "x", "b[v]", "w"]),
    ],
)
def test_names_and_order(formula, names, frame):
    assert glmengine.fit(formula, frame).names == names


def test_spellings_of_one_request_resolve_alike(frame):
    kinds = Table.from_pandas(frame).kinds
    short = Spec.from_options({"formula": "HIT~a*x", "family": "bernoulli", "filter": "(z>0)&&w!=2.0"})
    long = Spec.from_options(
        {
            "formula": "`hit` ~ 1 + a + x + x:a",
            "family": "binomial",
            "link": "logit",
            "filter": "z > 0 & w != 2",
            "covariance": "model",
        }
    )
    assert resolve(short, kinds) == resolve(long, kinds) == resolve(resolve(long, kinds), kinds)


@pytest.mark.parametrize(
    ("condition", "query"),
    [
        ('!(a %in% c("p", "q")) | x > 1', "a == 'r' or x > 1"),
        ("w %in% 2:3 & -x^2 > -1", "w >= 2 and x * x < 1"),
        ("is.na(gap) | gap > 0", "not gap <= 0"),
        ("gap > 0 | hit", "gap > 0 or hit"),
        ("!(gap > 0)", "gap <= 0"),
        ('"2024-02-01" <= day', "day >= '2024-02-01'"),
    ],
)
def test_filters(condition, query, frame, fit):
    frame = frame.assign(gap=frame.z.where(frame.w > 1), day=pd.date_range("2024-01-01", periods=len(frame)))
    result = fit("y ~ 1", frame, filter=condition)
    assert (result.n_obs, result.n_dropped) == (len(frame.query(query)), 0)
    assert result.estimates[0] == pytest.approx(frame.query(query).y.mean())


@pytest.mark.parametrize(
    ("formula", "options", "code", "words"),
    [
        ("y ~ I(__import__('os').getpid())", {}, "invalid_formula", "character"),
        ("y ~ eval(x)", {}, "invalid_formula", "no function 'eval'"),
        ("y ~ x +", {}, "invalid_formula", "the end"),
        ("y ~ (1 | a)", {}, "invalid_formula", "Random effects"),
        ("y ~ 2 * x", {}, "invalid_formula", r"I\(2 \* x\)"),
        ("y ~ y + x", {}, "invalid_formula", "cannot also be a term"),
        ("y ~ offset(x):z", {}, "invalid_formula", "term of its own"),
        ("y ~ log(poly(x, 2))", {}, "invalid_formula", "several columns"),
        ("y ~ hitt", {}, "unknown_column", "Did you mean 'hit'"),
        ("y ~ log(x)", {}, "invalid_value", "row 2, where x is -0.13"),
        ("y ~ cut(w, c(1, 2, 3))", {}, "invalid_value", "w is 1"),
        ("y ~ factor(log(hit))", {}, "invalid_value", "infinite"),
        ("y ~ x", {"filter": "a == 'p\ud800'"}, "invalid_formula", "surrogate"),
        ("y ~ poly(w, 3)", {}, "invalid_value", "distinct values"),
        ("y ~ log(a)", {}, "invalid_value", "row 1 holds 'p'"),
        ("y ~ x", {"weights": "z"}, "invalid_value", "negative"),
        ("y ~ x", {"filter": "x = 1"}, "invalid_formula", "=="),
        ("y ~ x", {"filter": "x > 99"}, "no_rows", "filter"),
        ("y ~ x", {"filter": "a == 'P'"}, "ambiguous_levels", "letter_case"),
        ("y ~ x", {"family": "binomial"}, "invalid_response", "y is"),
        ("a ~ x", {"family": "binomial"}, "invalid_response", "has 3"),
        ("a ~ x", {}, "invalid_response", "text"),
        ("y ~ x", {"family": "binomial", "trials": "w"}, "invalid_response", "number of trials"),
        ("y ~ x", {"exposure": "w"}, "invalid_request", "log link"),
        ("y ~ x", {"wieghts": "w"}, "invalid_request", "wieghts"),
        ("y ~ x", {"family_options": {"theta": 1}}, "invalid_request", "theta"),
        ("y ~ w", {"reference_levels": {"w": 2}}, "invalid_request", "not a factor"),
        ("y ~ a", {"reference_levels": {"a": "s"}}, "unknown_level", "'s'"),
        ("y ~ a", {"level_order": {"a": ["r", "p"]}}, "invalid_request", "leaves out 'q'"),
        ("y ~ " + "(" * 51 + "x" + ")" * 51, {}, "too_large", "nested"),
        ("y ~ x" + " + x" * 25_000, {}, "too_large", "characters"),
        ("y ~ .^6", {"runtime": Runtime(limits=Limits(terms=62))}, "too_large", "62 terms"),
        ("y ~ factor(x)", {"runtime": Runtime(limits=Limits(coefficients=119))}, "too_large", "120 columns"),
        (
            "y ~ factor(x):factor(z) + factor(x):a + factor(z):b",
            {"runtime": Runtime(limits=Limits(design_bytes=10**8))},
            "too_large",
            "working memory",
        ),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_refusals(formula, options, code, words, frame):
    with pytest.raises(GlmError, match=words) as refusal:
        glmengine.fit(formula, frame, **options)
    assert refusal.value.code == code


def test_a_bare_power_is_read_as_r_reads_it_and_is_pointed_out(frame):
    result = glmengine.fit(glmengine.fit("y ~ x + x^2", frame).model.spec.formula, frame)
    assert result.names == ["(Intercept)", "x"]
    assert "I(x^2)" in result.warnings[0].message


def test_level_order(frame, fit):
    assert fit("y ~ a", frame, reference_levels={"A": "r"}).names[1:] == ["a[p]", "a[q]"]
    assert fit("y ~ factor(w)", frame, level_order={"w": [3, 2.0, "1"]}).names[1:] == ["factor(w)[2]", "factor(w)[1]"]
    assert glmengine.fit("y ~ a", frame.astype({"a": pd.CategoricalDtype(list("rsqp"))})).names[1:] == ["a[q]", "a[p]"]


def test_levels_that_differ_in_case(frame, fit):
    mixed = frame.assign(a=frame.a.where(frame.index != 100, frame.a.str.upper()))
    with pytest.raises(GlmError, match="differ only in case"):
        fit("y ~ a", mixed)
    merged = fit("y ~ a", mixed, letter_case="ignore")
    assert_allclose(merged.predict(mixed)["mean"], frame.groupby("a").y.transform("mean"))
    assert len(fit("y ~ a", mixed, letter_case="keep").names) == 4


def test_a_stray_word_among_numbers_is_named_even_if_filtered_out(frame, fit):
    frame = frame.assign(w=frame.w.astype(str).where(frame.index != 70, "l"))
    with pytest.raises(GlmError, match="row 71 holds 'l'"):
        fit("y ~ w", frame, filter="b == 'u'")
    assert len(fit("y ~ factor(w)", frame).names) == 4


def test_long_ids_stay_apart(frame):
    ids = pd.array([None, *(2**60 + frame.w[1:])], dtype="Int64")
    result = glmengine.fit("y ~ factor(id)", frame.assign(id=ids))
    assert (result.names[1:], result.n_dropped) == ([f"factor(id)[{2**60 + k}]" for k in (2, 3)], 1)


def test_the_status_of_each_new_row(frame):
    result = glmengine.fit("y ~ bs(x, df = 4) + a", frame, family="poisson", exposure="w")
    new = pd.DataFrame({"x": [0, np.nan, 0, 3.0, 0], "A": ["p", "p", "new", "q", "q"], "w": [1, 1, 1, 1, 0]})
    got = result.predict(new, unknown_levels="null")
    assert list(got.status) == ["ok", "missing", "unknown_level", "extrapolated", "ok"]
    assert list(got["mean"].isna()) == [False, True, True, False, False]
    assert got["mean"][4] == 0
    with pytest.raises(GlmError, match="row 3, a is 'new'"):
        result.predict(new)


@given(st.integers(0, 10**9))
@settings(max_examples=400, derandomize=True, deadline=None)
def test_any_formula_fits_or_is_refused(seed):
    assert try_one(seed) in {"fitted", *glmengine.ErrorCode.__args__}
