"""Passes on Dask Distributed. Each worker thread reads a range of partitions, and keeps them until the run ends.

A range lives in a `Site`, which is the value of a Dask future: so it is freed when the run ends or its caller dies.
Tasks are pinned to the site's worker, since Dask would otherwise move them to whichever worker is idle.
"""

import asyncio
import io
import pickle
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count, pairwise
from time import monotonic, sleep
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import cloudpickle
from distributed import Client, Future
from numba.extending import is_jitted

from glmengine.errors import GlmError
from glmengine.executors.base import Branch, Executor, Shards, add, merge_all
from glmengine.executors.local import LocalExecutor
from glmengine.executors.site import Forgotten, Site, Step
from glmengine.parquet import Unreachable, is_on_disk
from glmengine.table import Partition, Table

T = TypeVar("T")
U = TypeVar("U")

_POLL_SECONDS = 0.25
_MOST_DEATHS = 3


class DaskExecutor:
    """Runs tables on disk on the cluster at `address`, and leaves to `local` those in memory or of one block.

    Workers need this version of glmengine, and must find the files at the same paths.
    `patience` is how many seconds to wait for the scheduler, or for a worker if there is none.
    """

    def __init__(self, address: str, local: Executor | None = None, patience: float = 30) -> None:
        self.address, self.local, self.patience = address, local or LocalExecutor(), patience
        self.traffic = Counter[str]()
        """The `passes` so far, and the bytes that they `sent` and `received`, without Dask's own messages."""
        self._client: Client | None = None
        self._connecting = threading.Lock()

    def open(self, table: Table, checkpoint: Callable[[], None]) -> Shards[Partition]:
        if len(table.partitions) == 1 or not is_on_disk(table):
            return self.local.open(table, checkpoint)
        return _DaskShards(_Run(self, table, checkpoint), ())

    def client(self) -> Client:
        with self._connecting:
            if self._client is None or self._client.status in ("closing", "closed"):
                self._client = Client(self.address, timeout=self.patience, set_as_default=False)
            return self._client

    def close(self) -> None:
        if self._client:
            self._client.close()


@dataclass(eq=False)
class _Keep:
    """Marks a kept step. Once no shards refer to it, the workers drop what it kept."""

    number: int


_Lineage = tuple[Callable[[Any], Any] | _Keep, ...]


@dataclass
class _Slot:
    """A range of partitions, and where it is."""

    indices: range
    worker: str = ""
    site: Future | None = None
    task: Future | None = None
    known: set[int] = field(default_factory=set)
    """The kept steps that the site has been told how to make."""
    deaths: int = 0


