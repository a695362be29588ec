"""From cells to a typed table, in two passes so that it need not fit in memory: survey, then convert."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TypeVar

import pyarrow as pa
from msgspec import Struct

from glmengine.errors import GlmError
from service.ingest import numbers
from service.ingest.cells import Cells
from service.ingest.evidence import MISSING_WORDS, Drafter, Evidence
from service.ingest.names import Names, distinct_names
from service.ingest.options import FileLimits, Kind, ReadOptions
from service.ingest.plans import Plan, Planner
from service.ingest.totals import refuse_totals

T = TypeVar("T")

THREADS = ThreadPoolExecutor(os.cpu_count(), "ingest")
ROWS_WORTH_THREADS = 4096


class ColumnSummary(Struct, frozen=True):
    name: str
    type: Kind
    n_missing: int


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
        self._cells, self._limits = cells, limits
        self._drafts: list[list[pa.Array]] | None = None
        self._last: list[pa.Array] = []
        names, renamings = distinct_names(cells.names, options)
        fixed = _fixed_kinds(Names(names), options, kinds)
        # A model with no inputs still needs the number of rows.
        chosen = list(enumerate(names)) if kinds is None else _needed(Names(names), kinds) or [(0, names[0])]
        self._positions = [position for position, _ in chosen]
        drafter = _drafter(cells, options)
        self._drafters = [
            replace(drafter, only_text=True, try_numbers=False)
            if fixed.get(position) == "text" or kinds == {}
            else replace(drafter, try_numbers=False)
            if fixed.get(position) and cells.origin != "typed" and fixed[position] != "number"
            else drafter
            for position in self._positions
        ]
        evidence = self._survey()
        while self._doubt(evidence, fixed):
            evidence = self._survey()

        self.n_rows = evidence[0]["row"]
        if not self.n_rows:
            raise GlmError("no_rows", "The table has column names but no rows.")
        planner = Planner(cells, options, evidence)
        self._plans: dict[int, Plan] = {}
        for index, ((position, name), seen) in enumerate(zip(chosen, evidence, strict=True)):
            is_margin = cells.origin == "text" and not cells.names[position].strip() and seen["null"] == self.n_rows
            if not is_margin or kinds is not None:
                kind = "text" if kinds == {} else fixed.get(position)
                self._plans[index] = planner.plan(name, seen, kind, name in na_codes)
        if not self._plans:
            raise GlmError("no_rows", "The table has no names and no values.")
        self.schema = pa.schema([(chosen[index][1], plan.type) for index, plan in self._plans.items()])
        self.columns = [
            ColumnSummary(chosen[index][1], plan.kind, plan.n_missing) for index, plan in self._plans.items()
        ]
        kept = set(self.schema.names)
        self.notes = cells.notes + [note for note in renamings if note.column in kept]
        self.notes += [note for plan in self._plans.values() for note in plan.notes]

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

    def _doubt(self, evidence: list[Evidence], fixed: Mapping[int, Kind]) -> bool:
        """Withdraw the drafts that later cells have put in doubt, and say whether there were any."""
        commas = self._cells.dots != "decimal" and any(
            seen["only ,"] and seen["number"] > seen["not_number"] for seen in evidence
        )
        before = list(self._drafters)
        for index, seen in enumerate(evidence):
            kind = fixed.get(self._positions[index])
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
    """Threads work on the columns of one batch while the next is read."""
    pending = None
    for batch in batches:
        if len(batch[0]):
            spread = THREADS.map if len(batch[0]) >= ROWS_WORTH_THREADS else map
            started = spread(work, range(len(batch)), batch)
            if pending is not None:
                yield list(pending)
            pending = started
    if pending is not None:
        yield list(pending)


def _needed(names: Names, kinds: Mapping[str, Kind]) -> list[tuple[int, str]]:
    return [(names.require(name, "The model needs"), name) for name in kinds]


def _fixed_kinds(names: Names, options: ReadOptions, kinds: Mapping[str, Kind] | None) -> dict[int, Kind]:
    listed = [
        name.strip()
        for item in options.text_columns
        for name in ([item] if names.find(item) is not None else item.split(","))
        if item
    ]
    fixed: dict[int, Kind] = {names.require(name, "`text_columns` lists", "text_columns"): "text" for name in listed}
    return fixed | {position: kinds[name] for position, name in _needed(names, kinds)} if kinds else fixed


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
