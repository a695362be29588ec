"""JSON tables: columns, rows or one row a line, inline or as a file."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from itertools import chain, repeat
from types import NoneType
from typing import Any

import msgspec
import pyarrow as pa

from glmengine.columns import Kind
from glmengine.errors import GlmError, quoted
from service.ingest.cells import BATCH_ROWS, Cells
from service.ingest.evidence import is_tidy, spell
from service.ingest.options import FileLimits

Json = bytes | msgspec.Raw
Columns = dict[str, list[Any]]

COLUMNS = msgspec.json.Decoder(Columns)
ROWS = msgspec.json.Decoder(list[dict[str, Any]])
ROW = msgspec.json.Decoder(dict[str, Any])
LABELLED = msgspec.json.Decoder(dict[str, dict[str, Any]])
FIELDS = msgspec.json.Decoder(dict[str, msgspec.Raw])
FAULTS = (msgspec.DecodeError, UnicodeError, RecursionError)
PLAIN_TYPES: dict[Kind, set[type]] = {
    "number": {float, int, NoneType},
    "boolean": {bool, NoneType},
    "text": {str, NoneType},
    "date": set(),
}
CACHED_ROWS = 512  # So many stay in the processor's cache while each column is taken from them.


def inline_columns(columns: Json | None, rows: Json | None, limits: FileLimits) -> Columns:
    """The lists of a request's `columns` or `rows`, checked to be of one length."""
    field, document = ("columns", columns) if columns else ("rows", rows)
    if not document or (columns and rows):
        raise GlmError("invalid_request", "Send exactly one of `dataset_id`, `columns` and `rows`.")
    _check_size(document, limits)
    try:
        table = _decode_columns(document) if columns else _transpose(ROWS.decode(document), limits)
    except FAULTS as error:
        example = '{"x": [1, 2]}' if columns else '[{"x": 1}, {"x": 2}]'
        raise GlmError("invalid_request", f"`{field}` must look like {example}: {error}.", field=field) from None
    return _rectangular(table, limits)


def file_columns(document: bytes, limits: FileLimits) -> Columns:
    """The lists of a JSON file: rows, columns, either under its name as in a request, or JSON Lines."""
    _check_size(document, limits)
    try:
        return _rectangular(_decode_file(document, limits), limits)
    except FAULTS as error:
        raise GlmError(
            "invalid_file",
            f'The file is not a JSON table: {error}. Send rows [{{"x": 1}}], columns {{"x": [1]}} or one row a line, '
            "with null, not NaN, for a missing value.",
        ) from None


def _decode_file(document: bytes, limits: FileLimits) -> Columns:
    if document.startswith(b"["):
        return _transpose(ROWS.decode(document), limits)
    try:
        fields = FIELDS.decode(document)
    except msgspec.DecodeError as error:
        if "trailing characters" not in str(error):
            raise
        return _transpose(ROW.decode_lines(document), limits)
    openings = {name: b"".join(bytes(memoryview(value)[:200]).split())[:2] for name, value in fields.items()}
    if len(fields) == 1:
        [(name, opening)] = openings.items()
        if opening == b"[{":
            return _transpose(ROWS.decode(fields[name]), limits)
        if name == "columns" and opening.startswith(b"{"):
            return _decode_columns(fields[name])
    if fields and all(opening.startswith(b"{") for opening in openings.values()):  # As pandas writes by default.
        by_label = LABELLED.decode(document)
        labels = dict.fromkeys(chain.from_iterable(by_label.values()))
        limits.check("document_cells", len(labels) * len(by_label), "cells in the table")
        return {name: [cells.get(label) for label in labels] for name, cells in by_label.items()}
    if any(opening.startswith(b"[") for opening in openings.values()):
        return _decode_columns(document)
    return _transpose([ROW.decode(document)], limits)


def _decode_columns(document: Json) -> Columns:
    columns, text = COLUMNS.decode(document), bytes(document)
    # The fast decoder keeps the last of two columns of one name. A bracket too many is the sign to look for that.
    if text.count(b"[") > len(columns):
        for name, uses in Counter(name for name, _ in json.loads(text, object_pairs_hook=list)).most_common(1):
            if uses > 1:
                raise GlmError("invalid_request", f"Two columns are named {quoted(name)}. Rename one.", column=name)
    return columns


