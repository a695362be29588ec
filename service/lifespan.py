"""Starts and stops the parts of one worker."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from types import FrameType

from glmengine import LocalExecutor, Runtime, warm_up
from service.access import Doorkeeper
from service.admission import Gate
from service.bodies import FileBodies, JsonBodies
from service.calls import Calls
from service.dependencies import Services
from service.jobs import JobRunner
from service.settings import Settings
from service.store import Store
from service.store.keys import generated_key_digest
from service.upkeep import Upkeep
from service.work import Workshop


@contextmanager
def running(settings: Settings) -> Iterator[dict[str, object]]:
    """The state that every request sees."""
    warm_up()
    with ExitStack() as stack:
        store = Store(settings)
        stack.callback(store.close)
        runtime, cluster = Runtime(LocalExecutor(spill_folder=store.vault.scratch), settings.limits), None
        if settings.dask_scheduler:
            from glmengine.executors.dask import DaskExecutor  # An optional extra.

            cluster = stack.enter_context(closing(DaskExecutor(settings.dask_scheduler, runtime.executor)))
        gate = Gate(settings.work_memory_bytes // settings.workers, settings.max_running)
        shop = Workshop(settings, store, runtime, gate, cluster)
        calls, runner = Calls(shop), JobRunner(shop)
        stack.callback(Upkeep(shop, runner).stop)
        services = Services(
            settings, store, runtime, JsonBodies(settings), FileBodies(settings, store.vault), calls, runner
        )
        _set_on_signal(services.stopping)
        yield {
            "services": services,
            "doorkeeper": Doorkeeper(settings, generated_key_digest(settings, store.catalogue)),
        }


def _set_on_signal(stopping: threading.Event) -> None:
    """The server tells the application only after the last request, too late for readiness and event streams."""
    if threading.current_thread() is not threading.main_thread():
        return
    servers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

    def notice(number: int, frame: FrameType | None) -> None:
        stopping.set()
        if callable(handler := servers[signal.Signals(number)]):
            handler(number, frame)

    for number in servers:
        signal.signal(number, notice)
