"""What was learned from the fitted rows, frozen, and the code that replays it on any rows."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import Any, Literal, NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from glmengine.columns import Level, Levels, level_text
from glmengine.design.kernels import Cells, look_up
from glmengine.design.matrix import Matrix
from glmengine.errors import GlmError
from glmengine.formula.evaluate import LetterCase, Scope, level_key
from glmengine.formula.functions import transforms_of
from glmengine.formula.syntax import Name, Node, parse, spell
from glmengine.formula.transforms import Polynomial, Spline, Transform
from glmengine.limits import Limits
from glmengine.numerics import Indices, Mask, Values, scaled
from glmengine.table import Frame

INTERCEPT = "(Intercept)"
Coding = Literal["numeric", "treatment", "sum", "indicators"]
_WIDE = 48  # From this many columns, it pays to eliminate a factor before the rest.
_STORED = Limits(formula_length=10**8, formula_depth=120)  # Spelling adds brackets to text that was within limits.


class Variable(Struct, frozen=True):
    text: str
    levels: tuple[Level, ...] | None = None
    """A factor's levels, the reference first."""
    basis: int | None = None
    """The number of columns of a spline or polynomial."""

    def suffixes(self, coding: Coding) -> list[str]:
        """What each of its columns adds to its name."""
        if self.levels is None:
            return [""] if self.basis is None else [f"[{k + 1}]" for k in range(self.basis)]
        levels = self.levels if coding == "indicators" else self.levels[1:]
        return [f"[{level_text(level)}]" for level in levels]

    def size(self, coding: Coding) -> int:
        if self.levels is None:
            return self.basis or 1
        return len(self.levels) if coding == "indicators" else len(self.levels) - 1


class Term(Struct, frozen=True):
    parts: tuple[tuple[int, Coding], ...]
    """Each variable's place in the encoding, and how it enters."""


class Encoding(Struct, frozen=True):
    intercept: bool
    variables: tuple[Variable, ...]
    terms: tuple[Term, ...]
    offsets: tuple[str, ...]
    exposure: str | None
    transforms: dict[str, Transform]
    letter_case: LetterCase

    def label(self, term: Term) -> str:
        return ":".join(self.variables[index].text for index, _ in term.parts)

    def sizes(self, term: Term) -> list[int]:
        return [self.variables[index].size(coding) for index, coding in term.parts]

    def names(self) -> Iterator[tuple[str, str]]:
        """Each coefficient's name and term, in R's order: within a term, the first variable varies fastest."""
        if self.intercept:
            yield INTERCEPT, INTERCEPT
        for term in self.terms:
            variables = [(self.variables[index], coding) for index, coding in reversed(term.parts)]
            label = self.label(term)
            for parts in product(*([v.text + suffix for suffix in v.suffixes(coding)] for v, coding in variables)):
                yield ":".join(reversed(parts)), label


class _Shape(Struct):
    """A term is `copies` products of numbers, each spread over `cells` combinations of levels."""

    term: Term
    numeric: list[tuple[int, Coding]]
    factors: list[tuple[int, Coding]]
    copies: int
    cells: int
    is_dense: bool


class _Coded(Struct):
    """A factor's codes in the table, and the fitted level that each stands for."""

    codes: NDArray[Any]
    levels: Indices

    def look_up(self, by_level: Cells, out: Cells) -> Cells:
        look_up(by_level[self.levels], self.codes.astype(np.int32), out)
        return out


class Encoded(NamedTuple):
    matrix: Matrix
    offset: Values
    unknown: list[tuple[Node, Mask]]
    """Factors with levels that were not fitted, and the rows that hold them. They are encoded as the reference."""


