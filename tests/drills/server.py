"""A real server on loopback, and tables to send it."""

import io
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx
import numpy as np
import psutil
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

ROOT = Path(__file__).parents[2]
FIT = {"formula": "y ~ x0 + x1 + group", "family": "binomial"}
ONE_ROW = {"rows": [{"x0": 0.5, "x1": -1, "group": "g1"}]}


class Server:
    def __init__(self, folder, prefix=(), **settings):
        """`prefix` is a command that runs the server's."""
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self.data, self.log, self.prefix = Path(folder) / "data", Path(folder) / "server.log", prefix
        self.settings = {"port": self.port, "data_dir": self.data, **settings}
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = httpx.Client(
            base_url=self.url, timeout=120, trust_env=False, limits=httpx.Limits(max_connections=None)
        )

    def launch(self, arguments):
        with self.log.open("a") as log:
            return subprocess.Popen(
                [*self.prefix, sys.executable, "-m", "service.cli", *arguments],
                cwd=ROOT,
                env={name: value for name, value in os.environ.items() if not name.startswith("GLMENGINE_")},
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def start(self):
        self.process = self.launch(["serve", *(f"--{n.replace('_', '-')}={v}" for n, v in self.settings.items())])

        def is_ready():
            assert self.process.poll() is None, self.log.read_text()[-2000:]
            with suppress(httpx.TransportError):
                return self.http.get("/readyz").is_success

        try:
            until(is_ready, 180)
        except BaseException:
            self.kill()
            raise
        return self

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    __enter__ = start

    def __exit__(self, *_):
        self.kill()
        self.http.close()

    def call(self, method, path, **options):
        reply = self.http.request(method, path, **options)
        assert reply.status_code == 200, (method, path, reply.text)
        return reply.json()

    def upload(self, content):
        return self.call("POST", "/v1/datasets", content=content)["id"]

    def fit(self, dataset, **options):
        return self.call("POST", "/v1/models", json={"dataset_id": dataset, **FIT, **options})

    def metric(self, name):
        lines = self.http.get("/metrics").text.splitlines()
        return sum(float(line.rpartition(" ")[2]) for line in lines if line.startswith(name))

    def memory(self):
        process = psutil.Process(self.process.pid)
        return sum(each.memory_info().rss for each in (process, *process.children(recursive=True)))

    def spooled(self):
        return list((self.data / "spool").iterdir())


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(0.03)
    return result


def table_file(seed, rows, columns=2, format="csv"):
    random = np.random.default_rng(seed)
    x = random.normal(size=(columns, rows)).round(4)
    table = pa.table(
        {
            "y": (random.logistic(size=rows) < x[0] - 0.5 * x[1]).astype(int),
            **{f"x{i}": values for i, values in enumerate(x)},
            "group": pa.array(["g0", "g1", "g2", "g3"]).take(random.integers(4, size=rows)),
        }
    )
    file = io.BytesIO()
    (pyarrow.csv.write_csv if format == "csv" else pyarrow.parquet.write_table)(table, file)
    return file.getvalue()
