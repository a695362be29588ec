"""A worker's proof of life. Its jobs and unfinished files are its own for as long as it keeps renewing it."""

from secrets import token_hex
from time import time

from sqlalchemy import Connection, delete, insert, select, update

from service.problems import ServiceError
from service.store.catalogue import Catalogue
from service.store.tables import BY_ID, workers


class Lease:
    def __init__(self, catalogue: Catalogue, seconds: float) -> None:
        self._catalogue, self._seconds = catalogue, seconds
        self.worker = ""

    def renew(self) -> bool:
        """Extends this lease and ends those that have run out. True if any had."""
        worker = self.worker
        with self._catalogue.write() as connection:
            expiry = {"expires_at": time() + self._seconds}
            if not connection.execute(update(workers).where(workers.c.id == worker).values(expiry)).rowcount:
                # A worker that was taken for dead starts anew, since others may have taken what it had.
                worker = self._catalogue.store_id + token_hex(6)
                connection.execute(insert(workers).values(id=worker, **expiry))
            ended = connection.execute(delete(workers).where(workers.c.expires_at < time())).rowcount
        self.worker = worker
        return bool(ended)

    def living(self) -> set[str]:
        return {row.id for row in self._catalogue.all(select(workers.c.id))}

    def end(self) -> None:
        with self._catalogue.write() as connection:
            connection.execute(delete(workers).where(workers.c.id == self.worker))


def require_alive(connection: Connection, worker: str) -> None:
    if not connection.scalar(BY_ID[workers], {"id": worker}):
        raise ServiceError("unavailable", "The worker stalled for too long, and nothing was stored. Try again.")