class Design:
    """An encoding, with each coefficient given its column in the `Matrix`."""

    def __init__(self, encoding: Encoding, nodes: Sequence[Node] | None = None) -> None:
        self.encoding = encoding
        self.nodes = nodes or [parse(variable.text, _STORED) for variable in encoding.variables]
        self.offsets = [parse(text, _STORED) for text in encoding.offsets]
        shapes = [self._shape(term) for term in encoding.terms]
        self.dense = [shape for shape in shapes if shape.is_dense]
        self.n_dense = sum(shape.copies * shape.cells for shape in self.dense)
        # The widest comes last. After each copy's cells comes one more column, for the reference levels.
        spread = sorted((shape for shape in shapes if not shape.is_dense), key=lambda shape: shape.cells)
        self.starts: dict[Term, int] = {}
        self.width = 1
        for shape in (*self.dense, *spread):
            self.starts[shape.term] = self.width
            self.width += shape.copies * (shape.cells + (not shape.is_dense))
        self.narrow = self.width - (spread[-1].cells + 1 if spread and spread[-1].cells >= _WIDE else 0)
        self.spread = sorted(spread, key=lambda shape: not shape.numeric)
        self.n_slots = sum(shape.copies for shape in spread)
        self.n_valued = sum(shape.copies for shape in spread if shape.numeric)
        self.n_coefficients = encoding.intercept + sum(shape.copies * shape.cells for shape in shapes)
        self._shapes = shapes
        self._listed: Indices | None = None
        self._lookups = [_Lookup(v.levels, encoding.letter_case) if v.levels else None for v in encoding.variables]

    def term_columns(self) -> list[Sequence[int]]:
        """For each term, its coefficients' columns in the matrix."""
        return [self._columns(shape) for shape in self._shapes]

    @property
    def columns(self) -> Indices:
        """For each coefficient, in R's order, its column in the matrix."""
        if self._listed is None:  # Not before it is asked for: a design may be too large to list.
            columns = [0] if self.encoding.intercept else []
            for shape in self._shapes:
                columns += self._columns(shape)
            self._listed = np.array(columns, np.intp)
        return self._listed

    def scope(self, frame: Frame) -> Scope:
        return Scope(frame, self.encoding.transforms, self.encoding.letter_case)

    def encode(self, frame: Frame) -> Encoded:
        scope, n = self.scope(frame), frame.n_rows
        data, unknown = list[Any](), []
        for node, lookup in zip(self.nodes, self._lookups, strict=True):
            if not lookup:
                data.append(scope.finite(node))
                continue
            column = scope.value(node).categorical()
            if (missing := column.missing()) is not None:
                scope.reject(node, missing, "has no value")
            known, complete = lookup.codes(column.levels)
            if not complete and (rows := (known < 0).take(column.values)).any():
                unknown.append((node, rows))
            data.append(_Coded(column.values, known if complete else np.maximum(known, 0)))

        dense, values = np.empty((self.n_dense, n)), np.empty((self.n_valued, n))
        cells = np.empty((self.n_slots, n), np.uint32)
        row = 0
        for shape in self.dense:
            for numbers in self._products(shape, data) if shape.cells else ():
                if shape.factors:
                    dense[row] = scaled(self._cells(shape, data, 0, np.empty(n, np.uint32)) == 0, numbers)
                else:
                    dense[row] = numbers
                row += 1
        row = 0
        for shape in self.spread:
            for copy, numbers in enumerate(self._products(shape, data)):
                if copy:
                    cells[row] = cells[row - 1] + (shape.cells + 1)
                else:
                    self._cells(shape, data, self.starts[shape.term], cells[row])
                if shape.numeric:
                    values[row] = numbers
                row += 1
        matrix = Matrix(dense, np.zeros(self.n_dense), cells, values, self.width, self.narrow)
        return Encoded(matrix, self._offset(scope), unknown)

    def extrapolated(self, frame: Frame) -> Mask | None:
        """The rows that lie past the fitted range of a spline or polynomial, if the model has one."""
        outside = None
        for node in self.nodes if self.encoding.transforms else ():
            for call in transforms_of(node):
                if isinstance(transform := self.encoding.transforms[spell(call)], Polynomial | Spline):
                    x = self.scope(frame).vector(call.arguments[0])
                    beyond = (x < transform.span.lower) | (x > transform.span.upper)
                    outside = beyond if outside is None else outside | beyond
        return outside

    def _shape(self, term: Term) -> _Shape:
        numeric, factors, copies, cells = [], [], 1, 1
        for part in term.parts:
            size = self.encoding.variables[part[0]].size(part[1])
            if part[1] in ("numeric", "sum"):
                numeric.append(part)
                copies *= size
            else:
                factors.append(part)
                cells *= size
        return _Shape(term, numeric, factors, copies, cells, is_dense=cells <= 1)

    def _columns(self, shape: _Shape) -> Sequence[int]:
        start = self.starts[shape.term]
        if shape.is_dense or shape.copies == 1:
            return range(start, start + shape.copies * shape.cells)
        columns, copy_stride, cell_stride = [start], shape.cells + 1, 1
        for part, size in zip(shape.term.parts, self.encoding.sizes(shape.term), strict=True):
            if part in shape.numeric:
                stride, copy_stride = copy_stride, copy_stride * size
            else:
                stride, cell_stride = cell_stride, cell_stride * size
            columns = [column + k * stride for k in range(size) for column in columns]
        return columns

    def _products(self, shape: _Shape, data: list[Any]) -> Iterable[Values]:
        """Each product of the term's numeric columns, the first variable varying fastest."""
        choices = []
        for index, coding in reversed(shape.numeric):
            x = data[index]
            if coding == "sum":
                size = self.encoding.variables[index].size(coding)
                contrasts = np.hstack([-np.ones((size, 1)), np.eye(size)])
                choices.append(list(contrasts[:, x.levels].take(x.codes, axis=1)))
            else:
                choices.append([x] if x.ndim == 1 else list(x))
        if len(choices) < 2:
            return choices[0] if choices else [1.0]
        return (math.prod(others, start=first) for first, *others in product(*choices))

    def _cells(self, shape: _Shape, data: list[Any], start: int, out: Cells) -> Cells:
        """From `start`, each row's combination of levels; or the column after the last, if one is a reference."""
        stride = 1
        for k, (index, coding) in enumerate(shape.factors):
            size, first = self.encoding.variables[index].size(coding), 0 if k else start
            reference = [first + shape.cells] if coding == "treatment" else []
            places = np.array([*reference, *range(first, first + stride * size, stride)], np.uint32)
            if k:
                np.minimum(out + data[index].look_up(places, np.empty_like(out)), start + shape.cells, out=out)
            else:
                data[index].look_up(places, out)
            stride *= size
        return out

    def _offset(self, scope: Scope) -> Values:
        offset: Values = 0.0
        for node in self.offsets:
            offset = offset + scope.vector(node)
        if (name := self.encoding.exposure) is not None:
            exposure = scope.vector(Name(name))
            if exposure.min(initial=0) < 0:
                scope.reject(Name(name), exposure < 0, "is a negative exposure")
            offset = offset + np.log(exposure)
        return offset


