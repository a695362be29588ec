"""What a worker does in the background: it stays alive in others' eyes, runs jobs, and clears up."""

import logging
from collections.abc import Callable
from threading import Event, Thread

import pyarrow as pa

from service.jobs import JobRunner
from service.logs import log
from service.work import Workshop

TICK_SECONDS = 0.2
RETURN_SECONDS = 10
CLEARING_SECONDS = 600


class Upkeep:
    """Each chore has a thread, so that a slow one cannot make the lease lapse."""

    def __init__(self, shop: Workshop, runner: JobRunner) -> None:
        self._store, self._settings, self._runner = shop.store, shop.settings, runner
        self._stopping, self._untidy = Event(), Event()
        retention = (self._settings.retention_days or float("inf")) * 86_400
        chores = [
            (self._renew_lease, self._settings.lease_seconds / 4, Event()),
            (self._store.catalogue.catch_up, TICK_SECONDS, Event()),
            (runner.tick, TICK_SECONDS, runner.wanted),
            (self._clear_up, min(CLEARING_SECONDS, retention / 10), self._untidy),
            (_return_memory, RETURN_SECONDS, Event()),
        ]
        self._alarms = [alarm for _, _, alarm in chores]
        self._threads = [Thread(target=self._repeat, args=chore, daemon=True) for chore in chores]
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        self._stopping.set()
        for alarm in self._alarms:
            alarm.set()
        for thread in self._threads:
            thread.join()
        self._runner.stop()

    def _repeat(self, chore: Callable[[], None], seconds: float, alarm: Event) -> None:
        failing = False
        while not self._stopping.is_set():
            try:
                chore()
                failing = False
            except Exception as error:
                if not failing:
                    log("upkeep_failed", logging.ERROR, error, chore=chore.__name__, code=getattr(error, "code", None))
                failing = True
            alarm.wait(seconds)
            alarm.clear()

    def _renew_lease(self) -> None:
        if self._store.lease.renew():
            self._untidy.set()

    def _clear_up(self) -> None:
        self._store.vault.sweep()
        if self._settings.retention_days:
            self._store.expire(self._settings.retention_days)


def _return_memory() -> None:
    """Allocators keep what is freed, in a heap for each thread, so without this the process only ever grows."""
    pa.default_memory_pool().release_unused()
    pa.system_memory_pool().release_unused()
