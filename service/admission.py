"""Admission by memory. Large work also needs one of a few slots, and takes its turn."""

from collections import deque
from collections.abc import Callable
from threading import Condition

from glmengine.errors import GlmError
from service.settings import MIB

LARGE_BYTES = 40 * MIB


class Gate:
    def __init__(self, memory: int, slots: int) -> None:
        self._budget = self._memory = memory
        self._slots = slots
        self._line: deque[object] = deque()
        self._changed = Condition()

    def exchange(self, held: int, size: int, check: Callable[[], None]) -> None:
        """Gives back `held` bytes, then waits for `size` or until `check` raises. Holding on could deadlock."""
        with self._changed:
            self._memory += held
            self._slots += held >= LARGE_BYTES
            if held:
                self._changed.notify_all()
            if size > self._budget:
                raise GlmError(
                    "too_large",
                    f"This needs about {size // MIB:,} MiB of memory, and a worker may use {self._budget // MIB:,} "
                    "MiB. Use fewer rows, columns or terms, or raise work_memory_bytes.",
                )
            if size >= LARGE_BYTES:
                self._take_slot(size, check, first=held >= LARGE_BYTES)
            while size > self._memory:
                self._wait(check)
            self._memory -= size

    def _take_slot(self, size: int, check: Callable[[], None], first: bool) -> None:
        ticket = object()
        self._line.insert(0 if first else len(self._line), ticket)
        try:
            while not (self._line[0] is ticket and self._slots and size <= self._memory):
                self._wait(check)
            self._slots -= 1
        finally:
            self._line.remove(ticket)
            self._changed.notify_all()

    def _wait(self, check: Callable[[], None]) -> None:
        check()
        self._changed.wait(0.1)
