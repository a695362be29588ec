"""The queue of jobs, shared by all workers. A job is claimed under its worker's lease."""

from collections.abc import Collection
from secrets import token_hex
from time import time
from typing import Any, Literal, get_args

from sqlalchemy import ColumnElement, Connection, and_, func, insert, select, update

from glmengine.errors import GlmError, quoted
from service.problems import ServiceError, problem_of
from service.store.catalogue import Catalogue, Record
from service.store.lease import Lease, require_alive
from service.store.tables import jobs, workers
from service.store.vault import Vault

State = Literal["queued", "running", "succeeded", "failed", "cancelled"]
UNFINISHED = ("queued", "running")
_NO_FILE = {"file": None, "size": 0, "checksum": None}


class Jobs:
    def __init__(self, catalogue: Catalogue, vault: Vault, lease: Lease, max_queued: int) -> None:
        self._catalogue, self._vault, self._lease, self._max_queued = catalogue, vault, lease, max_queued

    def submit(self, operation: str, request: bytes, model_id: str | None, timeout_seconds: float) -> Record:
        id, now = f"job_{token_hex(16)}", time()
        values = {"id": id, "operation": operation, "model_id": model_id, "timeout_seconds": timeout_seconds}
        with self._vault.spool() as path:
            path.write_bytes(request)
            with self._vault.commit(f"{id}.request.json", path) as (connection, file):
                if (
                    connection.execute(select(func.count()).where(jobs.c.state == "queued")).one()[0]
                    >= self._max_queued
                ):
                    detail = f"The queue is at its limit of {self._max_queued:,}. Try again later, or cancel a job."
                    raise ServiceError("queue_full", detail)
                new = insert(jobs).values(state="queued", attempts=0, created_at=now, renewed_at=now, **values, **file)
                return connection.execute(new.returning(jobs)).one()

    def get(self, id: str) -> Record:
        if id.isprintable() and (row := self._catalogue.first(select(jobs).where(jobs.c.id == id))):
            return row
        raise GlmError("not_found", f"There is no job {quoted(id)}. GET /v1/jobs lists them.")

    def page(self, offset: int, limit: int, state: State | None) -> tuple[list[Record], int]:
        query = select(jobs).order_by(jobs.c.created_at.desc())
        return self._catalogue.page(query.where(jobs.c.state == state) if state else query, offset, limit)

    def counts(self) -> dict[str, int]:
        rows = self._catalogue.all(select(jobs.c.state, func.count()).group_by(jobs.c.state))
        return dict.fromkeys(get_args(State), 0) | {row[0]: row[1] for row in rows}

    def contents(self, row: Record) -> bytes:
        """The request of an unfinished job, or the result of one that succeeded."""
        return self._vault.read(jobs, row)

    def claim(self, running: Collection[str]) -> Record | None:
        """Takes the oldest job that nobody is working on. `running` are those that this worker is."""
        me = self._lease.worker
        deserted = (jobs.c.state == "running") & jobs.c.worker.not_in(select(workers.c.id).where(workers.c.id != me))
        free = ((jobs.c.state == "queued") | deserted) & jobs.c.id.not_in(running)
        oldest = select(jobs.c.id).where(free).order_by(jobs.c.created_at).limit(1)
        if self._catalogue.first(oldest) is None:
            return None
        with self._catalogue.write() as connection:
            require_alive(connection, me)
            taken = update(jobs).where(jobs.c.id == connection.scalar(oldest))
            taken = taken.values(state="running", worker=me, attempts=jobs.c.attempts + 1, started_at=time())
            return connection.execute(taken.returning(jobs)).first()

    def report(self, claim: Record, progress: dict[str, Any]) -> None:
        with self._catalogue.write() as connection:
            connection.execute(update(jobs).where(_held(claim)).values(progress=progress))

    def is_held(self, claim: Record) -> bool:
        """False once the job has been cancelled, or taken up by another worker."""
        return self._catalogue.first(select(jobs.c.id).where(_held(claim))) is not None

    def succeed(self, claim: Record, result: bytes) -> None:
        with self._vault.spool() as path:
            path.write_bytes(result)
            with self._vault.commit(f"{claim.id}.result.json", path) as (connection, file):
                ended = _end(connection, _held(claim), state="succeeded", **file)
        self._vault.files.delete(claim.file if ended else file["file"])

    def fail(self, claim: Record, error: Exception) -> None:
        self._end_without_result(claim, _held(claim), "failed", error)

    def hand_back(self, claim: Record) -> None:
        """Returns a job to the queue, with no mark against it."""
        with self._catalogue.write() as connection:
            queued = {"state": "queued", "worker": None, "started_at": None, "progress": None}
            connection.execute(update(jobs).where(_held(claim)).values(attempts=claim.attempts - 1, **queued))

    def cancel(self, id: str) -> Record:
        row, unfinished = self.get(id), (jobs.c.id == id) & jobs.c.state.in_(UNFINISHED)
        self._end_without_result(row, unfinished, "cancelled", ServiceError("cancelled", "The job was cancelled."))
        return self.get(id)

    def remove(self, which: ColumnElement[bool]) -> None:
        self._vault.remove(jobs, which)

    def delete(self, id: str) -> None:
        self.remove(jobs.c.id == self.get(id).id)

    def _end_without_result(self, row: Record, which: ColumnElement[bool], state: State, error: Exception) -> None:
        problem = problem_of(error).model_dump(exclude_none=True)
        with self._catalogue.write() as connection:
            ended = _end(connection, which, state=state, error=problem, **_NO_FILE)
        if ended:
            self._vault.files.delete(row.file)


def _held(claim: Record) -> ColumnElement[bool]:
    return and_(jobs.c.id == claim.id, jobs.c.state == "running", jobs.c.worker == claim.worker)


def _end(connection: Connection, which: ColumnElement[bool], **values: Any) -> bool:
    return bool(
        connection.execute(update(jobs).where(which).values(finished_at=time(), renewed_at=time(), **values)).rowcount
    )
