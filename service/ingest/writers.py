"""Tables as the bytes of a bulk reply."""

import io
from collections import deque
from collections.abc import Iterable
from contextlib import ExitStack
from typing import IO, Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from glmengine.numerics import all_finite
from service.ingest.cells import without
from service.threads import in_order

Format = Literal["arrow", "parquet", "csv"]

MEDIA_TYPES: dict[Format, str] = {
    "arrow": "application/vnd.apache.arrow.stream",
    "parquet": "application/vnd.apache.parquet",
    "csv": "text/csv; charset=utf-8",
}


class Pieces(io.RawIOBase):
    """A file in memory that stays in the pieces written to it, since one buffer would be copied each time it grew."""

    def __init__(self) -> None:
        self.pieces: deque[bytes] = deque()
        self.size = 0

    def writable(self) -> bool:
        return True

    def write(self, piece: Any) -> int:
        self.pieces.append(content := bytes(piece))
        self.size += len(content)
        return len(content)

    def tell(self) -> int:
        return self.size


def write_table(table: pa.Table, format: Format) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    write_tables([table], format, sink)
    return sink.getvalue()


def write_tables(tables: Iterable[pa.Table], format: Format, sink: pa.NativeFile | IO[bytes] | Pieces) -> None:
    """One file from tables of one schema. A number that is not finite becomes null, as in every reply."""
    clean = (pa.Table.from_arrays(list(map(_finite, table.columns)), table.column_names) for table in tables)
    if format == "csv":  # Spelling numbers is slow enough to share out.
        for text in in_order(lambda part: _as_csv(*part), enumerate(clean), lambda part: len(part[1])):
            sink.write(text)
        return
    with ExitStack() as stack:
        writer = None
        for table in clean:
            writer = writer or stack.enter_context(_writer(sink, table.schema, format))
            writer.write_table(table)


def _writer(sink: pa.NativeFile | IO[bytes] | Pieces, schema: pa.Schema, format: Format) -> Any:
    if format == "arrow":
        return pa.ipc.new_stream(sink, schema)
    # Predictions hardly repeat, so dictionaries, compression and small pages would only cost time.
    texts = [field.name for field in schema if not pa.types.is_floating(field.type)]
    options = {"compression": "none", "write_statistics": False, "write_batch_size": 2**14, "max_rows_per_page": 2**16}
    return pq.ParquetWriter(sink, schema, use_dictionary=texts, **options)


def _as_csv(place: int, table: pa.Table) -> pa.Buffer:
    names, sink = _inert(pa.array(table.column_names, pa.string())).to_pylist(), pa.BufferOutputStream()
    inert = pa.Table.from_arrays(list(map(_inert, table.columns)), names)
    pyarrow.csv.write_csv(inert, sink, pyarrow.csv.WriteOptions(include_header=not place))
    return sink.getvalue()


def _finite(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if not pa.types.is_floating(column.type):
        return column
    values = column.to_numpy()
    return column if all_finite(values) else without(column, ~np.isfinite(values))


def _inert(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """An apostrophe before text that a spreadsheet would run as a formula."""
    if isinstance(column, pa.ChunkedArray):
        return pa.chunked_array([_inert(chunk) for chunk in column.chunks], column.type)
    if pa.types.is_dictionary(column.type):
        return pa.DictionaryArray.from_arrays(column.indices, _inert(column.dictionary), ordered=column.type.ordered)
    if column.type in (pa.string(), pa.large_string()):
        return pc.replace_substring_regex(column, r"^(\s*[-=+@]|[\t\r])", r"'\1")
    return column
