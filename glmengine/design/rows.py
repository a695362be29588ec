"""Which rows a fit uses: the filter comes first, then missing values, then weights of zero."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from glmengine.errors import GlmError, quoted
from glmengine.formula.evaluate import Scope
from glmengine.formula.syntax import Name
from glmengine.numerics import Array, Mask, Values
from glmengine.spec import COLUMN_FIELDS, WEIGHT_FIELDS, Plan
from glmengine.table import Frame, Partition


class Selection(NamedTuple):
    used: Frame
    weightless: Frame | None
    """Complete rows of zero weight. As in R, their levels are still levels."""
    n_dropped: int
    incomplete: frozenset[str]
    """The columns with missing values."""

    @property
    def nbytes(self) -> int:
        frames = (self.used, self.weightless)
        return sum(frame.rows.nbytes for frame in frames if frame is not None and frame.rows is not None)


def needed_columns(plan: Plan) -> list[str]:
    """The columns in which a missing value drops the row."""
    named = [name for field in COLUMN_FIELDS if (name := getattr(plan.spec, field)) is not None]
    return list(dict.fromkeys([*plan.formula.needed, *named]))


def missing_cells(frame: Frame, names: Collection[str]) -> dict[str, Mask]:
    start = frame.partition.start  # Blocks take the columns in different orders, so threads convert different ones.
    order = sorted(names, key=lambda name: hash((name, start))) if start else names
    found = {name: missing for name in order if (missing := frame.column(name).missing()) is not None}
    return {name: found[name] for name in names if name in found} if found else found


def select_rows(partition: Partition, plan: Plan, needed: list[str]) -> Selection:
    spec, frame = plan.spec, Frame(partition)
    if plan.filter is not None:
        frame = frame.where(Scope(frame, letter_case=spec.letter_case).value(plan.filter).values == 1)
    n_filtered, missing = frame.n_rows, missing_cells(frame, needed)
    if missing:
        incomplete = np.logical_or.reduce(list(missing.values()))
        if spec.missing == "error":
            index, row = frame.first(incomplete)
            name = next(name for name, rows in missing.items() if rows[index])
            detail = f"Column {quoted(name)} is missing in row {row}. Fill it in, or set missing to 'drop'."
            raise GlmError("invalid_value", detail, name, row)
        frame = frame.where(~incomplete)
    n_dropped = n_filtered - frame.n_rows
    if spec.frequency_weights is not None:
        frame = frame.where(_weights(frame, spec.frequency_weights, whole=True) > 0)
    weightless = _weightless(frame, plan)
    if weightless is None or not weightless.any():
        return Selection(frame, None, n_dropped, frozenset(missing))
    return Selection(frame.where(~weightless), frame.where(weightless), n_dropped, frozenset(missing))


def frequencies(frame: Frame, plan: Plan) -> Values:
    name = plan.spec.frequency_weights
    return 1.0 if name is None else frame.column(name).numbers()


def _weightless(frame: Frame, plan: Plan) -> Mask | None:
    spec, parts = plan.spec, plan.formula.response_parts()
    scope = Scope(frame, letter_case=spec.letter_case)
    zeros = [_weights(frame, name) == 0 for field in WEIGHT_FIELDS if (name := getattr(spec, field)) is not None]
    if len(parts) == 2:
        zeros.append((scope.vector(parts[0]) == 0) & (scope.vector(parts[1]) == 0))
    for name in (spec.trials, spec.exposure):
        if name is not None and (empty := _weights(frame, name) == 0).any():
            weighted = ~np.logical_or.reduce(zeros) if zeros else True
            counted = scope.on(frame.where(empty & weighted))
            if (events := counted.vector(parts[0]) != 0).any():
                counted.reject(Name(name), events, "is zero, though the response is not,")
            zeros.append(empty)
    return np.logical_or.reduce(zeros) if zeros else None


def _weights(frame: Frame, name: str, whole: bool = False) -> Array:
    scope = Scope(frame)
    values = scope.vector(Name(name))
    if values.min(initial=0) < 0:
        scope.reject(Name(name), values < 0, "cannot be negative, as it is")
    if whole and (fractional := values != np.rint(values)).any():
        scope.reject(Name(name), fractional, "counts repeated rows, but is not a whole number")
    return values
