"""From cells to a typed table, in two passes so that it need not fit in memory: survey, then convert."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple, TypeVar

import pyarrow as pa
from msgspec import Struct

from glmengine.columns import Kind
from glmengine.errors import GlmError
from service.ingest import numbers
from service.ingest.cells import Cells
from service.ingest.evidence import MISSING_WORDS, Drafter, Evidence
from service.ingest.names import Names, distinct_names
from service.ingest.options import FileLimits, ReadOptions
from service.ingest.plans import Plan, Planner
from service.ingest.totals import refuse_totals
from service.threads import in_order

T = TypeVar("T")


class ColumnSummary(Struct, frozen=True):
    name: str
    type: Kind
    n_missing: int


class _Chosen(NamedTuple):
    position: int
    name: str
    kind: Kind | None
    """Given when the caller or a model has fixed it."""


class Reading:
    """A table whose types and notes are settled. With `kinds`, it is those columns only, each read as its kind."""

    def __init__(
        self,
        cells: Cells,
        options: ReadOptions,
        limits: FileLimits,
        kinds: Mapping[str, Kind] | None = None,
        na_codes: Collection[str] = (),
    ) -> None:
        limits.check("columns", len(cells.names), "columns")
        self._cells, self._limits, self.pinned_bytes = cells, limits, cells.pinned_bytes
        self._drafts: list[list[pa.Array]] | None = None
        self._last: list[pa.Array] = []
        names, renamings = distinct_names(cells.names, options)
        chosen = _choose(names, options, kinds)
        self._positions = [column.position for column in chosen]
        drafter = _drafter(cells, options)
        self._drafters = [
            replace(drafter, only_text=True, try_numbers=False) if column.kind == "text" else drafter
            for column in chosen
        ]
        evidence = self._survey()
        while self._doubt(evidence, chosen):
            evidence = self._survey()
        self.n_rows = evidence[0]["row"]
        if not self.n_rows:
            raise GlmError("no_rows", "The table has column names but no rows.")

        planner = Planner(cells, options, evidence)
        self._plans: dict[int, Plan] = {}
        for index, ((position, name, kind), seen) in enumerate(zip(chosen, evidence, strict=True)):
            is_margin = cells.origin == "text" and not cells.names[position].strip() and seen["null"] == self.n_rows
            if kind or not is_margin:
                self._plans[index] = planner.plan(name, seen, kind, name in na_codes)
        if not self._plans:
            raise GlmError("no_rows", "The table has no names and no values.")
        plans = {chosen[index].name: plan for index, plan in self._plans.items()}
        self.schema = pa.schema([(name, plan.type) for name, plan in plans.items()])
        self.columns = [ColumnSummary(name, plan.kind, plan.n_missing) for name, plan in plans.items()]
        self.notes = cells.notes + [note for note in renamings if note.column in plans]
        self.notes += [note for plan in plans.values() for note in plan.notes]

        self._batches = None if self._drafts is None else list(self._convert(iter(self._drafts)))
        self._drafts = None
        self.in_memory = self._batches is not None
        if cells.origin == "text" and options.skip_footer is None and kinds is None:
            refuse_totals(next(self._convert(iter([self._last]))), self.n_rows, self.batches)

    def batches(self) -> Iterator[pa.RecordBatch]:
        if self._batches is not None:
            return iter(self._batches)
        drafters = self._drafters
        return self._convert(
            _by_column(lambda i, cells: drafters[i].draft(cells), self._cells.batches(self._positions))
        )

    def table(self) -> pa.Table:
        return pa.Table.from_batches(self.batches(), self.schema).unify_dictionaries()

    def _survey(self) -> list[Evidence]:
        evidence, drafters, held = [Evidence() for _ in self._drafters], self._drafters, 0
        self._drafts = [] if self._cells.size <= self._limits.memory_bytes else None
        for results in _by_column(lambda i, cells: drafters[i].survey(cells), self._cells.batches(self._positions)):
            for seen, (_, later) in zip(evidence, results, strict=True):
                seen.extend(later)
            self._limits.check("rows", evidence[0]["row"], "rows")
            size = sum(seen["text_bytes"] + seen["row"] for seen in evidence)
            self._limits.check("unpacked_bytes", size, "bytes in the unpacked table")
            self._last = [draft for draft, _ in results]
            held += sum(draft.nbytes for draft in self._last)
            if self._drafts is not None and held <= self._limits.memory_bytes:
                self._drafts.append(self._last)
            else:
                self._drafts = None
        return evidence

    def _doubt(self, evidence: list[Evidence], chosen: list[_Chosen]) -> bool:
        """Withdraw the drafts that later cells have put in doubt, and say whether there were any."""
        commas = self._cells.dots != "decimal" and any(
            seen["only ,"] and seen["number"] > seen["not_number"] for seen in evidence
        )
        before = list(self._drafters)
        for index, seen in enumerate(evidence):
            kind = chosen[index].kind
            mixed = seen["word"] or (seen["only ."] and seen["only ,"])
            if seen["value"] and (mixed or (kind and not seen[kind])):
                self._drafters[index] = replace(before[index], try_numbers=False)
            elif seen["value"] and commas and not seen["only ,"] and before[index].trust_dots:
                self._drafters[index] = replace(before[index], trust_dots=False)
        return any(old is not new for old, new in zip(before, self._drafters, strict=True))

    def _convert(self, drafts: Iterator[list[pa.Array]]) -> Iterator[pa.RecordBatch]:
        for batch in drafts:
            columns = [plan.convert(batch[index]) for index, plan in self._plans.items()]
            yield pa.RecordBatch.from_arrays(columns, schema=self.schema)


def _by_column(work: Callable[[int, pa.Array], T], batches: Iterator[list[pa.Array]]) -> Iterator[list[T]]:
    """A thread takes a whole batch: with a task for each column, they would spend their time trading the GIL."""
    filled = (batch for batch in batches if len(batch[0]))
    return in_order(lambda batch: list(map(work, range(len(batch)), batch)), filled, lambda batch: len(batch[0]))


def _choose(names: list[str], options: ReadOptions, kinds: Mapping[str, Kind] | None) -> list[_Chosen]:
    index = Names(names)
    listed = [
        name.strip()
        for item in filter(None, options.text_columns)
        for name in ([item] if index.find(item) is not None else item.split(","))
    ]
    texts = {index.require(name, "`text_columns` lists", "text_columns") for name in listed}
    if kinds is None:
        return [_Chosen(position, name, "text" if position in texts else None) for position, name in enumerate(names)]
    needed = [_Chosen(index.require(name, "The model needs"), name, kind) for name, kind in kinds.items()]
    return needed or [_Chosen(0, names[0], "text")]  # A model with no inputs still needs the number of rows.


def _drafter(cells: Cells, options: ReadOptions) -> Drafter:
    listed = [word.strip() for item in options.missing_values or () for word in item.split(",")]
    is_text = cells.origin == "text"
    # NA waits for the whole column, where it may turn out to be a code.
    usual = [word for word in MISSING_WORDS if word != "NA"] if options.missing_values is None else []
    missing = pa.array(["", *usual, *listed] if is_text else listed, pa.string())
    return Drafter(
        missing=missing,
        words_can_be_missing=is_text,
        plain_missing=pa.array(["", *MISSING_WORDS, *listed], pa.string()) if is_text else missing,
        missing_numbers=numbers.parse(pa.array(listed), ".", pa.float64()).drop_null() if listed else missing[:0],
        decimal=options.decimal,
        trust_dots=cells.dots != "open" and options.decimal != ",",
    )
