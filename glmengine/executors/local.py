"""Passes on this machine: threads take blocks, and a table of one block takes no thread."""

import os
import tempfile
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar
from weakref import ref

import numpy as np

from glmengine.executors.base import Branch, Shards, add, merge_all, pair_up
from glmengine.executors.shelf import Budget, Shelf
from glmengine.parquet import is_on_disk
from glmengine.table import Partition, Table

T = TypeVar("T")
U = TypeVar("U")

_STRIDE_ON_DISK = 16  # Blocks that a thread takes at once, so that threads decode different row groups.

# After it frees one large array, glibc stops handing block-sized ones back to the system between every two steps.
np.empty(31 * 2**20, np.uint8)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class LocalExecutor:
    """`keep_bytes` is what a fit may hold between passes, on top of the size of the columns that it uses.

    For a table on disk, the rest goes to a temporary file in `spill_folder`, by default the system's folder for them.
    """

    def __init__(
        self, threads: int | None = None, keep_bytes: int = 90 * 2**20, spill_folder: Path | None = None
    ) -> None:
        self.threads = threads or usable_cores()
        self.keep_bytes, self.spill_folder = keep_bytes, spill_folder
        self._pools: dict[int, ThreadPoolExecutor] = {}

    def open(self, table: Table, checkpoint: Callable[[], None]) -> Shards[Partition]:
        if len(table.partitions) == 1:
            return _Single(lambda: table.partitions[0], checkpoint)
        budget = Budget(lambda: self.keep_bytes + table.bytes_in_use())
        folder, stride = None, 1
        if is_on_disk(table):
            folder = self.spill_folder or Path(tempfile.gettempdir())
            stride = max(1, min(_STRIDE_ON_DISK, len(table.partitions) // (4 * self.threads)))
        return _LocalShards(_Run(self, table, checkpoint, budget, folder, stride, []), table.partitions.__getitem__)

    def in_order(self, task: Callable[[int], list[U]], starts: range) -> Iterator[U]:
        """The tasks' results, joined. Only a few are queued at a time, which bounds memory and lets fits take turns."""
        if self.threads == 1:
            for start in starts:
                yield from task(start)
            return
        # A forked child has none of its parent's threads.
        pool = self._pools.get(os.getpid()) or self._pools.setdefault(os.getpid(), ThreadPoolExecutor(self.threads))
        queued: deque[Future[list[U]]] = deque()
        try:
            for start in starts:
                queued.append(pool.submit(task, start))
                if len(queued) > 2 * self.threads:
                    yield from queued.popleft().result()
            while queued:
                yield from queued.popleft().result()
        finally:
            for future in queued:
                future.cancel()


def summarise_range(summary: Callable[[int], U], indices: range, merge: Callable[[U, U], U]) -> list[Branch]:
    with np.errstate(all="ignore"):
        return pair_up((Branch(index, 1, summary(index)) for index in indices), merge)


@dataclass(slots=True)
class _Run:
    executor: LocalExecutor
    table: Table
    checkpoint: Callable[[], None]
    budget: Budget
    spill_folder: Path | None
    stride: int
    shelves: list[ref[Shelf]]


@dataclass(slots=True)
class _LocalShards(Shards[T]):
    run: _Run
    item: Callable[[int], T]

    def map(self, function: Callable[[T], U]) -> Shards[U]:
        return _LocalShards(self.run, lambda index: function(self.item(index)))

    def keep(self) -> Shards[T]:
        shelf = Shelf(self.item, self.run.table.partitions.__getitem__, self.run.budget, self.run.spill_folder)
        self.run.shelves.append(ref(shelf))
        return _LocalShards(self.run, shelf.item)

    def reduce(self, summarise: Callable[[T], U], merge: Callable[[U, U], U] = add) -> U:
        run, indices = self.run, range(len(self.run.table.partitions))

        def task(start: int) -> list[Branch]:
            return summarise_range(lambda i: summarise(self.item(i)), indices[start : start + run.stride], merge)

        def checked(branch: Branch) -> Branch:
            run.checkpoint()
            return branch

        run.checkpoint()
        return merge_all(map(checked, run.executor.in_order(task, indices[:: run.stride])), merge)

    def close(self) -> None:
        for reference in self.run.shelves:
            if shelf := reference():
                shelf.clear()


@dataclass(slots=True)
class _Single(Shards[T]):
    """A table of one block, which is always kept."""

    item: Callable[[], T]
    checkpoint: Callable[[], None]

    def map(self, function: Callable[[T], U]) -> Shards[U]:
        return _Single(lambda: function(self.item()), self.checkpoint)

    def keep(self) -> Shards[T]:
        kept: list[T] = []

        def item() -> T:
            if not kept:
                kept.append(self.item())
            return kept[0]

        return _Single(item, self.checkpoint)

    def reduce(self, summarise: Callable[[T], U], merge: Callable[[U, U], U] = add) -> U:
        self.checkpoint()
        return summarise(self.item())  # In the caller's thread, where the run has turned the warnings off.

    def close(self) -> None:
        pass
