"""Kill the server again and again in the middle of its work: python -m tests.drills.kills [KILLS]."""

import itertools
import multiprocessing
import os
import random
import sqlite3
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import httpx

from service import cli
from tests.drills.server import FIT, ONE_ROW, Server, table_file, until

LARGE_ROWS = 450_000


class ForkedServer(Server):
    """Forked from a process that has only imported the service, which saves most of each start."""

    def launch(self, arguments):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["service.app", "service.cli", "tests.drills.server"])
        child = context.Process(target=serve, args=(arguments, self.log))
        child.start()
        return SimpleNamespace(pid=child.pid, poll=lambda: child.exitcode, wait=child.join)


def serve(arguments, log):
    os.setsid()
    with log.open("a") as file:
        os.dup2(file.fileno(), sys.stderr.fileno())
    sys.argv[1:] = arguments
    cli.main()


class Ledger:
    """Does work, and writes down what the server acknowledged."""

    def __init__(self, server):
        self.server, self.serial = server, itertools.count(1)
        self.datasets, self.models, self.jobs, self.deleted, self.switches = {}, {}, [], [], []
        self.large = table_file(0, LARGE_ROWS)
        self.upload()

    def upload(self):
        rows = random.choice([300, 5000, 30_000])
        self.datasets[self.server.upload(table_file(next(self.serial), rows))] = rows

    def upload_large(self):
        """Spooled, and so slow that the kill mostly comes in the middle of it."""
        self.datasets[self.server.upload(self.large + b"1,%d,0,g0\n" % next(self.serial))] = LARGE_ROWS + 1

    def upload_and_delete(self):
        id = self.server.upload(table_file(next(self.serial), 300))
        self.deleted.append(self.server.call("DELETE", f"/v1/datasets/{id}")["deleted"])

    def new_request(self):
        level = 0.5 + next(self.serial) / 1e7
        return {"dataset_id": random.choice(list(self.datasets)), **FIT, "confidence_level": level}

    def fit(self):
        model = self.server.call("POST", "/v1/models", json=self.new_request())
        self.models[model["id"]] = model["coefficients"]
        self.switches.append(self.server.call("PUT", "/v1/aliases/live", json={"model_id": model["id"]}))

    def submit(self):
        self.jobs.append(self.server.call("POST", "/v1/jobs", json={"fit": self.new_request()})["id"])

    def await_news(self):
        """However slow the machine, there is then something new to lose."""
        before = len(self.models), len(self.jobs)
        until(lambda: len(self.models) > before[0] and len(self.jobs) > before[1])

    def repeat(self, action):
        with suppress(httpx.TransportError):
            while True:
                action()
                time.sleep(random.uniform(0, 0.08))


def listing(server, path, name):
    for offset in itertools.count(0, 1000):
        page = server.call("GET", path, params={"offset": offset, "limit": 1000})
        yield from page[name]
        if offset + 1000 >= page["total"]:
            return


def check_nothing_lost(server, ledger):
    stored = {dataset["id"]: dataset["n_rows"] for dataset in listing(server, "/v1/datasets", "datasets")}
    assert ledger.datasets.items() <= stored.items()
    assert not stored.keys() & set(ledger.deleted)
    for id, coefficients in ledger.models.items():
        assert server.call("GET", f"/v1/models/{id}")["coefficients"] == coefficients
    if ledger.switches:
        history = {(c["version"], c["model_id"]) for c in listing(server, "/v1/aliases/live/history", "history")}
        assert {(switch["version"], switch["model_id"]) for switch in ledger.switches} <= history
    for id in ledger.jobs:
        assert server.call("GET", f"/v1/jobs/{id}/result")["fit"]["coefficients"]


def check_nothing_half_written(server):
    """Whatever is listed works, acknowledged or not, and the disk holds nothing else."""
    for dataset in listing(server, "/v1/datasets", "datasets"):
        assert server.fit(dataset["id"], formula="y ~ 1")["n_obs"] == dataset["n_rows"]
    for model in listing(server, "/v1/models", "models"):
        assert server.call("POST", f"/v1/models/{model['id']}/predict", json=ONE_ROW)["status"] == ["ok"]
    with closing(sqlite3.connect(server.data / "catalogue.sqlite")) as catalogue:
        assert catalogue.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        files = " UNION ".join(f"SELECT file FROM {t} WHERE file NOT NULL" for t in ("datasets", "models", "jobs"))
        recorded = {file for (file,) in catalogue.execute(files)}
    until(lambda: {path.name for path in (server.data / "files").iterdir()} == recorded and not server.spooled())


def drill(folder, kills):
    random.seed(0)
    # No job is to blame for these deaths, so none may be given up for them.
    with ForkedServer(folder, lease_seconds=6, job_attempts=kills + 1) as server:
        ledger, strays = Ledger(server), set()
        for _ in range(kills):
            with ThreadPoolExecutor(5) as pool:
                actions = (ledger.upload, ledger.upload_large, ledger.upload_and_delete, ledger.fit, ledger.submit)
                clients = [pool.submit(ledger.repeat, action) for action in actions]
                try:
                    ledger.await_news()
                    time.sleep(random.uniform(0, 0.5))
                finally:
                    server.kill()
            for client in clients:
                client.result()
            strays.update(server.spooled())
            server.start()
        until(lambda: not any(server.call("GET", f"/v1/jobs?state={s}")["total"] for s in ("queued", "running")), 300)
        check_nothing_lost(server, ledger)
        check_nothing_half_written(server)
        return {
            "kills": kills,
            "datasets": len(ledger.datasets),
            "deletions": len(ledger.deleted),
            "models": len(ledger.models),
            "alias switches": len(ledger.switches),
            "jobs": len(ledger.jobs),
            "jobs taken up again": sum(job["attempts"] > 1 for job in listing(server, "/v1/jobs", "jobs")),
            "partial files cleared": len(strays),
        }


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        print(drill(folder, int(sys.argv[1]) if sys.argv[1:] else 100))
