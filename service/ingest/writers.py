"""Tables as the bytes of a bulk reply."""

from collections.abc import Iterable
from contextlib import ExitStack
from typing import IO, Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from service.ingest.cells import without

Format = Literal["arrow", "parquet", "csv"]

MEDIA_TYPES: dict[Format, str] = {
    "arrow": "application/vnd.apache.arrow.stream",
    "parquet": "application/vnd.apache.parquet",
    "csv": "text/csv; charset=utf-8",
}


def write_table(table: pa.Table, format: Format) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    write_tables([table], format, sink)
    return sink.getvalue()


def write_tables(tables: Iterable[pa.Table], format: Format, sink: pa.NativeFile | IO[bytes]) -> None:
    """One file from tables of one schema. A number that is not finite becomes null, as in every reply."""
    with ExitStack() as stack:
        writer = None
        for table in tables:
            names, columns = table.column_names, [_finite(column) for column in table.columns]
            if format == "csv":
                names, columns = _inert(pa.array(names, pa.string())).to_pylist(), list(map(_inert, columns))
            clean = pa.Table.from_arrays(columns, names=names)
            writer = writer or stack.enter_context(_writer(sink, clean.schema, format))
            writer.write_table(clean)


def _writer(sink: pa.NativeFile | IO[bytes], schema: pa.Schema, format: Format) -> Any:
    if format == "parquet":
        # Predictions hardly repeat, so dictionaries and compression would only cost time.
        texts = [field.name for field in schema if not pa.types.is_floating(field.type)]
        return pq.ParquetWriter(sink, schema, use_dictionary=texts, compression="none", write_statistics=False)
    return (pa.ipc.new_stream if format == "arrow" else pyarrow.csv.CSVWriter)(sink, schema)


def _finite(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if not pa.types.is_floating(column.type):
        return column
    return pa.chunked_array(
        [without(chunk, ~np.isfinite(chunk.to_numpy(zero_copy_only=False))) for chunk in column.chunks], column.type
    )


def _inert(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """An apostrophe before text that a spreadsheet would run as a formula."""
    if isinstance(column, pa.ChunkedArray):
        return pa.chunked_array([_inert(chunk) for chunk in column.chunks], column.type)
    if pa.types.is_dictionary(column.type):
        return pa.DictionaryArray.from_arrays(column.indices, _inert(column.dictionary), ordered=column.type.ordered)
    if column.type in (pa.string(), pa.large_string()):
        return pc.replace_substring_regex(column, r"^(\s*[-=+@]|[\t\r])", r"'\1")
    return column
