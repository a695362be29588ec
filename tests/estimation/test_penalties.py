import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit

import glmengine
from glmengine import GlmError, Model
from glmengine.solvers.folds import _share


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 10**6),
    shape=st.sampled_from([(30, 60), (60, 8), (300, 3)]),
    l1_ratio=st.sampled_from([0, 0.3, 1]),
    strength=st.sampled_from([1e-4, 1e-2, 0.1, 10]),
)
def test_the_answer_meets_the_conditions_for_a_minimum(seed, shape, l1_ratio, strength):
    """With more columns than rows, a repeated column, a constant one, a wide factor and units far apart."""
    rng, (n, k) = np.random.default_rng(seed), shape
    x = rng.normal(size=(n, k)) + 2 * rng.normal(size=(n, 1))
    y = rng.binomial(1, expit(x[:, 0] - x[:, 1] / 2))
    frame = pd.DataFrame((x + 50) * 10.0 ** rng.integers(-6, 7, k)).add_prefix("x")
    frame = frame.assign(twin=frame.x0, flat=3.0, g=[f"g{level:02}" for level in rng.integers(70, size=n)])
    penalty = {"strength": strength, "l1_ratio": l1_ratio}
    beta = glmengine.fit("y ~ .", frame.assign(y=y), family="binomial", penalty=penalty).estimates
    design = pd.get_dummies(frame, drop_first=True).to_numpy(float)
    residual, spread = y - expit(beta[0] + design @ beta[1:]), design.std(axis=0)
    varies = spread > 0
    b = (beta[1:] * spread)[varies]
    pull = residual @ (design - design.mean(axis=0))[:, varies] / spread[varies] / n / strength - (1 - l1_ratio) * b
    assert abs(residual.mean()) < 1e-9 and not beta[1:][~varies].any()
    assert_allclose(pull[b != 0], l1_ratio * np.sign(b[b != 0]), atol=1e-6)
    assert (np.abs(pull[b == 0]) <= l1_ratio + 1e-6).all()


def test_a_ridge_has_the_effective_df_of_its_hat_matrix(frame):
    result = glmengine.fit("level ~ x + z + shop", frame, penalty={"strength": 2, "l1_ratio": 0})
    x = pd.get_dummies(frame[["x", "z", "shop"]], drop_first=True).to_numpy(float)
    values = np.linalg.eigvalsh(np.corrcoef(x.T))
    df = 1 + (values / (values + 2 / frame.level.std(ddof=0))).sum()
    assert result.model.shrinkage.effective_df == pytest.approx(df)
    assert result.dispersion == pytest.approx(result.deviance / (len(frame) - df))


def curve(frame, seed=0, **options):
    result = glmengine.fit("count ~ x + z + g", frame, family="poisson", penalty={"folds": 4, "seed": seed}, **options)
    return [step.cv_deviance for step in result.model.shrinkage.path[:40]]


def test_frequency_weights_cross_validate_as_the_repeated_rows(frame):
    frame = frame.assign(repeats=frame.firm % 11)
    repeated = frame.loc[frame.index.repeat(frame.repeats)]
    assert_allclose(curve(frame, frequency_weights="repeats"), curve(repeated), rtol=1e-9)


def test_folds_follow_the_seed_and_the_rows_used(frame):
    assert_allclose(curve(frame, filter="year > 1995"), curve(frame[frame.year > 1995]), rtol=1e-12)
    assert not np.allclose(curve(frame, seed=1), curve(frame), rtol=1e-4)


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from([1, 1, 2, 7, 10**9]), min_size=1, max_size=60), st.integers(2, 12), st.integers(0, 99))
def test_folds_share_out_every_row_evenly(frequencies, size, key):
    frequency = np.array(frequencies, float)
    shares = np.array([_share(frequency, 0, size, key, fold) for fold in range(size)])
    assert_allclose(shares.sum(axis=0), 1)
    assert np.ptp(np.rint(shares @ frequency)) <= 1


def test_no_strength_is_the_plain_fit(frame):
    result = glmengine.fit("level ~ x", frame, penalty={"strength": 0})
    assert result.model.spec.penalty is None
    assert_allclose(result.estimates, np.polyfit(frame.x, frame.level, 1)[::-1])


@pytest.mark.parametrize(
    ("formula", "rows", "words"),
    [("event ~ x", 8, "10 folds"), ("event ~ 1", 240, "no strength"), ("I(x == -1) ~ z", 240, "too few events")],
)
def test_what_cannot_be_cross_validated_says_why(frame, formula, rows, words):
    frame = frame.assign(x=[-1, *frame.x.abs()[1:]])
    with pytest.raises(GlmError, match=words):
        glmengine.fit(formula, frame[:rows], family="binomial", penalty={})


def test_a_long_path_says_why_it_lists_no_estimates(frame):
    result = glmengine.fit("level ~ x + shop:g", frame, penalty={"folds": 2})
    assert result.model.shrinkage.path[0].estimates is None
    assert "path_not_traced" in {notice.code for notice in result.warnings}


def test_a_document_with_a_wrong_path_or_profile_is_refused(frame):
    penalised = json.loads(glmengine.fit("level ~ x", frame, penalty={}).model.to_json())
    penalised["shrinkage"]["path"][3]["estimates"].pop()
    profiled = json.loads(glmengine.fit("level ~ x", frame, intervals="profile").model.to_json())
    profiled["profile"]["shape"] = [4, 1]
    for document in (penalised, penalised | {"shrinkage": None}, profiled):
        with pytest.raises(GlmError, match="not a valid model document"):
            Model.from_json(json.dumps(document).encode())
