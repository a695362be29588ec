"""One table in every format has one id; new rows are read by a model's kinds; replies are written; limits hold."""

import csv
import datetime as dt
import decimal
import gzip
import io
import json
import zipfile

import msgspec
import openpyxl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from glmengine.errors import GlmError
from service.identity import TableHasher, dataset_id, model_id
from service.ingest import FileLimits, ReadOptions, read_file, read_inline, read_new_rows, write_table

COLUMNS = {
    "count": [2, None, 0, 7],
    "size": [0.1, 2.0, 0.0, None],
    "zip": ["00501", "1234", None, "00501"],
    "town": ["Zürich", "Bern", "Bern", None],
    "member": [True, None, False, True],
    "joined": [dt.date(2024, 1, 2), None, dt.date(1999, 12, 31), dt.date(2024, 1, 2)],
    "seen": [dt.datetime(2024, 1, 2, 3, 4, 5), dt.datetime(2024, 1, 3), None, None],
    "unused": [None] * 4,
}
TABLE = pa.table(COLUMNS)


def as_csv(table):
    sink = io.BytesIO()
    pyarrow.csv.write_csv(table, sink)
    return sink.getvalue()


def as_parquet(table, **options):
    sink = io.BytesIO()
    pq.write_table(table, sink, **options)
    return sink.getvalue()


def as_arrow(table, new=pa.ipc.new_stream, rows=None, **options):
    sink = io.BytesIO()
    with new(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, rows)
    return sink.getvalue()


def as_xlsx(merge=None, **sheets):
    book, sink = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        if merge:
            sheet.merge_cells(merge)
    book.save(sink)
    return sink.getvalue()


def grid(table):
    return [table.column_names, *(list(row.values()) for row in table.to_pylist())]


def values(content, **options):
    return read_file(content, ReadOptions(**options)).table().to_pydict()


def refusal(call, *arguments, **keywords):
    with pytest.raises(GlmError) as caught:
        call(*arguments, **keywords)
    return caught.value


encode = msgspec.json.encode
OTHER_TYPES = pa.table(
    {
        **COLUMNS,
        "count": pa.array([decimal.Decimal("2.00"), None, 0, 7], pa.decimal128(5, 2)),
        "size": [0.1, 2.0, -0.0, float("nan")],
        "zip": pa.array(COLUMNS["zip"], pa.large_string()),
        "town": pa.DictionaryArray.from_arrays(
            pa.array([2, 0, 3, None], pa.int8()), ["Bern", "unused", "Zürich", " Bern "]
        ),
        "joined": TABLE["joined"].cast(pa.timestamp("ns", "UTC")),
    }
)
WRITERS = {
    "csv": as_csv,
    "parquet": as_parquet,
    "small row groups": lambda table: as_parquet(table, row_group_size=1),
    "arrow stream": as_arrow,
    "packed arrow stream": lambda table: as_arrow(table, rows=1, compression="zstd"),
    "feather": lambda table: as_arrow(table, pa.ipc.new_file, compression="lz4"),
    "xlsx": lambda table: as_xlsx(data=grid(table)),
    "json columns": lambda table: encode(table.to_pydict()),
    "json rows": lambda table: b"\n " + encode(table.to_pylist()),
    "json as in a request": lambda table: encode({"columns": table.to_pydict()}),
    "json under a name": lambda table: encode({"data": table.to_pylist()}).decode().encode("utf-16"),
    "json by row label": lambda table: encode(
        {name: dict(enumerate(cells)) for name, cells in table.to_pydict().items()}
    ),
    "json lines": lambda table: b"\r\n".join(map(encode, table.to_pylist())),
}


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("format", WRITERS)
def test_every_format_gives_one_table_and_one_id(format, pack):
    reading = read_file(pack(WRITERS[format](TABLE)))
    assert reading.table().to_pydict() == COLUMNS
    assert " ".join(column.type for column in reading.columns) == "number number text text boolean date date number"
    assert [column.n_missing for column in reading.columns] == [1, 1, 1, 1, 1, 1, 2, 4]
    assert dataset_id(reading.table()) == dataset_id(read_inline(encode(COLUMNS), None).table())


@pytest.mark.parametrize("write", [as_parquet, as_arrow])
def test_the_types_that_a_writer_chose_do_not_change_the_id(write):
    assert dataset_id(read_file(write(OTHER_TYPES)).table()) == dataset_id(read_file(as_csv(TABLE)).table())


