"""Parquet and Arrow files, whose columns come with types."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from glmengine.errors import GlmError, quoted
from glmengine.numerics import all_finite
from service.ingest.cells import Cells, batch_rows, gathered, without
from service.ingest.dates import TIMESTAMP
from service.ingest.evidence import TEXT, recode
from service.ingest.ipc import check_sizes
from service.ingest.options import FileLimits, Note
from service.ingest.source import Source

TYPED_ROWS = 2**18  # Typed cells are less work than text, so their batches are longer.
TICKS_IN_A_DAY = {"D": 1} | {unit: 86_400 * 1000**power for power, unit in enumerate(["s", "ms", "us", "ns"])}
FIRST_DAY, LAST_DAY = -719_162, 2_932_896  # The years 1 to 9999.


def parquet_cells(source: Source, limits: FileLimits) -> Cells:
    with _readable("Parquet"):
        file = pq.ParquetFile(source.open_arrow())
        metadata, schema = file.metadata, file.schema_arrow
        limits.check("columns", metadata.num_columns, "columns")
        groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
        n_rows = max(metadata.num_rows, sum(group.num_rows for group in groups))
        limits.check("rows", n_rows, "rows")
        size = max(sum(group.total_byte_size for group in groups), n_rows * metadata.num_columns)
        limits.check_unpacked(size, source.size)

    def batches() -> Iterator[pa.RecordBatch]:
        # As dictionaries, so that a long word that repeats is never copied out for each row.
        every = range(metadata.num_columns)
        file = pq.ParquetFile(source.open_arrow(), read_dictionary=every, pre_buffer=False, buffer_size=2**16)
        for group in range(len(groups)):
            yield from file.iter_batches(batch_rows(len(schema), TYPED_ROWS), [group])

    return _cells("Parquet", schema, batches, 8 * n_rows * len(schema))


def arrow_cells(source: Source, limits: FileLimits) -> Cells:
    is_file = source.read(6) == b"ARROW1"

    def batches() -> Iterator[pa.RecordBatch]:
        if is_file:
            file = pa.ipc.open_file(source.open_arrow())
            yield from map(file.get_batch, range(file.num_record_batches))
        else:
            yield from pa.ipc.open_stream(source.open_arrow())

    with _readable("Arrow"):
        schema = (pa.ipc.open_file if is_file else pa.ipc.open_stream)(source.open_arrow()).schema
        limits.check("columns", len(schema), "columns")
        check_sizes(source, is_file, len(schema), limits)
    return replace(_cells("Arrow", schema, batches, source.size), pinned_bytes=source.size)


@contextmanager
def _readable(format: str) -> Iterator[None]:
    try:
        yield
    except GlmError:
        raise
    except (pa.ArrowException, OSError, ValueError, EOFError) as error:
        detail = f"The {format} file is damaged or cut short ({quoted(error, 200)})."
        raise GlmError("invalid_file", f"{detail} With curl, send it by --data-binary.") from None


def _cells(format: str, schema: pa.Schema, read: Callable[[], Iterator[pa.RecordBatch]], size: int) -> Cells:
    with _readable(format):
        names, types = schema.names, schema.types
    # pandas saves its row labels under such names; they would pass for a predictor.
    usable = [at for at, type in enumerate(types) if _is_usable(type) and not names[at].startswith("__index_level_")]
    notes = [
        Note(
            "column_left_out",
            f"Column {quoted(name)} holds {quoted(type)}, which no model can use, so it was left out.",
        )
        for name, type in zip(names, types, strict=True)
        if not _is_usable(type)
    ]
    if not usable:
        raise GlmError("invalid_file", f"The {format} file has no column of numbers, text, booleans or dates.")

    def batches(positions: list[int]) -> Iterator[list[pa.Array]]:
        step, chosen = batch_rows(len(schema), TYPED_ROWS), [usable[position] for position in positions]
        with _readable(format):
            parts = (part for batch in read() for part in _checked_parts(batch.select(chosen), step))
            for batch in gathered(parts, step):
                yield [_simplify(names[at], column) for at, column in zip(chosen, batch.columns, strict=True)]

    return Cells([names[position] for position in usable], batches, "typed", notes=notes, size=size)


def _checked_parts(batch: pa.RecordBatch, most_rows: int) -> Iterator[pa.RecordBatch]:
    batch.validate()
    for start in range(0, batch.num_rows, most_rows):
        yield pa.RecordBatch.from_arrays(list(map(_checked, batch.slice(start, most_rows).columns)), batch.schema.names)


def _checked(column: pa.Array) -> pa.Array:
    """A sound column that Arrow can join to others. A dictionary must then be of text, with no null and wide codes."""
    if not pa.types.is_dictionary(column.type):
        column.validate(full=True)
        return column
    codes, values = _checked(column.indices).cast(pa.int32()), _checked(column.dictionary)
    if not _is_text(values.type):
        return values.take(codes)
    text = pa.DictionaryArray.from_arrays(codes, values.cast(pa.string()), safe=True)
    return recode(text, text.dictionary) if values.null_count else text


def _is_text(type: pa.DataType) -> bool:
    return type in (pa.string(), pa.large_string(), pa.string_view())


def _is_usable(type: pa.DataType) -> bool:
    kinds = pa.types
    if kinds.is_dictionary(type):
        return not kinds.is_dictionary(type.value_type) and _is_usable(type.value_type)
    tests = (kinds.is_integer, kinds.is_floating, kinds.is_decimal, kinds.is_boolean, kinds.is_null, _is_text)
    return any(test(type) for test in (*tests, kinds.is_date, kinds.is_timestamp, kinds.is_time))


def _simplify(name: str, column: pa.Array) -> pa.Array:
    """The column as float64, int64, bool, timestamp or dictionary-encoded text."""
    type, kinds = column.type, pa.types
    if kinds.is_dictionary(type):
        if len(column.dictionary) <= len(column):
            return column
        used = column.indices.dictionary_encode()  # One long dictionary may serve many batches.
        return pa.DictionaryArray.from_arrays(used.indices, column.dictionary.take(used.dictionary), safe=False)
    if _is_text(type) or kinds.is_time(type):
        return (column if _is_text(type) else column.cast(pa.string())).dictionary_encode().cast(TEXT)
    if kinds.is_date(type) or kinds.is_timestamp(type):
        return _timestamps(name, column)
    if kinds.is_decimal(type) or type == pa.uint64():
        return column.cast(pa.string())  # Read as digits, so that a long id is not rounded.
    if kinds.is_integer(type):
        return column.cast(pa.int64())
    if kinds.is_boolean(type):
        return column
    values = column.cast(pa.float64())
    plain = values.to_numpy(zero_copy_only=False)
    return values if all_finite(plain) else without(values, np.isnan(plain))


def _timestamps(name: str, column: pa.Array) -> pa.Array:
    unit = getattr(column.type, "unit", "D" if column.type == pa.date32() else "ms")
    ticks = column.view(pa.int32() if unit == "D" else pa.int64())
    per_day = TICKS_IN_A_DAY[unit]
    ends = [end // per_day for end in pc.min_max(ticks).as_py().values() if end is not None]
    if any(not FIRST_DAY <= end <= LAST_DAY for end in ends):
        raise GlmError("invalid_value", f"Column {quoted(name)} has a date outside the years 1 to 9999.", name)
    return (column if unit == "D" else ticks.view(pa.timestamp(unit))).cast(TIMESTAMP, safe=False)
