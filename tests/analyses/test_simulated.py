"""Intervals cover, and tests reject, at their stated rates. Each tolerance is about three standard errors."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import glmengine


def tweedie(random, mean, dispersion, power=1.5):
    counts = random.poisson(mean ** (2 - power) / (dispersion * (2 - power)))
    return random.gamma(counts * (2 - power) / (power - 1), dispersion * (power - 1) * mean ** (power - 1))


FAMILIES = {
    "gaussian": (lambda r, mean, w: r.normal(mean, 1 / np.sqrt(w)), {"link": "log"}),
    "gamma": (lambda r, mean, w: r.gamma(2 * w, mean / (2 * w)), {"link": "log"}),
    "inverse_gaussian": (lambda r, mean, w: r.wald(mean, 40 * w), {"link": "log"}),
    "poisson": (lambda r, mean, w: r.poisson(mean * w) / w, {}),
    "negative_binomial": (
        lambda r, mean, w: r.negative_binomial(3 * w, 3 / (3 + mean)) / w,
        {"family_options": {"theta": 3}},
    ),
    "binomial": (lambda r, mean, w: r.binomial(w, mean / (mean + 8)) / w, {}),
    "tweedie": (lambda r, mean, w: tweedie(r, mean, 2 / w), {"family_options": {"variance_power": 1.5}}),
}


def simulate(family, random, n, weights=(1, 2, 5)):
    x, w = random.normal(size=n), random.choice(weights, n)
    return pd.DataFrame({"x": x, "w": w, "y": FAMILIES[family][0](random, np.exp(2 + 0.4 * x), w)})


def fit(family, frame):
    return glmengine.fit("y ~ x", frame, family=family, weights="w", **FAMILIES[family][1])


@pytest.mark.parametrize("family", FAMILIES)
def test_prediction_intervals_cover(family):
    """With 15 rows to fit, an interval that ignored the error in the estimates would cover about 85%."""
    random, covered = np.random.default_rng(1), []
    weights = (30, 80) if family in ("poisson", "binomial") else (1, 2, 5)
    for _ in range(150):
        new = simulate(family, random, 40, weights)
        bounds = fit(family, simulate(family, random, 15, weights)).predict(new, "prediction", 0.9)
        covered.append(new.y.between(bounds.lower, bounds.upper).mean())
    is_discrete = family in (
        "poisson",
        "negative_binomial",
        "binomial",
    )  # Their intervals can only err on the safe side.
    assert 0.875 < np.mean(covered) < (0.95 if is_discrete else 0.925)


@pytest.mark.parametrize("family", FAMILIES)
def test_quantile_residuals_are_normal(family):
    residuals = fit(family, simulate(family, np.random.default_rng(2), 4000)).residuals()
    assert stats.kstest(residuals.quantile, "norm").pvalue > 0.01


def test_fieller_bounds_cover():
    random, dose, covered = np.random.default_rng(3), np.array([1, 2, 4, 8, 16.0]), []
    for _ in range(600):
        frame = pd.DataFrame({"dose": dose, "n": 20, "dead": random.binomial(20, special.ndtr(0.7 * np.log(dose / 3)))})
        result = glmengine.fit("dead ~ log10(dose)", frame, family="binomial", link="probit", trials="n")
        (found,) = result.doses("dose", [0.9]).doses
        truth = 3 * np.exp(special.ndtri(0.9) / 0.7)
        covered.append(found.status == "unbounded" or found.lower < truth < found.upper)
    assert np.mean(covered) == pytest.approx(0.95, abs=0.027)


def test_effect_bands_cover():
    random, covered = np.random.default_rng(4), []
    frame = pd.DataFrame({"x": random.normal(size=200), "z": random.normal(size=200)})
    truth = special.expit(1.5 + frame.z).mean()
    for _ in range(400):
        frame["y"] = random.binomial(1, special.expit(frame.x + frame.z))
        (point,) = glmengine.fit("y ~ x + z", frame, family="binomial").effect_curve("x", [1.5]).points
        covered.append(point.lower < truth < point.upper)
    assert np.mean(covered) == pytest.approx(0.95, abs=0.033)


@pytest.mark.parametrize(
    ("family", "level", "test"),
    [("poisson", -1.5, "link"), ("poisson", 5, "deviance"), ("binomial", -1, "hosmer_lemeshow")],
)
def test_diagnostics_seldom_doubt_a_right_model(family, level, test):
    random, p_values = np.random.default_rng(5), []
    frame = pd.DataFrame({"x": random.normal(size=300), "n": 3})
    for _ in range(250):
        eta = level + 0.5 * frame.x
        frame["y"] = random.poisson(np.exp(eta)) if family == "poisson" else random.binomial(3, special.expit(eta))
        found = glmengine.fit("y ~ x", frame, family=family, trials="n" if family == "binomial" else None).diagnose()
        assert found.goodness_of_fit.test == test
        p_values.append((found.overdispersion.p_value, found.goodness_of_fit.p_value))
    assert (np.array(p_values) < 0.1).mean(axis=0) == pytest.approx([0.1, 0.1], abs=0.055)
