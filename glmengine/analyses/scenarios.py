"""Rows as they would be with some of their values changed."""

import datetime
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from glmengine.columns import Column, Levels, days_since_1970
from glmengine.design.blocks import unknown_level
from glmengine.design.encoding import Design
from glmengine.design.matrix import Matrix
from glmengine.errors import GlmError, quoted
from glmengine.formula.functions import columns_of, find_column
from glmengine.formula.syntax import Name
from glmengine.model import Model
from glmengine.numerics import Values
from glmengine.table import Frame, Partition

Changes = Mapping[str, Column]
"""By column: one value for all rows, or one for each row of the frame."""


class _Changed(NamedTuple):
    frame: Frame
    changes: Changes

    @property
    def start(self) -> int:
        return self.frame.partition.start

    @property
    def n_rows(self) -> int:
        return self.frame.partition.n_rows

    def column(self, name: str) -> Column:
        if name not in self.changes:
            return self.frame.partition.column(name)
        column = self.changes[name]
        values = np.zeros(self.n_rows, column.values.dtype)
        values[slice(None) if self.frame.rows is None else self.frame.rows] = column.values
        return Column(column.kind, values, column.levels, column.is_sound)


def encode_changed(design: Design, frame: Frame, changes: Changes) -> tuple[Matrix, Values]:
    """The matrix and the offset."""
    partition: Partition = _Changed(frame, changes)
    changed = Frame(partition, frame.rows)
    matrix, offset, unknown = design.encode(changed)
    for node, rows in unknown:
        raise unknown_level(design.scope(changed), node, rows)
    return matrix, offset


@contextmanager
def blaming_change(change: str, cure: str = "") -> Iterator[None]:
    """A value that the formula cannot take is the fault of the change, and not of the row that it was tried in."""
    try:
        yield
    except GlmError as error:
        if error.code not in ("invalid_value", "unknown_level"):
            raise
        cause = re.sub(r"^In row \d+, | in row \d+| Correct the row, or leave it out\.$", "", error.detail)
        raise GlmError(error.code, f"The model is not defined {change}: {cause} {cure}".strip(), error.column) from None


def handle(index: int) -> str:
    """The column from which a `detached` design reads a variable. No table has such a name."""
    return f"\0{index}"


def detached(design: Design, indices: Iterable[int]) -> Design:
    """The same design, but these variables, such as `cut(age, 3)`, are given outright and not worked out."""
    nodes = list(design.nodes)
    for index in indices:
        nodes[index] = Name(handle(index))
    return Design(design.encoding, nodes)


def readers(design: Design, column: str) -> list[int]:
    """The variables that read a column."""
    return [index for index, node in enumerate(design.nodes) if column in columns_of(node)]


def input_named(model: Model, name: str, field: str) -> str:
    try:
        return find_column(name, model.inputs)
    except GlmError:
        known = ", ".join(map(quoted, list(model.inputs)[:20])) or "no column"
        detail = f"The model does not use a column {quoted(name)}. It uses {known}."
        raise GlmError("unknown_column", detail, name, field=field) from None


def one_level(level: Any) -> Column:
    return Column("text", np.zeros(1, np.intp), Levels([level]))


def one_number(value: float) -> Column:
    return Column("number", np.array([value], float))


def read_values(model: Model, values: Mapping[str, Any] | None, field: str) -> dict[str, Column]:
    """A caller's value for each of some of the model's columns."""
    names = {input_named(model, name, field): value for name, value in (values or {}).items()}
    return {name: read_value(model, name, value, field) for name, value in names.items()}


def read_value(model: Model, name: str, value: Any, field: str) -> Column:
    kind, value = model.inputs[name], value.item() if isinstance(value, np.generic) else value
    try:
        if kind == "text" and isinstance(value, str | int | float):
            return one_level(value)
        if kind == "date":
            moment = value if isinstance(value, datetime.date) else datetime.datetime.fromisoformat(value)
            return Column(kind, np.array([days_since_1970(moment)]))
        if kind != "text" and math.isfinite(value) and (kind == "number" or value in (0, 1)):
            return Column(kind, np.array([value], np.int64 if type(value) is int else float))
    except (TypeError, ValueError, OverflowError):
        pass
    wanted = {"text": "one of its levels", "date": 'a date such as "2024-01-31"', "boolean": "true or false"}
    detail = f"{field} gives {quoted(value)} for {name}, which takes {wanted.get(kind, 'a number')}."
    raise GlmError("invalid_value", detail, name, field=field)
