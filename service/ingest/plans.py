"""What a column is, decided from the evidence of all its cells, and how its drafts become that."""

from dataclasses import dataclass, field
from itertools import combinations

import pyarrow as pa
import pyarrow.compute as pc

from glmengine.columns import Kind
from glmengine.errors import GlmError, quoted
from service.ingest import dates, numbers
from service.ingest.cells import Cells, mask, without
from service.ingest.evidence import BOOLEANS, TEXT, Cell, Evidence, recode
from service.ingest.options import DateOrder, Note, ReadOptions

OTHER_MARK = {".": ",", ",": "."}
ORDER_NAMES = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}


@dataclass
class Plan:
    kind: Kind
    type: pa.DataType
    n_missing: int
    decimal: str | None = None
    """In a text column, the mark by which its numbers are rewritten in plain spelling."""
    date_order: DateOrder = "dmy"
    na_is_missing: bool = False
    notes: list[Note] = field(default_factory=list)

    def convert(self, draft: pa.Array) -> pa.Array:
        if draft.null_count == len(draft):
            return pa.nulls(len(draft), self.type)
        if draft.type != TEXT:
            return draft if draft.type == self.type else draft.cast(self.type, safe=False)
        words = draft.dictionary
        match self.kind:
            case "number":
                values = numbers.parse(words, self.decimal or ".", self.type)
            case "date":
                values = dates.parse(words, self.date_order).cast(self.type)
            case "boolean":
                values = pc.index_in(pc.ascii_lower(words), BOOLEANS).cast(pa.bool_())
            case "text":
                if self.na_is_missing:
                    words = without(words, mask(pc.equal(words, "NA")))
                if self.decimal:
                    words = pc.coalesce(numbers.respell(words, self.decimal), words)
                return recode(draft, words) if self.na_is_missing or self.decimal else draft
        return values.take(draft.indices)


class Planner:
    """Plans the columns of one file. What one column proves about decimal marks or dates settles the others."""

    def __init__(self, cells: Cells, options: ReadOptions, evidence: list[Evidence]) -> None:
        self.cells, self.options = cells, options
        self.marks = {mark for seen in evidence if _mostly(seen, "number") and (mark := _proven_mark(seen))}
        orders = [_usual_orders(seen) for seen in evidence if seen["ordered"] and not seen["not_date"]]
        self.orders = {possible[0] for possible in orders if len(possible) == 1}

    def plan(self, name: str, seen: Evidence, kind: Kind | None, na_is_code: bool) -> Plan:
        """`kind` is given when the caller or a model has fixed it."""
        column = _Column(self, name, seen)
        if kind == "text":
            return column.as_text(na_is_code)
        if kind is None:
            return column.infer()
        if seen[f"not_{kind}"]:
            raise column.wrong_kind(kind, seen.first(f"not_{kind}"))
        return {"number": column.as_needed_number, "boolean": column.as_boolean, "date": column.as_date}[kind]()


def _mostly(seen: Evidence, trait: str) -> bool:
    return 2 * seen[trait] > seen["word"] + seen["value"]


def _proven_mark(seen: Evidence) -> str | None:
    return max(".,", key=lambda mark: seen[f"only {mark}"]) if seen["only ."] or seen["only ,"] else None


def _usual_orders(seen: Evidence) -> list[DateOrder]:
    return [order for order in dates.ORDERS if not seen[f"unusual {order}"]]


