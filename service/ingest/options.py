"""What a caller may say about a file, the limits on it, and the notes that come back."""

from typing import Literal, get_args

from msgspec import Struct
from msgspec.structs import force_setattr

from glmengine.errors import GlmError, quoted

DateOrder = Literal["dmy", "mdy", "ymd"]
ShortRows = Literal["error", "pad", "drop"]
DuplicateNames = Literal["error", "number"]

MARKS = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " ", "point": "."}
MOST_SKIPPED_ROWS = 10_000


class ReadOptions(Struct, frozen=True):
    """Each option settles something that a file can leave open."""

    text_columns: tuple[str, ...] = ()
    missing_values: tuple[str, ...] | None = None
    delimiter: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    date_order: DateOrder | None = None
    header_row: int | None = None
    skip_rows: int = 0
    skip_footer: int | None = None
    short_rows: ShortRows = "error"
    duplicate_names: DuplicateNames = "error"

    def __post_init__(self) -> None:
        for field in ("delimiter", "decimal"):
            force_setattr(self, field, MARKS.get(getattr(self, field), getattr(self, field)))
        mark = self.delimiter
        if mark is not None and (len(mark) != 1 or not mark.isascii() or mark.isalnum() or mark in '"\r\n\0'):
            raise _bad_option("delimiter", mark, "one punctuation mark, or tab, comma, semicolon, pipe or space")
        for field, choices in (
            ("decimal", (".", ",")),
            ("date_order", get_args(DateOrder)),
            ("short_rows", get_args(ShortRows)),
            ("duplicate_names", get_args(DuplicateNames)),
        ):
            if getattr(self, field) not in (None, *choices):
                raise _bad_option(field, getattr(self, field), " or ".join(map(quoted, choices)))
        for field in ("header_row", "skip_rows", "skip_footer"):
            if not 0 <= (getattr(self, field) or 0) <= MOST_SKIPPED_ROWS:
                raise _bad_option(field, getattr(self, field), f"from 0 to {MOST_SKIPPED_ROWS}")

    def allow_only(self, format: str, *fields: str) -> None:
        """Refuse the options that mean nothing for this format, so that none is ignored."""
        for field in self.__struct_fields__:
            if field not in fields and getattr(self, field) != getattr(DEFAULT_OPTIONS, field):
                raise GlmError("invalid_request", f"`{field}` does not apply to {format}. Leave it out.", field=field)


def _bad_option(field: str, value: object, wanted: str) -> GlmError:
    return GlmError("invalid_request", f"`{field}` must be {wanted}, not {quoted(value)}.", field=field)


class FileLimits(Struct, frozen=True):
    unpacked_bytes: int = 2**35
    """Size of a file, or of the table in it, after decompression."""
    expansion: int = 200
    """How many times its own size a file may unpack to, once that is past `document_bytes`."""
    rows: int = 10**9
    columns: int = 20_000
    document_bytes: int = 2**29
    """What must be unpacked in one piece: JSON, an xlsx workbook, a compressed Arrow batch."""
    document_cells: int = 50_000_000
    """Cells of JSON or of a sheet, empty ones included."""
    memory_bytes: int = 2**29
    """Refuses nothing: a table up to this size is kept between passes, and a larger one is read again."""

    def check(self, limit: str, amount: int, what: str) -> None:
        allowed: int = getattr(self, limit)
        if amount > allowed:
            raise GlmError(
                "too_large",
                f"There are more than {allowed:,} {what}, which is this server's `{limit}` limit. "
                + ("Send the table as CSV or Parquet." if limit.startswith("document") else "Send a smaller table."),
            )

    def check_unpacked(self, size: int, packed_size: int) -> None:
        self.check("unpacked_bytes", size, "bytes in the unpacked file")
        if size > max(self.document_bytes, self.expansion * packed_size):
            raise GlmError(
                "too_large",
                f"The file unpacks to more than {self.expansion} times its size, which is this server's "
                "`expansion` limit. Send it as plain CSV.",
            )


class Note(Struct, frozen=True):
    """How a file was read. With `warn`, each fit that uses `column` repeats it."""

    code: str
    message: str
    column: str | None = None
    warn: bool = False


DEFAULT_OPTIONS = ReadOptions()
DEFAULT_LIMITS = FileLimits()
