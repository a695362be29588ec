"""Transactions on the catalogue, which is SQLite or PostgreSQL, and a cheap way to tell that it has changed."""

import mmap
import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Lock
from typing import Any

from sqlalchemy import (
    URL,
    Connection,
    Engine,
    Row,
    Select,
    create_engine,
    event,
    exc,
    func,
    inspect,
    make_url,
    select,
    text,
    update,
)

from service.problems import ServiceError, disk_full
from service.settings import MIB, Settings
from service.store.tables import state

FORMAT = "0001"
"""The store's format version: the newest Alembic revision."""
MIGRATIONS = Path(__file__).with_name("migrations")

Record = Row[*tuple[Any, ...]]
_LOCK = update(state).values(revision=state.c.revision)
_ADVANCE = update(state).values(revision=state.c.revision + 1)


class Catalogue:
    def __init__(self, settings: Settings) -> None:
        settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        if settings.database_url:
            self.engine = _shared_engine(make_url(settings.database_url.get_secret_value()))
        else:
            url = URL.create("sqlite", database=str(settings.data_dir.resolve() / "catalogue.sqlite"))
            self.engine = create_engine(url, pool_size=16, connect_args={"timeout": 30})
        if self.engine.name == "sqlite":
            event.listen(self.engine, "connect", _make_durable)
        self._writing = Lock()  # Threads queue here, where SQLite would have them sleep and retry.
        self._ballast = settings.data_dir / "ballast"
        self.trim_ballast()
        self._migrate()
        self.store_id: str = self.all(select(state))[0].store_id
        self._revision = -1
        self._epoch = _shared_bytes(settings.data_dir / "epoch", 8)

    @contextmanager
    def read(self) -> Iterator[Connection]:
        with _explained(), self.engine.connect() as connection:
            yield connection

    def all(self, query: Select[*tuple[Any, ...]]) -> list[Record]:
        with self.read() as connection:
            return list(connection.execute(query))

    def first(self, query: Select[*tuple[Any, ...]], **parameters: object) -> Record | None:
        with self.read() as connection:
            return connection.execute(query, parameters).first()

    def page(self, query: Select[*tuple[Any, ...]], offset: int, limit: int) -> tuple[list[Record], int]:
        total = self.all(select(func.count()).select_from(query.order_by(None).subquery()))[0][0]
        return self.all(query.offset(offset).limit(limit)), total

    @contextmanager
    def write(self, *, invalidates: bool = False) -> Iterator[Connection]:
        """A transaction that runs alone among all workers. One that `invalidates` starts a new epoch."""
        with _explained(), self._writing, self.engine.begin() as connection:
            connection.execute(_ADVANCE if invalidates else _LOCK)
            yield connection
        if invalidates:
            self._epoch[:] = os.urandom(8)

    def epoch(self) -> bytes:
        """What was read from the catalogue holds for as long as this stays the same. It costs no system call."""
        return self._epoch[:]

    def catch_up(self) -> None:
        """Notices changes from other machines, and from a worker that died between its commit and the new epoch."""
        revision = self.all(select(state.c.revision))[0].revision
        if revision != self._revision:
            self._revision, self._epoch[:] = revision, os.urandom(8)

    def trim_ballast(self) -> None:
        """Sets space aside, and gives it up when the disk is full: even a deletion needs room for its journal."""
        free = shutil.disk_usage(self._ballast.parent).free
        with suppress(OSError):
            if free < MIB // 4:
                self._ballast.unlink()
            elif free > 4 * MIB and not self._ballast.exists():
                self._ballast.write_bytes(os.urandom(MIB))

    def close(self) -> None:
        self.engine.dispose()

    def _migrate(self) -> None:
        with _explained(), self.engine.begin() as connection:
            lock = "BEGIN IMMEDIATE" if self.engine.name == "sqlite" else "SELECT pg_advisory_xact_lock(7106669)"
            connection.exec_driver_sql(lock)
            versioned = inspect(connection).has_table("alembic_version")
            found = connection.scalar(text("SELECT version_num FROM alembic_version")) if versioned else None
            if found == FORMAT:
                return
            if found is not None and found > FORMAT:
                detail = f"The store has format {found}, and this version reads up to {FORMAT}. Upgrade glmengine."
                raise ServiceError("conflict", detail)
            from alembic import command, config  # Slow to import, and seldom needed.

            options = config.Config(attributes={"connection": connection})
            options.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
            command.upgrade(options, FORMAT)


def _shared_engine(url: URL) -> Engine:
    if url.get_backend_name() not in ("postgresql", "postgres"):
        raise ServiceError("unavailable", "database_url must begin with postgresql://.")
    # A replica that freezes or is cut off in a transaction must not keep the lock that every writer needs.
    options = f"-c idle_in_transaction_session_timeout=10s {url.query.get('options', '')}"
    return create_engine(
        url.set(drivername="postgresql+psycopg"),
        pool_pre_ping=True,
        connect_args={"connect_timeout": 10, "tcp_user_timeout": 30_000, "options": options},
    )


def _make_durable(connection: sqlite3.Connection, _: object) -> None:
    connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON")


def _shared_bytes(path: Path, size: int) -> mmap.mmap:
    with path.open("a+b", buffering=0) as file:
        if file.tell() < size:
            file.write(bytes(size))
        return mmap.mmap(file.fileno(), size)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (exc.DatabaseError, exc.TimeoutError) as error:
        cause = getattr(error, "orig", None)
        code = getattr(cause, "sqlite_errorname", None) or getattr(cause, "sqlstate", None)
        if code in ("SQLITE_FULL", "SQLITE_IOERR_SHMSIZE", "53100"):
            raise disk_full() from error
        if code in ("SQLITE_CORRUPT", "SQLITE_NOTADB"):
            raise ServiceError("damaged_file", "The catalogue is damaged. Restore it from a backup.") from error
        if isinstance(error, exc.OperationalError | exc.TimeoutError) or getattr(
            error, "connection_invalidated", False
        ):
            raise ServiceError("unavailable", "The catalogue cannot be reached. Try again shortly.") from error
        raise
