import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import glmengine
from glmengine import GlmError, Notice
from glmengine.analyses.link_verdict import CoefficientAcrossLinks, Gaps, LinkFit, UnderLink, judge_links


def binary(n, probability, seed=0):
    random = np.random.default_rng(seed)
    x, z = random.normal(size=(2, n))
    return pd.DataFrame({"x": x, "z": z, "y": random.binomial(1, probability(x, z))})


def compare(frame, *arguments, formula="y ~ x + z", **options):
    return glmengine.fit(formula, frame, **{"family": "binomial"} | options).compare_links(*arguments)


def test_logit_coefficients_are_1_6_to_1_8_times_probits_and_not_3_7():
    frame = binary(5000, lambda x, z: special.expit(0.2 + x - 0.7 * z))
    found = compare(frame, ["probit"])
    logit, probit = (glmengine.fit("y ~ x + z", frame, family="binomial", link=link) for link in ("logit", "probit"))
    ratios = [under.ratio for c in found.coefficients for under in c.links if under.link == "probit"]
    assert_allclose(ratios, logit.estimates / probit.estimates)
    assert found.reference_link == "logit"
    assert 1.6 < next(fit.coefficient_ratio for fit in found.fits if fit.link == "probit") < 1.8
    gaps = (logit.predict(frame)["mean"] - probit.predict(frame)["mean"]).abs()
    assert_allclose([found.gaps.largest, found.gaps.typical], [gaps.max(), gaps.mean()])
    assert found.verdict == "robust"
    assert found.fits[0].weight == pytest.approx(special.expit(abs(logit.aic - probit.aic) / 2))


def test_the_true_link_is_singled_out_and_the_others_fail_the_link_test():
    found = compare(binary(10_000, lambda x, z: -np.expm1(-np.exp(x + z))), ["probit", "cloglog", "loglog"])
    assert [fit.link for fit in found.fits if fit.plausible] == ["cloglog"]
    assert [fit.link_test.p_value < 0.01 for fit in found.fits] == [False, True, True, True]
    assert "single out the cloglog" in found.reasons[0]


def test_links_that_agree_on_the_data_may_part_beyond_them():
    frame = binary(400, lambda x, z: special.expit(-2 + 0.4 * x))
    assert compare(frame, ["cloglog", "loglog"]).verdict == "robust"
    found = compare(frame, ["cloglog", "loglog"], pd.DataFrame({"x": [10], "z": [0]}))
    assert found.verdict == "fragile" and "predict_at" in found.reasons[0]
    assert all(p.lower < p.mean < p.upper for p in found.predictions)


def test_a_missing_curve_makes_every_link_fragile():
    found = compare(binary(2000, lambda x, z: special.expit(x + x * x - 1)), ["probit"])
    assert found.verdict == "fragile" and "fails the link test" in found.reasons[0]


def test_an_interaction_that_one_link_needs_and_another_does_not():
    frame = pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "n": 2000, "y": [100, 500, 500, 900]})
    found = compare(frame, ["identity"], formula="y ~ a * b", trials="n")
    assert found.verdict == "fragile" and "a:b is significant under logit" in found.reasons[0]


@pytest.mark.parametrize(
    ("other", "doubt"), [((1, 0.07), None), ((1, 0.2), "but not under"), ((-1, 0.01), "one sign"), ((1, None), None)]
)
def test_when_links_disagree_about_a_coefficient(other, doubt):
    fits = [LinkFit(link, None, 1, 1, 0, 0.5, True, 1, Gaps(0, 0), None, list[Notice]()) for link in "ab"]
    links = [
        UnderLink(link, sign, sign, p, p and p < 0.05, 1)
        for link, (sign, p) in zip("ab", [(1, 0.001), other], strict=True)
    ]
    doubts, _ = judge_links(
        fits, [CoefficientAcrossLinks("x", "x", links)], Gaps(0, 0), 0, glmengine.make_family("binomial")
    )
    assert [doubt in text for text in doubts] == [True] * bool(doubt)


def test_signs_are_those_of_the_effect_on_the_mean(fitted):
    found = fitted("amount ~ x", family="gamma").compare_links(["log"])
    assert {(under.link, under.estimate > 0, under.sign) for under in found.coefficients[1].links} == {
        ("inverse", False, 1),
        ("log", True, 1),
    }


def test_a_link_that_fails_does_not_sink_the_rest(fitted):
    found = fitted("count ~ x", family="quasipoisson").compare_links(["sqrt", "logit"])
    assert [(failed.link, failed.code) for failed in found.failed] == [("logit", "invalid_request")]
    assert [fit.aic for fit in found.fits] == [None, None] and found.fits[0].deviance < found.fits[1].deviance
    with pytest.raises(GlmError, match="no link 'logti'"):
        fitted("logit").compare_links(["logti"])
