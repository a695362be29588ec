"""How a computation is run: where, within what limits, and who is watching. None of it changes the answer."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from glmengine.executors import Executor, LocalExecutor, Shards
from glmengine.limits import DEFAULT_LIMITS, Limits
from glmengine.table import Partition, Table


class Progress(NamedTuple):
    stage: str
    iteration: int = 0
    deviance: float | None = None


class Runtime(NamedTuple):
    executor: Executor = LocalExecutor()
    limits: Limits = DEFAULT_LIMITS
    watch: Callable[[Progress], None] | None = None
    """Called at every step and block. It cancels the work by raising."""

    def start(self, table: Table) -> "Run":
        return Run(self, table)


DEFAULT_RUNTIME = Runtime()


class Run:
    """One computation on one table. Inside `with`, floating-point warnings are off: results are checked instead."""

    def __init__(self, runtime: Runtime, table: Table) -> None:
        self.table, self.limits = table, runtime.limits
        self._watcher = _Watcher(runtime.watch)
        self.partitions: Shards[Partition] = runtime.executor.open(table, self._watcher.repeat)
        self._contexts: list[AbstractContextManager[Any]] = [np.errstate(all="ignore")]
        if table.n_rows > 500:  # Smaller problems never start BLAS's threads.
            self._contexts.append(_BLAS.one_thread())

    def report(self, stage: str, iteration: int = 0, deviance: float | None = None) -> None:
        if self._watcher.watch:
            self._watcher.latest = Progress(stage, iteration, deviance)
            self._watcher.repeat()

    def __enter__(self) -> "Run":
        for context in self._contexts:
            context.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self.partitions.close()
        for context in self._contexts:
            context.__exit__(None, None, None)


class _Watcher:
    def __init__(self, watch: Callable[[Progress], None] | None) -> None:
        self.watch, self.latest = watch, Progress("reading")

    def repeat(self) -> None:
        if self.watch:
            self.watch(self.latest)


class _Blas:
    """BLAS's own threads would fight ours, and make the last digits depend on their number."""

    def __init__(self) -> None:
        self.lock, self.users = threading.Lock(), 0
        self.controller = cache(lambda: ThreadpoolController().select(user_api="blas"))

    @contextmanager
    def one_thread(self) -> Iterator[None]:
        with self.lock:
            self.users += 1
            if self.users == 1:
                self.limiter = self.controller().limit(limits=1)
        try:
            yield
        finally:
            with self.lock:
                self.users -= 1
                if not self.users:
                    self.limiter.restore_original_limits()


_BLAS = _Blas()
