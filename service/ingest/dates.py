"""Dates and times in their usual spellings."""

from typing import get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from glmengine.numerics import Mask
from service.ingest.cells import mask, matches, text_bytes
from service.ingest.options import DateOrder

Integers = NDArray[np.int64]

TIMESTAMP = pa.timestamp("us")
DAY = 86_400_000_000
ORDERS: tuple[DateOrder, ...] = get_args(DateOrder)
ISO = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?)?"

_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:size]: n for n, name in enumerate(_NAMES.split(), 1) for size in (3, None)} | {"sept": 9}
_MONTH = "|".join(_MONTHS)
_DATE = (
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
    rf"(?P<a>\d{{4}}|\d\d?|{_MONTH})(?:st|nd|rd|th)?(?P<mark>[-/. 年]|\. )"
    rf"(?P<b>\d\d?|{_MONTH})(?:st|nd|rd|th)?(?P<second_mark>[-/. 月]|[.,] )"
    r"(?P<c>\d{4}|\d\d?)日?"
    r"(?:(?:t|,? +)(?P<hour>\d\d?):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d)(?:[.,](?P<fraction>\d{1,9}))?)?"
    r"[ \x{202f}]?(?P<half>[ap]m)? ?(?:z|utc|gmt)?"
    r"(?:(?P<sign>[-+])(?P<zone_hour>[01]\d):?(?P<zone_minute>[0-5]\d)?)?)?"
)


def classify(values: pa.Array) -> dict[str, Mask]:
    """Under which orders of day, month and year each value is a date."""
    digits = np.count_nonzero(text_bytes(values)[1] - np.uint8(ord("0")) < 10)
    if digits < 3 or not matches(values, r".*\d.*[-/. 月]\d.*").any():
        return {}
    if (iso := _iso(values)) is not None:
        return {"date": np.ones(len(values), bool), "clock": iso.cast(pa.int64()).to_numpy() % DAY != 0}
    if not matches(values, f"(?i:{_DATE})").any():
        return {}
    fields = _Fields(values)
    readings = {order: fields.read(order) for order in ORDERS}
    usual = {order: valid & fields.is_usual(order) for order, (_, valid) in readings.items()}
    date = np.logical_or.reduce(list(usual.values()))
    traits = {
        "date": date,
        "clock": date & (fields.time % DAY != 0),
        "zoned": date & (fields.length("sign") > 0),
        "ordered": date & fields.numeric & ~fields.year_first,
        "short_year": date & ~fields.year_first & (fields.length("c") < 4),
    }
    for order, (days, valid) in readings.items():
        traits[f"not {order}"], traits[f"unusual {order}"] = date & ~valid, date & ~usual[order]
        for other in ORDERS:
            traits[f"{order} or {other}"] = date & (days != readings[other][0])
    return traits


def parse(values: pa.Array, order: DateOrder) -> pa.Array:
    """Timestamps in UTC, and null for what is no date."""
    if (iso := _iso(values)) is not None:
        return iso
    fields = _Fields(values)
    days, valid = fields.read(order)
    return pa.array(days * DAY + fields.time, TIMESTAMP, mask=~valid)


def _iso(values: pa.Array) -> pa.Array | None:
    try:
        return values.cast(TIMESTAMP) if matches(values.drop_null(), ISO).all() else None
    except pa.ArrowInvalid:
        return None


class _Fields:
    """The three parts of each date, before it is known which is the day, and its time in microseconds."""

    def __init__(self, values: pa.Array) -> None:
        found = pc.extract_regex(pc.ascii_lower(values), f"^{_DATE}$")
        self._text = {field.name: part.fill_null("") for field, part in zip(found.type, found.flatten(), strict=True)}
        self.year_first = self.length("a") == 4
        self.named = {part: mask(pc.ascii_is_alpha(self._text[part])) for part in "ab"}
        self.year_first &= ~self.named["a"]
        self.numeric = ~self.named["a"] & ~self.named["b"]
        self.parts = {part: self._month_or_number(part) for part in "abc"}

        hour, has_half = self._number("hour"), self.length("half") > 0
        real_hour = hour <= np.where(has_half, 12, 23)
        hour = np.where(has_half, hour % 12 + 12 * self._is("half", "pm"), hour)
        zone = np.where(self._is("sign", "-"), -1, 1) * (60 * self._number("zone_hour") + self._number("zone_minute"))
        seconds = 60 * (60 * hour + self._number("minute") - zone) + self._number("second")
        self.time = seconds * 10**6 + self._number("fraction") * 10 ** (9 - self.length("fraction")) // 1000

        one_mark = mask(pc.equal(self._text["mark"], self._text["second_mark"])) & ~self._is("mark", " ")
        padded = (self.length("a") == 2) & (self.length("b") == 2)
        # 1.2.10 is a version and 1-2-10 a code, but 01.02.10 and 1/2/10 are dates.
        dated = self.year_first | (self.length("c") == 4) | padded | self._is("mark", "/")
        self.shaped = mask(found.is_valid()) & real_hour & ~(self.named["a"] & self.named["b"])
        self.shaped &= ~self.numeric | (one_mark & dated) | self._is("mark", "年")

    def read(self, order: DateOrder) -> tuple[Integers, Mask]:
        """Days since 1970, and whether there is such a day. The order matters only where the spelling is open."""
        a, b, c = self.parts.values()
        ymd = self.year_first | ((order == "ymd") & self.numeric & (self.length("c") < 4))
        mdy = self.named["a"] | ((order == "mdy") & self.numeric & ~ymd)
        year, month, day = np.where(ymd, a, c), np.where(mdy, a, b), np.where(ymd, c, np.where(mdy, b, a))
        digits = np.where(ymd, self.length("a"), self.length("c"))
        year = np.where(digits == 2, year + np.where(year < 69, 2000, 1900), year)  # POSIX's rule, and R's.
        months = (12 * (year - 1970) + month - 1).astype("datetime64[M]")
        first, following = (
            m.astype("datetime64[D]").astype(np.int64) for m in (months, months + np.timedelta64(1, "M"))
        )
        real = (digits > 1) & (year >= 1000) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= following - first)
        return first + day - 1, self.shaped & real & (ymd | ~self.numeric | (order != "ymd"))

    def is_usual(self, order: DateOrder) -> Mask:
        """Nobody writes 12.31.2024 or 24/12/31 unasked, so those readings make no date ambiguous."""
        habit = {"dmy": np.True_, "mdy": ~matches(self._text["mark"], r"\. ?"), "ymd": self._is("mark", "-")}[order]
        usual: Mask = self.year_first | ~self.numeric | habit
        return usual

    def length(self, name: str) -> Integers:
        lengths: Integers = pc.binary_length(self._text[name]).to_numpy().astype(np.int64)
        return lengths

    def _is(self, name: str, text: str) -> Mask:
        return mask(pc.equal(self._text[name], text))

    def _number(self, name: str) -> Integers:
        text = self._text[name]
        numbers: Integers = pc.if_else(pc.ascii_is_decimal(text), text, "0").cast(pa.int64()).to_numpy()
        return numbers

    def _month_or_number(self, name: str) -> Integers:
        months = pa.array(list(_MONTHS.values())).take(pc.index_in(self._text[name], pa.array(list(_MONTHS))))
        numbers: Integers = months.fill_null(0).to_numpy() + self._number(name)
        return numbers
