"""Every pair of fit options either works, with both taking effect, or is refused by name."""

import math
from itertools import combinations

import msgspec
import pytest

import glmengine
from glmengine import FAMILIES, LINKS, GlmError, Model, Spec, resolve

LINK_OPTIONS = {"power": {"exponent": 0.25}, "quantile": {"distribution": "t", "shapes": [5]}}
CHOICES = [
    *({"family": name} for name in FAMILIES),
    {"family": "tweedie", "family_options": {"variance_power": 1.4}},
    {"family": "negative_binomial", "family_options": {"theta": 3}},
    *({"link": name, "link_options": LINK_OPTIONS.get(name, {})} for name in LINKS),
    {"weights": "w"},
    {"frequency_weights": "repeats"},
    {"sampling_weights": "w"},
    {"offset": "small"},
    {"exposure": "w"},
    {"trials": "trials"},
    {"event_level": 0},
    {"reference_levels": {"g": "c"}},
    {"level_order": {"g": ["d", "c", "b", "a"]}},
    {"letter_case": "ignore"},
    {"filter": "year > 1993"},
    {"missing": "error"},
    *({"covariance": kind} for kind in ("model", "HC0", "HC1", "HC2", "HC3", "cluster")),
    {"cluster": "firm"},
    {"intervals": "profile"},
    {"confidence_level": 0.8},
    {"method": "firth"},
    {"penalty": {"strength": 0.01, "l1_ratio": 0.5}},
    {"penalty": {"folds": 2}},
]
PAIRS = [one | other for one, other in combinations(CHOICES, 2) if not one.keys() & other.keys()]
# The default family would refuse half of the options, so each pair is tried on these until one takes it.
BASES = ({"family": "poisson"}, {"family": "binomial"})


def test_every_field_is_walked():
    assert {field for choice in CHOICES for field in choice} == set(Spec.__struct_fields__) - {"formula"}


def response(options):
    if FAMILIES[options["family"]].counts_successes:
        return "wins" if "trials" in options else "event"
    return "amount" if options["family"] in ("gaussian", "gamma", "inverse_gaussian", "tweedie") else "count"


def check_reply(result, options):
    model = Model.from_json(result.model.to_json())
    assert resolve(model.spec, result.table.kinds) == result.model.spec
    codes, coefficients = {notice.code for notice in model.warnings}, model.coefficients()
    assert all(math.isfinite(c.estimate) for c in coefficients)
    if "penalty" in options:
        assert "penalised" in codes and model.shrinkage.strength > 0
        assert all(c.p_value is None and c.lower is None for c in coefficients)
    else:
        assert all(c.lower < c.estimate < c.upper for c in coefficients if "boundary" not in codes)
        assert all(None not in (c.lower, c.upper) for c in coefficients)
    assert (model.statistics.aic is None) == ("no_likelihood" in codes)
    assert (model.profile is not None) == ("intervals" in options)
    assert (model.statistics.n_clusters is not None) == ("cluster" in options)
    echoed = msgspec.to_builtins(model.spec)
    assert all(echoed[field] == value for field, value in options.items() if isinstance(value, str))
    assert coefficients[1].name in result.summary()


def test_every_pair_works_or_is_refused_by_name(frame):
    frame = frame.assign(repeats=1 + frame.firm % 3, small=frame.z / 200)
    for pair in PAIRS:
        try:
            any(works(frame, base, pair) for base in ([{}] if "family" in pair else BASES))
        except AssertionError as error:
            raise AssertionError(pair) from error


def works(frame, base, pair):
    options = base | pair
    try:
        result = glmengine.fit(f"{response(options)} ~ z + g", frame, **options)
    except GlmError as error:
        assert error.code == "invalid_request" and error.field, error.detail
        assert any(field in error.detail for field in pair), error.detail
        return False
    check_reply(result, options)
    return True


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"intervals": "profile", "covariance": "HC1"}, ["Profile", "HC1"]),
        ({"intervals": "profile", "cluster": "firm"}, ["Profile", "cluster"]),
        ({"intervals": "profile", "sampling_weights": "w"}, ["Profile", "sampling_weights"]),
        ({"intervals": "profile", "penalty": {}}, ["profile", "penalty"]),
        ({"method": "firth", "penalty": {}}, ["firth", "penalty"]),
        ({"method": "firth", "covariance": "HC0"}, ["firth", "HC0"]),
        ({"method": "firth", "link": "sqrt"}, ["firth", "sqrt"]),
        ({"method": "firth", "family": "quasipoisson"}, ["firth", "quasipoisson"]),
        ({"penalty": {}, "cluster": "firm"}, ["penalty", "cluster"]),
        ({"penalty": {}, "family": "negative_binomial"}, ["penalty", "theta"]),
        ({"penalty": {}, "link": "identity"}, ["penalty", "identity"]),
        ({"penalty": {"strength": 1, "rule": "one_se"}}, ["strength", "rule"]),
        ({"family": "tweedie", "sampling_weights": "w"}, ["variance_power", "sampling_weights"]),
    ],
    ids=str,
)
def test_options_that_do_not_combine_are_both_named(frame, options, words):
    with pytest.raises(GlmError) as caught:
        glmengine.fit("count ~ x", frame, **{"family": "poisson"} | options)
    assert all(word in caught.value.detail for word in words)
