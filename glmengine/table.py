"""A table as typed columns that are read a block of rows at a time."""

import math
import threading
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd
import pyarrow as pa
from msgspec import Struct

from glmengine.columns import Column, Kind, arrow_kind, from_arrow, from_list, from_pandas, labels
from glmengine.errors import GlmError, quoted
from glmengine.numerics import Indices, Mask

BLOCK_ROWS = 65_536
_BLOCK_CELLS = 1_600_000  # A pass reads a block twice, and the second time it should still be in the cache.
_PIECE_ROWS = 4096  # Shorter chunks are quicker joined.


class Partition(Protocol):
    """Consecutive rows of a table, which may still be on disk."""

    @property
    def start(self) -> int:
        """How many of the table's rows come before these."""

    @property
    def n_rows(self) -> int: ...

    def column(self, name: str) -> Column: ...


class Table(NamedTuple):
    kinds: Mapping[str, Kind]
    partitions: Sequence[Partition]
    n_rows: int
    bytes_in_use: Callable[[], int] = int
    """The size in memory of the columns that have been read so far; 0 for a table on disk."""

    @property
    def names(self) -> list[str]:
        return list(self.kinds)

    @staticmethod
    def from_pandas(frame: pd.DataFrame, block_rows: int = BLOCK_ROWS) -> "Table":
        if not isinstance(frame, pd.DataFrame):
            raise GlmError("invalid_request", f"The table must be a pandas DataFrame, not {type(frame).__name__}.")
        names = _distinct(list(map(str, labels(frame.columns))))
        places = dict(zip(names, range(len(names)), strict=True))
        # Building a Series for each column would be a fifth of a small fit.
        columns = _Columns(names, lambda name: from_pandas(frame._get_column_array(places[name]), name))
        return Table(_Kinds(columns), _slices(columns, len(frame), block_rows), len(frame), columns.nbytes)

    @staticmethod
    def from_arrow(table: pa.Table, block_rows: int = BLOCK_ROWS) -> "Table":
        columns = _Columns(_distinct(table.column_names), lambda name: _Pieces.of(table[name]))
        kinds = {field.name: arrow_kind(field.type) for field in table.schema}
        return Table(kinds, _slices(columns, table.num_rows, block_rows), table.num_rows, columns.nbytes)

    @staticmethod
    def from_columns(cells: Mapping[str, Sequence[Any]]) -> "Table":
        """From lists of Python values, each of one type, with None for missing."""
        n_rows = max(map(len, cells.values()), default=0)
        if any(len(values) != n_rows for values in cells.values()):
            raise GlmError("invalid_request", "The columns must all have the same length.")
        columns = _Columns(list(cells), lambda name: from_list(cells[name]))
        return Table(_Kinds(columns), _slices(columns, n_rows, BLOCK_ROWS), n_rows, columns.nbytes)


class Frame(Struct, frozen=True):
    """Some of a partition's rows; all of them if `rows` is None."""

    partition: Partition
    rows: Indices | None = None

    @property
    def n_rows(self) -> int:
        return self.partition.n_rows if self.rows is None else len(self.rows)

    def column(self, name: str) -> Column:
        column = self.partition.column(name)
        return column if self.rows is None else column.take(self.rows)

    def where(self, keep: Mask) -> "Frame":
        return self if keep.all() else self.take(np.flatnonzero(keep))

    def take(self, rows: Indices) -> "Frame":
        return Frame(self.partition, rows if self.rows is None else self.rows[rows])

    def row_numbers(self) -> Indices:
        """Each row's place in the whole table, from 1."""
        return self.partition.start + 1 + (np.arange(self.n_rows) if self.rows is None else self.rows)

    def first(self, flagged: Mask) -> tuple[int, int]:
        """The index here, and the row number in the table, of the first flagged row."""
        index = int(np.argmax(flagged))
        return index, int(self.row_numbers()[index])


class _Pieces(NamedTuple):
    """A column that stays in Arrow's chunks, since joining them would take as much memory again."""

    pieces: list[Column]
    starts: list[int]
    nbytes: int

    @staticmethod
    def of(array: pa.ChunkedArray) -> "Column | _Pieces":
        if arrow_kind(array.type) == "text" or not 1 < array.num_chunks <= len(array) // _PIECE_ROWS:
            return from_arrow(array)
        pieces, starts = list(map(from_arrow, array.chunks)), list(accumulate(map(len, array.chunks), initial=0))
        return _Pieces(pieces, starts, sum(piece.nbytes for piece in pieces))

    @property
    def kind(self) -> Kind:
        return self.pieces[0].kind

    def inspected(self) -> "_Pieces":
        return self._replace(pieces=[piece.inspected() for piece in self.pieces])

    def take(self, rows: slice) -> Column:
        parts = []
        for place in range(bisect_right(self.starts, rows.start) - 1, bisect_left(self.starts, rows.stop)):
            first = self.starts[place]
            parts.append(self.pieces[place].take(slice(max(rows.start - first, 0), rows.stop - first)))
        if len(parts) == 1:
            return parts[0]
        values = np.concatenate([part.values for part in parts])
        return Column(self.kind, values, is_sound=all(part.is_sound for part in parts))


class _Columns(dict[str, Column | _Pieces]):
    """Converts a column when it is first asked for: a model seldom uses them all."""

    def __init__(self, names: list[str], convert: Callable[[str], Column | _Pieces]) -> None:
        self.names, self.convert, self.locks = dict.fromkeys(names), convert, dict[str, threading.Lock]()

    def __missing__(self, name: str) -> Column | _Pieces:
        with self.locks.setdefault(name, threading.Lock()):
            if name not in self:
                self[name] = self.convert(name).inspected()
            return self[name]

    def nbytes(self) -> int:
        return sum(column.nbytes for column in list(self.values()))


class _Kinds(Mapping[str, Kind]):
    def __init__(self, columns: _Columns) -> None:
        self.columns = columns

    def __getitem__(self, name: str) -> Kind:
        return self.columns[name].kind

    def __contains__(self, name: object) -> bool:
        return name in self.columns.names

    def __iter__(self) -> Iterator[str]:
        return iter(self.columns.names)

    def __len__(self) -> int:
        return len(self.columns.names)


class _Slice(Struct, frozen=True):
    columns: _Columns
    start: int
    n_rows: int

    def column(self, name: str) -> Column:
        column = self.columns[name]
        if isinstance(column, Column) and len(column.values) == self.n_rows:
            return column
        return column.take(slice(self.start, self.start + self.n_rows))


def _slices(columns: _Columns, n_rows: int, block_rows: int) -> list[_Slice]:
    """Equal blocks, an even number of them. They depend on the table alone, so sums do not vary with threads."""
    block_rows = min(block_rows, max(BLOCK_ROWS // 4, _BLOCK_CELLS // max(1, len(columns.names))))
    if n_rows <= block_rows:  # So few are done before a second thread would help.
        return [_Slice(columns, 0, n_rows)]
    n_blocks = 2 * math.ceil(n_rows / (2 * block_rows))
    bounds = [n_rows * block // n_blocks for block in range(n_blocks + 1)]
    return [_Slice(columns, start, stop - start) for start, stop in pairwise(bounds)]


def _distinct(names: list[str]) -> list[str]:
    if len(set(names)) < len(names):
        twice = pd.Index(names)[pd.Index(names).duplicated()][0]
        raise GlmError("invalid_request", f"Two columns are named {quoted(twice)}. Rename one.", twice)
    return names
