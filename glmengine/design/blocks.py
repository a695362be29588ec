"""A table, made ready for passes: blocks of design, response and offset."""

from typing import NamedTuple

import numpy as np

from glmengine.columns import Level
from glmengine.design.encoding import Design, check_size
from glmengine.design.learn import learn_encoding
from glmengine.design.matrix import Matrix
from glmengine.design.response import learn_event, read_response
from glmengine.design.rows import Selection, needed_columns, select_rows
from glmengine.errors import GlmError, quoted
from glmengine.executors import Shards
from glmengine.families import Response
from glmengine.formula.evaluate import Scope
from glmengine.formula.functions import columns_of, kind_of
from glmengine.formula.syntax import Node, spell
from glmengine.numerics import Array, Indices, Mask, Values, shifted, subset
from glmengine.runtime import Run
from glmengine.spec import Plan
from glmengine.table import Frame


class Block(NamedTuple):
    matrix: Matrix
    response: Response
    offset: Values
    frame: Frame
    """The same rows in the table, for their numbers and their other columns."""

    @property
    def nbytes(self) -> int:
        owned = (part for part in (*self.response, self.offset) if isinstance(part, np.ndarray) and part.base is None)
        return self.matrix.nbytes + sum(part.nbytes for part in owned)

    def predictor(self, beta: Array) -> Array:
        """η = Xβ + offset."""
        return self.add_offset(self.matrix.times(beta))

    def add_offset(self, eta: Array) -> Array:
        """In place."""
        return shifted(eta, self.offset)

    def where(self, keep: Mask) -> "Block":
        return self if keep.all() else self.take(np.flatnonzero(keep))

    def take(self, rows: Indices) -> "Block":
        return Block(self.matrix.take(rows), self.response.take(rows), subset(self.offset, rows), self.frame.take(rows))


class Data(NamedTuple):
    design: Design
    event_level: Level | None
    blocks: Shards[Block]
    n_dropped: int
    incomplete: list[str]
    """The columns whose missing values dropped rows."""


def prepare(run: Run, plan: Plan, learned: tuple[Design, Level | None] | None = None) -> Data:
    """Choose the rows and encode them: afresh, or with the design and event level that a model has `learned`."""
    kinds, needed = run.table.kinds, needed_columns(plan)
    selections = run.partitions.map(lambda partition: select_rows(partition, plan, needed)).keep()
    n_used, n_dropped, incomplete = selections.reduce(_count_rows, _merge_counts)
    if not n_used:
        raise GlmError("no_rows", f"No rows are left to fit: {_why_no_rows(run.table.n_rows, n_dropped, incomplete)}.")
    if learned is None:
        design = Design(learn_encoding(plan, kinds, run.partitions, selections), plan.formula.variables)
        scopes = selections.map(lambda part: design.scope(part.used))
        event = learn_event(scopes, plan, kind_of(plan.formula.response, kinds))
    else:
        design, event = learned
    check_size(design, max(partition.n_rows for partition in run.table.partitions), run.limits)

    def encode(part: Selection) -> Block:
        scope = design.scope(part.used)
        response = read_response(scope, plan, event)
        matrix, offset, unknown = design.encode(part.used)
        for node, rows in unknown:
            raise unknown_level(scope, node, rows)
        return Block(matrix, response, offset, part.used)

    return Data(design, event, selections.map(encode).keep(), n_dropped, sorted(incomplete))


def unknown_level(scope: Scope, node: Node, rows: Mask, cure: str = "") -> GlmError:
    index, row = scope.frame.first(rows)
    detail = f"In row {row}, {spell(node)} is {quoted(scope.value(node).cell(index))}, a level that was not fitted."
    return GlmError("unknown_level", f"{detail} {cure}".strip(), next(columns_of(node)), row)


_Counts = tuple[int, int, frozenset[str]]


def _count_rows(part: Selection) -> _Counts:
    return part.used.n_rows, part.n_dropped, part.incomplete


def _merge_counts(one: _Counts, other: _Counts) -> _Counts:
    return one[0] + other[0], one[1] + other[1], one[2] | other[2]


def _why_no_rows(n_rows: int, n_dropped: int, incomplete: frozenset[str]) -> str:
    if not n_rows:
        return "the table is empty"
    reasons = []
    if n_dropped:
        reasons.append(f"{n_dropped} have missing values in {', '.join(map(quoted, sorted(incomplete)[:10]))}")
    if n_dropped < n_rows:
        reasons.append(f"{n_rows - n_dropped} fail the filter or have no weight")
    return f"of {n_rows}, {' and '.join(reasons)}"
