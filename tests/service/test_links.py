"""Links and families over HTTP."""

import math

import pytest

from glmengine import FAMILIES, LINKS


def test_links_are_listed_with_their_families(client):
    links = {link["name"]: link for link in client.get("/v1/links").json()["links"]}
    assert list(links) == list(LINKS)
    assert links["logit"] == client.get("/v1/links/logit").json()
    assert links["logit"]["link"] == {"text": "log(mu/(1 - mu))", "latex": r"\log\left(\frac{\mu}{1 - \mu}\right)"}
    assert links["logit"]["canonical_for"] == links["probit"]["families"] == ["binomial", "quasibinomial"]
    assert links["log"]["mean_range"] == {"lower": 0, "upper": None}
    assert links["power"]["options"] == ["exponent"]


def test_a_link_is_evaluated_both_ways_far_into_a_tail(client):
    forward = client.post("/v1/links/logit/evaluate", json={"eta": [-600, 0] * 100}).json()
    assert forward["mu"] == pytest.approx([math.exp(-600), 0.5] * 100, rel=1e-12, abs=0)
    assert forward["dmu_deta"] == pytest.approx([math.exp(-600), 0.25] * 100, rel=1e-12, abs=0)
    back = client.post("/v1/links/logit/evaluate", json={"mu": forward["mu"]}).json()
    assert back["eta"] == pytest.approx(forward["eta"])


def test_a_link_takes_options(client):
    body = {"mu": [0.75], "options": {"distribution": "t", "shapes": [1]}}
    reply = client.post("/v1/links/quantile/evaluate", json=body).json()
    assert [*reply["eta"], *reply["dmu_deta"]] == pytest.approx([1, 0.5 / math.pi])


def test_overflow_is_null_with_a_warning(client):
    reply = client.post("/v1/links/log/evaluate", json={"eta": [1000, 0]}).json()
    assert (reply["mu"], reply["warnings"][0]["code"]) == ([None, 1], "not_finite")
    assert client.post("/v1/links/log/evaluate", json={"eta": []}).json()["mu"] == []


def test_families_are_listed(client):
    families = {family["name"]: family for family in client.get("/v1/families").json()["families"]}
    assert set(families) == {*FAMILIES, "bernoulli"}
    assert families["gamma"] == client.get("/v1/families/gamma").json()
    assert families["bernoulli"]["synonym_of"] == "binomial"
    assert (families["poisson"]["dispersion"], families["quasipoisson"]["dispersion"]) == ("fixed", "estimated")
    assert (families["tweedie"]["default_link"], families["tweedie"]["canonical_link"]) == ("log", None)


def test_a_variance_is_evaluated(client):
    body = {"mu": [2, 10], "options": {"theta": 4}}
    assert client.post("/v1/families/negative_binomial/evaluate", json=body).json()["variance"] == [3, 35]


@pytest.mark.parametrize(
    ("path", "body", "code", "words"),
    [
        ("links/logit", {"mu": [0.5, 1.5]}, "invalid_value", "1.5, but for the logit link it must be above 0"),
        ("links/sqrt", {"eta": [-2]}, "invalid_value", "above 0"),
        ("links/logit", {"mu": [0.5], "eta": [0]}, "invalid_request", "exactly one"),
        ("links/logit", {"mu": [0.5], "options": {"exponent": 2}}, "invalid_request", "exponent"),
        ("links/power", {"mu": [0.5]}, "invalid_request", "exponent"),
        ("links/logistic", {"mu": [0.5]}, "not_found", "logit"),
        ("families/poisson", {"mu": [-1]}, "invalid_value", "above 0"),
        ("families/tweedie", {"mu": [1]}, "invalid_request", "variance_power"),
        ("families/poisson", {"mu": [1], "options": {"theta": 2}}, "invalid_request", "theta"),
        ("families/normal", {"mu": [1]}, "not_found", "gaussian"),
    ],
)  # fmt: skip
def test_bad_input_is_refused_with_its_cause(client, path, body, code, words):
    problem = client.post(f"/v1/{path}/evaluate", json=body).json()
    assert problem["code"] == code
    assert words in problem["detail"]
