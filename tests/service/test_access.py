import json
import logging
import re

import pytest
from pydantic import ValidationError

from service import work
from service.logs import JsonFormatter
from service.routes import ROUTERS
from service.routing import Route
from service.settings import Settings
from tests.service.helpers import AT_TEN, CSV, LINE, fit, ok, refusal

FULL, READ = "full-key-0123456789", "read-key-0123456789"
ROUTES = [route for router in ROUTERS for route in router.routes if route.path.startswith(("/v1", "/metrics"))]

# Everything else needs a full key. A name belongs here only if its call stores nothing and shows no training rows.
OPEN_TO_READ_KEYS = {
    *("list_links", "get_link", "evaluate_link", "list_families", "get_family", "evaluate_family"),
    *("derive_family", "derive"),
    *("list_datasets", "get_dataset", "list_models", "get_model", "predict", "predict_bulk"),
    *("get_summary", "get_covariance", "hypothesis", "doses", "plot_links", "plot_coefficients"),
    *("list_aliases", "get_alias", "get_alias_history", "get_metrics", "get_storage"),
}


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def test_every_route_with_no_key_a_read_key_and_a_full_key(start):
    client = start(api_keys=FULL, read_keys=READ)
    for route in ROUTES:
        assert isinstance(route, Route)
        (method,), path = route.methods, re.sub(r"\{\w+\}", "x", route.path)
        statuses = [client.request(method, path, headers=bearer(key)).status_code for key in ("wrong", READ, FULL)]
        assert client.request(method, path).status_code == statuses[0] == 401, route.name
        assert (statuses[1] not in (401, 403)) == (route.name in OPEN_TO_READ_KEYS), route.name
        assert statuses[2] in (200, 404, 422), route.name
    for path in ("/healthz", "/readyz", "/openapi.json"):
        ok(client.get(path))


def test_a_read_key_predicts_only_for_rows_that_it_sends(start):
    client = start(api_keys=FULL, read_keys=READ)
    model = ok(client.post("/v1/models", json=LINE, headers=bearer(FULL)))
    path, training = f"/v1/models/{model['id']}/predict", {"dataset_id": model["dataset_id"]}
    client.headers.update(bearer(READ))
    ok(client.post(path, json=AT_TEN))
    assert refusal(client.post(path, json=training)) == (403, "forbidden")
    assert refusal(client.post(f"{path}/bulk", params=training)) == (403, "forbidden")


def test_a_read_key_sees_no_cell_in_a_datasets_notes(start):
    client = start(api_keys=FULL, read_keys=READ)
    file = b"x\n" + b"1\n2\n" * 20 + b"Zebulon\n3\n"
    dataset = ok(client.post("/v1/datasets", content=file, headers=bearer(FULL)))["id"]
    for path in ("/v1/datasets", f"/v1/datasets/{dataset}"):
        assert ["Zebulon" in client.get(path, headers=bearer(key)).text for key in (FULL, READ)] == [True, False]


def test_off_loopback_a_key_is_made_once_and_lasts_until_one_is_set(start, capsys, tmp_path):
    client = start(host="0.0.0.0")  # Only a setting here: the test client opens no socket.
    key = capsys.readouterr().out.split()[-1]
    assert refusal(client.get("/v1/models")) == (401, "unauthorized")
    ok(start(host="0.0.0.0").get("/v1/models", headers={**bearer(key), "Host": "glm.example"}))
    assert capsys.readouterr().out == ""
    assert not any(key.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert start(host="0.0.0.0", api_keys=FULL).get("/v1/models", headers=bearer(key)).status_code == 401


def test_a_guessable_key_is_refused():
    with pytest.raises(ValidationError, match="16 characters"):
        Settings(api_keys="secret")


def test_foreign_hosts_are_refused(start):
    client = start(allowed_hosts="glm.example")
    for host in ("localhost:8000", "[::1]:8000", "127.0.0.1", "GLM.example:443"):
        ok(client.get("/v1/models", headers={"Host": host}))
    for host in ("other.example", "127.0.0.1.other.example", "localhost.other.example:8000", ""):
        assert refusal(client.get("/v1/models", headers={"Host": host})) == (403, "forbidden")


def test_other_sites_may_not_write_or_read_until_listed(start):
    closed, listed = start(), start(cors_origins="https://board.example")
    for origin in ("https://board.example", "http://127.0.0.1:9999", "null"):
        for headers in ({"Origin": origin}, {"Origin": origin, "Sec-Fetch-Site": "same-site"}):
            assert refusal(closed.post("/v1/datasets", content=CSV, headers=headers)) == (403, "forbidden")
            assert "access-control-allow-origin" not in closed.get("/v1/models", headers=headers).headers
    ok(closed.post("/v1/datasets", content=CSV, headers={"Origin": "http://127.0.0.1"}))
    board = {"Origin": "https://board.example", "Sec-Fetch-Site": "cross-site"}
    for body, status in ((CSV, 200), (b"", 422)):
        reply = listed.post("/v1/datasets", content=body, headers=board)
        assert (reply.status_code, reply.headers["access-control-allow-origin"]) == (status, board["Origin"])


def test_logs_hold_request_ids_and_neither_keys_nor_data(start, caplog, monkeypatch):
    def broken(table, spec, runtime):
        raise ValueError(spec.formula)

    caplog.set_level(logging.INFO, "glmengine")
    caplog.handler.setFormatter(JsonFormatter())
    client = start(api_keys=FULL)
    client.headers.update(bearer(FULL))
    client.get("/v1/models/salary?salary=1", headers={"X-Request-Id": "trace-1"})
    monkeypatch.setattr(work, "fit_table", broken)
    reply = client.post("/v1/models", json={"columns": {"salary": [1, 2]}, "formula": "salary ~ 1"})
    assert refusal(reply) == (500, "internal_error")
    lines = [json.loads(line) for line in caplog.text.splitlines()]
    assert [line["request_id"] for line in lines] == ["trace-1", *2 * [reply.headers["X-Request-Id"]]]
    assert lines[1]["exception"] == "ValueError"
    assert "salary" not in caplog.text + reply.text
    assert FULL not in caplog.text


def test_metrics_count_cache_hits(client):
    def hits():
        return float(re.search(r'glmengine_fits_total\{cache="hit"\} (\S+)', client.get("/metrics").text)[1])

    before, dataset = hits(), fit(client)["dataset_id"]
    for _ in range(3):
        fit(client, {"dataset_id": dataset, "formula": "y ~ x"})
    assert hits() == before + 3