class _Lookup:
    """From the levels that a column has to those that were fitted."""

    def __init__(self, levels: Sequence[Level], letter_case: LetterCase) -> None:
        self.levels, self.letter_case = levels, letter_case
        self.exact = dict(zip(levels, range(len(levels)), strict=True))
        self.spelled: dict[str, int] = {}
        self.latest: tuple[Levels, Indices, bool] | None = None

    def codes(self, levels: Levels) -> tuple[Indices, bool]:
        """For each of `levels`, its fitted code or −1; and whether all were fitted."""
        latest = self.latest
        if latest is None or latest[0] is not levels:
            found = list(map(self.exact.get, levels.values))
            if None in found:
                found = [
                    self._by_spelling(v) if code is None else code for v, code in zip(levels.values, found, strict=True)
                ]
            self.latest = latest = levels, np.array(found, np.intp), -1 not in found
        return latest[1:]

    def _by_spelling(self, level: Level) -> int:
        if not self.spelled:
            self.spelled = {level_key(known, self.letter_case): code for code, known in enumerate(self.levels)}
        return self.spelled.get(level_key(level, self.letter_case), -1)


def check_size(design: Design, block_rows: int, limits: Limits) -> None:
    """Refuse a design that would not fit, before any of it is allocated."""
    cure = "Use fewer terms, or merge levels."
    if design.n_coefficients > limits.coefficients:
        detail = f"The design has {design.n_coefficients} columns; the limit is {limits.coefficients}."
        raise GlmError("too_large", f"{detail} {cure}", field="formula")
    if (needed := working_bytes(design, block_rows)) > limits.design_bytes:
        detail = f"The design's {design.n_coefficients} columns need {needed >> 20} MB of working memory"
        raise GlmError("too_large", f"{detail}; the limit is {limits.design_bytes >> 20} MB. {cure}", field="formula")


def working_bytes(design: Design, block_rows: int) -> int:
    """Partial sums and factors in progress, and the blocks being encoded."""
    return 8 * (10 * design.width * design.narrow + 4 * block_rows * (design.n_dense + 2 * design.n_slots))