@pytest.mark.parametrize("format", [name for name in WRITERS if name != "xlsx"])
def test_long_ids_stay_apart(format):
    table = pa.table({"id": [2**53 + 1, 2**53, None], "huge": pa.array([2**64 - 1, 2**64 - 2, 1], pa.uint64())})
    assert values(WRITERS[format](table)) == {
        "id": [2**53 + 1, 2**53, None],
        "huge": [str(2**64 - 1), str(2**64 - 2), "1"],
    }


def test_tables_that_differ_have_different_ids():
    tables = [
        {"x": ["ab", "c"]},
        {"x": ["a", "bc"]},
        {"x": ["abc", ""]},
        {"x": ["abc", None]},
        {"x": [0, 1]},
        {"x": [1, 0]},
        {"x": [None, 1]},
        {"y": [0, 1]},
        {"x": [False, True]},
        {"x": [None, True]},
        {"x": [0, 1], "y": [2, 3]},
        {"y": [2, 3], "x": [0, 1]},
    ]
    assert len({dataset_id(read_inline(encode(table), None).table()) for table in tables}) == len(tables)
    assert (
        len({model_id(*parts) for parts in [("a", b"{}", 1), ("b", b"{}", 1), ("a", b"[]", 1), ("a", b"{}", 2)]}) == 4
    )


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 3), min_size=1, max_size=30), st.integers(1, 9))
def test_the_id_does_not_depend_on_batches(rows, batch_rows):
    table = read_file(as_parquet(TABLE.take(rows))).table()
    hasher = TableHasher(table.schema)
    for batch in table.to_batches(batch_rows):
        hasher.update(pa.table(batch))
    assert hasher.dataset_id() == dataset_id(table)


def stream_of(*columns):
    sink = io.BytesIO()
    with pa.ipc.new_stream(sink, pa.schema({"g": columns[0].type})) as writer:
        for column in columns:
            writer.write(pa.record_batch({"g": column}))
    return sink.getvalue()


@pytest.mark.parametrize("words", [[[f"{start}{n}" for n in range(100)] for start in "ab"], [["a", None], [None, "b"]]])
def test_each_arrow_batch_may_have_its_own_dictionary(words):
    columns = [pa.DictionaryArray.from_arrays(pa.array(range(len(own)), pa.int8()), own) for own in words]
    assert read_file(stream_of(*columns)).table()["g"].to_pylist() == words[0] + words[1]


@pytest.mark.parametrize("type", [pa.float16(), pa.float64(), pa.int8(), pa.decimal32(5, 0)])
def test_dictionaries_of_numbers_keep_their_values(type):
    dictionaries = [pa.array(own, pa.float64()).cast(type) for own in ([1, 2], [None, 4])]
    columns = [pa.DictionaryArray.from_arrays([0, 1], dictionary) for dictionary in dictionaries]
    assert read_file(stream_of(*columns)).table()["g"].to_pylist() == [1, 2, None, 4]


@pytest.mark.parametrize(("code", "word"), [(1, b"a"), (-1, b"a"), (2**32, b"a"), (0, b"\xff")])
def test_an_unsound_arrow_dictionary_is_refused(code, word):
    column = pa.DictionaryArray.from_arrays(pa.array([0, code]), pa.array([word]).view(pa.string()), safe=False)
    with pytest.raises(GlmError, match="damaged"):
        read_file(stream_of(column))


def test_in_json_only_null_is_missing():
    rows = b'[{"a": "NA", "b": 1}, {"a": "", "b": "NaN"}, {"b": 2.0}]'
    assert read_inline(None, rows).table().to_pydict() == {"a": ["NA", "", None], "b": ["1", "NaN", "2"]}


def test_quoted_numbers_are_numbers_and_say_so():
    reading = read_inline(b'{"a": ["1", "2"], "b": [1, 2]}', None)
    assert reading.table().to_pydict() == {"a": [1, 2], "b": [1, 2]}
    assert [(note.code, note.column) for note in reading.notes] == [("quoted_numbers", "a")]


def test_a_long_line_of_json_keeps_its_accents():
    for shift in ("", "x"):
        word = shift + "é" * 100
        assert set(values(encode({"x": [word] * 11_000}))["x"]) == {word}


