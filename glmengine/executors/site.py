"""The Dask worker's side of a run: a range of partitions, and what is kept of them."""

import ctypes
import pickle
import platform
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import cloudpickle
from distributed import Worker, get_worker
from distributed.system import MEMORY_LIMIT

from glmengine.executors.base import Branch
from glmengine.executors.local import summarise_range
from glmengine.executors.shelf import Budget, Shelf
from glmengine.table import Partition

Step = Callable[[Any], Any] | int
"""A function to map, or the number under which to keep the items so far."""
_Item = Callable[[int], Any]


class Forgotten(Exception):
    """The site does not know the kept step that a pass starts from, and needs the whole way to it."""


class Site:
    def __init__(self, partitions: bytes) -> None:
        _reuse_freed_memory()
        self._pickled = partitions
        self._partitions: dict[int, Partition] = pickle.loads(partitions)
        self._shelves: dict[int, Shelf] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """If Dask spills or moves a site, no rows go with it."""
        return Site, (self._pickled,)

    def run(self, route: bytes, work: bytes) -> bytes:
        """One pass. An error is returned, since Dask would log a raised one, and it may quote the caller's cells."""
        outcome: list[Branch] | Exception
        try:
            outcome = self._summarise(self._follow(*pickle.loads(route)), *pickle.loads(work))
        except Exception as error:
            outcome = error.with_traceback(None)
        return bytes(cloudpickle.dumps(outcome, 5))

    def _follow(self, base: int | None, steps: list[Step], wanted: set[int]) -> _Item:
        worker = get_worker()
        shelves = self._shelves = {number: shelf for number, shelf in self._shelves.items() if number in wanted}
        if base is not None and base not in shelves:
            raise Forgotten
        partition = self._partitions.__getitem__
        item: _Item = partition if base is None else shelves[base].item
        for step in steps:
            if isinstance(step, int):
                shelf = Shelf(item, partition, _budget(worker), Path(worker.local_directory))
                item = shelves.setdefault(step, shelf).item
            else:
                item = _then(item, step)
        return item

    def _summarise(
        self, item: _Item, summarise: Callable[[Any], Any], merge: Callable[[Any, Any], Any]
    ) -> list[Branch]:
        worker = get_worker()
        task = worker.state.tasks[worker.get_current_task()]

        def summary(index: int) -> Any:
            if task.state == "cancelled":  # Dask cannot stop a running task, but marks it.
                raise Forgotten
            return summarise(item(index))

        return summarise_range(summary, range(min(self._partitions), max(self._partitions) + 1), merge)


def _then(item: _Item, function: Callable[[Any], Any]) -> _Item:
    return lambda index: function(item(index))


@cache
def _reuse_freed_memory() -> None:
    """Dask has glibc hand each freed array back to the system, and a pass then spends half its time on page faults."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold, libc = -1, -3, ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 64 * 2**20)  # Both are where glibc's own adjustment would end up.
        libc.mallopt(mmap_threshold, 32 * 2**20)


@cache
def _budget(worker: Worker) -> Budget:
    """For all runs together. Dask starts to spill at 60% of the limit, and pauses a worker at 80%."""
    limit = (worker.memory_manager.memory_limit or MEMORY_LIMIT) * 2 // 5
    return Budget(lambda: limit)
