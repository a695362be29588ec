"""The published formulas, held to the numerical code."""

import numpy as np
import pytest
from scipy import stats

from glmengine.catalogue import FAMILY_TEXTS, LINK_TEXTS, describe_family, describe_link
from glmengine.families import FAMILIES, FAMILY_SYNONYMS, make_family
from glmengine.links import LINKS, make_link
from glmengine.symbolic.checking import mp, value
from glmengine.symbolic.reading import read_expression

MEANS = np.array([1e-12, 0.03, 0.3, 0.55, 0.999, 2.5, 1e6])
OPTIONS = {"exponent": -0.7, "distribution": "norm", "shapes": [], "theta": 2.5, "variance_power": 1.4}
CONSTANTS = {"exponent": -0.7, "k": 2.5, "xi": 1.4}
NORMAL = {"F_inverse(mu)": "qnorm(mu)", "F(eta)": "pnorm(eta)", "F'(eta)": "exp(-eta^2/2)/sqrt(2 * pi)"}


def published(expression, name, values):
    tree = read_expression(NORMAL.get(expression.text, expression.text), {name, *CONSTANTS}, "formula")
    return [float(value(tree, {key: mp.mpf(x) for key, x in (CONSTANTS | {name: v}).items()})) for v in values]


def built(make, entry):
    return make(entry.name, {option: OPTIONS[option] for option in entry.options})


def test_every_registered_link_and_family_is_described():
    assert set(LINK_TEXTS) == set(LINKS)
    assert set(FAMILY_TEXTS) == {*FAMILIES, *FAMILY_SYNONYMS}


@pytest.mark.parametrize("name", LINKS)
def test_a_links_formulas_are_what_it_computes(name):
    entry = describe_link(name)
    link = built(make_link, entry)
    mu = MEANS[link.mean_range.holds(MEANS)]
    eta = link.link(mu)
    mean = link.inverse(eta)
    np.testing.assert_allclose(eta, published(entry.link, "mu", mu), rtol=1e-11)
    np.testing.assert_allclose(mean.value, published(entry.inverse, "eta", eta), rtol=1e-11)
    np.testing.assert_allclose(mean.slope, published(entry.derivative, "eta", eta), rtol=1e-11)


@pytest.mark.parametrize("name", [name for name, text in LINK_TEXTS.items() if text.symmetry.endswith("symmetric")])
def test_a_links_symmetry_is_as_published(name):
    slopes = make_link(name).inverse(np.array([-1.3, 1.3])).slope
    assert bool(np.isclose(*slopes)) is (describe_link(name).symmetry == "symmetric")


@pytest.mark.parametrize(("name", "law"), [("loglog", stats.gumbel_r), ("cloglog", stats.gumbel_l)])
def test_the_heavier_tail_is_as_published(name, law):
    assert make_link(name).link(np.array([0.2]))[0] == pytest.approx(law.ppf(0.2))
    assert describe_link(name).tails.startswith(f"Heavier on the {'right' if law.sf(4) > law.cdf(-4) else 'left'}")


@pytest.mark.parametrize("name", FAMILY_TEXTS)
def test_a_familys_variance_function_is_what_it_computes(name):
    entry = describe_family(name)
    family = built(make_family, entry)
    mu = MEANS[family.mean_range.holds(MEANS)]
    np.testing.assert_allclose(family.variance(mu), published(entry.variance_function, "mu", mu), rtol=1e-11)
