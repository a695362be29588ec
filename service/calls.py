"""Runs work for a caller who is waiting: off the event loop, within a bound, and only while the caller stays."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

from starlette.requests import Request

from service import metrics
from service.admission import LARGE_BYTES
from service.problems import ServiceError
from service.work import Work, Workshop

T = TypeVar("T")
QUEUE_SECONDS = 30
IDLE_THREADS = 2


class Calls:
    def __init__(self, shop: Workshop) -> None:
        self._shop = shop
        self._count = 0
        self._idle: list[ThreadPoolExecutor] = []

    async def run(self, request: Request, task: Callable[[Work], T], *, of_file: bool = False) -> T:
        """Call this once the request's body has been read. Work on a file cannot be a job, so it gets a job's time."""
        settings = self._shop.settings
        if self._count >= settings.max_calls:
            raise ServiceError("overloaded", "The service is busy. Try again shortly, or send this as a job.")
        seconds = settings.job_seconds if of_file else settings.request_seconds
        work = Work(self._shop, seconds, access=request.scope["access"], patience=QUEUE_SECONDS)

        def perform() -> T:
            with work:
                return task(work)

        self._count += 1
        metrics.CALLS.inc()
        watcher = asyncio.create_task(_cancel_on_hangup(request, work))
        thread = self._idle.pop() if self._idle else ThreadPoolExecutor(1, "call")
        try:
            return await asyncio.wrap_future(thread.submit(copy_context().run, perform))
        except asyncio.CancelledError:
            raise ServiceError("unavailable", "The service stopped before this was done. Send it again.") from None
        finally:
            work.cancelled = True
            watcher.cancel()
            # A thread's heap stays as large as the largest table it has read, so it is reused only after light work.
            if work.has_ended and work.most_reserved < LARGE_BYTES and len(self._idle) < IDLE_THREADS:
                self._idle.append(thread)
            else:
                thread.shutdown(wait=False)
            self._count -= 1
            metrics.CALLS.dec()


async def _cancel_on_hangup(request: Request, work: Work) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
    work.cancelled = True
