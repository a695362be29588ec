import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from pytest import approx

from service.settings import Settings
from service.store import Store
from tests.drills.server import until
from tests.service.helpers import AT_TEN, FLAT, LINE, fit, job_in, ok, refusal

pytestmark = pytest.mark.usefixtures("back_end")


def submit(client, **body):
    return ok(client.post("/v1/jobs", json=body))["id"]


def test_a_job_gives_the_reply_of_its_call(client):
    job = submit(client, fit=LINE)
    job_in(client, job, "succeeded")
    model = ok(client.get(f"/v1/jobs/{job}/result"))["fit"]
    assert fit(client) == {**model, "cached": True}
    job = submit(client, predict=AT_TEN, model=model["id"])
    job_in(client, job, "succeeded")
    assert ok(client.get(f"/v1/jobs/{job}/result"))["predict"]["mean"] == approx([8.6])
    ok(client.delete(f"/v1/jobs/{job}"))
    assert ok(client.get("/v1/jobs?state=succeeded"))["total"] == 1


def test_a_failed_job_gives_the_error_of_its_call(client):
    job = job_in(client, submit(client, fit={**LINE, "formula": "y ~ z"}), "failed")
    assert job["error"]["code"] == "unknown_column"
    assert refusal(client.get(f"/v1/jobs/{job['id']}/result")) == (422, "unknown_column")


@pytest.mark.parametrize(
    "body",
    [
        {},
        {"fit": LINE, "predict": AT_TEN},
        {"predict": AT_TEN},
        {"fit": LINE, "model": "a"},
        {"fit": {**LINE, "wieghts": "x"}},
        {"fit": [1]},
        {"fit": LINE, "timeout_seconds": 1e9},
    ],
)
def test_a_malformed_job_is_refused_at_once(client, body):
    assert refusal(client.post("/v1/jobs", json=body)) == (422, "invalid_request")


def test_progress_shows_and_another_worker_can_cancel(start, held):
    client = start()
    job = submit(client, fit=LINE)
    progress = until(lambda: ok(client.get(f"/v1/jobs/{job}"))["progress"])
    assert progress == {"stage": "fitting", "iteration": 3, "deviance": 12.5}
    assert refusal(client.get(f"/v1/jobs/{job}/result")) == (409, "conflict")
    assert ok(start().post(f"/v1/jobs/{job}/cancel"))["state"] == "cancelled"
    until(lambda: held.stopped)
    assert ok(client.get("/v1/models"))["total"] == 0


def test_a_call_that_shared_a_cancelled_jobs_fit_takes_it_over(client, held):
    job = submit(client, fit=LINE)
    until(lambda: held.started)
    with ThreadPoolExecutor() as pool:
        call = pool.submit(fit, client)
        until(lambda: "glmengine_calls 1.0" in client.get("/metrics").text)
        ok(client.post(f"/v1/jobs/{job}/cancel"))
        until(lambda: len(held.started) == 2)
        held.go.set()
    assert call.result()["n_obs"] == 5


def test_events_follow_a_job_to_its_deadline(client, held):
    reply = client.get(f"/v1/jobs/{submit(client, fit=LINE, timeout_seconds=1)}/events")
    events = [json.loads(line.removeprefix("data: ")) for line in reply.text.splitlines() if line.startswith("data")]
    assert events[0]["state"] in ("queued", "running")
    assert (events[-1]["state"], events[-1]["error"]["code"]) == ("failed", "deadline_exceeded")
    assert held.stopped


def test_the_queue_is_bounded(start, held):
    client = start(max_running=1, max_queued_jobs=1)
    job_in(client, submit(client, fit=LINE), "running")
    waiting = submit(client, fit=FLAT)
    reply = client.post("/v1/jobs", json={"fit": FLAT})
    assert refusal(reply) == (429, "queue_full")
    assert "Retry-After" in reply.headers
    held.go.set()
    job_in(client, waiting, "succeeded")


@pytest.mark.parametrize(("deaths", "end"), [(1, "succeeded"), (2, "failed")])
def test_a_dead_workers_job_is_taken_up_but_not_for_ever(start, tmp_path, deaths, end):
    dead = Store(Settings(data_dir=tmp_path / "data", lease_seconds=0.3))
    job = dead.jobs.submit("fit", json.dumps(LINE).encode(), None, 60).id
    claims = [dead.jobs.claim([]) for _ in range(deaths)]
    client = start(lease_seconds=1, job_attempts=2)
    assert job_in(client, job, end)["attempts"] == deaths + 1
    dead.jobs.fail(claims[-1], MemoryError())  # It was only stalled, and wakes too late to have a say.
    assert (ok(client.get(f"/v1/jobs/{job}"))["error"] or {}).get("code") != "overloaded"
