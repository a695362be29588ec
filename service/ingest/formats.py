"""The ways in. A file's format is told by its content, since clients label bodies carelessly."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path

import pyarrow as pa
from msgspec.structs import replace

from glmengine.columns import Kind
from glmengine.errors import GlmError
from service.ingest import columnar, documents
from service.ingest.cells import Cells
from service.ingest.delimited import DelimitedFile
from service.ingest.documents import Columns, Json
from service.ingest.options import DEFAULT_LIMITS, DEFAULT_OPTIONS, FileLimits, ReadOptions
from service.ingest.reading import Reading
from service.ingest.source import Source, as_utf8, gunzip
from service.ingest.workbook import sheet_as_csv

VALUE_OPTIONS = ("text_columns", "missing_values")
SPELLING_OPTIONS = (*VALUE_OPTIONS, "decimal", "date_order", "duplicate_names")
GRID_OPTIONS = (*SPELLING_OPTIONS, "header_row", "skip_rows", "skip_footer", "short_rows")

JSON = re.compile(rb'(\xef\xbb\xbf)?\s*((?:(?:```|//|#).*\n\s*)*(?:\{\s*["}]|\[\s*(?:[\[{\]]|$)))')
OTHER_FORMATS = {
    rb"\xd0\xcf\x11\xe0": "an old or password-protected Excel file",
    rb"%PDF-": "a PDF",
    rb"\x1f\x8b|BZh[1-9]1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf": "compressed twice, or not with gzip",
    rb"(?s).{257}ustar": "a tar archive",
    rb"\$FL[23]@|<stata_dta>|RD[XA][23]\n|X\n\0\0\0": "in the format of SPSS, Stata or R",
    rb"(?i)\s*<(!doctype|html|\?xml|table)": "HTML or XML",
    rb"--[^\r\n]{8,}\r\nContent-Disposition:": "a form, not the bare file (with curl, use --data-binary @FILE)",
}
PLAIN_BYTES = 2**14


def read_file(
    source: bytes | Path,
    options: ReadOptions = DEFAULT_OPTIONS,
    limits: FileLimits = DEFAULT_LIMITS,
    kinds: Mapping[str, Kind] | None = None,
    na_codes: Collection[str] = (),
) -> Reading:
    """Read a table or, given a model's `kinds` and the columns where it knows NA as a code, new rows for it."""
    return Reading(_cells(Source(source), options, limits, kinds is not None), options, limits, kinds, na_codes)


def read_inline(
    columns: Json | None,
    rows: Json | None,
    limits: FileLimits = DEFAULT_LIMITS,
    kinds: Mapping[str, Kind] | None = None,
) -> Reading:
    """Read the raw JSON of a request's `columns` or `rows`."""
    cells = documents.json_cells(documents.inline_columns(columns, rows, limits))
    return Reading(cells, DEFAULT_OPTIONS, limits, kinds)


def read_new_rows(
    columns: Json | None, rows: Json | None, kinds: Mapping[str, Kind], limits: FileLimits = DEFAULT_LIMITS
) -> Columns | pa.Table:
    """Inline rows for a model. A few that need no converting stay plain lists, which is many times faster."""
    lists = documents.inline_columns(columns, rows, limits)
    if len(columns or rows or b"") <= PLAIN_BYTES and (plain := documents.plain_columns(lists, kinds)):
        return plain
    return Reading(documents.json_cells(lists), DEFAULT_OPTIONS, limits, kinds).table()


def _cells(source: Source, options: ReadOptions, limits: FileLimits, for_model: bool) -> Cells:
    limits.check("unpacked_bytes", source.size, "bytes in the file")
    if source.read(2) == b"\x1f\x8b":
        source = gunzip(source, limits)
    head = source.read(1024)
    if head.startswith(b"PAR1\x15") or (head.startswith(b"PAR1") and b"\0" in head):
        options.allow_only("Parquet", *VALUE_OPTIONS, "duplicate_names")
        return columnar.parquet_cells(source, limits)
    if head.startswith((b"ARROW1\0", b"\xff\xff\xff\xff")):
        options.allow_only("Arrow", *VALUE_OPTIONS, "duplicate_names")
        return columnar.arrow_cells(source, limits)
    if head.startswith(b"PK\x03\x04"):
        options.allow_only("xlsx", *GRID_OPTIONS, "sheet")
        source, dots, notes = sheet_as_csv(source, options, limits)
        cells = DelimitedFile(source, replace(options, delimiter=","), limits, for_model).cells()
        cells.dots = dots
    else:
        for signature, format in OTHER_FORMATS.items():
            if re.match(signature, head):
                raise GlmError("invalid_file", f"The body is {format}. Send CSV, xlsx, Parquet, Arrow or JSON.")
        source, notes = as_utf8(source)
        if opening := JSON.match(source.read(1024)):
            options.allow_only("JSON", *SPELLING_OPTIONS)
            limits.check("document_bytes", source.size, "bytes of JSON")
            cells = documents.json_cells(documents.file_columns(source.read()[opening.start(2) :], limits))
        else:
            options.allow_only("a text file", *GRID_OPTIONS, "delimiter")
            cells = DelimitedFile(source, options, limits, for_model).cells()
    cells.notes[:0] = notes
    return cells
