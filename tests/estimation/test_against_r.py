"""Every answer of answers.R, from one block and from many, after a trip through JSON."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from glmengine import Model, Spec, Table, fit_table


@pytest.fixture(params=[1000, 70], ids=["one block", "four blocks"])
def fitted(request, frame):
    def fit(case):
        spec = Spec.from_options({"formula": case["formula"], **case["options"]})
        return Model.from_json(fit_table(Table.from_pandas(frame, request.param), spec).to_json())

    return fit


def assert_limits(model, case, tolerance):
    for side in ("lower", "upper"):
        ours = np.array([getattr(c, side) for c in model.coefficients()], float)
        assert_allclose(ours, np.array(case[side], float), rtol=tolerance, atol=tolerance / 10)


def test_clustered_errors_match_sandwich(fitted, r_clusters):
    model = fitted(r_clusters)
    assert_allclose(model.std_errors, r_clusters["std_errors"], rtol=1e-7)
    assert model.statistics.n_clusters == r_clusters["n_clusters"]
    slope = model.coefficients()[1]
    assert slope.p_value == pytest.approx(2 * stats.t.sf(abs(slope.statistic), r_clusters["n_clusters"] - 1))


def test_profile_limits_are_the_exact_roots(fitted, r_profiles):
    assert_limits(fitted(r_profiles), r_profiles, 1e-6)


def test_firth_matches_brglm2(fitted, r_firth):
    model = fitted(r_firth)
    assert_allclose(model.estimates, r_firth["estimates"], rtol=1e-6, atol=1e-8)
    assert_allclose(model.std_errors, r_firth["std_errors"], rtol=1e-6)
    assert model.statistics.deviance == pytest.approx(r_firth["deviance"], rel=1e-7)
    if "lower" in r_firth:
        assert_limits(model, r_firth, 1e-6)


def test_penalties_match_glmnet(fitted, r_nets):
    model = fitted(r_nets)
    assert_allclose(model.estimates, r_nets["estimates"], rtol=1e-5, atol=1e-7)
    assert_allclose(model.estimates == 0, np.array(r_nets["estimates"]) == 0)
    assert all(c.p_value is None and c.std_error is None for c in model.coefficients())
    if "strengths" in r_nets:
        shrinkage, path = model.shrinkage, model.shrinkage.path[:40]
        assert_allclose([step.strength for step in path], r_nets["strengths"], rtol=1e-7)
        assert_allclose([step.cv_deviance for step in path], r_nets["cv_deviance"], rtol=1e-5)
        assert_allclose([step.cv_std_error for step in path], r_nets["cv_std_error"], atol=1e-5 * path[0].cv_deviance)
        assert shrinkage.strength_min == pytest.approx(r_nets["strength_min"])
        assert shrinkage.strength == shrinkage.strength_one_se == pytest.approx(r_nets["strength_one_se"])
        chosen = next(step for step in path if step.strength == shrinkage.strength)
        assert_allclose(chosen.estimates, r_nets["estimates"], atol=1e-3)  # Half the digits of the objective.


def test_tweedie_likelihood_and_power_match_the_tweedie_package(fitted, r_tweedie):
    model = fitted(r_tweedie)
    assert model.statistics.variance_power == pytest.approx(r_tweedie["variance_power"], abs=1e-5)
    assert model.statistics.log_likelihood == pytest.approx(r_tweedie["log_likelihood"], rel=1e-7)
    assert_allclose(model.estimates, r_tweedie["estimates"], rtol=1e-4)
    n_parameters = len(model.estimates) + 1 + ("family_options" not in r_tweedie["options"])
    assert model.statistics.aic == pytest.approx(2 * n_parameters - 2 * r_tweedie["log_likelihood"], rel=1e-7)
