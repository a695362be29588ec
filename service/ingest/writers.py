"""Tables as the bytes of a bulk reply."""

from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from service.ingest.cells import mask, without

Format = Literal["arrow", "parquet", "csv"]

MEDIA_TYPES: dict[Format, str] = {
    "arrow": "application/vnd.apache.arrow.stream",
    "parquet": "application/vnd.apache.parquet",
    "csv": "text/csv; charset=utf-8",
}


def write_table(table: pa.Table, format: Format) -> pa.Buffer:
    """A number that is not finite becomes null, as in every reply."""
    table = pa.Table.from_arrays([_finite(column) for column in table.columns], names=table.column_names)
    sink = pa.BufferOutputStream()
    if format == "arrow":
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
    elif format == "parquet":
        # Predictions hardly repeat, so dictionaries and compression would only cost time.
        texts = [field.name for field in table.schema if not pa.types.is_floating(field.type)]
        pq.write_table(table, sink, use_dictionary=texts, compression="none", write_statistics=False)
    else:
        names = _inert(pa.array(table.column_names, pa.string())).to_pylist()
        pyarrow.csv.write_csv(pa.Table.from_arrays([_inert(column) for column in table.columns], names=names), sink)
    return sink.getvalue()


def _finite(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if not pa.types.is_floating(column.type):
        return column
    return pa.chunked_array([without(chunk, ~mask(pc.is_finite(chunk))) for chunk in column.chunks], column.type)


def _inert(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """An apostrophe before text that a spreadsheet would run as a formula."""
    if isinstance(column, pa.ChunkedArray):
        return pa.chunked_array([_inert(chunk) for chunk in column.chunks], column.type)
    if pa.types.is_dictionary(column.type):
        return pa.DictionaryArray.from_arrays(column.indices, _inert(column.dictionary), ordered=column.type.ordered)
    if column.type in (pa.string(), pa.large_string()):
        return pc.replace_substring_regex(column, r"^(\s*[-=+@]|[\t\r])", r"'\1")
    return column
