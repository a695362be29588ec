"""Streamed and registered datasets, Dask and replicas, over HTTP."""

import io
import os
import socket
from contextlib import ExitStack

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from pyarrow import fs

from service.problems import ServiceError
from service.settings import Settings
from service.store import Store
from tests.drills.server import FIT, ONE_ROW, Server, table_file, until
from tests.service.helpers import AT_TEN, COLUMNS, CSV, fit, job_in, ok, refusal

READERS = {
    "arrow": lambda file: pa.ipc.open_stream(file).read_all(),
    "parquet": pq.read_table,
    "csv": pyarrow.csv.read_csv,
}


def register(client, location):
    return client.post("/v1/datasets/register", json={"location": str(location)})


def answers(client, file):
    dataset = ok(client.post("/v1/datasets", content=file))["id"]
    model = fit(client, {"dataset_id": dataset, **FIT})
    path = f"/v1/models/{model['id']}"
    analyses = [client.post(f"{path}/anova", json={}), client.get(f"{path}/residuals?offset=40000&limit=3")]
    return {**model, "created_at": None}, [ok(reply) for reply in analyses]


def test_a_model_is_the_same_from_memory_from_disk_and_from_dask(start, tmp_path, cluster, dask):
    file = table_file(0, 70_000)
    expected = answers(start(), file)
    assert answers(start(data_dir=tmp_path / "disk", stream_bytes=1000), file) == expected
    client = start(data_dir=tmp_path / "dask", stream_bytes=1000, dask_scheduler=cluster.address)
    before = dask.client().run(lambda dask_worker: dask_worker.state.executed_count)
    assert answers(client, file) == expected
    after = dask.client().run(lambda dask_worker: dask_worker.state.executed_count)
    assert all(after[worker] > before[worker] for worker in before)


def test_dask_workers_read_from_s3(shared, start, tmp_path, cluster):
    file = table_file(0, 70_000)
    client = start(data_dir=tmp_path / "dask", stream_bytes=1000, dask_scheduler=cluster.address, **shared)
    assert answers(client, file) == answers(start(), file)


@pytest.mark.parametrize("format", READERS)
def test_bulk_predictions_stream(start, tmp_path, format):
    file, whole, streaming = table_file(0, 70_000), start(), start(stream_bytes=1000)
    dataset = ok(whole.post("/v1/datasets", content=file))["id"]
    path = f"/v1/models/{fit(whole, {'dataset_id': dataset, **FIT})['id']}/predict/bulk?format={format}"
    replies = [whole.post(path, content=file), streaming.post(path, content=file)]
    replies.append(streaming.post(f"{path}&dataset_id={dataset}"))
    expected, *streamed = (READERS[format](io.BytesIO(reply.raise_for_status().content)) for reply in replies)
    assert len(expected) == 70_000 and [table.to_pydict() for table in streamed] == [expected.to_pydict()] * 2
    late = streaming.post(path, content=file + b"1,0,0,new\n")
    assert (*refusal(late), late.json()["row"]) == (422, "unknown_level", 70_001)
    assert not list((tmp_path / "data/spool").iterdir())


@pytest.fixture(params=["folder", "s3"])
def root(request, tmp_path, start):
    """A service with one root, that root, and a way to write a file below it."""
    if request.param == "folder":
        filesystem, path, location = fs.LocalFileSystem(), f"{tmp_path}/lake", f"{tmp_path}/lake"
        client = start(dataset_roots=location)
    else:
        filesystem, path = request.getfixturevalue("s3"), f"{request.getfixturevalue('bucket')}/lake"
        client = start(dataset_roots=(location := f"s3://{path}"), s3_endpoint=os.environ["TEST_S3_ENDPOINT"])

    def write(name, columns):
        filesystem.create_dir(f"{path}{name}".rpartition("/")[0])
        if columns is None:
            filesystem.delete_file(path + name)
        else:
            pq.write_table(pa.table(columns), path + name, filesystem=filesystem)

    write("/line/a.parquet", {**COLUMNS, "gap": [1, None, None, 4, 5]})
    return client, location, write


