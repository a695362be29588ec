import gzip
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from glmengine import GlmError
from service.admission import Gate
from service.cache import ENTRY_BYTES, Hot
from service.settings import MIB
from tests.drills.server import FIT, table_file, until
from tests.service.helpers import CSV, FLAT, LINE, fit, ok, refusal

BODY = json.dumps(LINE).encode() + b" " * 1000


@pytest.mark.parametrize(
    ("setting", "enough", "path", "body"),
    [
        ("max_upload_bytes", len(CSV), "/v1/datasets", lambda: CSV),
        ("max_upload_bytes", len(CSV), "/v1/datasets", lambda: iter([CSV])),
        ("max_json_bytes", len(BODY), "/v1/models", lambda: BODY),
        ("max_json_bytes", len(BODY), "/v1/models", lambda: gzip.compress(BODY)),
        ("max_rows", 5, "/v1/datasets", lambda: CSV),
        ("max_rows", 5, "/v1/models", lambda: BODY),
        ("max_columns", 2, "/v1/datasets", lambda: CSV),
        ("max_formula_length", 5, "/v1/models", lambda: BODY),
        ("max_coefficients", 2, "/v1/models", lambda: BODY),
    ],
)
def test_a_limit_refuses_just_past_its_value(start, setting, enough, path, body):
    assert refusal(start(**{setting: enough - 1}).post(path, content=body())) == (413, "too_large")
    ok(start(**{setting: enough}).post(path, content=body()))


def test_a_flood_of_options_is_refused(client):
    assert refusal(client.post("/v1/models", json={**LINE, "filter": " " * 17 * MIB})) == (413, "too_large")
    reply = client.post("/v1/models", json={**LINE, "link_options": {"shapes": [""] * 20_000}})
    assert "20,000" in reply.json()["detail"]


def test_deep_json_is_refused(client):
    body = b'{"formula": "y ~ x", "columns": ' + b"[" * 100_000 + b"]" * 100_000 + b"}"
    assert refusal(client.post("/v1/models", content=body)) == (413, "too_large")


def test_work_that_can_never_fit_in_memory_is_refused(start):
    dataset = ok(start().post("/v1/datasets", content=table_file(0, 50_000)))["id"]
    reply = start(work_memory_bytes="1MiB").post("/v1/models", json={"dataset_id": dataset, **FIT})
    assert refusal(reply) == (413, "too_large")
    assert "work_memory_bytes" in reply.json()["detail"]


def test_overload_gets_503_and_a_time_to_come_back(start, held):
    client = start(max_calls=1)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(fit, client)
        until(lambda: held.started)
        reply = client.post("/v1/models", json=FLAT)
        held.go.set()
    assert refusal(reply) == (503, "overloaded")
    assert int(reply.headers["Retry-After"]) > 0
    assert first.result()["n_obs"] == 5


def test_a_call_stops_at_its_deadline(start, held):
    assert refusal(start(request_seconds=0.2).post("/v1/models", json=LINE)) == (422, "deadline_exceeded")
    assert held.stopped == held.started


@pytest.mark.parametrize(("memory", "slots"), [(75 * MIB, 9), (999 * MIB, 1)])
def test_admission_counts_memory_and_slots(memory, slots):
    def impatient():
        raise TimeoutError

    gate = Gate(memory, slots)
    gate.exchange(0, 50 * MIB, impatient)
    gate.exchange(0, 1000, impatient)
    with pytest.raises(TimeoutError):
        gate.exchange(0, 50 * MIB, impatient)
    with pytest.raises(GlmError):
        gate.exchange(50 * MIB, memory + 1, impatient)
    gate.exchange(1000, memory, impatient)


def test_hot_values_stay_within_their_budget():
    hot = Hot(2 * (100 + ENTRY_BYTES))
    hot.put("a", 1, 100)
    hot.put("b", 2, 100)
    hot.get("a")
    hot.put("c", 3, 100)
    hot.put("huge", 4, 10_000)
    assert [hot.get(key) for key in ("a", "b", "c", "huge")] == [1, None, 3, None]