def _check_size(document: Json, limits: FileLimits) -> None:
    limits.check("document_bytes", len(document), "bytes of JSON")
    if len(document) > limits.document_cells:
        text = bytes(document)
        limits.check("document_cells", text.count(b",") + text.count(b"[") + text.count(b"{"), "values in the JSON")


def _transpose(rows: list[dict[str, Any]], limits: FileLimits) -> Columns:
    names = dict.fromkeys(chain.from_iterable(rows))
    limits.check("columns", len(names), "columns")
    limits.check("document_cells", len(names) * len(rows), "cells in the table")
    if rows and not names:
        return {"": [None] * len(rows)}  # Rows with no values, which is all that a model with no inputs needs.
    columns: Columns = {name: [] for name in names}
    for start in range(0, len(rows), CACHED_ROWS):
        some = rows[start : start + CACHED_ROWS]
        for name, values in columns.items():
            values += map(dict.get, some, repeat(name))
    return columns


def _rectangular(columns: Columns, limits: FileLimits) -> Columns:
    first, n_rows = next(((name, len(values)) for name, values in columns.items()), ("", 0))
    for name, values in columns.items():
        if len(values) != n_rows:
            detail = f"Column {quoted(name)} has {len(values)} values, but {quoted(first)} has {n_rows}."
            raise GlmError("invalid_request", f"{detail} Write null for a missing value.", column=name)
    if not n_rows:
        raise GlmError("no_rows", "The table has no rows.")
    limits.check("rows", n_rows, "rows")
    return columns


def plain_columns(columns: Columns, kinds: Mapping[str, Kind]) -> Columns | None:
    """The model's columns, if they are named exactly and every value is already just what it would be read as."""
    for name, kind in kinds.items():
        values = columns.get(name)
        if values is None or not PLAIN_TYPES[kind].issuperset(map(type, values)):
            return None
        for value in values:
            if (type(value) is str and not is_tidy(value)) or (type(value) is int and abs(value) > 2**53):
                return None
    return {name: columns[name] for name in kinds} or None


def json_cells(columns: Columns) -> Cells:
    names, lists = list(columns), list(columns.values())
    types = [set(map(type, values)) - {NoneType} for values in lists]
    arrays: dict[int, pa.Array] = {}

    def batches(positions: list[int]) -> Iterator[list[pa.Array]]:
        for position in set(positions) - set(arrays):
            arrays[position] = _array(names[position], lists[position], types[position])
        for start in range(0, len(lists[0]), BATCH_ROWS):
            yield [arrays[position][start : start + BATCH_ROWS] for position in positions]

    # True numbers among text are spelt with a point, which must not be taken for anything else.
    return Cells(names, batches, "json", "decimal" if any(held > {float} for held in types) else "likely")


def _array(name: str, values: list[Any], types: set[type]) -> pa.Array:
    if types & {list, dict}:
        row = next(row for row, value in enumerate(values, 1) if isinstance(value, list | dict))
        detail = f"Column {quoted(name)} has a list or an object in row {row}."
        raise GlmError("invalid_value", f"{detail} A cell is a number, text, true, false or null.", name, row)
    if types in ({str}, {bool}):
        return pa.array(values, pa.string() if str in types else pa.bool_())
    if types <= {int, float}:
        try:
            return pa.array(values, pa.int64() if types == {int} else pa.float64())
        except (pa.ArrowInvalid, OverflowError):
            pass  # Integers too long for the type: as text they lose no digit.
    floats = iter(spell(pa.array([value for value in values if type(value) is float], pa.float64())).to_pylist())
    spelling: dict[type, Callable[[Any], str | None]] = {
        float: lambda _: next(floats),
        bool: lambda value: str(value).lower(),
        NoneType: lambda _: None,
    }
    return pa.array([spelling.get(type(value), str)(value) for value in values], pa.string())
