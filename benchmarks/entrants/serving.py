"""Starts a server on loopback, calls it, and loads it with wrk. It ends with the worker's process group."""

import json
import re
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from benchmarks.worker import Answer, Trial, sampled
from benchmarks.workloads import Skipped

JSON = "application/json"
START_SECONDS = 60


class Server:
    def __init__(self, command: list[str], port: int, health: str) -> None:
        self.port, self.process = port, subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=sys.stderr)
        deadline = time.monotonic() + START_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError, RuntimeError):
                self.call("GET", health)
                return
            time.sleep(0.02)
        self.process.kill()
        raise Skipped("its server did not start")

    @staticmethod
    def start(module: str, *arguments: str) -> "Server":
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        return Server([sys.executable, "-m", module, *arguments, "--port", str(port)], port, "/healthz")

    def call(self, method: str, path: str, body: bytes | None = None, kind: str = JSON) -> bytes:
        with closing(HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request(method, path, body, {"Content-Type": kind} if body else {})
            reply = connection.getresponse()
            content = reply.read()
        if reply.status != 200:
            raise RuntimeError(f"{method} {path} gave {reply.status}: {content[:300].decode(errors='replace')}")
        return content

    def post(self, path: str, request: Any) -> Any:
        return json.loads(self.call("POST", path, json.dumps(request).encode()))

    def load(self, path: str, request: Any, read: Callable[[Any], Answer]) -> Trial:
        """Seconds per request, at 16 connections."""
        if not shutil.which("wrk"):
            raise Skipped("wrk is not installed")
        script = Path(mkdtemp()) / "post.lua"
        body = json.dumps(request)
        script.write_text(f'wrk.method = "POST"\nwrk.headers["Content-Type"] = "{JSON}"\nwrk.body = [=[{body}]=]\n')
        wrk = ["wrk", "-t1", "-c16", "-d2s", "--timeout=10s", "-s", str(script), f"http://127.0.0.1:{self.port}{path}"]

        def run() -> float:
            report = subprocess.run(wrk, capture_output=True, text=True, check=True).stdout
            if faults := re.search("Non-2xx.*|Socket errors.*", report):
                raise RuntimeError(faults[0])
            return 1 / float(re.findall(r"Requests/sec:\s*(\S+)", report)[0])

        return Trial(run, lambda _: read(self.post(path, request)), measures_itself=True)


def read_means(reply: Any) -> Answer:
    return sampled(reply["mean"])
