"""Fuzz the table reader: PYTHONPATH=. python tests/fuzz/fuzz_tables.py [SECONDS] [SEED].

Every input must give a GlmError or a sound table, in time. The input in hand is kept on disk, so a crash leaves it.
"""

import csv
import datetime
import faulthandler
import gzip
import io
import json
import random
import sys
import tempfile
import time
import traceback
import warnings
import zipfile
from collections import Counter
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

from glmengine.errors import GlmError
from service.identity import dataset_id
from service.ingest import FileLimits, ReadOptions, read_file, read_inline, read_new_rows

SECONDS_FOR_ONE = 20
LIMITS = {"unpacked_bytes": 2**26, "document_bytes": 2**25, "document_cells": 10**6, "rows": 10**6}
STYLES = [
    ["1", "-2", "30", "0", "+4"],
    ["1.5", "-0.25", "1e-3", ".5", "5.", "Inf", "-0.0", "1e999"],
    ["1,5", "1.234,5", "-0,25", "1 234,5", "3", ",5"],
    ["1,234", "1.234", "12", "1,234,567.5", "1'234", "1,23,456"],
    ["$5", "(3.5)", "5%", "−2", "3 €", "１２", "2.5-", "1e2%"],
    ["007", "9007199254740993", "18446744073709551617", "12", "9" * 400, "9007199254740993.0"],
    ["true", "FALSE", "True"],
    ["2024-01-15", "2024-02-29T10:00:00Z", "2024/1/5", "2023-02-30", "0000-01-01", "9999-12-31 23:59:59-12:00"],
    ["01/02/2024", "13/02/24", "1.2.2024", "Jan 5, 2024", "5-Mar-24 1:05 PM", "02/13/2024", "2024年1月5日"],
    ["DE", "US", "NA"],
    ["Zürich", 'say "hi"', "a,b", "two\nlines", " pad ", "Total", "=1+1", "😀"],
]
GAPS = ["", "NA", "N/A", "nan", "null", "#N/A", " ", "None", "-"]
SPLICES = [b'"', b",", b";", b"\t", b"\n", b"\r", b"\0", b"\xff" * 4, b"\xef\xbb\xbf", b"[", b"{", b"9" * 9, b"\x7f"]
OPTIONS = {
    "text_columns": [("a",), ("a,b",), ("nothing",)],
    "missing_values": [("",), ("NA,-2",), ("1.5", "-")],
    "delimiter": [",", ";", "tab", "space", "\\", "-"],
    "decimal": [".", ","],
    "sheet": ["1", "2", "Sheet"],
    "date_order": ["dmy", "mdy", "ymd"],
    "header_row": [0, 1, 2, 50],
    "skip_rows": [1, 9],
    "skip_footer": [0, 1, 9],
    "short_rows": ["pad", "drop"],
    "duplicate_names": ["number"],
}


def text_columns(rng):
    n_rows, columns = rng.choice([1, 2, 5, 12]), {}
    for name in "abcd"[: rng.randint(1, 4)]:
        style = rng.choice(STYLES)
        cells = rng.sample(style, rng.randint(1, len(style))) * 4 + rng.sample(
            GAPS + rng.choice(STYLES), rng.randint(0, 2)
        )
        columns[name] = rng.choices(cells, k=n_rows)
    return columns


def typed_columns(rng):
    choices = [[1, 2**53 + 1, -(2**63), None], [0.5, 1e300, 2.0, None], [True, False, None], [None]]
    columns = text_columns(rng)
    return {
        name: rng.choice([cells, rng.choices(rng.choice(choices), k=len(cells))]) for name, cells in columns.items()
    }