def test_digits_that_a_typed_file_calls_text_stay_text():
    reading = read_file(as_parquet(pa.table({"code": ["1", "2"], "tags": [[1], []], "__index_level_0__": [4, 9]})))
    assert reading.table().to_pydict() == {"code": ["1", "2"]}
    assert [note.code for note in reading.notes] == ["column_left_out"]


@pytest.mark.parametrize(
    ("columns", "rows", "code"),
    [
        (None, None, "invalid_request"),
        (b'{"x": [1]}', b'[{"x": 1}]', "invalid_request"),
        (b'{"x": [1], "y": [1, 2]}', None, "invalid_request"),
        (b'{"x": [1], "x": [2]}', None, "invalid_request"),
        (b'{"x": 1}', None, "invalid_request"),
        (b'{"x": [NaN]}', None, "invalid_request"),
        (b'{"x": [1e999]}', None, "invalid_request"),
        (b'{"x": ' + b"[" * 100_000 + b"]" * 100_000 + b"}", None, "invalid_request"),
        (b'{"x": [1, [2]]}', None, "invalid_value"),
        (b'{"x": []}', None, "no_rows"),
        (None, b"[]", "no_rows"),
    ],
    ids=range(11),
)
def test_bad_inline_tables(columns, rows, code):
    assert refusal(read_inline, columns, rows).code == code


def test_sheets():
    data, other = (
        [["Survey"], [], [None, "x", "y"], [None, 1, 2.5], [None, 3, "#DIV/0!"], [None, 4, 1]],
        [["z", "w"], [5, 6]],
    )
    expected = {"x": [1, 3, 4], "y": ["2.5", "#DIV/0!", "1"]}
    assert values(as_xlsx(cover=[["Read me"], ["Made in 2024"]], empty=[], data=data)) == expected
    both = as_xlsx(data=data, other=other)
    assert "'data', 'other'" in refusal(values, both).detail
    assert values(both, sheet="Data") == expected
    assert values(both, sheet="2") == {"z": [5], "w": [6]}
    assert refusal(values, both, sheet="3").field == "sheet"


def test_a_sheets_numbers_keep_their_values_beside_text_with_decimal_commas():
    book = as_xlsx(data=[["number", "text", "grouped"], [1.234, "0,5", "1.200"]])
    assert refusal(values, book).column == "grouped"
    assert values(book, decimal=",") == {"number": [1.234], "text": [0.5], "grouped": [1200]}


def test_a_merged_label_covers_its_rows():
    assert values(as_xlsx("A2:A3", data=[["g", "x"], ["a", 1], [None, 2], ["b", 4]]))["g"] == ["a", "a", "b"]


KINDS = {"zip": "text", "size": "number", "member": "boolean", "joined": "date"}


@pytest.mark.parametrize("format", WRITERS)
def test_new_rows_are_read_by_the_models_kinds(format):
    sent = pa.table(
        {"other": ["1/2/2024"], "ZIP": [1234.0], "size": ["2"], "member": ["TRUE"], "joined": ["5 Jan 2024"]}
    )
    table = read_file(WRITERS[format](sent), kinds=KINDS).table()
    assert table.to_pydict() == {"zip": ["1234"], "size": [2], "member": [True], "joined": [dt.date(2024, 1, 5)]}


def test_new_rows_in_a_file_keep_their_places_and_their_codes():
    kinds = {"land": "text", "x": "number"}
    table = read_file(b"land,x\nNA,007\n,\nTotal,NA\n", kinds=kinds, na_codes=["land"]).table()
    assert table.to_pydict() == {"land": ["NA", None, "Total"], "x": [7, None, None]}
    assert read_file(b"x\n1\n\n3\n", kinds={"x": "number"}).table()["x"].to_pylist() == [1, None, 3]
    assert read_file(b"x\n1\n2\n", kinds={}).n_rows == len(read_new_rows(None, b"[{}, {}]", {})) == 2


@pytest.mark.parametrize(
    "row",
    [
        {"x": 1, "g": "a"},
        {"x": None, "g": None},
        {"x": "1.5", "g": 2.0},
        {"x": 1, "g": "u\u0308"},
        {"X": 2**60 + 1, "g": " a"},
    ],
)
def test_the_shortcut_for_a_few_rows_changes_nothing(row):
    kinds = {"x": "number", "g": "text"}
    result = read_new_rows(None, msgspec.Raw(encode([row])), kinds)
    expected = read_inline(None, encode([row]), kinds=kinds).table().to_pydict()
    assert (result if isinstance(result, dict) else result.to_pydict()) == expected


