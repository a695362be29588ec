"""Derivations over HTTP."""

import pytest

GEOMETRIC = {
    "density": "p * (1 - p)^y",
    "parameter": "p",
    "parameter_range": [0, 1],
    "support": {"kind": "integer", "lower": 0},
}


def test_a_derivation_says_how_the_default_link_relates(client):
    reply = client.get("/v1/families/gamma/derivation").json()
    assert reply["canonical_link"] == {"text": "-1/mu", "latex": r"-\frac{1}{\mu}"}
    assert (reply["link_verdict"]["link"], reply["link_verdict"]["canonical"]) == ("inverse", True)
    assert "by default" in reply["notes"][-1]["text"]
    assert "theta = -g" in reply["notes"][-1]["text"]


def test_a_given_link_is_judged(client):
    verdict = client.get("/v1/families/bernoulli/derivation?link=probit").json()["link_verdict"]
    assert not verdict["canonical"]
    assert "scale and shift" in verdict["reason"]["text"]
    assert client.get("/v1/families/gamma/derivation?link=power&exponent=-1").json()["link_verdict"]["canonical"]
    assert client.get("/v1/families/gamma/derivation?link=nope").json()["code"] == "invalid_request"
    assert client.get("/v1/families/nope/derivation").status_code == 404


def test_the_documents_hold_every_step_and_note(client):
    reply = client.get("/v1/families/bernoulli/derivation").json()
    for number, step in enumerate(reply["steps"], 1):
        assert (
            f"**{number}. {step['rule']}.** {step['explanation_latex']}\n\n$$\n{step['latex']}\n$$" in reply["markdown"]
        )
        assert rf"\[ {step['latex']} \]" in reply["latex"]
    assert "least squares" in reply["markdown"]
    assert "least squares" in reply["latex"]


def test_a_typed_density_takes_constants_and_a_link(client):
    body = GEOMETRIC | {
        "density": "binomial(size, y) * p^y * (1 - p)^(size - y)",
        "support": {"kind": "integer", "lower": 0, "upper": "size"},
        "constants": {"size": {"kind": "integer", "lower": 1}},
        "link": "logit",
    }
    reply = client.post("/v1/derivations", json=body).json()
    assert reply["canonical_link"]["text"] == "log(mu/(size - mu))"
    assert reply["link_verdict"]["canonical"]
    assert client.post("/v1/derivations", json=GEOMETRIC).json()["link_verdict"] is None


@pytest.mark.parametrize(
    ("change", "code", "field", "words"),
    [
        ({"density": "__import__('os').getcwd() * p"}, "invalid_formula", "density", "Expected"),
        ({"density": "eval('p') * y"}, "invalid_formula", "density", "not arithmetic"),
        ({"density": "sin(y) * p"}, "invalid_formula", "density", "'sin' is not a function"),
        ({"density": "p(1 - p)^y"}, "invalid_formula", "density", "Write p * ("),
        ({"density": "2p * y"}, "invalid_formula", "density", "* for every product"),
        ({"density": "f(y) = p^y"}, "invalid_formula", "density", "right-hand side"),
        ({"density": "p * (1 - p)^x"}, "invalid_formula", "density", "'x' is not one of p, y"),
        ({"density": "log(p, 2) * y"}, "invalid_formula", "density", "one argument"),
        ({"density": "p * (y > 0)"}, "invalid_formula", "density", "not arithmetic"),
        ({"density": "p * 1e999"}, "invalid_formula", "density", "finite numbers"),
        ({"density": "p" + " + y" * 300}, "too_large", "density", "limit is 1000"),
        ({"density": "p^y"}, "invalid_value", "density", "does not total 1"),
        ({"density": "exp(-y)"}, "invalid_value", "parameter", "does not occur"),
        ({"parameter": "y"}, "invalid_request", "parameter", "y is the response"),
        ({"parameter": r"\input{x}"}, "invalid_request", "parameter", "cannot be a name"),
        ({"parameter_range": [1, 0]}, "invalid_request", "parameter_range", "lower below the upper"),
        ({"dispersion": "p"}, "invalid_request", "parameter", "cannot be a constant"),
        ({"support": {"kind": "integer", "upper": "n"}}, "invalid_formula", "support", "declare it in constants"),
        ({"support": {"kind": "integer", "lower": [0]}}, "invalid_request", "support.lower", "finite number"),
        ({"link_options": {"exponent": 2}}, "invalid_request", "link_options", "needs a link"),
    ],
)
def test_a_bad_request_names_its_field_and_cause(client, change, code, field, words):
    problem = client.post("/v1/derivations", json=GEOMETRIC | change).json()
    assert (problem["code"], problem["field"]) == (code, field)
    assert words in problem["detail"]
