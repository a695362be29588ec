"""Datasets: Parquet files under the hash of their tables, with the recent ones in memory."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
from sqlalchemy import ColumnElement, select, update

from glmengine import Table
from glmengine.errors import GlmError, quoted
from service.cache import Flights, Hot
from service.identity import TableHasher, dataset_id
from service.ingest import Reading
from service.store.catalogue import Catalogue, Record
from service.store.tables import datasets
from service.store.vault import Vault

ROW_GROUP = 2**17


class Datasets:
    def __init__(self, catalogue: Catalogue, vault: Vault, cache_bytes: int) -> None:
        self._catalogue, self._vault = catalogue, vault
        self._hot: Hot[Table] = Hot(cache_bytes)
        self._loads: Flights[Table] = Flights()

    def add(self, reading: Reading, check: Callable[[], None]) -> Record:
        """Stores a table unless it is there already. Sending it again repairs a damaged file."""
        with self._vault.spool() as path:
            if reading.in_memory:
                table = reading.table()
                id = dataset_id(table)
            else:
                hasher = TableHasher(reading.schema)
                self._write(path, reading.schema, _hashing(reading.batches(), hasher), check)
                id = hasher.dataset_id()
            notes = msgspec.to_builtins(reading.notes)
            row = self.find(id)
            if row is None or not self._vault.is_sound(datasets, row):
                if reading.in_memory:
                    self._write(path, reading.schema, table.to_batches(), check)
                values = {"n_rows": reading.n_rows, "columns": msgspec.to_builtins(reading.columns), "notes": notes}
                row = self._vault.add(datasets, {"id": id, **values}, path, ".parquet", damaged=row)
        self.renew(row)
        if reading.in_memory and self._hot.get(id) is None:
            self._remember(id, table)
        # Another spelling of the table may have needed a warning that the first did not.
        if new := [note for note in notes if note["warn"] and note not in row.notes]:
            with self._catalogue.write() as connection:
                connection.execute(update(datasets).where(datasets.c.id == id).values(notes=row.notes + new))
            return self.get(id)
        return row

    def renew(self, row: Record) -> None:
        self._vault.renew(datasets, row)

    def find(self, id: str) -> Record | None:
        return self._catalogue.first(select(datasets).where(datasets.c.id == id)) if id.isprintable() else None

    def get(self, id: str) -> Record:
        if row := self.find(id):
            return row
        raise GlmError("not_found", f"There is no dataset {quoted(id)}. Upload it to /v1/datasets.", field="dataset_id")

    def page(self, offset: int, limit: int) -> tuple[list[Record], int]:
        return self._catalogue.page(select(datasets).order_by(datasets.c.created_at.desc()), offset, limit)

    def table(self, row: Record, check: Callable[[], None]) -> Table:
        hot = self._hot.get(row.id)
        return hot if hot is not None else self._loads.share(row.id, lambda: self._load(row), check)[0]

    def remove(self, which: ColumnElement[bool]) -> None:
        for id in self._vault.remove(datasets, which):
            self._hot.discard(id)

    def delete(self, id: str) -> None:
        self.remove(datasets.c.id == self.get(id).id)

    def _load(self, row: Record) -> Table:
        with self._vault.open(datasets, row) as file:
            return self._remember(row.id, pq.ParquetFile(file).read().unify_dictionaries())

    def _remember(self, id: str, arrow: pa.Table) -> Table:
        table = Table.from_arrow(arrow)
        self._hot.put(id, table, 2 * arrow.get_total_buffer_size())  # The engine keeps its own form of a column.
        return table

    def _write(
        self, path: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch], check: Callable[[], None]
    ) -> None:
        coded = [field.name for field in schema if pa.types.is_dictionary(field.type)]
        with pq.ParquetWriter(path, schema, compression="none", use_dictionary=coded, write_statistics=False) as writer:
            for group in _row_groups(batches):
                check()
                self._vault.require_room(group.nbytes)
                writer.write_table(group.unify_dictionaries(), row_group_size=ROW_GROUP)


def memory_of(row: Record) -> int:
    """About how many bytes the dataset takes once it is loaded."""
    return int(max(row.size, 8 * row.n_rows * len(row.columns)))


def _hashing(batches: Iterable[pa.RecordBatch], hasher: TableHasher) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        hasher.update(batch)
        yield batch


def _row_groups(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Groups of ROW_GROUP rows, however the rows arrived, so that one table is always cut alike."""
    held: list[pa.RecordBatch] = []
    room = ROW_GROUP
    for batch in batches:
        while batch.num_rows >= room:
            yield pa.Table.from_batches([*held, batch.slice(0, room)])
            held, batch, room = [], batch.slice(room), ROW_GROUP
        held.append(batch)
        room -= batch.num_rows
    if room < ROW_GROUP:
        yield pa.Table.from_batches(held)
