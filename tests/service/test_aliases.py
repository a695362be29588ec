import pytest

from tests.service.helpers import AT_TEN, FLAT, fit, ok, refusal

pytestmark = pytest.mark.usefixtures("back_end")


def point(client, model, **fields):
    return client.put("/v1/aliases/pricing", json={"model_id": model, **fields})


def test_a_switch_holds_at_once_on_every_worker_and_rolls_back_in_order(start):
    one, other = start(), start()
    models = [fit(one)["id"], fit(one, FLAT)["id"], fit(one, formula="y ~ log(x)")["id"]]

    def answering():
        return {ok(other.post("/v1/models/pricing/predict", json=AT_TEN))["model_id"] for _ in range(2)}

    for model in models:
        ok(point(one, model))
        assert answering() == {model}
    for model in (models[1], models[0]):
        ok(one.post("/v1/aliases/pricing/rollback"))
        assert answering() == {model}
    assert refusal(one.post("/v1/aliases/pricing/rollback")) == (409, "conflict")
    history = ok(one.get("/v1/aliases/pricing/history"))["history"]
    assert [models.index(change["model_id"]) for change in history] == [0, 1, 2, 1, 0]
    ok(one.delete("/v1/aliases/pricing"))
    assert refusal(other.post("/v1/models/pricing/predict", json=AT_TEN)) == (404, "not_found")


def test_a_switch_can_insist_on_the_version_that_it_saw(client):
    first, second = fit(client)["id"], fit(client, FLAT)["id"]
    ok(point(client, first, expected_version=0))
    assert refusal(point(client, second, expected_version=0)) == (409, "conflict")
    assert ok(point(client, second, expected_version=1))["version"] == 2


def test_an_alias_never_dangles(client):
    first, second = fit(client)["id"], fit(client, FLAT)["id"]
    assert refusal(point(client, "m_absent")) == (404, "not_found")
    ok(point(client, first))
    assert refusal(client.delete(f"/v1/models/{first}")) == (409, "conflict")
    ok(point(client, second))
    ok(client.delete(f"/v1/models/{first}"))
    assert refusal(client.post("/v1/aliases/pricing/rollback")) == (409, "conflict")
    assert ok(client.get("/v1/models/pricing"))["id"] == second


@pytest.mark.parametrize("name", ["m_123", "two words", "x" * 65])
def test_an_alias_cannot_pass_for_an_id_or_be_unwieldy(client, name):
    assert refusal(client.put(f"/v1/aliases/{name}", json={"model_id": fit(client)["id"]})) == (422, "invalid_request")
