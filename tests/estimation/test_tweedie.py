import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmengine
from glmengine import GlmError
from glmengine.tweedie_density import log_peak


def by_series(power, xi):
    """log f(1) at μ = 1 and φ = ξ, from Dunn and Smyth's two series, with digits enough for the alternating one."""
    with mpmath.workdps(120):
        p, phi = mpmath.mpf(power), mpmath.mpf(xi)
        a, peak = (2 - p) / (1 - p), 1 / (phi * abs(2 - p))
        width = 30 * mpmath.sqrt(peak) + 40
        if power < 2:
            z = (p - 1) ** a / (phi ** (1 - a) * (2 - p))
            counts = range(max(1, int(peak - width)), int(peak + width))
            total = mpmath.fsum(z**j / mpmath.factorial(j) / mpmath.gamma(-j * a) for j in counts)
        else:
            z = -(phi ** (a - 1)) * (p - 1) ** a / (p - 2)
            terms = (mpmath.gamma(1 + a * k) * z**k / mpmath.factorial(k) * mpmath.sinpi(-k * a) for k in range(1, 900))
            total = mpmath.fsum(terms) / mpmath.pi
        return float(mpmath.log(total) + (1 / (1 - p) - 1 / (2 - p)) / phi)


@pytest.mark.parametrize(
    ("power", "xi"),
    [
        *((power, xi) for power in (1.01, 1.1, 1.5, 1.9) for xi in (0.002, 0.03, 0.7, 30, 1e9)),
        *((power, xi) for power in (2.1, 2.5, 4, 8) for xi in (0.2, 3, 1e4, 1e20)),
    ],
)
def test_the_density_matches_the_series_in_high_precision(power, xi):
    assert log_peak(power, np.log([xi]))[0, 0] == pytest.approx(by_series(power, xi), rel=1e-9, abs=1e-9)


def test_a_power_of_three_is_the_inverse_gaussian():
    log_xi = np.linspace(-30, 50, 333)
    assert_allclose(log_peak(3, log_xi)[0], -(np.log(2 * np.pi) + log_xi) / 2, atol=1e-9)


@pytest.mark.parametrize("power", [1.05, 1.5, 1.999, 2, 2.001, 2.7, 7])
def test_the_derivatives_are_those_of_the_density_across_its_methods(power):
    log_xi, step = np.r_[np.linspace(-20, 8, 57), np.log(1e-5)], 1e-4
    below, here, above = (log_peak(power, log_xi + shift) for shift in (-step, 0, step))
    assert_allclose((above - below)[:2] / (2 * step), here[1:], rtol=1e-4, atol=1e-4)


def test_the_power_of_simulated_claims_is_recovered():
    rng, n, power, phi = np.random.default_rng(3), 60_000, 1.62, 25.0
    x, years = rng.normal(size=n), rng.uniform(0.1, 1, n)
    mu = np.exp(3 + 0.4 * x)
    claims = rng.poisson(years * mu ** (2 - power) / (phi * (2 - power)))
    cost = rng.gamma(claims * (2 - power) / (power - 1), phi * (power - 1) * mu ** (power - 1))
    frame = pd.DataFrame({"x": x, "years": years, "y": cost / years})
    result = glmengine.fit("y ~ x", frame, family="tweedie", weights="years")
    assert (cost == 0).mean() > 0.8
    assert result.variance_power == pytest.approx(power, abs=0.01)


def test_counts_run_to_the_least_power_and_say_so(frame):
    result = glmengine.fit("event ~ x", frame, family="tweedie")
    assert result.variance_power == 1.01
    assert [notice.code for notice in result.warnings] == ["power_at_limit"]


def test_what_has_no_likelihood_says_why(frame):
    result = glmengine.fit("cost ~ x", frame, family="tweedie", family_options={"variance_power": 1})
    assert result.aic is None and "Tweedie density" in result.warnings[0].message
    with pytest.raises(GlmError, match="variance_power"):
        glmengine.fit("exp(x) ~ x", frame, family="tweedie")
