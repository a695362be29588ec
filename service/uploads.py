"""What the calls that take a file as their body have in common."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from service.ingest import ReadOptions
from service.schemas import StrictQuery
from service.settings import Settings

READING_GROWTH = 4
"""Reading a file takes about this many times its size."""


class FileOptions(StrictQuery):
    text_columns: list[str] | None = None
    """Columns to read as text, though they look like numbers or dates."""
    missing_values: list[str] | None = None
    """The words that mean missing, in place of NA, N/A, NaN, null and #N/A."""
    delimiter: str | None = None
    """One character, or `tab`, `comma`, `semicolon`, `pipe` or `space`."""
    decimal: str | None = None
    """The decimal mark: `.` or `,`."""
    sheet: str | None = None
    """A workbook's sheet, by name or by number from 1."""
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    """How to read a date such as 01/02/2024."""
    header_row: int | None = Field(default=None, ge=0, le=2**31 - 1)
    """The row that holds the column names, from 1. With 0 there is none."""
    skip_rows: int | None = Field(default=None, ge=0, le=2**31 - 1)
    """Rows under the header to leave out, such as units."""
    skip_footer: int | None = Field(default=None, ge=0, le=2**31 - 1)
    """Rows at the end to leave out, such as totals. 0 keeps them all."""
    short_rows: Literal["error", "pad", "drop"] | None = None
    """What to do with a row that has too few cells. Default: `error`."""
    duplicate_names: Literal["error", "number"] | None = None
    """What to do with a column name that is repeated. Default: `error`."""

    def for_reader(self) -> ReadOptions:
        given = self.model_dump(include=set(FileOptions.model_fields), exclude_none=True)
        options: dict[str, Any] = {name: tuple(v) if isinstance(v, list) else v for name, v in given.items()}
        return ReadOptions(**options)


BINARY = {"type": "string", "format": "binary"}


def file_body(example: str, *, required: bool) -> dict[str, Any]:
    """The `openapi_extra` of a call that takes a file. Some generators skip a call that declares only text/csv."""
    content = {"application/octet-stream": {"schema": BINARY, "example": example}}
    return {"requestBody": {"required": required, "content": content}}


def memory_to_read(source: bytes | Path, settings: Settings) -> int:
    size = len(source) if isinstance(source, bytes) else source.stat().st_size
    return READING_GROWTH * min(size, settings.file_limits.memory_bytes)
