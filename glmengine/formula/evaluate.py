"""The value of a checked expression on some rows. Conditions are 1, 0 or NaN, for R's TRUE, FALSE and NA."""

import datetime
import operator
import re
from collections.abc import Mapping
from typing import Any, Literal, NoReturn

import numpy as np
from msgspec import Struct

from glmengine.columns import Column, Level, Levels, days_since_1970, level_text
from glmengine.errors import GlmError, quoted
from glmengine.formula.functions import ARITHMETIC, ELEMENTWISE, columns_of, constants, refuse
from glmengine.formula.syntax import Boolean, Call, Chain, Name, Node, Number, Text, Unary, spell
from glmengine.formula.transforms import Transform
from glmengine.numerics import Array, Mask, all_finite
from glmengine.table import Frame

LetterCase = Literal["keep", "ignore"] | None
LOOKS_NUMERIC = re.compile(r"[-+−]?(?:\d[\d,.' ]*|[.,]\d+)(?:[eE][-+]?\d+)?")
_COMPARISONS = {"==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le}
_COMPARISONS |= {">": operator.gt, ">=": operator.ge}


class Scope(Struct, frozen=True):
    """Rows, and what has been learned for the expressions that read them."""

    frame: Frame
    transforms: Mapping[str, Transform] = {}
    letter_case: LetterCase = None

    def on(self, frame: Frame) -> "Scope":
        return Scope(frame, self.transforms, self.letter_case)

    def value(self, node: Node) -> Column:
        """A column of the frame's length; a spline or polynomial has one row of values for each of its columns."""
        if isinstance(node, Name):
            return self.frame.column(node.name)
        column = self._value(node)
        if column.values.ndim:
            return column
        return Column(column.kind, np.full(self.frame.n_rows, column.values), column.levels)

    def finite(self, node: Node) -> Array:
        """A numeric variable of the model: every value must be finite."""
        column = self.value(node)
        values = self._as_numbers(column, node)
        if not (column.is_sound or all_finite(values)):
            self.reject(node, ~np.isfinite(np.atleast_2d(values).sum(axis=0)), "is not a finite number")
        return values

    def vector(self, node: Node) -> Array:
        return self._single(self.finite(node), node)

    def reject(self, node: Node, rows: Mask, problem: str) -> NoReturn:
        index, row = self.frame.first(rows)
        names = list(dict.fromkeys(columns_of(node)))
        where = f", where {self.cells_text(names, index)}" if names else ""
        detail = f"{spell(node)[:200]} {problem} in row {row}{where}"
        raise GlmError("invalid_value", f"{detail}. Correct the row, or leave it out.", next(iter(names), None), row)

    def cells_text(self, names: list[str], index: int) -> str:
        """One row's values in a few columns, for a message."""
        return " and ".join(f"{name} is {self.frame.column(name).cell(index)}" for name in names[:5])

    def _value(self, node: Node) -> Column:
        """As `value`, but a constant stays a single value."""
        match node:
            case Name(name):
                return self.frame.column(name)
            case Number(value):
                return Column("number", np.array(value))
            case Boolean(value):
                return Column("boolean", np.array(float(value)))
            case Text(value):
                return Column("text", np.array(0), Levels([value]))
            case Unary("!", operand):
                return _condition(1 - self._truth(operand))
            case Unary(sign, operand):
                return Column("number", np.asarray(ARITHMETIC[sign](0.0, self._numbers(operand))))
            case Chain():
                return self._chain(node)
            case Call():
                return self._call(node)

    def _call(self, call: Call) -> Column:
        first = call.arguments[0]
        if call.function == "I":
            return self._value(first)
        if call.function in ELEMENTWISE:
            return Column("number", np.asarray(ELEMENTWISE[call.function].apply(*map(self._numbers, call.arguments))))
        if call.function in ("factor", "is.na"):
            column = self.value(first)
            self._single(column.values, first)
            if call.function == "factor":
                return column.categorical()
            missing = column.missing()
            return _condition(np.zeros(self.frame.n_rows) if missing is None else missing)
        transform = self.transforms.get(spell(call))
        if transform is None:
            refuse(f"{call.function}() learns from the rows that are fitted, so it cannot help to choose them.")
        return transform.apply(self.vector(first))

    def _chain(self, chain: Chain) -> Column:
        sign, second = chain.rest[0]
        if sign == "%in%":
            return self._among(chain.first, constants(second))
        if sign in _COMPARISONS:
            return self._compare(sign, chain.first, second)
        if sign in ARITHMETIC:
            result = self._numbers(chain.first)
            for sign, operand in chain.rest:
                result = ARITHMETIC[sign](result, self._numbers(operand))
            return Column("number", np.asarray(result))
        decisive = float(sign == "|")  # One such operand settles it, even beside a missing one.
        result = self._truth(chain.first)
        for _, operand in chain.rest:
            other = self._truth(operand)
            result = np.where((result == decisive) | (other == decisive), decisive, np.minimum(result, other))
        return _condition(result)

    def _compare(self, sign: str, left: Node, right: Node) -> Column:
        if isinstance(left, Text | Number) and not isinstance(right, Text | Number):
            return self._compare(sign.translate(str.maketrans("<>", "><")), right, left)
        compare, one, other = _COMPARISONS[sign], self._value(left), self._value(right)
        if isinstance(right, Text) or (one.kind == "text" and isinstance(right, Number) and sign in ("==", "!=")):
            (constant,) = self._like(one, left, [right.value])
            if one.kind == "text":
                answers = [float(compare(self._key(level), constant)) for level in one.levels.values]
                return _condition(np.array([*answers, np.nan])[one.values])
            other = Column("number", np.array(constant))
        if one.kind == other.kind == "text":
            a, b = (np.array([*map(self._key, c.levels.values), ""], object)[c.values] for c in (one, other))
            return _condition(np.where((one.values < 0) | (other.values < 0), np.nan, compare(a, b)))
        a, b = self._single(self._as_numbers(one, left), left), self._single(self._as_numbers(other, right), right)
        self._check_exact(one, other.values, left)
        return _condition(np.where(np.isnan(a) | np.isnan(b), np.nan, compare(a, b)))

    def _among(self, node: Node, choices: list[Level]) -> Column:
        column = self.value(node)
        wanted = self._like(column, node, choices)
        if column.kind != "text":
            self._check_exact(column, np.array(wanted), node)
            return _condition(np.isin(self._single(column.numbers(), node), wanted))
        keys = set(wanted)
        return _condition(np.array([*(self._key(level) in keys for level in column.levels.values), 0])[column.values])

    def _like(self, column: Column, node: Node, given: list[Level]) -> list[Any]:
        """Constants, in the form in which this column compares with them."""
        if column.kind != "text":
            return [_read_constant(constant, column, node) for constant in given]
        if not (column.levels.declared or all(isinstance(constant, str) for constant in given)) and all(
            isinstance(level, str) for level in column.levels.values
        ):
            self._as_numbers(column, node, "Put the values that it is compared with in quotes.")
        keys = list(map(self._key, given))
        if self.letter_case is None:
            exact, folded = set(keys), {key.casefold(): key for key in keys}
            for level in map(level_text, column.levels.values):
                if level not in exact and level.casefold() in folded:
                    raise case_ambiguity(spell(node), level, folded[level.casefold()])
        return keys

    def _key(self, level: Level) -> str:
        return level_key(level, self.letter_case)

    @staticmethod
    def _check_exact(column: Column, constants: Array, node: Node) -> None:
        if column.values.dtype == np.int64 and (np.abs(constants[np.isfinite(constants)]) >= 2.0**53).any():
            refuse(f'These integers are too long to compare as numbers. Write factor({spell(node)}) == "…" instead.')

    def _truth(self, node: Node) -> Array:
        column = self._value(node)
        numbers = self._single(self._as_numbers(column, node), node)
        return numbers if column.kind == "boolean" else np.abs(np.sign(numbers))

    def _numbers(self, node: Node) -> Array:
        return self._single(self._as_numbers(self._value(node), node), node)

    def _as_numbers(self, column: Column, node: Node, cure: str = "Correct the cell, or use it as a factor.") -> Array:
        if column.kind != "text":
            return column.numbers()
        if not isinstance(node, Name):
            refuse(f"{quoted(spell(node))} is text or a factor, where a number is needed.")
        words = np.array([*(not LOOKS_NUMERIC.fullmatch(level_text(v)) for v in column.levels.values), False])
        flagged = words[column.values] if words[column.values].any() else column.values >= 0
        if not flagged.any():
            return np.full(len(flagged), np.nan)
        index, row = self.frame.first(flagged)
        detail = f"Column {quoted(node.name)} is text, not numbers: row {row} holds {quoted(column.cell(index))}."
        raise GlmError("invalid_value", f"{detail} {cure}", node.name, row)

    @staticmethod
    def _single(values: Array, node: Node) -> Array:
        if values.ndim > 1:
            refuse(f"{quoted(spell(node))} has several columns, so it can only be a term or part of an interaction.")
        return values


def level_key(level: Level, letter_case: LetterCase) -> str:
    """The text by which a level is matched with another."""
    return level_text(level).casefold() if letter_case == "ignore" else level_text(level)


def case_ambiguity(column: str, one: str, other: str) -> GlmError:
    detail = f"In {column}, {quoted(one)} and {quoted(other)} differ only in case."
    cure = "Set letter_case to 'ignore' if they are the same, or to 'keep' if they are not."
    return GlmError("ambiguous_levels", f"{detail} {cure}", column, field="letter_case")


def _condition(values: Any) -> Column:
    return Column("boolean", np.asarray(values, float))


def _read_constant(constant: Level, column: Column, node: Node) -> float:
    try:
        if column.kind == "date" and isinstance(constant, str):
            return days_since_1970(datetime.datetime.fromisoformat(constant))
        return float({"true": 1, "false": 0}.get(str(constant).lower(), constant))
    except ValueError:
        example = ' Write a date as "2024-01-31".' if column.kind == "date" else ""
        refuse(f"{quoted(spell(node))} is a {column.kind}, and cannot be compared with {quoted(constant)}.{example}")