def as_csv(rng):
    columns, text = text_columns(rng), io.StringIO()
    writer = csv.writer(text, delimiter=rng.choice(",,;\t|"), quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
    writer.writerows([*rng.choice([[], [], [["Title"], []]]), list(columns), *zip(*columns.values(), strict=True)])
    return text.getvalue().encode(rng.choice(["utf-8", "utf-8", "utf-8-sig", "utf-16", "cp1252"]), "replace")


def as_json(rng):
    columns = typed_columns(rng)
    for cells in columns.values():
        if rng.random() < 0.3:
            cells[rng.randrange(len(cells))] = rng.choice([1.234, 10**30, 10**400, True, "x", [], None])
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return rng.choice([json.dumps(columns), json.dumps(rows), "\n".join(map(json.dumps, rows))]).encode()


def as_columnar(rng):
    table = pa.table(typed_columns(rng))
    ticks = pa.array(rng.choices([0, 1, 86_400, 2**31 - 1, None], k=table.num_rows), pa.int64())
    extra = rng.choice([pa.uint64(), pa.timestamp("s", "UTC"), pa.timestamp("ns"), pa.decimal128(30, 2), pa.float32()])
    table = table.append_column("e", ticks.cast(extra, safe=False))
    table = table.append_column("f", table["a"].dictionary_encode() if table["a"].null_count == 0 else table["a"])
    sink = io.BytesIO()
    if rng.random() < 0.5:
        pq.write_table(table, sink, compression=rng.choice(["none", "snappy", "zstd"]), row_group_size=4)
    else:
        options = pa.ipc.IpcWriteOptions(compression=rng.choice([None, "lz4", "zstd"]))
        with rng.choice([pa.ipc.new_file, pa.ipc.new_stream])(sink, table.schema, options=options) as writer:
            writer.write_table(table, 4)
    return sink.getvalue()


def as_xlsx(rng):
    columns, book, saved, repacked = typed_columns(rng), openpyxl.Workbook(), io.BytesIO(), io.BytesIO()
    for row in [list(columns), *zip(*columns.values(), strict=True)]:
        book.active.append([*row, rng.choice([datetime.datetime(2024, 1, 2, 3), datetime.time(4), None])])
    book.save(saved)
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(repacked, "w", zipfile.ZIP_DEFLATED) as target:
        for name in source.namelist():
            target.writestr(name, mutate(rng, source.read(name)) if rng.random() < 0.15 else source.read(name))
    return repacked.getvalue()


def mutate(rng, content):
    data = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 6])):
        at = rng.randrange(len(data) + 1)
        splice = rng.choice([rng.randbytes(1), rng.choice(SPLICES), b"", data[rng.randrange(len(data) + 1) :][:20]])
        data[at : at + rng.choice([len(splice), len(splice), 0, 5])] = splice
    return bytes(data[: rng.randrange(len(data) + 1)] if rng.random() < 0.05 else data)


def make_case(rng):
    content = rng.choices([as_csv, as_json, as_columnar, as_xlsx], [10, 4, 6, 1])[0](rng)
    content = mutate(rng, content) if rng.random() < 0.6 else content
    if rng.random() < 0.05:
        content = rng.choice([lambda _, packed: packed, mutate])(rng, gzip.compress(content))
    options = {name: rng.choice(values) for name, values in OPTIONS.items() if rng.random() < 0.04}
    kinds = {name: rng.choice(["number", "text", "boolean", "date"]) for name in "ab"[: rng.randint(0, 2)]}
    return content, options, kinds if rng.random() < 0.2 else None


def check(content, options, kinds):
    """The outcome's name; anything but a refusal or a sound table raises."""
    for columns, rows in [(content, None), (None, content)] if content[:1] in (b"{", b"[") else []:
        try:
            read_inline(columns, rows) if kinds is None else read_new_rows(columns, rows, kinds)
        except GlmError as error:
            error.detail.encode()
    try:
        reading = read_file(content, ReadOptions(**options), FileLimits(**LIMITS), kinds)
    except GlmError as error:
        error.detail.encode()
        return error.code
    table = reading.table()
    table.validate(full=True)
    assert table.num_rows == reading.n_rows > 0
    assert [column.null_count for column in table.columns] == [column.n_missing for column in reading.columns]
    assert not kinds or {column.name: column.type for column in reading.columns} == kinds
    streamed = read_file(content, ReadOptions(**options), FileLimits(**LIMITS, memory_bytes=0), kinds)
    assert dataset_id(streamed.table()) == dataset_id(table)
    return "read"


def main(seconds=60, seed=0):
    warnings.simplefilter("error")
    folder, outcomes, faults = Path(tempfile.mkdtemp(prefix="fuzz-tables-")), Counter(), set()
    print(f"Inputs are kept in {folder}", flush=True)
    rng, end = random.Random(seed), time.monotonic() + seconds
    faulthandler.enable()
    while time.monotonic() < end:
        case = make_case(rng)
        (folder / "current").write_text(ascii(case))
        faulthandler.dump_traceback_later(SECONDS_FOR_ONE, exit=True)
        try:
            outcomes[check(*case)] += 1
        except Exception as error:
            outcomes["fault"] += 1
            place = tuple(frame.lineno for frame in traceback.extract_tb(error.__traceback__)[-3:])
            if place not in faults:
                faults.add(place)
                print((folder / "current").rename(folder / f"fault-{len(faults)}"), ascii(case)[-400:])
                traceback.print_exc(-4, sys.stdout)
    faulthandler.cancel_dump_traceback_later()
    print(dict(outcomes))
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
