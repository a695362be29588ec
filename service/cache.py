"""Memory within a byte budget, and one computation for each key."""

from collections.abc import Callable, Hashable
from concurrent.futures import Future, wait
from threading import Lock
from typing import Generic, TypeVar

from cachetools import LRUCache

from service.problems import ServiceError

V = TypeVar("V")
ENTRY_BYTES = 512


class Hot(Generic[V]):
    """The most recently used values that fit in `budget` bytes."""

    def __init__(self, budget: int) -> None:
        self._entries: LRUCache[Hashable, tuple[V, int]] = LRUCache(budget, getsizeof=lambda entry: entry[1])
        self._lock = Lock()

    def get(self, key: Hashable) -> V | None:
        with self._lock:
            entry = self._entries.get(key)
        return entry[0] if entry else None

    def put(self, key: Hashable, value: V, size: int) -> None:
        with self._lock:
            self._entries.pop(key, None)
            if size + ENTRY_BYTES <= self._entries.maxsize:
                self._entries[key] = (value, size + ENTRY_BYTES)

    def discard(self, key: Hashable) -> None:
        with self._lock:
            self._entries.pop(key, None)


class Current(Generic[V]):
    """Values that were read from the catalogue, and hold only until its epoch changes."""

    def __init__(self, budget: int, epoch: Callable[[], bytes]) -> None:
        self._entries: Hot[tuple[bytes, V]] = Hot(budget)
        self._epoch = epoch

    def get(self, key: Hashable) -> V | None:
        entry = self._entries.get(key)
        return entry[1] if entry and entry[0] == self._epoch() else None

    def put(self, key: Hashable, value: V, size: int, epoch: bytes) -> None:
        """Take `epoch` before reading the value, so that a change in between is noticed."""
        self._entries.put(key, (epoch, value), size)


class Flights(Generic[V]):
    """Callers who ask for one key at the same time share one computation."""

    def __init__(self) -> None:
        self._running: dict[Hashable, Future[V]] = {}
        self._lock = Lock()

    def share(self, key: Hashable, compute: Callable[[], V], check: Callable[[], None]) -> tuple[V, bool]:
        """The value, and whether this caller computed it. A waiting caller leaves when `check` raises."""
        while True:
            mine: Future[V] = Future()
            with self._lock:
                flight = self._running.setdefault(key, mine)
            if flight is mine:
                return self._lead(key, mine, compute), True
            while not wait([flight], timeout=0.05).done:
                check()
            # The leader's own cancellation or deadline is no answer for the others: one of them takes over.
            if not isinstance(flight.exception(), ServiceError):
                return flight.result(), False

    def _lead(self, key: Hashable, flight: Future[V], compute: Callable[[], V]) -> V:
        try:
            try:
                value = compute()
            finally:
                with self._lock:
                    del self._running[key]
        except BaseException as error:
            flight.set_exception(error)
            raise
        flight.set_result(value)
        return value
