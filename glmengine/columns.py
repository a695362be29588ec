"""One typed column, and how it is made from Arrow, pandas or Python values."""

import datetime
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
from msgspec import Struct
from numpy.typing import NDArray

from glmengine.errors import GlmError, quoted
from glmengine.numerics import Array, Indices, Mask, all_finite, number_text

Kind = Literal["number", "boolean", "text", "date"]
Level = str | bool | int | float

_NO_INTEGER = np.iinfo(np.int64).min
_EPOCH = datetime.datetime(1970, 1, 1)
_DAY = np.timedelta64(1, "D")


@dataclass(frozen=True, eq=False, slots=True)
class Levels:
    """What a text column's codes stand for. Equal only to itself, so that blocks that share it are quick to match."""

    values: Sequence[Level]
    declared: bool = False
    """Whether the caller made it a factor, in this order."""


class Column(Struct, frozen=True):
    """Text is integer codes into `levels`, with −1 for missing. The rest is numbers; dates count days from 1970."""

    kind: Kind
    values: NDArray[Any]
    levels: Levels = Levels(())
    is_sound: bool = False
    """Whether it is already known that no value is missing or infinite."""

    @property
    def nbytes(self) -> int:
        return self.values.nbytes

    def take(self, rows: Indices | slice) -> "Column":
        return Column(self.kind, self.values[rows], self.levels, self.is_sound)

    def inspected(self) -> "Column":
        """One look at a whole column saves several at each of its blocks."""
        sound = all_finite(self.values) if self.values.dtype.kind == "f" else self.missing() is None
        return Column(self.kind, self.values, self.levels, sound)

    def missing(self) -> Mask | None:
        """Which rows are missing, or None if none is."""
        if self.is_sound:
            return None
        least = self.values.min() if len(self.values) else 0  # The quickest look at every row; NaN wins it.
        if self.kind == "text":
            return self.values < 0 if least < 0 else None
        if math.isnan(least):
            return np.asarray(np.isnan(self.values))
        return self.values == _NO_INTEGER if self.values.dtype == np.int64 and least == _NO_INTEGER else None

    def numbers(self) -> Array:
        """Floats, with NaN for missing. Integers are kept exact until here, so that long ids stay apart."""
        if self.values.dtype == np.float64:
            return self.values
        numbers = self.values.astype(np.float64)
        if (missing := self.missing()) is not None:
            numbers[missing] = np.nan
        return numbers

    def categorical(self) -> "Column":
        """The same column as codes and levels."""
        if self.kind == "text":
            return self
        codes, distinct = pd.factorize(self.values)
        if (missing := self.missing()) is not None:
            codes[missing] = -1
        levels = distinct.astype(bool).tolist() if self.kind == "boolean" else distinct.tolist()
        return Column("text", codes, Levels(list(map(date_text, levels)) if self.kind == "date" else levels))

    def cell(self, row: int) -> str:
        """One value, as a message shows it."""
        one = self.take(slice(row, row + 1)).categorical()
        return "missing" if one.values[0] < 0 else level_text(one.levels.values[one.values[0]])


def level_text(level: Level) -> str:
    if isinstance(level, bool):
        return str(level).lower()
    return number_text(level) if isinstance(level, float) else str(level)


def date_text(days: float) -> str:
    moment = np.datetime64(round(days * 86_400_000), "ms")
    return str(moment).removesuffix(".000").removesuffix("T00:00:00")


def days_since_1970(moment: datetime.date) -> float:
    if not isinstance(moment, datetime.datetime):
        moment = datetime.datetime.combine(moment, datetime.time())
    return (moment - _EPOCH.replace(tzinfo=moment.tzinfo and datetime.UTC)) / datetime.timedelta(days=1)


def arrow_kind(dtype: pa.DataType) -> Kind:
    if pa.types.is_dictionary(dtype):
        return arrow_kind(dtype.value_type)
    if pa.types.is_boolean(dtype):
        return "boolean"
    if pa.types.is_date(dtype) or pa.types.is_timestamp(dtype):
        return "date"
    numeric = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_null)
    return "number" if any(test(dtype) for test in numeric) else "text"


def from_arrow(array: pa.Array | pa.ChunkedArray) -> Column:
    kind = arrow_kind(array.type)
    if kind == "text":
        array = array.dictionary_encode()
    elif pa.types.is_dictionary(array.type):
        array = array.cast(array.type.value_type)
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    if kind == "text":
        if array.dictionary.null_count:
            return from_arrow(array.dictionary_decode())
        codes = array.indices.cast(pa.int32()).fill_null(-1) if array.null_count else array.indices
        return Column(kind, codes.to_numpy(), Levels(array.dictionary.cast(pa.large_string()).to_pylist()))
    if pa.types.is_integer(array.type):
        return Column(kind, array.cast(pa.int64()).fill_null(_NO_INTEGER).to_numpy())
    if kind == "date":
        return Column(kind, (array.to_numpy(zero_copy_only=False) - np.datetime64(0, "D")) / _DAY)
    return Column(kind, array.cast(pa.float64()).to_numpy(zero_copy_only=False))


def from_pandas(values: NDArray[Any] | pd.api.extensions.ExtensionArray, name: str) -> Column:
    if isinstance(values, np.ndarray) and values.dtype.kind in "fiub":
        return Column("boolean" if values.dtype.kind == "b" else "number", values)
    if isinstance(values, pd.Categorical):
        levels = [level if isinstance(level, Level) else str(level) for level in labels(values.categories)]
        return Column("text", values.codes, Levels(levels, declared=True))
    try:
        return from_arrow(pa.array(values, from_pandas=True))
    except (pa.ArrowException, OverflowError) as error:
        detail = f"Column {quoted(name)} must hold numbers, text, booleans or dates, and only one of them"
        raise GlmError("invalid_value", f"{detail}: {error}", name) from None


def labels(index: pd.Index) -> list[Any]:
    """pandas keeps text in Arrow, which lists it several times quicker than pandas does."""
    in_arrow = getattr(index.dtype, "storage", None) == "pyarrow" and index.dtype.kind == "O"
    return list(pa.array(index.array).to_pylist() if in_arrow else index.tolist())


def from_list(cells: Sequence[Any]) -> Column:
    """A column of Python values of one type, with None for missing."""
    first = next((cell for cell in cells if cell is not None), None)
    if isinstance(first, str):
        codes: dict[str, int] = {}
        values = [-1 if cell is None else codes.setdefault(cell, len(codes)) for cell in cells]
        return Column("text", np.array(values, np.intp), Levels(list(codes)))
    if isinstance(first, datetime.date):
        return Column("date", np.array([cell and days_since_1970(cell) for cell in cells], np.float64))
    if any(isinstance(cell, int) and 2**53 < abs(cell) < 2**63 for cell in cells):
        return from_arrow(pa.array([cell if cell is None or cell % 1 else int(cell) for cell in cells]))
    return Column("boolean" if isinstance(first, bool) else "number", np.array(cells, np.float64))