@dataclass
class _Column:
    file: Planner
    name: str
    seen: Evidence
    notes: list[Note] = field(default_factory=list)

    def infer(self) -> Plan:
        seen = self.seen
        if seen["boolean"] and not seen["not_boolean"]:
            return self.as_boolean()
        if seen["date"] and not seen["not_date"] and not (self.file.cells.origin == "typed" and seen["ordered"]):
            return self.as_date()
        if not seen["word"]:
            return self._as_number(self._decimal())
        if _mostly(seen, "number") and self.file.cells.origin != "typed":
            return self._number_or_code()
        for kind, plural in (("date", "dates"), ("boolean", "true and false")):
            if _mostly(seen, kind) and seen[f"not_{kind}"]:
                self._note_stray(plural, seen.first(f"not_{kind}"))
        return self.as_text()

    def as_boolean(self) -> Plan:
        return self._plan("boolean", pa.bool_())

    def as_text(self, na_is_code: bool = False) -> Plan:
        seen = self.seen
        plan = Plan("text", TEXT, seen["null"], notes=self.notes)
        if not seen["NA"]:
            return plan
        if na_is_code or 0 < seen["two_capitals"] == seen["word"] or self.file.options.missing_values is not None:
            self._note(
                "na_is_code", "has NA, which was read as a code. If it means missing, list it in `missing_values`."
            )
        else:
            plan.na_is_missing, plan.n_missing = True, seen["null"] + seen["NA"]
        return plan

    def as_needed_number(self) -> Plan:
        decimal = self._decimal()
        if self.seen["word"] and (stray := self._stray_number(decimal)):
            raise self.wrong_kind("number", stray)
        return self._as_number(decimal)

    def as_date(self) -> Plan:
        seen = self.seen
        plan = self._plan("date", dates.TIMESTAMP if seen["clock"] else pa.date32())
        if seen["ordered"]:
            plan.date_order = self._date_order()
            self._note("date_order", f"holds dates, read with the {ORDER_NAMES[plan.date_order]}.", warn=False)
        if seen["short_year"]:
            self._note("short_years", "has years of two digits, read as 1969 to 2068.")
        if seen["zoned"]:
            self._note("time_zones", "has times with a zone, which were moved to UTC.", warn=False)
        return plan

    def _number_or_code(self) -> Plan:
        seen = self.seen
        if seen["zero_led"]:
            example = quoted(seen.first("zero_led").text)
            self._note("codes", f"has leading zeros, as in {example}, so it is text.", warn=bool(seen["not_integer"]))
            return self.as_text()
        if seen["inexact"] and seen["past_int64"] and not seen["not_integer"]:
            self._note("codes", "has integers too long for a number to hold exactly, so it is text.")
            return self.as_text()
        decimal = self._decimal()
        if stray := self._stray_number(decimal):
            self._note_stray("numbers", stray)
            plan = self.as_text()
            # The engine refuses such a column outside factor(), and must be able to see that it is mostly numbers.
            plan.decimal = decimal if (self._units() or seen["ledger_minus"]) and not seen["%"] else None
            return plan
        return self._as_number(decimal)

    def _as_number(self, decimal: str) -> Plan:
        seen = self.seen
        exact = seen["inexact"] and not seen["not_integer"] and not seen["past_int64"]
        plan = self._plan("number", pa.int64() if exact else pa.float64())
        plan.decimal = decimal
        if self.file.cells.origin == "json" and seen["number"] and seen["spelt"]:
            self._note("quoted_numbers", "holds numbers in quotes, read as numbers. For codes, use factor().")
        if seen["inexact"] and not exact:
            self._note(
                "rounded", "has integers of over 15 digits, which were rounded. If ids, list it in `text_columns`."
            )
        if decimal == "," and (seen["only ,"] or seen["either ,"]):
            self._note("decimal_comma", "was read with a decimal comma.", warn="." in self.file.marks)
        if seen["grouped"] or seen[f"either {OTHER_MARK[decimal]}"]:
            self._note("thousands", "was read with thousands separators.", warn=False)
        if seen["ledger_minus"]:
            self._note("negatives", "has numbers in brackets or before a minus sign, read as negative.")
        for unit in self._units():
            meaning = "read as fractions: 5% is 0.05" if unit == "%" else "read as plain numbers"
            self._note("units", f"has amounts with {unit}, {meaning}.", warn=unit == "%")
        return plan

    def _units(self) -> list[str]:
        return sorted((unit for unit in numbers.UNITS if self.seen[unit]), key=lambda unit: -self.seen[unit])

    def _stray_number(self, decimal: str) -> Cell | None:
        seen, units = self.seen, self._units()
        if len(units) > 1 or 0 < seen["%"] < seen["number"]:
            cell = seen.first(units[-1])
            raise self._refusal(
                cell, "among numbers in other units. Give them all one unit, or list the column in", "text_columns"
            )
        traits = [trait for trait in ("not_number", f"only {OTHER_MARK[decimal]}") if trait in seen.firsts]
        return seen.first(*traits) if traits else None

    def _decimal(self) -> str:
        seen, file = self.seen, self.file
        if mark := file.options.decimal or _proven_mark(seen):
            return mark
        if not seen["either ,"] and (not seen["either ."] or file.cells.dots == "decimal"):
            return "."
        if len(file.marks) == 1:
            return next(iter(file.marks))
        if not seen["either ,"] and not file.marks and file.cells.dots == "likely":
            return "."
        raise self._refusal(
            seen.first("either ,", "either ."),
            "whose mark may separate decimals or thousands. Say whether decimals follow a point or a comma with",
            "decimal",
        )

    def _date_order(self) -> DateOrder:
        seen, given = self.seen, self.file.options.date_order
        if given:
            if seen[f"not {given}"]:
                reason = f"which is no date with the {ORDER_NAMES[given]}. Correct it, or change"
                raise self._refusal(seen.first(f"not {given}"), reason, "date_order")
            return given
        possible = _usual_orders(seen)
        if not possible:
            cell = max(seen.firsts[f"unusual {order}"] for order in ("dmy", "mdy"))
            reason = "but other dates there have day and month the other way round. Correct it, or list the column in"
            raise self._refusal(cell, reason, "text_columns")
        doubts = [f"{one} or {other}" for one, other in combinations(possible, 2) if seen[f"{one} or {other}"]]
        if not doubts:
            return possible[0]
        if len(self.file.orders) == 1 and self.file.orders <= set(possible):
            return next(iter(self.file.orders))
        choices = " or the ".join(f"{ORDER_NAMES[order]} ({order})" for order in possible)
        raise self._refusal(seen.first(*doubts), f"which may have the {choices}. Say which with", "date_order")

    def wrong_kind(self, kind: Kind, cell: Cell) -> GlmError:
        wanted = {"number": "a number", "boolean": "true or false", "date": "a date"}[kind]
        detail = (
            f"Column {quoted(self.name)} has {quoted(cell.text)} in row {cell.row}, where the model needs {wanted}."
        )
        return GlmError("invalid_value", f"{detail} Correct it, or leave it missing.", self.name, cell.row)

    def _refusal(self, cell: Cell, reason: str, option: str) -> GlmError:
        detail = f"Column {quoted(self.name)} has {quoted(cell.text)} in row {cell.row}, {reason}"
        detail += f" the file option `{option}`."
        if self.file.cells.origin == "json":
            detail += " An inline table takes no options: upload it, or write plain numbers and dates like 2024-03-05."
        return GlmError("invalid_file", detail, self.name, cell.row, option)

    def _plan(self, kind: Kind, type: pa.DataType) -> Plan:
        return Plan(kind, type, self.seen["null"] + self.seen["gap"], notes=self.notes)

    def _note_stray(self, usual: str, cell: Cell) -> None:
        cure = "list it in `missing_values`" + (", or drop a row of units with `skip_rows`" if cell.row == 1 else "")
        self._note(
            "stray_value",
            f"is mostly {usual} but has {quoted(cell.text)} in row {cell.row}, so it is text. Correct it or {cure}.",
        )

    def _note(self, code: str, predicate: str, warn: bool = True) -> None:
        self.notes.append(Note(code, f"Column {quoted(self.name)} {predicate}", self.name, warn))