@pytest.mark.parametrize(
    ("kind", "good", "bad"), [("number", 1, "x"), ("number", None, True), ("boolean", None, 2), ("date", None, 45000)]
)
def test_a_new_value_of_the_wrong_kind_is_named(kind, good, bad):
    error = refusal(read_new_rows, encode({"x": [good, bad]}), None, {"x": kind})
    assert (error.code, error.column, error.row) == ("invalid_value", "x", 2)
    assert refusal(read_new_rows, b'{"y": [1]}', None, {"x": kind}).code == "unknown_column"


def test_replies():
    words = ["ok", "=1+1", " -2", "@a"]
    table = pa.table({"mean": [-0.1, float("nan"), float("inf"), 1 / 3], "status": pa.array(words).dictionary_encode()})
    expected = {"mean": [-0.1, None, None, 1 / 3], "status": words}
    assert pa.ipc.open_stream(write_table(table, "arrow")).read_all().to_pydict() == expected
    assert pq.read_table(write_table(table, "parquet")).to_pydict() == expected
    rows = list(csv.reader(io.StringIO(write_table(table, "csv").to_pybytes().decode())))
    assert rows == [["mean", "status"], ["-0.1", "ok"], ["", "'=1+1"], ["", "' -2"], [repr(1 / 3), "'@a"]]


@pytest.mark.parametrize("format", WRITERS)
@pytest.mark.parametrize(("limit", "size"), [("rows", 4), ("columns", 8)])
def test_rows_and_columns_are_limited_exactly(format, limit, size):
    content = WRITERS[format](TABLE)
    assert read_file(content, limits=FileLimits(**{limit: size})).n_rows == 4
    error = refusal(read_file, content, limits=FileLimits(**{limit: size - 1}))
    assert error.code == "too_large"
    assert f"`{limit}`" in error.detail


def with_far_cell():
    packed = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(as_xlsx(data=[["x", "y"], [1, 2]]))) as old, zipfile.ZipFile(packed, "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b'r="B2"', b'r="XFD1048576"'))
    return packed.getvalue()


ZEROS = pa.table({"x": pa.repeat(0.0, 200_000)})
ECHO = pa.table({"x": pa.DictionaryArray.from_arrays([0] * 200, ["a" * 10_000])})
SMALL_BUT_VAST = {
    "gzip": (lambda: gzip.compress(as_csv(ZEROS) * 3), {"unpacked_bytes": 10**6}),
    "gzip ratio": (lambda: gzip.compress(as_csv(ZEROS)), {"expansion": 200, "document_bytes": 10**5}),
    "parquet": (lambda: as_parquet(ZEROS), {"unpacked_bytes": 10**5}),
    "parquet words": (lambda: as_parquet(ECHO), {"unpacked_bytes": 10**6}),
    "arrow words": (lambda: as_arrow(ECHO), {"unpacked_bytes": 10**6}),
    "arrow stream": (lambda: as_arrow(ZEROS, compression="zstd"), {"document_bytes": 10**6}),
    "arrow file": (lambda: as_arrow(ZEROS, pa.ipc.new_file, 50_000, compression="zstd"), {"unpacked_bytes": 10**6}),
    "arrow nulls": (lambda: as_arrow(pa.table({"x": pa.nulls(10**6)})), {"rows": 10**6 - 1}),
    "xlsx": (lambda: as_xlsx(data=[["a" * 30_000]] * 40), {"document_bytes": 10**6}),
    "xlsx far cell": (with_far_cell, {"document_cells": 50_000_000}),
    "json": (lambda: json.dumps({"x": [0] * 1000}).encode(), {"document_bytes": 1000}),
    "sparse json": (lambda: encode([{f"c{n}": 1} for n in range(1001)]), {"document_cells": 10**6}),
}


@pytest.mark.parametrize("case", SMALL_BUT_VAST)
def test_a_small_file_of_a_vast_table_is_refused(case):
    make, limits = SMALL_BUT_VAST[case]
    error = refusal(read_file, make(), limits=FileLimits(**limits))
    assert error.code == "too_large"
    assert f"`{next(iter(limits))}`" in error.detail
