"""The first pass over a column: a draft of each batch, and a tally of what its cells could be."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple
from unicodedata import is_normalized

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from glmengine.design.kernels import count_codes
from glmengine.numerics import Mask
from service.ingest import dates, numbers
from service.ingest.cells import mask, matches, text_bytes, without

MISSING_WORDS = ("NA", "N/A", "NaN", "null", "#N/A")
ANY_CASE_MISSING = pa.array([word.lower() for word in MISSING_WORDS])
INVISIBLE = "\u200b\ufeff"
BOOLEANS = pa.array(["false", "true"])
TEXT = pa.dictionary(pa.int32(), pa.string())


class Cell(NamedTuple):
    row: int
    text: str


@dataclass
class Evidence:
    """How many cells have each trait, and the first that has it."""

    counts: Counter[str] = field(default_factory=Counter)
    firsts: dict[str, Cell] = field(default_factory=dict)

    def __getitem__(self, trait: str) -> int:
        return self.counts[trait]

    def first(self, *traits: str) -> Cell:
        return min(self.firsts[trait] for trait in traits if trait in self.firsts)

    def extend(self, later: "Evidence") -> None:
        for trait, cell in later.firsts.items():
            self.firsts.setdefault(trait, Cell(self["row"] + cell.row, cell.text))
        self.counts.update(later.counts)


@dataclass(frozen=True)
class Drafter:
    """Makes a batch of a column into numbers where that is beyond doubt, and else into trimmed, distinct words."""

    missing: pa.Array
    """Cells that are missing whatever the column holds."""
    words_can_be_missing: bool
    plain_missing: pa.Array
    """Cells that are missing among numbers."""
    missing_numbers: pa.Array
    try_numbers: bool = True
    decimal: str | None = None
    trust_dots: bool = True
    """Whether a dot passes for a decimal point without proof."""
    only_text: bool = False

    def draft(self, cells: pa.Array) -> pa.Array:
        return self._draft(cells)[0]

    def survey(self, cells: pa.Array) -> tuple[pa.Array, Evidence]:
        draft, decimal = self._draft(cells)
        evidence = Evidence(Counter(row=len(draft), null=draft.null_count, spelt=pa.types.is_string(cells.type)))
        if draft.null_count < len(draft):
            if draft.type == TEXT:
                self._tally_words(draft, evidence)
            else:
                _tally_values(draft, decimal, evidence)
        return draft, evidence

    def _draft(self, cells: pa.Array) -> tuple[pa.Array, str]:
        """The draft, and the decimal mark that it rests on."""
        decimal = "."
        if pa.types.is_string(cells.type):
            values = None
            if self.try_numbers and (mark := self._decimal(cells)):
                values, decimal = numbers.plain_numbers(cells, mark, self.plain_missing), mark
            cells = cells.dictionary_encode() if values is None else values
        elif not self.try_numbers and not pa.types.is_dictionary(cells.type):
            cells = spell(cells).dictionary_encode()
        if pa.types.is_dictionary(cells.type):
            return self._words(cells), decimal
        if len(self.missing_numbers) and cells.type in (pa.float64(), pa.int64()):
            cells = without(cells, mask(pc.is_in(cells.cast(pa.float64(), safe=False), self.missing_numbers)))
        return cells, decimal

    def _decimal(self, cells: pa.Array) -> str | None:
        """The only mark that these cells can have before their decimals, if that is sure already."""
        content = text_bytes(cells)[1]
        if self.decimal == "." or (self.trust_dots and b"," not in content[:1024].tobytes()):
            return "."
        marks = [mark for mark in ".," if (content == ord(mark)).any()]
        if self.decimal or not marks:
            return None if "." in marks else "," if marks else "."
        return marks[0] if len(marks) == 1 and numbers.shows_decimal(cells, marks[0]) else None

    def _words(self, cells: pa.DictionaryArray) -> pa.DictionaryArray:
        words = cells.dictionary
        content = text_bytes(words)[1]
        if content.min(initial=255) <= ord("\r"):  # Line ends vary by system, and Arrow can drop half of a quoted CRLF.
            words = pc.replace_substring_regex(words, r"[\r\n]+", "\n")
        if content.max(initial=0) > 127:  # Words that look the same must be one level.
            words = pc.utf8_normalize(pc.replace_substring_regex(words, f"[{INVISIBLE}]", ""), "NFC")
        words = pc.utf8_trim_whitespace(words)
        return recode(cells, without(words, mask(pc.is_in(words, self.missing))))

    def _tally_words(self, draft: pa.DictionaryArray, evidence: Evidence) -> None:
        words = draft.dictionary
        codes = (draft.indices.fill_null(-1) if draft.null_count else draft.indices).to_numpy()
        counts = count_codes(codes.astype(np.int32), len(words))
        evidence.counts["text_bytes"] = int(counts @ np.diff(text_bytes(words)[0]))
        for trait, flags in self._classify(words).items():
            if total := int(counts[flags].sum()):
                row = _first_flagged(np.append(flags, False), codes)
                evidence.counts[trait] = total
                evidence.firsts[trait] = Cell(row + 1, words[codes[row]].as_py())

    def _classify(self, words: pa.Array) -> dict[str, Mask]:
        """A `word` is a cell that is surely not missing; `gap` is one that is missing unless the column is text."""
        lower, none = pc.ascii_lower(words), np.zeros(len(words), bool)
        gap = mask(pc.is_in(lower, ANY_CASE_MISSING)) if self.words_can_be_missing else none
        traits = {"word": ~gap, "gap": gap}
        if gap.any():
            traits["NA"] = mask(pc.equal(words, "NA"))
        traits["two_capitals"] = ~gap & mask(pc.ascii_is_upper(words)) & (np.diff(text_bytes(words)[0]) == 2)
        if traits["two_capitals"].any():
            traits["two_capitals"] &= matches(words, "[A-Z]{2}")
        if not self.only_text:
            traits["boolean"] = mask(pc.is_in(lower, BOOLEANS))
            traits |= numbers.classify(words)
            if not (traits.get("number", none) | gap).all():
                traits |= dates.classify(words)
            traits |= {f"not_{kind}": ~gap & ~traits.get(kind, none) for kind in ("number", "boolean", "date")}
        return traits


def _first_flagged(flags: Mask, codes: NDArray[np.int32]) -> int:
    early = flags[codes[:256]]
    return int((early if early.any() else flags.take(codes)).argmax())


def _tally_values(draft: pa.Array, decimal: str, evidence: Evidence) -> None:
    values, counts = draft.drop_null() if draft.null_count else draft, evidence.counts
    kind = {pa.bool_(): "boolean", dates.TIMESTAMP: "date"}.get(draft.type, "number")
    counts["value"] = counts[kind] = len(values)
    if kind == "date":
        counts["clock"] = int(np.count_nonzero(values.cast(pa.int64()).to_numpy() % dates.DAY))
    elif draft.type == pa.int64():
        integers = values.to_numpy()
        rounded = np.minimum(integers.astype(np.float64), np.nextafter(2.0**63, 0))
        counts["inexact"] = int(np.count_nonzero(rounded.astype(np.int64) != integers))
    elif kind == "number":
        early = values[:256].to_numpy()
        counts[f"only {decimal}"] = int(decimal == "," or (early != np.floor(early)).any())


def is_tidy(word: str) -> bool:
    """Whether drafting leaves the word as it is."""
    is_plain = word.isascii() or (is_normalized("NFC", word) and set(INVISIBLE).isdisjoint(word))
    return is_plain and word == word.strip() and "\r" not in word and "\n\n" not in word


def recode(cells: pa.DictionaryArray, words: pa.Array) -> pa.DictionaryArray:
    """The cells with a new word for each old one; the new ones may repeat or be null."""
    distinct = words.dictionary_encode()
    unchanged = len(distinct.dictionary) == len(words)
    indices = cells.indices if unchanged else distinct.indices.take(cells.indices)
    return pa.DictionaryArray.from_arrays(indices, distinct.dictionary, safe=False)


def spell(values: pa.Array) -> pa.Array:
    """Typed values as a text file would hold them: 2.0 as 2, and midnight as a date."""
    if values.type == pa.float64():
        whole = pc.and_(pc.equal(pc.floor(values), values), pc.less(pc.abs(values), 2.0**63))
        integers = pc.if_else(whole, values, 0.0).cast(pa.int64(), safe=False)
        return pc.if_else(whole, integers.cast(pa.string()), values.cast(pa.string()))
    if values.type == dates.TIMESTAMP:
        return pc.replace_substring_regex(values.cast(pa.string()), r"( 00:00:00)?\.000000$", "")
    return values.cast(pa.string())
