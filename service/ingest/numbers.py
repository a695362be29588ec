"""Numbers as people write them: decimal commas, grouped digits, currency and per cent signs."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from glmengine.numerics import Mask
from service.ingest.cells import mask, matches, text_bytes, without

EXACT_INTEGERS = 2**53
CURRENCIES = "$€£¥₹₩₽"
UNITS = CURRENCIES + "%"
LETTERS = np.array([bytes([byte]).isalpha() for byte in range(256)])

_GAP = "[ '’]"
_DRESSED = (
    rf"\(?[-+−]?(?:[{CURRENCIES}] ?)?[-+−]?[.,]?\d[\d.,'’ ]*"
    rf"(?:[eE][-+−]?\d+|-?(?: ?[{UNITS}])?)\)?|[-+]?(?i:inf|infinity)"
)
_FRACTION = r"(?:{0}\d*)?|{0}\d+"
_INDIAN = r"[1-9]\d?(?:,\d\d)+,\d{3}"


def _grammar(decimal: str, whole: str) -> str:
    spaced = rf"[1-9]\d{{0,2}}(?:{_GAP}\d{{3}})+"
    return rf"[-+]?(?:(?:(?:\d+|{spaced}|{whole}){_FRACTION.format(decimal)})(?:[eE][-+]?\d+)?|(?i:inf|infinity))"


GRAMMARS = {
    ".": _grammar(r"\.", rf"[1-9]\d{{0,2}}(?:,\d{{3}})+|{_INDIAN}"),
    ",": _grammar(",", r"[1-9]\d{0,2}(?:\.\d{3})+"),
}


def plain_numbers(strings: pa.Array, decimal: str, missing: pa.Array) -> pa.Array | None:
    """The values, if every cell is missing or a bare number, neither led by zeros nor too long to be exact."""
    starts, content = text_bytes(strings)
    if not len(content):
        return None
    opens_with_letter = starts[1] > 0 and LETTERS[content[0]]
    if opens_with_letter and strings[0].is_valid and strings[0] not in missing:  # Spares a column of words the rest.
        return None
    firsts, lengths = starts[:-1].astype(np.intp), starts[1:] - starts[:-1]
    first, second = content.take(firsts, mode="clip"), content.take(firsts + 1, mode="clip")
    if decimal == ",":
        pointed = np.where(content == ord(","), np.uint8(ord(".")), content)
        valid = strings.is_valid().buffers()[1] if strings.null_count else None
        strings = pa.StringArray.from_buffers(len(strings), pa.py_buffer(starts), pa.py_buffer(pointed), valid)
    odd = (first - np.uint8(ord("+")) > ord("9") - ord("+")) | (lengths == 0)
    if odd.any():
        if not pc.all(pc.is_in(strings.filter(pa.array(odd)).drop_null(), missing), min_count=0).as_py():
            return None
        strings = without(strings, odd)
    if ((first == ord("0")) & (second - np.uint8(ord("0")) < 10) & (lengths > 1)).any():
        return None
    try:
        strings[:32].cast(pa.float64())  # A cast that fails is slow, so try a few first.
        values = strings.cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    present = (values.drop_null() if values.null_count else values).to_numpy()
    return values if len(present) and -EXACT_INTEGERS < present.min() <= present.max() < EXACT_INTEGERS else None


def shows_decimal(strings: pa.Array, mark: str) -> bool:
    """Whether an early cell has this mark where it cannot be a thousands separator."""
    early = strings[:256]
    return bool((matches(early, rf"[-+]?\d*[{mark}]\d+.*") & ~matches(early, r"[-+]?[1-9]\d{0,2}[.,]\d{3}\s*")).any())


def classify(values: pa.Array) -> dict[str, Mask]:
    """What each value could be as a number."""
    starts, content = text_bytes(values)
    if not len(content) or (LETTERS[content.take(starts[:-1], mode="clip")].all() and not _has_infinity(values)):
        return {}  # Plain words, the usual case, are spared the patterns.
    values = _narrow(values)
    candidate = matches(values, _DRESSED)
    if not candidate.any():
        return {}
    bare = _undress(values)
    point, comma = (candidate & matches(bare, GRAMMARS[mark]) for mark in ".,")
    number = point | comma
    if not number.any():
        return {}
    dot, has_comma = (mask(pc.match_substring(bare, mark)) for mark in ".,")
    traits = {
        "number": number,
        "only .": point & ~comma,
        "only ,": comma & ~point,
        "either .": point & comma & dot,
        "either ,": point & comma & has_comma,
        "zero_led": number & matches(values, r"0\d.*"),
        "grouped": number & matches(bare, rf".*(?:{_GAP}|[.,].*[.,]).*"),
        "not_integer": number & ~matches(bare, r"[-+]?\d+(?:\.0*)?"),
    }
    if bare is not values:
        traits["ledger_minus"] = number & matches(values, rf"\(.*|.*-[ {UNITS}]*")
        traits |= {unit: number & mask(pc.match_substring(values, unit)) for unit in UNITS}
    long = number & ~traits["not_integer"] & (pc.binary_length(bare).to_numpy() > 15)
    if long.any():
        traits["inexact"], traits["past_int64"] = np.zeros((2, len(values)), bool)
        for index, text in zip(np.flatnonzero(long), bare.filter(pa.array(long)).to_pylist(), strict=True):
            integer = int(text.partition(".")[0]) if len(text) < 300 else 2**64 + 1
            traits["inexact"][index] = float(integer) != integer
            traits["past_int64"][index] = not -(2**63) <= integer < 2**63
    return traits


def respell(values: pa.Array, decimal: str) -> pa.Array:
    """Each number as programs write it, and null for what is no number with this decimal mark."""
    values = _narrow(values)
    bare = _undress(values)
    bare = without(bare, ~(matches(values, _DRESSED) & matches(bare, GRAMMARS[decimal])))
    bare = pc.replace_substring(bare, "," if decimal == "." else ".", "")
    bare = pc.replace_substring(bare, ",", ".")
    if matches(bare, f".*{_GAP}.*").any():
        bare = pc.replace_substring_regex(bare, _GAP, "")
    percent = pc.match_substring(values, "%")
    if percent.true_count:  # By the exponent, as dividing by 100 would round a second time.
        bare = pc.if_else(percent, pc.binary_join_element_wise(bare, "e-2", ""), bare)
    return bare


def parse(values: pa.Array, decimal: str, type: pa.DataType) -> pa.Array:
    plain = respell(values, decimal)
    return (pc.replace_substring_regex(plain, r"^\+|\.0*$", "") if type == pa.int64() else plain).cast(type)


def _has_infinity(values: pa.Array) -> bool:
    return bool(pc.starts_with(pc.ascii_lower(values), "inf").true_count)


def _narrow(values: pa.Array) -> pa.Array:
    """Full-width digits and no-break spaces as their ordinary forms; not superscripts, which would change a value."""
    if not matches(values, r".*[\x{a0}\x{2009}\x{202f}\x{ff01}-\x{ffe6}].*").any():
        return values
    return pc.if_else(pc.match_substring_regex(values, r"\p{No}"), values, pc.utf8_normalize(values, "NFKC"))


def _undress(values: pa.Array) -> pa.Array:
    if not matches(values, f".*[{UNITS}(−].*|.*-").any():
        return values
    bare = pc.replace_substring_regex(pc.replace_substring(values, "−", "-"), f" ?[{UNITS}] ?", "", max_replacements=1)
    # As accountants write a negative. A whole number before a dash is more likely the label of a range.
    return pc.replace_substring_regex(bare, r"^\((.*)\)$|^(.*[.,].*)-$", r"-\1\2")
