"""Changes to a problem that must change no result."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import glmengine
from glmengine import GlmError, LocalExecutor, Model, Result, Runtime, Spec, Table
from glmengine.formula import sample
from tests.reference.problems import random_problem

seeded = settings(max_examples=60, derandomize=True, deadline=None)
seeds = st.integers(0, 10**6)


def fitted(seed, **changes):
    problem = random_problem(seed)
    formula, frame, options = problem["formula"], pd.DataFrame(problem["columns"]), problem["options"] | changes
    try:
        result = glmengine.fit(formula, frame, **options)
    except GlmError:
        assume(False)
    assume(not {"boundary", "perfect_fit"} & {notice.code for notice in result.warnings})
    return formula, frame, options, result


def assert_same(one, other, rtol=1e-7):
    scale = np.where(one.std_errors > 0, np.fmax(one.std_errors, np.abs(one.estimates)), 1)
    assert_allclose(one.estimates / scale, other.estimates / scale, atol=rtol, rtol=0)
    assert_allclose(one.std_errors / scale, other.std_errors / scale, atol=rtol, rtol=0)
    for name in ("deviance", "null_deviance", "aic", "bic", "df_residual", "n_obs", "dispersion"):
        assert_allclose(np.array(getattr(one, name), float), np.array(getattr(other, name), float), rtol, err_msg=name)


@given(seeds)
@seeded
def test_row_order(seed):
    formula, frame, options, result = fitted(seed)
    assert_same(result, glmengine.fit(formula, frame.sample(frac=1, random_state=seed), **options))


@given(seeds, st.integers(1, 30))
@seeded
def test_block_size(seed, block_rows):
    formula, frame, options, result = fitted(seed)
    table = Table.from_pandas(frame, block_rows + len(frame) // 10)
    assert_same(result, Result(glmengine.fit_table(table, Spec.from_options({"formula": formula, **options})), table))


@given(seeds, st.sampled_from([1e-9, 3.0, 1e11]))
@seeded
def test_units_of_a_column(seed, factor):
    formula, frame, options, result = fitted(seed)
    scaled = frame.assign(x=frame.x * factor)
    other = glmengine.fit(formula, scaled, **options)
    assert other.deviance == pytest.approx(result.deviance, rel=1e-8)
    for name in ("mean", "std_error"):
        expected = result.predict(frame)[name]
        assert_allclose(other.predict(scaled)[name], expected, rtol=1e-6, atol=1e-9 * expected.abs().max())


@given(seeds)
@seeded
def test_frequency_weights_are_repeated_rows(seed):
    formula, frame, options, _ = fitted(seed, frequency_weights=None)
    times = np.random.default_rng(seed).choice([0, 1, 2, 3], len(frame), p=[0.05, 0.4, 0.3, 0.25])
    try:
        repeated = glmengine.fit(formula, frame.loc[frame.index.repeat(times)], **options)
    except GlmError:
        assume(False)
    assume(not {"boundary", "perfect_fit"} & {notice.code for notice in repeated.warnings})
    assert_same(repeated, glmengine.fit(formula, frame.assign(n=times), **options | {"frequency_weights": "n"}), 1e-6)


@given(seeds)
@seeded
def test_a_stored_model_predicts_the_same_to_the_last_bit(seed):
    _, frame, _, result = fitted(seed)
    restored = Result(Model.from_json(result.model.to_json()), result.table)
    pd.testing.assert_frame_equal(
        restored.predict(frame, "confidence"), result.predict(frame, "confidence"), check_exact=True
    )


def test_threads_change_no_bit_and_executors_agree(frame, fit):
    formula, options = "y ~ ns(x, 3) * b + a + z", {"family": "negative_binomial", "family_options": {"theta": 3}}
    spec, table = Spec.from_options({"formula": formula, **options}), Table.from_pandas(frame, 10)
    one, four = (glmengine.fit_table(table, spec, Runtime(LocalExecutor(threads))) for threads in (1, 4))
    assert one.to_json() == four.to_json()
    assert_same(Result(one, table), fit(formula, frame, **options), 1e-10)


def test_quantiles_that_do_not_fit_in_memory_are_exact(monkeypatch):
    monkeypatch.setattr(sample, "_MOST_GATHERED", 20)
    rng = np.random.default_rng(4)
    x, times = np.concatenate([rng.lognormal(0, 6, 900), np.zeros(300)]), rng.integers(1, 4, 1200)
    partitions = LocalExecutor(1).open(Table.from_pandas(pd.DataFrame({"x": x, "n": times}), 100), lambda: None)
    values = sample.Sample(partitions.map(lambda rows: (rows.column("x").numbers(), rows.column("n").numbers())))
    probabilities = np.linspace(0, 1, 9)
    assert_array_equal(values.quantiles(probabilities).round(9), np.quantile(x.repeat(times), probabilities).round(9))


@pytest.mark.parametrize("covariance", ["model", "HC0", "HC3"])
def test_eliminating_a_wide_factor_changes_nothing(covariance, fit):
    rng = np.random.default_rng(5)
    frame = pd.DataFrame({"g": np.arange(900) % 60, "x": rng.normal(50, 1, 900), "y": rng.poisson(4, 900)})
    x = np.column_stack([np.ones(900), frame.x, np.eye(60)[frame.g][:, 1:]])
    result = fit("y ~ x + factor(g)", frame, family="poisson", covariance=covariance)
    mu = np.exp(x @ result.estimates)
    assert_allclose(x.T @ (frame.y - mu), 0, atol=1e-8)
    exact = bread = np.linalg.inv(x.T @ (mu[:, None] * x))
    if covariance != "model":
        residual = (frame.y.to_numpy() - mu) / (1 - mu * np.einsum("ij,jk,ik->i", x, bread, x) * (covariance == "HC3"))
        exact = bread @ x.T @ (residual[:, None] ** 2 * x) @ bread
    assert_allclose(result.std_errors, np.sqrt(np.diag(exact)), rtol=1e-6)
    assert_allclose(result.predict(frame).std_error, mu * np.sqrt(np.einsum("ij,jk,ik->i", x, exact, x)), rtol=1e-6)
