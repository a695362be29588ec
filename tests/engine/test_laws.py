"""What must hold for every registered link and family. Exact values come from mpmath and scipy.stats."""

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from glmengine import FAMILIES, LINKS, GlmError, make_family, make_link
from glmengine.families import Response
from glmengine.likelihood import Likelihood
from glmengine.numerics import UNIT, erfcx
from tests.reference.judge import INVERSES, MIRRORS

OPTIONS = {
    "power": {"exponent": 0.3},
    "quantile": {"distribution": "t", "shapes": [4.0]},
    "negative_binomial": {"theta": 2.5},
    "tweedie": {"variance_power": 1.4},
}
MEANS = np.array([1e-9, 0.01, 0.3, 0.5, 0.8, 0.999])
PAIRS = [(family, link) for family, kind in FAMILIES.items() for link in kind.links]
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def link_named(name):
    return make_link(name, OPTIONS.get(name))


@pytest.mark.parametrize("name", LINKS)
def test_a_link_and_its_inverse_undo_each_other(name):
    link = link_named(name)
    assert_allclose(link.inverse(link.link(MEANS)).value, MEANS, rtol=1e-9)


@pytest.mark.parametrize("name", LINKS)
@mp.workdps(60)
def test_the_mean_and_its_derivatives_are_exact(name):
    link = link_named(name)
    eta = link.link(MEANS)
    mean = link.inverse(eta)
    exact = [
        [mp.diff(lambda e: INVERSES[name](e, OPTIONS.get(name)), e, k, h=1e-15 * (abs(e) or 1e6)) for e in eta]
        for k in range(3)
    ]
    value, slope, curvature = np.array(exact, float)
    assert_allclose(mean.value, value, rtol=1e-12)
    assert_allclose(mean.slope, slope, rtol=1e-12)
    assert_allclose(mean.bend * np.ones(len(eta)), curvature / slope, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("name", [name for name, link in LINKS.items() if link.mean_range == UNIT])
@mp.workdps(400)
def test_both_tails_keep_their_digits_past_underflow(name):
    eta = np.array([-45.0, -20.0, -7.0, -3.0, 0.0, 3.0, 7.0, 20.0, 45.0])
    tails = link_named(name).probability(eta)
    for got, link, sign in ((tails.log, name, 1), (tails.log_complement, MIRRORS[name], -1)):
        exact = [mp.log(INVERSES[link](mp.mpf(sign * e), OPTIONS.get(name))) for e in eta]
        assert_allclose(got, np.array(exact, float), rtol=1e-12, atol=1e-300)


@mp.workdps(40)
def test_erfcx():
    z = np.concatenate([[0], np.logspace(-6, 6, 1200)])
    assert_allclose(erfcx(z), [float(mp.erfc(x) * mp.exp(mp.mpf(x) ** 2)) for x in z], rtol=3e-15)


@pytest.mark.parametrize(("family_name", "link_name"), PAIRS)
def test_score_and_information_are_the_derivatives_of_the_deviance(family_name, link_name):
    family, link = make_family(family_name, OPTIONS.get(family_name)), link_named(link_name)
    likelihood, mu = Likelihood.of(family, link), np.array([0.15, 0.4, 0.7, 0.9])
    y = np.array([0.0, 1.0, 0.25, 0.6])
    y[~family.supports(y)] = 2.0
    eta, h = link.link(mu), 1e-5
    _, (score, expected, observed) = likelihood.terms(y, eta, True)
    (below, (score_below, *_)), (above, (score_above, *_)) = (likelihood.terms(y, eta + d, True) for d in (-h, h))
    assert_allclose(score, (below - above) / (4 * h), rtol=1e-6)
    assert_allclose(observed, (score_below - score_above) / (2 * h), rtol=1e-5, atol=1e-7)
    assert_allclose(expected, link.inverse(eta).slope ** 2 / family.variance(mu), rtol=1e-12)
    assert_allclose(likelihood.deviance(mu, eta), 0, atol=1e-12)


DENSITIES = {
    "gaussian": lambda y, mu, phi: stats.norm.logpdf(y, mu, np.sqrt(phi)),
    "poisson": lambda y, mu, phi: stats.poisson.logpmf(y, mu),
    "gamma": lambda y, mu, phi: stats.gamma.logpdf(y, 1 / phi, scale=mu * phi),
    "inverse_gaussian": lambda y, mu, phi: stats.invgauss.logpdf(y, mu * phi, scale=1 / phi),
    "negative_binomial": lambda y, mu, phi: stats.nbinom.logpmf(y, 2.5, 2.5 / (2.5 + mu)),
}


@pytest.mark.parametrize("name", DENSITIES)
def test_the_log_likelihood_is_the_density(name):
    family, y, mu = make_family(name, OPTIONS.get(name)), np.array([1.0, 4, 70, 2]), np.array([0.5, 5, 60, 2])
    phi = 0.7 if family.estimates_dispersion else 1.0
    deviance = Likelihood.of(family, make_link("log")).deviance(y, np.log(mu)).sum()
    ours = family.saturated_log_likelihood(Response(y), phi) - deviance / (2 * phi)
    assert ours == pytest.approx(DENSITIES[name](y, mu, phi).sum(), rel=1e-12)


@pytest.mark.parametrize(
    "options",
    [
        {"distribution": "expon"},
        {"distribution": "t"},
        {"distribution": "t", "shapes": [-1]},
        {"distribution": "__class__"},
    ],
)
def test_a_quantile_link_needs_a_distribution_on_the_whole_line(options):
    with pytest.raises(GlmError, match=options["distribution"]):
        make_link("quantile", options)
