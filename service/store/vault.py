"""Keeps files and catalogue rows in step, through crashes, full disks and damage.

A file is written whole before its row is committed, and removed after its row is. So a crash can leave only a file
without a row. Each name ends with the worker that wrote it, which tells `sweep` when such a file is abandoned.
"""

import shutil
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count
from pathlib import Path
from time import time
from typing import Any

import pyarrow as pa
from sqlalchemy import ColumnElement, Connection, Table, delete, func, insert, select, union_all, update

from glmengine.errors import GlmError
from service.problems import ServiceError, disk_full
from service.settings import MIB, Settings
from service.store.catalogue import Catalogue, Record
from service.store.files import Files, reaching
from service.store.lease import Lease, require_alive
from service.store.tables import BY_ID, FILE_HOLDERS, datasets, models
from service.threads import meanwhile

CURES = {"datasets": "Upload it again", "models": "Fit or import it again", "jobs": "Submit it again"}
_INSERT = {table: insert(table).returning(table) for table in (datasets, models)}
_HELD = union_all(*(select(table.c.file, table.c.size) for table in FILE_HOLDERS)).subquery()


class Vault:
    def __init__(self, settings: Settings, catalogue: Catalogue, files: Files, lease: Lease) -> None:
        self.files, self._settings, self._catalogue, self._lease = files, settings, catalogue, lease
        self._spool = self.scratch = settings.data_dir / "spool"
        self._spool.mkdir(mode=0o700, exist_ok=True)
        self._serial = count()
        self._unfinished: set[str] = set()

    @contextmanager
    def spool(self) -> Iterator[Path]:
        """A path for a temporary file."""
        with self._reserved_name("spool") as name:
            try:
                yield self._spool / name
            finally:
                (self._spool / name).unlink(missing_ok=True)

    @contextmanager
    def commit(
        self, stem: str, source: Path, *, invalidates: bool = False
    ) -> Iterator[tuple[Connection, dict[str, Any]]]:
        """Stores a spooled file, and opens the transaction that must record it with the columns given."""
        self.require_room()
        with self._reserved_name(stem) as name:
            try:
                with pa.OSFile(str(source)) as file:
                    size = file.size()
                    checksum = meanwhile(partial(_checksum, file), is_long=size > 4 * MIB)
                    self.files.put(name, source)
                    columns = {"file": name, "size": size, "checksum": checksum()}
                with self._catalogue.write(invalidates=invalidates) as connection:
                    require_alive(connection, _writer(name))
                    self._require_quota(connection, columns["size"])
                    yield connection, columns
            except Exception:
                with suppress(ServiceError, OSError):  # What cannot be settled now is left to `sweep`.
                    if not self._is_recorded(name):
                        self.files.delete(name)
                raise

    def add(self, table: Table, values: dict[str, Any], source: Path, suffix: str, damaged: Record | None) -> Record:
        """Records content under its hash, unless it is there. The file takes the place of a `damaged` row's."""
        now = time()
        with self.commit(values["id"] + suffix, source, invalidates=damaged is not None) as (connection, file):
            row = connection.execute(BY_ID[table], {"id": values["id"]}).first()
            spare = file["file"] if row else None
            if row is None:
                row = connection.execute(_INSERT[table], {"created_at": now, "renewed_at": now, **values, **file}).one()
            elif damaged and damaged.file == row.file:
                spare = row.file
                row = connection.execute(
                    update(table).where(table.c.id == row.id).values(renewed_at=now, **file).returning(table)
                ).one()
        if spare:
            self.files.delete(spare)
        return row

    def renew(self, table: Table, row: Record) -> None:
        """Restarts the age of something that was just asked for again, so that retention does not take it next."""
        days = self._settings.retention_days
        if days and time() - row.renewed_at > days * 86_400 / 100:
            with self._catalogue.write() as connection:
                if not connection.execute(update(table).where(table.c.id == row.id).values(renewed_at=time())).rowcount:
                    raise ServiceError("unavailable", f"{row.id} expired just as it was asked for. Send it again.")

    def remove(
        self, table: Table, which: ColumnElement[bool], allow: Callable[[Connection], None] | None = None
    ) -> list[str]:
        """Deletes rows and their files, and gives their ids. `allow` may raise to prevent it."""
        self._catalogue.trim_ballast()
        with self._catalogue.write(invalidates=table in (datasets, models)) as connection:
            if allow:
                allow(connection)
            rows = connection.execute(delete(table).where(which).returning(table.c.id, table.c.file)).all()
        for row in rows:
            if row.file:
                self.files.delete(row.file)
        self._catalogue.trim_ballast()
        return [row.id for row in rows]

    @contextmanager
    def open(self, table: Table, row: Record) -> Iterator[pa.NativeFile]:
        """The row's file, once it has been checked against its checksum."""
        with self._unchecked(table, row) as file:
            if _checksum(file) != row.checksum:
                raise self.loss(table, row)
            file.seek(0)
            yield file

    def read(self, table: Table, row: Record) -> bytes:
        with self._unchecked(table, row) as file:
            content = bytes(file.read())
        if zlib.crc32(content) != row.checksum:
            raise self.loss(table, row)
        return content

    def loss(self, table: Table, row: Record) -> Exception:
        """Why the row's file could not be read."""
        kind = table.name.removesuffix("s")
        if not self._is_recorded(row.file):
            return GlmError("not_found", f"The {kind} {row.id} has just been deleted.")
        return ServiceError("damaged_file", f"The file of {kind} {row.id} is damaged or gone. {CURES[table.name]}.")

    def is_sound(self, table: Table, row: Record) -> bool:
        with suppress(ServiceError, GlmError), self.open(table, row):
            return True
        return False

    def free_bytes(self) -> int:
        return shutil.disk_usage(self._spool).free

    def require_room(self, size: int = 0) -> None:
        if self.free_bytes() - size < self._settings.min_free_bytes:
            raise disk_full()

    def used_bytes(self) -> int:
        with self._catalogue.read() as connection:
            return _used(connection)

    def largest(self, count: int) -> list[Record]:
        with self._catalogue.read() as connection:
            return _largest(connection, count)

    def sweep(self) -> None:
        """Removes the files that crashes left behind."""
        # In this order: a file that was finished before one look has its row by the next.
        spooled, stored = [path.name for path in self._spool.iterdir()], self.files.names()
        unfinished = set(self._unfinished)
        others = self._lease.living() - {self._lease.worker}
        needed = unfinished | {row.file for row in self._catalogue.all(select(_HELD.c.file))}

        def abandoned(name: str) -> bool:
            # Files of another catalogue are never touched, so a mistaken database_url destroys nothing.
            ours = _writer(name).startswith(self._catalogue.store_id)
            return ours and name not in needed and _writer(name) not in others

        for name in filter(abandoned, spooled):
            (self._spool / name).unlink(missing_ok=True)
        for name in filter(abandoned, stored):
            self.files.delete(name)

    @contextmanager
    def _unchecked(self, table: Table, row: Record) -> Iterator[pa.NativeFile]:
        try:
            with reaching(), self.files.filesystem.open_input_file(self.files.path(row.file)) as file:
                if file.size() != row.size:
                    raise self.loss(table, row)
                yield file
        except FileNotFoundError:
            raise self.loss(table, row) from None

    @contextmanager
    def _reserved_name(self, stem: str) -> Iterator[str]:
        name = f"{stem}-{next(self._serial)}-{self._lease.worker}"
        self._unfinished.add(name)
        try:
            yield name
        finally:
            self._unfinished.discard(name)

    def _is_recorded(self, name: str) -> bool:
        return self._catalogue.first(select(_HELD.c.file).where(_HELD.c.file == name)) is not None

    def _require_quota(self, connection: Connection, size: int) -> None:
        quota = self._settings.quota_bytes
        if quota is not None and (used := _used(connection)) + size > quota:
            largest = ", ".join(f"{row.id} ({row.size:,} bytes)" for row in _largest(connection, 3))
            cure = f"Delete what you no longer need (the largest: {largest}), or raise" if used else "Raise"
            detail = f"The store holds {used:,} of its {quota:,} bytes, and this needs {size:,}. {cure} quota_bytes."
            raise ServiceError("quota_exceeded", detail)


def _writer(name: str) -> str:
    return name.rpartition("-")[2]


def _checksum(file: pa.NativeFile) -> int:
    checksum = 0
    while piece := file.read_buffer(4 * MIB):
        checksum = zlib.crc32(piece, checksum)
    return checksum


def _used(connection: Connection) -> int:
    return int(connection.scalar(select(func.sum(_HELD.c.size))) or 0)


def _largest(connection: Connection, count: int) -> list[Record]:
    held = union_all(*(select(table.c.id, table.c.size) for table in FILE_HOLDERS)).subquery()
    return list(connection.execute(select(held).order_by(held.c.size.desc()).limit(count)))