@pytest.mark.parametrize("change", ["rewritten", "added", "removed"])
def test_changed_files_are_never_answered_from_the_cache(root, change):
    client, location, write = root
    dataset = ok(register(client, f"{location}/line/"))
    assert (dataset["n_rows"], [column["n_missing"] for column in dataset["columns"]]) == (5, [0, 0, 2])
    assert ok(register(client, f"{location}/line")) == dataset
    request = {"dataset_id": dataset["id"], "formula": "y ~ x"}
    models = [fit(client, request) for _ in range(3)]
    assert [model["cached"] for model in models] == [False, True, True]
    assert models[0]["coefficients"][1]["estimate"] == pytest.approx(0.8)

    mirrored = {**COLUMNS, "y": COLUMNS["y"][::-1], "gap": [1, None, None, 4, 5]}
    write(f"/line/{'b' if change == 'added' else 'a'}.parquet", None if change == "removed" else mirrored)
    path = f"/v1/models/{models[0]['id']}"
    for reply in (client.post("/v1/models", json=request), client.get(f"{path}/residuals")):
        assert refusal(reply) == (409, "conflict")
    assert ok(client.post(f"{path}/predict", json=AT_TEN))["mean"] == pytest.approx([8.6])
    if change != "removed":
        anew = fit(client, request, dataset_id=ok(register(client, f"{location}/line"))["id"])
        assert anew["coefficients"][1]["estimate"] == pytest.approx(0 if change == "added" else -0.8)


def test_only_what_is_under_a_root_may_be_registered(root, start):
    client, location, write = root
    write("side/b.parquet", COLUMNS)
    for outside in (
        f"{location}side",
        f"{location}/../lakeside",
        location.rpartition("/")[0],
        "lake",
        f"{location}/\0",
    ):
        assert refusal(register(client, outside)) == (403, "forbidden")
    assert refusal(register(client, f"{location}/nothing")) == (404, "not_found")
    job = ok(client.post("/v1/jobs", json={"register_dataset": {"location": location}}))
    job_in(client, job["id"], "succeeded")
    dataset, rootless = ok(client.get("/v1/datasets"))["datasets"][0]["id"], start()
    assert refusal(register(rootless, location)) == (403, "forbidden")
    assert refusal(rootless.post("/v1/models", json={"dataset_id": dataset, "formula": "y ~ x"})) == (403, "forbidden")
    ok(client.delete(f"/v1/datasets/{dataset}"))
    assert ok(register(client, location))["id"] == dataset


def test_links_out_of_a_root_and_files_of_other_kinds_are_refused(start, tmp_path):
    (lake := tmp_path / "lake").mkdir()
    client = start(dataset_roots=str(lake))
    pq.write_table(pa.table(COLUMNS), tmp_path / "secret.parquet")
    (lake / "link.parquet").symlink_to(tmp_path / "secret.parquet")
    for location in (lake, lake / "link.parquet"):
        assert refusal(register(client, location)) == (403, "forbidden")
    (lake / "line.csv").write_bytes(CSV)
    assert refusal(register(client, lake / "line.csv")) == (422, "invalid_file")


def test_a_store_that_does_not_answer_gives_503(start, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "testing")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "testing")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        client = start(files_location="s3://store", dataset_roots="s3://lake", s3_endpoint=endpoint)
        for reply in (client.post("/v1/datasets", content=CSV), register(client, "s3://lake/a")):
            assert refusal(reply) == (503, "unavailable")


def test_a_replica_that_freezes_while_writing_loses_the_lock(tmp_path, database, monkeypatch):
    brief = f"{database}%20-cidle_in_transaction_session_timeout%3D2s"
    frozen, other = (Store(Settings(data_dir=tmp_path, database_url=url)) for url in (brief, database))
    with pytest.raises(ServiceError, match="cannot be reached"), frozen.catalogue.write():
        other.lease.renew()
    assert other.lease.worker in frozen.lease.living()
    frozen.close()
    other.close()


def test_killing_a_replica_loses_no_job_and_no_model(tmp_path, shared):
    with ExitStack() as stack:
        for name in "ab":
            (tmp_path / name).mkdir()
        first = stack.enter_context(Server(tmp_path / "a", lease_seconds=3, **shared))
        dataset = first.upload(table_file(0, 100_000))
        model = first.fit(dataset)
        first.call("PUT", "/v1/aliases/live", json={"model_id": model["id"]})
        expected = first.call("POST", "/v1/models/live/predict", json=ONE_ROW)
        slow = [{"dataset_id": dataset, **FIT, "penalty": {"folds": 2, "seed": seed}} for seed in range(5)]
        jobs = [first.call("POST", "/v1/jobs", json={"fit": request})["id"] for request in slow]
        until(lambda: first.call("GET", "/v1/jobs?state=running")["total"])
        first.kill()

        second = stack.enter_context(Server(tmp_path / "b", lease_seconds=3, **shared))
        until(lambda: second.call("GET", "/v1/jobs?state=succeeded")["total"] == len(jobs), 180)
        assert max(second.call("GET", f"/v1/jobs/{id}")["attempts"] for id in jobs) > 1
        for id, request in zip(jobs, slow, strict=True):
            again = second.call("POST", "/v1/models", json=request)
            assert again["cached"] and again["id"] == second.call("GET", f"/v1/jobs/{id}/result")["fit"]["id"]
        assert second.fit(dataset) == {**model, "cached": True}
        assert second.call("POST", "/v1/models/live/predict", json=ONE_ROW) == expected
