"""Strict bases, and the shapes that several calls share."""

from datetime import datetime
from typing import Annotated, Self

from msgspec import Raw
from pydantic import BaseModel, ConfigDict, Field, model_validator

from service.parsing import Unparsed

Probability = Annotated[float, Field(gt=0, lt=1)]
Timestamp = datetime
"""Read from seconds since 1970, and sent as ISO 8601 in UTC."""
# Cells are untyped because client generators turn a union of scalars into unusable wrappers.
COLUMNS_SCHEMA = {"title": "Columns", "type": "object", "additionalProperties": {"type": "array", "items": {}}}
ROW_SCHEMA = {"title": "Row", "type": "object", "additionalProperties": True}


class StrictRequest(BaseModel):
    """A JSON body. Unknown fields, NaN and numbers sent as text are refused."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False, use_attribute_docstrings=True)


class StrictQuery(BaseModel):
    """A query string. Unknown options are refused."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)


class Reply(BaseModel):
    """A reply, which can be read off the engine's results by attribute. NaN and infinity are sent as null."""

    model_config = ConfigDict(
        from_attributes=True, use_attribute_docstrings=True, json_schema_serialization_defaults_required=True
    )


class Notice(Reply):
    """Something that the reader of an answer should know."""

    code: str
    message: str


class Deleted(Reply):
    deleted: str
    """The id or name of what is now gone."""


class Paging(StrictQuery):
    offset: int = Field(default=0, ge=0, le=2**31 - 1)
    """How many items to skip."""
    limit: int = Field(default=100, ge=1, le=1000)
    """Most items to return."""


class Page(Reply):
    total: int
    """How many items there are on all pages."""


class TableRequest(StrictRequest):
    """A table, given in exactly one way."""

    dataset_id: str | None = None
    """A stored dataset. Give exactly one of `dataset_id`, `columns` and `rows`."""
    columns: Annotated[Raw, Unparsed(COLUMNS_SCHEMA)] | None = None
    """The table by column. A cell is a number, a string, a boolean or null."""
    rows: Annotated[Raw, Unparsed({"type": "array", "items": ROW_SCHEMA})] | None = None
    """The table by row."""

    @model_validator(mode="after")
    def _one_table(self) -> Self:
        if (self.dataset_id is not None) + (self.columns is not None) + (self.rows is not None) != 1:
            raise ValueError("Give the table as exactly one of dataset_id, columns and rows")
        return self

    @property
    def inline_bytes(self) -> int:
        return len(self.columns or self.rows or b"")
