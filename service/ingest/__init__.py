"""A caller's bytes or inline JSON as a typed Arrow table."""

from service.ingest.formats import read_file, read_inline, read_new_rows
from service.ingest.options import FileLimits, Note, ReadOptions
from service.ingest.reading import ColumnSummary, Reading
from service.ingest.writers import MEDIA_TYPES, Pieces, write_table, write_tables

__all__ = [
    "MEDIA_TYPES",
    "ColumnSummary",
    "FileLimits",
    "Note",
    "Pieces",
    "ReadOptions",
    "Reading",
    "read_file",
    "read_inline",
    "read_new_rows",
    "write_table",
    "write_tables",
]
