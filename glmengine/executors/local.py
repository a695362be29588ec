"""Passes on this machine: threads take blocks, and a table of one block takes no thread."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import reduce
from typing import Any, Generic, TypeVar

import numpy as np

from glmengine.executors.base import Shards, add
from glmengine.table import Partition, Table

T = TypeVar("T")
U = TypeVar("U")

# After it frees one large array, glibc stops handing block-sized ones back to the system between every two steps.
np.empty(31 * 2**20, np.uint8)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class LocalExecutor:
    """`keep_bytes` is what a fit may hold between passes, on top of the size of the columns that it uses."""

    def __init__(self, threads: int | None = None, keep_bytes: int = 90 * 2**20) -> None:
        self.threads = threads or usable_cores()
        self.keep_bytes = keep_bytes
        self._pools: dict[int, ThreadPoolExecutor] = {}

    def open(self, table: Table, checkpoint: Callable[[], None]) -> Shards[Partition]:
        run = _Run(self, len(table.partitions), checkpoint, table.bytes_in_use, threading.Lock())
        return _LocalShards(run, table.partitions.__getitem__)

    def in_order(self, task: Callable[[int], U], count: int) -> Iterator[U]:
        """Results by index. Only a few tasks are queued at a time, which bounds memory and lets fits take turns."""
        if count == 1 or self.threads == 1:
            yield from map(task, range(count))
            return
        # A forked child has none of its parent's threads.
        pool = self._pools.get(os.getpid()) or self._pools.setdefault(os.getpid(), ThreadPoolExecutor(self.threads))
        queued: deque[Future[U]] = deque()
        for index in range(count):
            queued.append(pool.submit(task, index))
            if len(queued) > 2 * self.threads:
                yield queued.popleft().result()
        while queued:
            yield queued.popleft().result()


@dataclass(slots=True)
class _Run:
    executor: LocalExecutor
    count: int
    checkpoint: Callable[[], None]
    table_bytes: Callable[[], int]
    lock: threading.Lock
    kept_bytes: int = 0

    def reserve(self, size: int) -> bool:
        with self.lock:
            fits = self.count == 1 or self.kept_bytes + size <= self.executor.keep_bytes + self.table_bytes()
            self.kept_bytes += size * fits
            return fits


@dataclass(slots=True)
class _LocalShards(Generic[T]):
    run: _Run
    item: Callable[[int], T]

    def map(self, function: Callable[[T], U]) -> Shards[U]:
        return _LocalShards(self.run, lambda index: function(self.item(index)))

    def keep(self) -> Shards[T]:
        kept: dict[int, T] = {}

        def item(index: int) -> T:
            if index in kept:
                return kept[index]
            made: Any = self.item(index)
            if self.run.reserve(made.nbytes):
                kept[index] = made
            return made  # type: ignore[no-any-return]

        return _LocalShards(self.run, item)

    def reduce(self, summarise: Callable[[T], U], merge: Callable[[U, U], U] = add) -> U:
        def task(index: int) -> U:
            with np.errstate(all="ignore"):
                return summarise(self.item(index))

        def merge_and_check(left: U, right: U) -> U:
            self.run.checkpoint()
            return merge(left, right)

        self.run.checkpoint()
        if self.run.count == 1:
            return task(0)
        return reduce(merge_and_check, self.run.executor.in_order(task, self.run.count))
