"""A factor's levels: counted across blocks, checked for slips, and put in order."""

import math
import re
from typing import Any

import numpy as np

from glmengine.columns import Column, Level, Levels, level_text
from glmengine.design.kernels import count_codes
from glmengine.errors import GlmError, quoted, some_quoted
from glmengine.executors import Shards
from glmengine.formula.evaluate import LOOKS_NUMERIC, LetterCase, case_ambiguity, level_key
from glmengine.numerics import Indices
from glmengine.table import Partition

_LEADING_ZERO = re.compile(r"0\d+")


class LevelCounts:
    """How many rows hold each level. Levels that no chosen row holds are listed with a count of 0."""

    def __init__(self, levels: Levels, counts: Indices) -> None:
        self.levels, self.counts = levels, counts

    @staticmethod
    def of(column: Column) -> "LevelCounts":
        column = column.categorical()
        return LevelCounts(column.levels, count_codes(column.values.astype(np.int32), len(column.levels.values)))

    def __add__(self, other: "LevelCounts") -> "LevelCounts":
        if self.levels is other.levels:
            return LevelCounts(self.levels, self.counts + other.counts)
        places = dict(zip(self.levels.values, range(len(self.counts)), strict=True))
        others = [places.setdefault(level, len(places)) for level in other.levels.values]
        counts = np.zeros(len(places), np.intp)
        counts[: len(self.counts)] = self.counts
        np.add.at(counts, np.array(others, np.intp), other.counts)
        return LevelCounts(Levels(list(places), self.levels.declared), counts)

    def present(self, name: str, letter_case: LetterCase) -> list[Level]:
        """The levels that occur, in their default order: as declared, or else by value or code point."""
        counts: dict[Any, int] = {v: n for v, n in zip(self.levels.values, self.counts.tolist(), strict=True) if n}
        if math.inf in counts or -math.inf in counts:  # A stored model could not hold it.
            raise GlmError("invalid_value", f"{name} is infinite in some rows. Correct them, or leave them out.", name)
        if letter_case != "keep" and isinstance(next(iter(counts), None), str):
            counts = _merge_cases(counts, name, letter_case)
        return list(counts) if self.levels.declared else sorted(counts)


def _merge_cases(counts: dict[Any, int], name: str, letter_case: LetterCase) -> dict[Any, int]:
    """Keeps the commonest spelling of each level."""
    if len({str(level).casefold() for level in counts}) == len(counts):
        return counts
    spellings: dict[str, Level] = {}
    for level in sorted(counts, key=lambda level: (-counts[level], str(level))):
        if (first := spellings.setdefault(str(level).casefold(), level)) != level and letter_case is None:
            raise case_ambiguity(name, str(first), str(level))
    return {level: n for level, n in counts.items() if spellings[str(level).casefold()] == level}


def find_level(wanted: str, levels: list[Level], name: str, field: str, letter_case: LetterCase) -> Level:
    fold = str.casefold if letter_case == "ignore" or all(isinstance(level, bool) for level in levels) else str
    for level in levels:
        if fold(level_text(level)) == fold(wanted):
            return level
    known = some_quoted(list(map(level_text, levels)))
    detail = f"{field} names {quoted(wanted)}, but in the rows used {name} has only {known}."
    raise GlmError("unknown_level", detail, name, field=field)


def reorder(
    levels: list[Level], name: str, order: list[Level] | None, reference: Level | None, letter_case: LetterCase
) -> tuple[Level, ...]:
    if order is not None:
        places = {level_key(level, letter_case): place for place, level in enumerate(order)}
        for level in levels:
            if level_key(level, letter_case) not in places:
                detail = f"level_order leaves out {quoted(level_text(level))}, a level of {name}. List every level."
                raise GlmError("invalid_request", detail, name, field="level_order")
        levels = sorted(levels, key=lambda level: places[level_key(level, letter_case)])
    if reference is not None:
        first = find_level(str(reference), levels, name, "reference_levels", letter_case)
        levels = [first, *(level for level in levels if level != first)]
    return tuple(levels)


def refuse_stray_words(name: str, levels: Levels, partitions: Shards[Partition]) -> None:
    """A column of numbers with a stray word must not quietly become a factor."""
    if levels.declared:
        return
    numeric = {level for level in levels.values if LOOKS_NUMERIC.fullmatch(str(level))}
    if not 0 < len(numeric) < len(levels.values) or any(_LEADING_ZERO.fullmatch(str(level)) for level in numeric):
        return

    def tally(partition: Partition) -> tuple[int, int, list[tuple[int, str]]]:
        column = partition.column(name)
        is_word = np.array([*(level not in numeric for level in column.levels.values), False])[column.values]
        first = [(partition.start + 1 + int(i), column.cell(i)) for i in np.flatnonzero(is_word)[:1]]
        return int(is_word.sum()), int((column.values >= 0).sum() - is_word.sum()), first

    n_words, n_numbers, words = partitions.reduce(tally)
    few_words = len(levels.values) - len(numeric) <= len(numeric) / 10
    if words and (n_words < n_numbers or few_words):
        row, word = words[0]
        detail = f"Column {quoted(name)} holds numbers, but row {row} holds {quoted(word)}."
        cure = f"Correct it, or mark it missing (null, or missing_values at upload), or write factor({name})."
        raise GlmError("invalid_value", f"{detail} {cure}", name, row)