class _Run:
    def __init__(self, executor: DaskExecutor, table: Table, checkpoint: Callable[[], None]) -> None:
        self.executor, self.table, self.checkpoint = executor, table, checkpoint
        self.slots: list[_Slot] = []
        self.connection: Client | None = None
        self.keeps, self.numbers = WeakValueDictionary[int, _Keep](), count()

    def branches(self, lineage: _Lineage, functions: object) -> list[Branch]:
        """One pass. If several ranges fail, the error is that of the earliest rows, as on one machine."""
        work = _dumps(functions)
        self.slots = self.slots or self._share_out()
        due = self.slots
        try:
            while due:
                with self._client() as client:
                    for slot in due:
                        self._submit(client, slot, lineage, work)
                    gathering = client.gather([slot.task for slot in self.slots], asynchronous=True)
                    replies = asyncio.run_coroutine_threadsafe(gathering, client.loop.asyncio_loop)
                due = []
                while not due and not wait([replies], _POLL_SECONDS).done:
                    self.checkpoint()
                    due = self._move_lost()
                if not due:
                    with self._client():
                        pickles = replies.result()
                    outcomes = list(map(pickle.loads, pickles))
                    due = [slot for slot, got in zip(self.slots, outcomes, strict=True) if isinstance(got, Forgotten)]
                    for slot in due:
                        slot.known.clear()
        finally:
            for slot in self.slots:
                _release(slot.task)
        self.executor.traffic.update(passes=1, received=sum(map(len, pickles)))
        for outcome in outcomes:
            if isinstance(outcome, Exception):
                raise outcome
        return [branch for branches in outcomes for branch in branches]

    def close(self) -> None:
        for slot in self.slots:
            _release(slot.site)
        self.slots = []

    def _share_out(self) -> list[_Slot]:
        threads, n = self._threads(), len(self.table.partitions)
        turns = [worker for turn in range(max(threads.values())) for worker in threads if turn < threads[worker]][:n]
        bounds = pairwise(n * k // len(turns) for k in range(len(turns) + 1))
        return [_Slot(range(*ends), worker) for ends, worker in zip(bounds, turns, strict=True)]

    def _threads(self) -> dict[str, int]:
        """Each worker's number of threads, once there is a worker."""
        deadline = monotonic() + self.executor.patience
        while True:
            with self._client() as client:
                if threads := client.nthreads(callback_timeout=self.executor.patience):
                    return dict(sorted(threads.items()))
            self.checkpoint()
            if monotonic() > deadline:
                raise Unreachable("The Dask cluster has no workers.")
            sleep(_POLL_SECONDS)

    def _submit(self, client: Client, slot: _Slot, lineage: _Lineage, work: bytes) -> None:
        pinned = {"workers": [slot.worker], "pure": False}
        if slot.site is None:
            partitions = _dumps({index: self.table.partitions[index] for index in slot.indices})
            slot.site, slot.known = client.submit(Site, partitions, **pinned), set()
            self.executor.traffic["sent"] += len(partitions)
        steps: list[Step] = [step.number if isinstance(step, _Keep) else step for step in lineage]
        known = [place for place, step in enumerate(steps) if isinstance(step, int) and step in slot.known]
        base, rest = (steps[known[-1]], steps[known[-1] + 1 :]) if known else (None, steps)
        slot.known.update(step for step in rest if isinstance(step, int))
        route = _dumps((base, rest, set(self.keeps)))
        self.executor.traffic["sent"] += len(route) + len(work)
        _release(slot.task)
        slot.task = client.submit(Site.run, slot.site, route, work, **pinned)

    def _move_lost(self) -> list[_Slot]:
        """The slots whose worker has gone. Each moves to the worker that has the least to do."""
        threads = self._threads()
        lost = [slot for slot in self.slots if slot.worker not in threads]
        for slot in lost:
            slot.deaths += 1
            if slot.deaths > _MOST_DEATHS:
                detail = f"{slot.deaths} Dask workers died on the same rows, perhaps for lack of memory."
                raise GlmError("too_large", f"{detail} Give them more, or use fewer terms.")
            _release(slot.site)
            load = Counter(other.worker for other in self.slots)
            slot.worker, slot.site = min(threads, key=lambda worker: load[worker] / threads[worker]), None
        return lost

    @contextmanager
    def _client(self) -> Iterator[Client]:
        """A run stays with one connection, since its sites go when that does."""
        try:
            self.connection = self.connection or self.executor.client()
            yield self.connection
        except Exception as error:
            lost = self.connection is not None and self.connection.status != "running"
            if lost or isinstance(error, OSError | CancelledError):
                raise Unreachable("The Dask scheduler cannot be reached.") from error
            raise


@dataclass
class _DaskShards(Shards[T]):
    run: _Run
    lineage: _Lineage

    def __reduce__(self) -> tuple[Any, ...]:
        """A function may close over a record that holds shards. They stay behind, as a worker starts no passes."""
        return object, ()

    def map(self, function: Callable[[T], U]) -> Shards[U]:
        return _DaskShards(self.run, (*self.lineage, function))

    def keep(self) -> Shards[T]:
        keep = _Keep(next(self.run.numbers))
        self.run.keeps[keep.number] = keep
        return _DaskShards(self.run, (*self.lineage, keep))

    def reduce(self, summarise: Callable[[T], U], merge: Callable[[U, U], U] = add) -> U:
        self.run.checkpoint()
        return merge_all(self.run.branches(self.lineage, (summarise, merge)), merge)

    def close(self) -> None:
        self.run.close()


def _release(future: Future | None) -> None:
    if future is not None:
        future.release()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        # By name, so that a worker uses the kernel that it has compiled already.
        return value.__qualname__ if is_jitted(value) else super().reducer_override(value)


def _dumps(value: object) -> bytes:
    file = io.BytesIO()
    _Pickler(file, 5).dump(value)
    return file.getvalue()
