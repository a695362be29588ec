"""A full disk, a damaged file, a caller who leaves or dawdles, and a stop: each ends cleanly on a real server."""

import json
import random
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from service.bodies import HELD_BYTES, SPOOL_BYTES
from tests.drills.server import FIT, ONE_ROW, Server, table_file, until

SLOW_FIT = {**FIT, "formula": "y ~ (. - group)^2 * group", "link": "cauchit"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("mishaps"), body_idle_seconds=1, table_cache_bytes=0) as server:
        server.wide = server.upload(table_file(0, 150_000, 24, "parquet"))
        yield server
        assert "internal_error" not in server.log.read_text()


def open_request(server, path, length, start):
    connection = socket.create_connection(("127.0.0.1", server.port), timeout=30)
    connection.sendall(f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n".encode() + start)
    return connection


def count(server, kind):
    return server.call("GET", f"/v1/{kind}")["total"]


def test_an_upload_that_is_cut_off_stores_nothing(server):
    before, file = count(server, "datasets"), table_file(1, 500_000)
    with open_request(server, "/v1/datasets", HELD_BYTES + 1, file):
        until(server.spooled)
    until(lambda: not server.spooled())
    assert count(server, "datasets") == before


def test_an_upload_whose_start_was_swept_away_is_refused(server):
    file = b"x\n" + b"1\n" * (HELD_BYTES // 2)
    with open_request(server, "/v1/datasets", len(file), file[:-1]) as connection:
        until(lambda: any(path.stat().st_size > HELD_BYTES - SPOOL_BYTES for path in server.spooled()))
        server.spooled()[0].unlink()
        connection.sendall(file[-1:])
        assert connection.makefile("rb").readline().startswith(b"HTTP/1.1 503")


def test_long_uploads_share_the_room_in_memory_and_give_it_back(server):
    start, length = b"x\n" + b"1\n" * SPOOL_BYTES, HELD_BYTES * 3 // 4
    for _ in range(2):
        with open_request(server, "/v1/datasets", length, start):
            assert not server.spooled()
            with open_request(server, "/v1/datasets", length, start):
                until(server.spooled)
                assert len(server.spooled()) == 1
        until(lambda: not server.spooled())
        time.sleep(0.2)  # Nothing shows when the upload in memory has ended.


@pytest.mark.parametrize("trickle", [b"", b"1\n"])
def test_a_stalled_or_trickling_upload_is_refused(server, trickle):
    with open_request(server, "/v1/datasets", 10_000, b"x\n1\n") as connection:
        for _ in range(4):
            time.sleep(0.2)
            connection.sendall(trickle)
        assert server.http.get("/healthz").is_success
        head, _, body = connection.makefile("rb").read().partition(b"\r\n\r\n")
    assert head.startswith(b"HTTP/1.1 408")
    assert json.loads(body)["code"] == "slow_body"


def test_a_slow_but_steady_upload_succeeds(server):
    file = table_file(2, 2000)

    def pieces():
        for start in range(0, len(file), 5000):
            time.sleep(0.2)
            yield file[start : start + 5000]

    assert server.call("POST", "/v1/datasets", content=pieces())["n_rows"] == 2000


def test_a_fit_stops_when_its_caller_hangs_up(server):
    before, body = count(server, "models"), json.dumps({"dataset_id": server.wide, **SLOW_FIT}).encode()
    with open_request(server, "/v1/models", len(body), body):
        until(lambda: server.metric("glmengine_calls") == 1)
    until(lambda: server.metric("glmengine_calls") == 0)
    assert count(server, "models") == before


@pytest.mark.parametrize("harm", ["flip", "truncate", "remove"])
def test_a_damaged_dataset_is_named_and_then_repaired(server, harm):
    file = table_file(random.getrandbits(32), 500)
    dataset = server.upload(file)
    model = server.fit(dataset)["id"]
    (path,) = (server.data / "files").glob(f"{dataset}*")
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.unlink() if harm == "remove" else path.write_bytes(content if harm == "flip" else content[:100])

    problem = server.http.post("/v1/models", json={"dataset_id": dataset, "formula": "y ~ x0"}).json()
    assert problem["code"] == "damaged_file"
    assert dataset in problem["detail"]
    assert server.call("POST", f"/v1/models/{model}/predict", json=ONE_ROW)["status"] == ["ok"]
    assert server.upload(file) == dataset
    assert server.fit(dataset, formula="y ~ x0")["n_obs"] == 500


def test_a_stop_finishes_calls_and_hands_jobs_to_the_next_start(server):
    slow = {"dataset_id": server.wide, **SLOW_FIT}
    job = server.call("POST", "/v1/jobs", json={"fit": slow})["id"]
    until(lambda: server.call("GET", f"/v1/jobs/{job}")["progress"])
    file = table_file(3, 400)
    with ThreadPoolExecutor() as pool, open_request(server, "/v1/datasets", len(file), file[:-1]) as upload:
        with server.http.stream("GET", f"/v1/jobs/{job}/events") as events:
            watcher = pool.submit(events.read)
            server.process.send_signal(signal.SIGTERM)
            assert job.encode() in watcher.result()
        upload.sendall(file[-1:])
        assert upload.makefile("rb").readline().startswith(b"HTTP/1.1 200")
    server.process.wait(20)
    server.start()
    resumed = server.call("GET", f"/v1/jobs/{job}")
    assert resumed["state"] in ("queued", "running")
    assert resumed["attempts"] <= 1
    server.call("POST", f"/v1/jobs/{job}/cancel")


def test_a_full_disk_refuses_writes_until_something_is_deleted(tmp_path):
    (tmp_path / "data").mkdir()
    mount = 'mount -t tmpfs -o size=8m tmpfs "$0" && exec "$@"'
    small_disk = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, str(tmp_path / "data")]
    if subprocess.run(["env", *small_disk, "true"], capture_output=True).returncode:
        pytest.skip("needs a private mount namespace, for a small disk")
    with Server(tmp_path, small_disk, min_free_bytes=0) as server:
        datasets = [server.upload(table_file(0, 30_000))]
        model = server.fit(datasets[0])["id"]
        for rows in (30_000, 2000, 10):  # Smaller and smaller, until not even the catalogue has room.
            while (reply := server.http.post("/v1/datasets", content=table_file(len(datasets), rows))).is_success:
                datasets.append(reply.json()["id"])
            assert (reply.status_code, reply.json()["code"]) == (507, "disk_full")
        assert count(server, "datasets") == len(datasets)
        assert server.call("POST", f"/v1/models/{model}/predict", json=ONE_ROW)["status"] == ["ok"]
        for dataset in datasets[1:]:
            server.call("DELETE", f"/v1/datasets/{dataset}")
        assert server.fit(server.upload(table_file(999, 2000)))["n_obs"] == 2000
