"""Coded errors and warnings. The codes are stable; the words name the cause and the cure."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

ErrorCode = Literal[
    "invalid_request",
    "invalid_file",
    "invalid_formula",
    "unknown_column",
    "invalid_response",
    "invalid_value",
    "unknown_level",
    "ambiguous_levels",
    "no_rows",
    "separation",
    "not_converged",
    "not_comparable",
    "not_exponential_family",
    "too_large",
    "not_found",
]


class GlmError(ValueError):
    """Why there is no answer. `row` counts data rows from 1; `field` is the option at fault."""

    def __init__(
        self, code: ErrorCode, detail: str, column: str | None = None, row: int | None = None, field: str | None = None
    ) -> None:
        detail = detail.encode(errors="replace").decode()  # It quotes callers, who can send half a character.
        super().__init__(code, detail, column, row, field)  # All of them, so that it crosses process boundaries.
        self.code, self.detail, self.column, self.row, self.field = code, detail, column, row, field

    def __str__(self) -> str:
        return self.detail


class Notice(Struct, frozen=True):
    """Something that the reader of an answer should know."""

    code: str
    message: str


def quoted(text: object, limit: int = 60) -> str:
    """A caller's text, cut to a length that suits a message."""
    words = str(text)
    return f"'{words}'" if len(words) <= limit else f"'{words[:limit]}…'"


def some_quoted(texts: Sequence[object], most: int = 20) -> str:
    """The first of a list, and an ellipsis if it goes on."""
    shown = ", ".join(map(quoted, texts[:most]))
    return f"{shown}, …" if len(texts) > most else shown
