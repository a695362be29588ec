"""A real Dask scheduler and workers on loopback, started by their own commands."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[2]


class Cluster:
    def __init__(self, folder, workers=2, python=sys.executable, memory="4GiB"):
        self.folder, self.python, self.memory, self.count = Path(folder), python, memory, workers
        self.processes, self.workers = [], []

    def __enter__(self):
        try:
            contact = self.folder / "scheduler.json"
            self.scheduler = self._launch("scheduler", "--port=0", f"--scheduler-file={contact}")
            self._until(lambda: contact.exists() and contact.read_text().endswith("}"))
            self.address = json.loads(contact.read_text())["address"]
            self.add_workers(self.count)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for process in self.processes:
            self.kill(process)

    def add_workers(self, count):
        options = ("--nthreads=1", f"--memory-limit={self.memory}", f"--local-directory={self.folder}")
        self.workers += [self._launch("worker", self.address, *options) for _ in range(count)]
        self._until(lambda: self.log().count("Registered to:") >= len(self.workers))

    def kill(self, process):
        """With its nanny, so that a worker stays dead."""
        if process.poll() is None:
            parent = psutil.Process(process.pid)
            for each in [parent, *parent.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    each.kill()
            process.wait()

    def log(self):
        return (self.folder / "dask.log").read_text()

    def _launch(self, *arguments):
        local = ("--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0")
        with (self.folder / "dask.log").open("a") as log:
            process = subprocess.Popen(
                [self.python, "-m", "dask", *arguments, *local],
                env={**os.environ, "PYTHONPATH": str(ROOT), "AWS_EC2_METADATA_DISABLED": "true"},
                stdout=log,
                stderr=log,
            )
        self.processes.append(process)
        return process

    def _until(self, condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline and self.processes[-1].poll() is None, self.log()[-2000:]
            time.sleep(0.05)
