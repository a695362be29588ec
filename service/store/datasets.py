"""Datasets: Parquet files under the hash of their tables, with the recent ones in memory.

One that is too large for memory is streamed, and so is a registered one, whose files are not the store's.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from time import time

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
from sqlalchemy import ColumnElement, bindparam, insert, select, update

from glmengine import Runtime, Table
from glmengine.errors import GlmError, quoted
from glmengine.parquet import File, FileChanged, FileDamaged, parquet_table, read_parquet
from service.cache import Flights, Hot
from service.identity import TableHasher, dataset_id
from service.ingest import Reading
from service.problems import ServiceError
from service.settings import MIB, Settings
from service.store.catalogue import Catalogue, Record
from service.store.sources import Source, find_source, survey
from service.store.tables import BY_ID, datasets
from service.store.vault import Vault

ROW_GROUP = 2**17
GROUP_CELLS = 2**23  # A wide table gets shorter row groups.
STREAM_MEMORY = 256 * MIB
"""What a pass over a streamed table holds: row groups being decoded, and the blocks that are kept in memory."""

_OF_LENGTH = select(datasets.c.id).where(datasets.c.n_rows == bindparam("n_rows")).limit(1)


class Datasets:
    def __init__(self, catalogue: Catalogue, vault: Vault, settings: Settings) -> None:
        self._catalogue, self._vault, self._settings = catalogue, vault, settings
        self._hot: Hot[Table] = Hot(settings.table_cache_bytes // settings.workers)
        self._loads: Flights[Table] = Flights()

    def add(self, reading: Reading, check: Callable[[], None]) -> Record:
        """Stores a table unless it is there already. Sending it again repairs a damaged file."""
        table = reading.table() if reading.in_memory else None
        notes = msgspec.to_builtins(reading.notes)
        with self._vault.spool() as path:
            # Hashing first may spare the writing. A table that is surely new is quicker hashed as it is written.
            hash_first = table is not None and not self._is_long_and_new(reading)
            id = dataset_id(table) if hash_first else self._write_and_hash(path, reading, check)
            row = self.find(id)
            if row is None or not self._vault.is_sound(datasets, row):
                if hash_first:
                    self._write(path, reading, check)
                values = {"n_rows": reading.n_rows, "columns": msgspec.to_builtins(reading.columns), "notes": notes}
                row = self._vault.add(datasets, {"id": id, **values}, path, ".parquet", damaged=row)
        self.renew(row)
        if table is not None and not self.is_streamed(row) and self._hot.get(id) is None:
            self._remember(id, table, reading.pinned_bytes)
        # Another spelling of the table may have needed a warning that the first did not.
        if new := [note for note in notes if note["warn"] and note not in row.notes]:
            with self._catalogue.write() as connection:
                connection.execute(update(datasets).where(datasets.c.id == id).values(notes=row.notes + new))
            return self.get(id)
        return row

    @contextmanager
    def borrowed(self, reading: Reading, check: Callable[[], None]) -> Iterator[Table]:
        """A table for the `with` block only, which is not stored."""
        if reading.in_memory:
            yield Table.from_arrow(reading.table())
            return
        with self._vault.spool() as path:
            self._write(path, reading, check)
            yield read_parquet(path)

    def register(self, location: str, runtime: Runtime) -> Record:
        """Records files that stay where they are. The same files give the same id, until one of them changes."""
        source = find_source(location, self._settings)
        if row := self.find(source.id):
            self.renew(row)
            return row
        table, limits = parquet_table(source.filesystem, source.files), self._settings.file_limits
        limits.check("rows", table.n_rows, "rows")
        limits.check("columns", len(table.kinds), "columns")
        columns, now = msgspec.to_builtins(survey(table, runtime)), time()
        values = {"location": source.location, "n_rows": table.n_rows, "columns": columns, "notes": [], "size": 0}
        with self._catalogue.write() as connection:
            if not connection.scalar(select(datasets.c.id).where(datasets.c.id == source.id)):
                connection.execute(insert(datasets).values(id=source.id, created_at=now, renewed_at=now, **values))
        return self.get(source.id)

    def unchanged_source(self, row: Record) -> Source:
        """A registered dataset's files, if they are all as they were."""
        try:
            source = find_source(row.location, self._settings)
        except GlmError:
            raise FileChanged("No files are left there.") from None
        if source.id != row.id:
            raise FileChanged("A file was added, removed or written to.")
        return source

    def explain(self, row: Record, error: FileChanged | FileDamaged) -> Exception:
        """What it means that a streamed dataset could not be read."""
        if not row.location:
            return self._vault.loss(datasets, row)
        detail = f"The files of dataset {row.id} are not as they were when it was registered. {error}"
        return ServiceError("conflict", f"{detail} Register {quoted(row.location, 300)} again, for a new id.")

    def is_streamed(self, row: Record) -> bool:
        return bool(row.location) or _size_in_memory(row) > self._settings.file_limits.memory_bytes

    def memory_of(self, row: Record) -> int:
        """About how many bytes it takes to work on the dataset."""
        return min(_size_in_memory(row), STREAM_MEMORY) if self.is_streamed(row) else _size_in_memory(row)

    def renew(self, row: Record) -> None:
        self._vault.renew(datasets, row)

    def find(self, id: str) -> Record | None:
        return self._catalogue.first(BY_ID[datasets], id=id) if id.isprintable() else None

    def get(self, id: str) -> Record:
        if row := self.find(id):
            return row
        raise GlmError("not_found", f"There is no dataset {quoted(id)}. Upload it to /v1/datasets.", field="dataset_id")

    def page(self, offset: int, limit: int) -> tuple[list[Record], int]:
        return self._catalogue.page(select(datasets).order_by(datasets.c.created_at.desc()), offset, limit)

    def table(self, row: Record, check: Callable[[], None]) -> Table:
        if row.location:
            source = self.unchanged_source(row)
            return parquet_table(source.filesystem, source.files)
        if self.is_streamed(row):
            return self._stream(row)
        hot = self._hot.get(row.id)
        return hot if hot is not None else self._loads.share(row.id, lambda: self._load(row), check)[0]

    def remove(self, which: ColumnElement[bool]) -> None:
        for id in self._vault.remove(datasets, which):
            self._hot.discard(id)

    def delete(self, id: str) -> None:
        self.remove(datasets.c.id == self.get(id).id)

    def _stream(self, row: Record) -> Table:
        """Each page is checked against its own checksum as it is read, and the footer against the catalogue."""
        files = self._vault.files
        table = parquet_table(files.filesystem, [File(files.path(row.file))])
        if (table.n_rows, table.kinds) != (row.n_rows, {column["name"]: column["type"] for column in row.columns}):
            raise self._vault.loss(datasets, row)
        return table

    def _load(self, row: Record) -> Table:
        with self._vault.open(datasets, row) as file:
            return self._remember(row.id, pq.ParquetFile(file).read().unify_dictionaries())

    def _remember(self, id: str, arrow: pa.Table, pinned_bytes: int = 0) -> Table:
        table, size = Table.from_arrow(arrow), arrow.get_total_buffer_size()
        self._hot.put(id, table, size + max(size, pinned_bytes))  # The engine may keep its own form of a column.
        return table

    def _is_long_and_new(self, reading: Reading) -> bool:
        return reading.n_rows > ROW_GROUP and not self._catalogue.first(_OF_LENGTH, n_rows=reading.n_rows)

    def _write_and_hash(self, path: Path, reading: Reading, check: Callable[[], None]) -> str:
        hasher = TableHasher(reading.schema)
        self._write(path, reading, check, hasher)
        return hasher.dataset_id()

    def _write(
        self, path: Path, reading: Reading, check: Callable[[], None], hasher: TableHasher | None = None
    ) -> None:
        schema = reading.schema
        coded = [field.name for field in schema if pa.types.is_dictionary(field.type)]
        options = {
            "compression": "none",
            "write_statistics": False,
            "write_page_checksum": True,
            "write_batch_size": 2**14,
        }
        with (
            pa.OSFile(str(path), "wb") as file,
            pq.ParquetWriter(file, schema, use_dictionary=coded, **options) as writer,
        ):
            for group in _row_groups(reading.batches(), min(ROW_GROUP, max(1024, GROUP_CELLS // len(schema)))):
                check()
                self._vault.require_room(group.nbytes)
                if hasher:
                    hasher.update(group)
                writer.write_table(group.unify_dictionaries(), row_group_size=ROW_GROUP)


def _size_in_memory(row: Record) -> int:
    return int(max(row.size, 8 * row.n_rows * len(row.columns)))


def _row_groups(batches: Iterable[pa.RecordBatch], size: int) -> Iterator[pa.Table]:
    """Groups of `size` rows, however the rows arrived, so that one table is always cut alike."""
    held: list[pa.RecordBatch] = []
    room = size
    for batch in batches:
        while batch.num_rows >= room:
            yield pa.Table.from_batches([*held, batch.slice(0, room)])
            held, batch, room = [], batch.slice(room), size
        held.append(batch)
        room -= batch.num_rows
    if room < size:
        yield pa.Table.from_batches(held)
