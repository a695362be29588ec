"""What is kept between passes: in memory while a budget lasts, and then in a file that has no name."""

import io
import os
import pickle
import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from glmengine.table import Partition

SPARE_DISK = 2**30
"""Spilling stops where it would leave less than this free. The remaining items are then made anew in each pass."""


class Budget:
    def __init__(self, limit: Callable[[], int]) -> None:
        self._limit, self._used, self._lock = limit, 0, threading.RLock()

    def take(self, size: int) -> bool:
        with self._lock:
            fits = self._used + size <= self._limit()
            self._used += size * fits
            return fits

    def give_back(self, sizes: list[int]) -> None:
        with self._lock:
            self._used -= sum(sizes)


class Shelf:
    """The item of each partition, made once if there is room for it."""

    def __init__(
        self, make: Callable[[int], Any], partition: Callable[[int], Partition], budget: Budget, folder: Path | None
    ) -> None:
        """Without a `folder`, nothing goes to disk."""
        self._make, self._partition, self._budget = make, partition, budget
        self._held: dict[int, Any] = {}
        self._sizes: list[int] = []
        self._spill = _Spill(folder) if folder else None
        weakref.finalize(self, budget.give_back, self._sizes)

    def item(self, index: int) -> Any:
        if (item := self._held.get(index)) is not None:
            return item
        spill = self._spill
        if spill and index in spill.places:
            return spill.read(index, self._partition(index))
        item = self._make(index)
        if self._budget.take(size := item.nbytes):
            self._held[index] = item
            self._sizes.append(size)
        elif spill:
            with suppress(OSError):  # A full or read-only disk costs only time.
                spill.write(index, item, self._partition(index))
        return item

    def clear(self) -> None:
        # The file closes once the last thread lets go of it, so that none is left with a stale descriptor.
        self._held, self._spill = {}, None


class _Place(NamedTuple):
    outline: bytes
    """The item's pickle, without its arrays and its partition."""
    descriptor: int
    offset: int
    sizes: list[int]


class _Spill:
    """The system reclaims a file without a name however the process ends, and no other process can open it.

    Each thread writes a file of its own, since writers of one file wait for each other.
    """

    def __init__(self, folder: Path) -> None:
        self.places: dict[int, _Place] = {}
        self._folder = folder
        self._ends: dict[int, tuple[int, int]] = {}

    def write(self, index: int, item: Any, partition: Partition) -> None:
        outline, buffers = io.BytesIO(), list[pickle.PickleBuffer]()
        pickler = _Pickler(outline, 5, buffer_callback=buffers.append)
        pickler.partition = partition
        pickler.dump(item)
        arrays = [buffer.raw() for buffer in buffers]
        sizes = [len(array) for array in arrays]
        if shutil.disk_usage(self._folder).free - sum(sizes) < SPARE_DISK:
            return
        descriptor, offset = self._allot(sum(sizes))
        starts = accumulate(sizes, initial=offset)
        if [os.pwrite(descriptor, array, next(starts)) for array in arrays] == sizes:
            self.places[index] = _Place(outline.getvalue(), descriptor, offset, sizes)

    def read(self, index: int, partition: Partition) -> Any:
        # Not a memory map, whose pages would count as the process's memory.
        outline, descriptor, offset, sizes = self.places[index]
        arrays = [np.empty(size, np.uint8) for size in sizes]
        for array, (start, stop) in zip(arrays, pairwise(accumulate(sizes, initial=offset)), strict=True):
            if os.preadv(descriptor, [array.data], start) != stop - start:
                raise OSError("A temporary file was cut short.")
        unpickler = _Unpickler(io.BytesIO(outline), buffers=arrays)
        unpickler.partition = partition
        return unpickler.load()

    def _allot(self, size: int) -> tuple[int, int]:
        """This thread's file, and a place in it."""
        if (thread := threading.get_ident()) not in self._ends:
            file = tempfile.TemporaryFile(dir=self._folder, buffering=0)  # noqa: SIM115
            weakref.finalize(self, file.close)
            self._ends[thread] = file.fileno(), 0
        descriptor, offset = self._ends[thread]
        self._ends[thread] = descriptor, offset + size
        return descriptor, offset


class _Pickler(pickle.Pickler):
    partition: Partition

    def persistent_id(self, value: object) -> int | None:
        return 0 if value is self.partition else None


class _Unpickler(pickle.Unpickler):
    partition: Partition

    def persistent_load(self, _: object) -> Partition:
        return self.partition
