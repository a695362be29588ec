"""The threads that share out the reading and writing of long tables."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from glmengine.executors.local import usable_cores

T = TypeVar("T")
U = TypeVar("U")

ROWS_WORTH_THREADS = 4096
HELPERS = min(usable_cores(), 4)


def in_order(
    work: Callable[[T], U], batches: Iterable[T], n_rows: Callable[[T], int], helpers: int = HELPERS
) -> Iterator[U]:
    """Threads work on a few batches while the caller makes the next one, or uses the last result."""
    started: deque[Callable[[], U]] = deque()
    threads = ThreadPoolExecutor(helpers, "batches")
    try:
        for batch in batches:
            is_long = n_rows(batch) >= ROWS_WORTH_THREADS
            started.append(threads.submit(work, batch).result if is_long else partial(work, batch))
            if len(started) > helpers + 1:
                yield started.popleft()()
        while started:
            yield started.popleft()()
    finally:
        threads.shutdown(wait=False, cancel_futures=True)


def meanwhile(work: Callable[[], U], is_long: bool) -> Callable[[], U]:
    """What gives the work's result. Long work starts now, in a thread; short work is done when it is asked for."""
    if not is_long:
        return work
    thread = ThreadPoolExecutor(1, "meanwhile")
    future = thread.submit(work)
    thread.shutdown(wait=False)
    return future.result
