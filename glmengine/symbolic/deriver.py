"""Derivations from a cache, or else from a worker process that can be killed."""

import os
import select
import signal
import subprocess
import sys
from collections.abc import Callable
from threading import Lock, Timer

import msgspec
from cachetools import LRUCache

from glmengine.errors import GlmError
from glmengine.symbolic.reading import read_density
from glmengine.symbolic.shapes import Density, Derivation, Refusal, Source

_CACHE_BYTES = 2**24
_IDLE_SECONDS = 300
_POLL_SECONDS = 0.05


class Deriver:
    """One worker, started at first use and stopped when idle. The limits are for each derivation."""

    def __init__(self, processor_seconds: float = 10, memory_bytes: int = 2**30) -> None:
        self._limits = processor_seconds, memory_bytes
        self._cache: LRUCache[bytes, bytes] = LRUCache(_CACHE_BYTES, getsizeof=lambda answer: len(answer) + 4096)
        self._cache_lock, self._worker_lock = Lock(), Lock()
        self._worker: subprocess.Popen[bytes] | None = None
        self._idle: Timer | None = None

    def derive(self, source: Source, check: Callable[[], None] = lambda: None) -> Derivation:
        """`check` is called while waiting. Raise from it to give up, which also stops the work."""
        if isinstance(source, Density):
            read_density(source)  # So that a typing error needs no worker.
        request = msgspec.json.encode(source)
        while (answer := self._recall(request)) is None:
            check()
            if self._worker_lock.acquire(timeout=_POLL_SECONDS):
                try:
                    answer = self._recall(request) or self._ask(request, check)
                    with self._cache_lock:
                        self._cache[request] = answer
                finally:
                    self._worker_lock.release()
        result: Derivation | Refusal = _DECODER.decode(answer)
        if isinstance(result, Refusal):
            raise GlmError(result.code, result.detail, field=result.field)
        return result

    def close(self) -> None:
        with self._worker_lock:
            self._stop()

    def _recall(self, request: bytes) -> bytes | None:
        with self._cache_lock:
            return self._cache.get(request)

    def _ask(self, request: bytes, check: Callable[[], None]) -> bytes:
        if self._worker is None or self._worker.poll() is not None:
            self._stop()
            self._worker = self._start()
        worker = self._worker
        assert worker.stdin and worker.stdout
        self._restart_idle_clock()
        try:
            worker.stdin.write(request + b"\n")
            worker.stdin.flush()
            waiting = select.poll()
            waiting.register(worker.stdout, select.POLLIN)
            while not waiting.poll(1000 * _POLL_SECONDS):
                check()
            answer = worker.stdout.readline()
        except BaseException:
            self._stop()
            raise
        if answer.endswith(b"\n"):
            return answer
        if worker.wait() != -signal.SIGPROF:
            raise RuntimeError(f"The derivation worker ended with status {worker.returncode}.")
        seconds, memory = self._limits
        detail = (
            f"The derivation needs more than {seconds:g} seconds or {memory >> 20} MiB. Simplify the density, or use "
            "smaller numbers and fewer constants."
        )
        return msgspec.json.encode(Refusal("too_large", detail, "density"))

    def _start(self) -> "subprocess.Popen[bytes]":
        # Not multiprocessing, whose spawn would run the caller's main script again.
        command = [sys.executable, "-P", "-m", "glmengine.symbolic.worker", *map(str, self._limits)]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONHASHSEED": "0"}
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)

    def _restart_idle_clock(self) -> None:
        if self._idle:
            self._idle.cancel()
        self._idle = Timer(_IDLE_SECONDS, self.close)
        self._idle.daemon = True
        self._idle.start()

    def _stop(self) -> None:
        if self._worker:
            self._worker.kill()
            self._worker.communicate()
            self._worker = None


_DECODER = msgspec.json.Decoder(Derivation | Refusal)
