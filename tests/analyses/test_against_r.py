"""Against the answers that answers.R stored from stats, car, marginaleffects, MASS, sandwich and statmod."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from glmengine import as_frame
from glmengine.analyses.fitted import training_blocks, unscaled_covariance
from glmengine.analyses.link_test import link_test

NAMES = ["logit", "probit", "poisson", "gamma", "gaussian", "wide", "no_intercept"]


def assert_same_tests(anova, expected):
    assert [term.df for term in anova.terms] == expected["df"]
    assert_allclose(np.array([term.p_value for term in anova.terms], float), np.array(expected["p_value"], float), 1e-4)


def assert_same_effects(result, expected):
    for variable, theirs in expected.items():
        ours = as_frame(result.effects([variable]).effects)
        assert_allclose(ours.estimate, theirs["estimate"], 1e-5, err_msg=variable)
        assert_allclose(ours.std_error, theirs["std.error"], 1e-4, err_msg=variable)


@pytest.mark.parametrize("kind", [1, 2, 3])
@pytest.mark.parametrize("name", NAMES)
def test_anova(fitted, answers, name, kind):
    assert_same_tests(fitted(name).anova(kind), answers[name][f"type{kind}"])


def test_anova_counts_only_the_columns_that_a_term_adds(fitted, answers):
    result = fitted("count ~ x + flag + twin + a", family="poisson")
    assert_same_tests(result.anova(1), answers["aliased"]["type1"])
    assert [term.df for term in result.anova(2).terms] == answers["aliased"]["drop1"]


def test_anova_holds_theta(fitted, answers):
    anova = fitted("spread ~ x + a", family="negative_binomial").anova()
    assert_same_tests(anova, answers["negative_binomial"]["type2"])
    assert [warning.code for warning in anova.warnings] == ["option_held"]


@pytest.mark.parametrize("covariance", ["model", "HC0"])
@pytest.mark.parametrize("name", NAMES)
def test_residuals(fitted, answers, name, covariance):
    ours = fitted(name, covariance=covariance).residuals(limit=12)
    for column, theirs in answers[name]["rows"].items():
        assert_allclose(getattr(ours, column), theirs, 1e-5, 1e-9, err_msg=column)


def test_quantile_residuals(fitted, answers):
    result = fitted("amount ~ x + a", family="gamma", link="log", weights="w")
    assert_allclose(result.residuals(limit=12).quantile, answers["quantile"], 1e-5)


@pytest.mark.parametrize("name", NAMES[:-1])
def test_variance_inflation(fitted, answers, name):
    assert_allclose([term.vif for term in fitted(name).diagnose().collinearity.terms], answers[name]["vif"], 1e-6)


@pytest.mark.parametrize("name", NAMES)
def test_link_test(fitted, answers, name):
    result = fitted(name)
    with result.runtime.start(result.table) as run:
        blocks = training_blocks(run, result.model)
        found = link_test(result.model, blocks, unscaled_covariance(run, result.model, blocks))
    assert_allclose(found.statistic, answers[name]["link_test"], 1e-5)


@pytest.mark.parametrize("name", NAMES[:5])
def test_marginal_effects(fitted, answers, name):
    assert_same_effects(fitted(name), answers[name]["effects"])


def test_standardised_risk_ratios(fitted, answers):
    ours = as_frame(fitted("logit").effects(["a"], "ratio").effects)
    assert_allclose(ours[["estimate", "p_value", "lower", "upper"]], pd.DataFrame(answers["ratios"]), 1e-5)
    assert_allclose(ours["mean"] / ours.reference_mean, ours.estimate)


def test_effect_curve(fitted, answers):
    ours = as_frame(fitted("logit").effect_curve("x", [-1, 0, 2]).points)
    assert_allclose(ours[["mean", "std_error"]], pd.DataFrame(answers["curve"]), 1e-5)


def test_robust_covariance_reaches_every_analysis(fitted, answers):
    result, theirs = fitted("logit", covariance="HC3"), answers["robust"]
    assert_allclose(result.covariance_matrix().matrix, theirs["covariance"], 1e-5)
    assert_same_effects(result, theirs["effects"])
    assert_same_tests(result.anova(), theirs["type2"])
    assert result.anova().method == "wald"


@pytest.mark.parametrize(
    ("name", "constraints", "test"),
    [
        ("logit", ["a[q] = a[r]", "2 * x + x:a[q] - log(z) = 0.5"], "chi_square"),
        ("gamma", ["I(x^2) = 0", "(Intercept) + b[v] = 0.1"], "F"),
    ],
)
def test_hypothesis(fitted, answers, name, constraints, test):
    found, (statistic, p_value, *_) = fitted(name).hypothesis(constraints), answers["hypothesis"][name].values()
    assert (found.test, found.df) == (test, 2)
    assert_allclose([found.statistic, found.p_value], statistic + p_value, 1e-6)


def test_nested_models_are_found_however_they_are_written(fitted, answers):
    small, middle = (fitted("gamma", formula=formula) for formula in ("amount ~ x", "amount ~ poly(x, 2) + b"))
    tests = as_frame([model.against_previous for model in small.compare(middle, fitted("gamma")).models[1:]])
    assert_allclose(tests[["df", "statistic", "p_value"]], pd.DataFrame(answers["nested"])[["Df", "F", "Pr(>F)"]], 1e-5)


def test_negative_binomial_comparisons(fitted, answers):
    theirs, large = answers["negative_binomial"], fitted("spread ~ x + a", family="negative_binomial")
    nested = fitted("spread ~ x", family="negative_binomial").compare(large).models[1].against_previous
    poisson = fitted("spread ~ x + a", family="poisson").compare(large).models[1].against_previous
    assert (nested.df, poisson.df) == (2, 1)
    assert_allclose([nested.statistic, poisson.statistic], theirs["nested"] + theirs["against_poisson"], 1e-6)


def test_gaussian_prediction_intervals_are_exact(fitted, answers):
    new = pd.DataFrame({"x": [-1, 2], "z": [0.5, 3], "a": ["p", "r"], "b": ["v", "u"], "w": [1, 4]})
    ours = fitted("gaussian").predict(new, "prediction", 0.9)
    assert_allclose(ours[["mean", "lower", "upper"]], answers["prediction"], 1e-8)


def test_doses(fitted, answers):
    result = fitted("hits ~ log(z)", family="binomial", link="cloglog", trials="trials")
    logs, doses = (as_frame(result.doses(variable, [0.5, 0.7]).doses) for variable in ("log(z)", "z"))
    assert_allclose(logs[["estimate", "std_error"]], pd.DataFrame(answers["doses"]), 1e-6)
    assert_allclose(doses[["estimate", "lower", "upper"]], np.exp(logs[["estimate", "lower", "upper"]]))
    assert_allclose(doses.std_error, doses.estimate * logs.std_error, 1e-7)
