"""Runs the jobs that this worker claims from the shared queue."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from threading import Event, Thread

import msgspec
from pydantic import BaseModel

from service.logs import log, request_id
from service.parsing import parse
from service.problems import ServiceError
from service.store import Record
from service.work import Work, Workshop


@dataclass(frozen=True)
class Operation:
    """A long call, which a route and a job run alike."""

    function: Callable[..., BaseModel]
    request: type[BaseModel]
    reply: type[BaseModel]
    takes_model: bool

    def run(self, body: BaseModel, model: str | None, work: Work) -> bytes:
        arguments = (body, work) if model is None else (body, work.store.models.get(model), work)
        return self.reply.__pydantic_serializer__.to_json(self.function(*arguments), by_alias=True)


OPERATIONS: dict[str, Operation] = {}


@dataclass
class _Running:
    claim: Record
    work: Work
    thread: Thread
    reported: object = None


class JobRunner:
    def __init__(self, shop: Workshop) -> None:
        self._shop, self._jobs = shop, shop.store.jobs
        self._running: dict[str, _Running] = {}
        self._stopping = False
        self.wanted = Event()
        """Set when a `tick` has something to do at once."""

    def tick(self) -> None:
        """Publishes progress, passes on cancellations and starts what there is room for."""
        for job in list(self._running.values()):
            if not self._jobs.is_held(job.claim):
                job.work.cancelled = True
            elif (progress := job.work.progress) != job.reported:
                self._report(job.claim, job.work)
                job.reported = progress
        while len(self._running) < self._shop.settings.max_running and (claim := self._jobs.claim(list(self._running))):
            work = Work(self._shop, claim.timeout_seconds)
            thread = Thread(target=self._run, args=(claim, work), name=claim.id)
            self._running[claim.id] = _Running(claim, work, thread)
            thread.start()

    def stop(self) -> None:
        """Stops the running jobs and returns them to the queue. Call it after the last `tick`."""
        self._stopping = True
        running = list(self._running.values())
        for job in running:
            job.work.cancelled = True
        for job in running:
            job.thread.join()

    def _run(self, claim: Record, work: Work) -> None:
        request_id.set(claim.id)
        try:
            try:
                self._jobs.succeed(claim, self._result(claim, work))
                log("job", operation=claim.operation, outcome="succeeded")
            except Exception as error:
                code = getattr(error, "code", "internal_error")
                if self._stopping or code == "unavailable":
                    self._jobs.hand_back(claim)
                else:
                    self._jobs.fail(claim, error)
                log("job", operation=claim.operation, outcome=code)
        except Exception as error:  # The job stays claimable, so it is tried again.
            log("job_not_recorded", logging.ERROR, error)
        finally:
            del self._running[claim.id]
            self.wanted.set()

    def _result(self, claim: Record, work: Work) -> bytes:
        if claim.attempts > (limit := work.settings.job_attempts):
            detail = f"The job's worker died {limit} times, perhaps for lack of memory, so it was given up."
            raise ServiceError("internal_error", detail)
        operation = OPERATIONS[claim.operation]
        with work:
            reply = operation.run(parse(self._jobs.contents(claim), operation.request), claim.model_id, work)
        self._report(claim, work)
        return msgspec.json.encode({claim.operation: msgspec.Raw(reply)})

    def _report(self, claim: Record, work: Work) -> None:
        if work.progress is not None:
            # Through JSON, which turns an infinite deviance into null.
            self._jobs.report(claim, msgspec.json.decode(msgspec.json.encode(work.progress._asdict())))
