"""The response and its weights, as the family needs them."""

from typing import NamedTuple, NoReturn

import numpy as np

from glmengine.columns import Level, level_text
from glmengine.design.levels import LevelCounts, find_level
from glmengine.design.rows import frequencies
from glmengine.errors import GlmError, quoted, some_quoted
from glmengine.executors import Shards
from glmengine.families import Response
from glmengine.formula.evaluate import Scope, level_key
from glmengine.formula.functions import columns_of
from glmengine.formula.syntax import Name, spell
from glmengine.numerics import Array, Mask, Values, kernel, sweep
from glmengine.spec import WEIGHT_FIELDS, Plan


class _Values(NamedTuple):
    """Up to three of the distinct values: enough to tell whether there are two."""

    distinct: frozenset[float]

    @staticmethod
    def of(y: Array) -> "_Values":
        return _Values(frozenset(_three_values(y) if len(y) else ()))

    def merge(self, other: "_Values") -> "_Values":
        values = sorted(self.distinct | other.distinct)
        return _Values(frozenset(values[:2] + values[-1:]))


@kernel
def _first_other(y: Array, one: float, other: float) -> float:
    for i in range(len(y)):
        if y[i] != one and y[i] != other:
            return float(y[i])
    return one


@sweep
def _three_values(y: Array) -> tuple[float, float, float]:
    """The first distinct ones, with repeats if there are fewer."""
    first = y[0]
    second = _first_other(y, first, first)
    others = 0
    for i in range(len(y)):  # Counting has no branch, and so is quicker than a search that finds nothing.
        others += (y[i] != first) & (y[i] != second)
    return first, second, _first_other(y, first, second) if others else second


def learn_event(scopes: Shards[Scope], plan: Plan, kind: str) -> Level | None:
    """The value of a two-valued response that counts as a success; None for any other response."""
    spec, node = plan.spec, plan.formula.response
    if not plan.family.counts_successes or spec.trials is not None or len(plan.formula.response_parts()) == 2:
        return None
    name, levels = spell(node), list[Level]([False, True])
    if kind == "text":
        levels = scopes.reduce(lambda scope: LevelCounts.of(scope.value(node))).present(name, spec.letter_case)
    elif kind != "boolean":
        values = sorted(scopes.reduce(lambda scope: _Values.of(scope.vector(node)), _Values.merge).distinct)
        if set(values) <= {0, 1}:
            levels = [0, 1]
        elif len(values) == 2 and (spec.event_level is not None or all(value.is_integer() for value in values)):
            levels = [int(value) if value.is_integer() else value for value in values]
        elif spec.event_level is None:
            return None
        else:
            detail = f"event_level is for a two-valued response, and {name} is not one."
            raise GlmError("invalid_request", detail, field="event_level")
    if len(levels) != 2:
        shown = some_quoted(list(map(level_text, levels)), 5)
        detail = f"A binomial response has two values, but {name} has {len(levels)}: {shown}."
        cure = f'Filter the rows, or use a condition such as I({name} == "{level_text(levels[-1])[:60]}").'
        raise GlmError("invalid_response", f"{detail} {cure}", next(columns_of(node)))
    if spec.event_level is None:
        return levels[1]
    return find_level(str(spec.event_level), levels, name, "event_level", spec.letter_case)


def read_response(scope: Scope, plan: Plan, event: Level | None) -> Response:
    spec, family, parts = plan.spec, plan.family, plan.formula.response_parts()
    weight: Values = 1.0
    for field in WEIGHT_FIELDS:
        if (name := getattr(spec, field)) is not None:
            weight = weight * scope.frame.column(name).numbers()
    frequency = frequencies(scope.frame, plan)
    if event is not None:
        return Response(_is_event(scope, plan, event), weight, frequency)
    if len(parts) == 1 and isinstance(parts[0], Name) and (column := scope.value(parts[0])).kind == "text":
        detail = f"The {family.name} family needs numbers, but {parts[0].name} is text"
        if len(column.values):
            detail += f", such as {quoted(column.cell(0))}; for two values use the binomial family"
        raise GlmError("invalid_response", f"{detail}.", parts[0].name)
    y = scope.vector(parts[0])
    if len(parts) == 1 and spec.trials is None:
        if not (supported := family.supports(y)).all():
            _reject(scope, plan, ~supported, f"The {family.name} family takes {family.support}")
        return Response(y, weight, frequency)
    trials = y + scope.vector(parts[1]) if spec.trials is None else scope.vector(Name(spec.trials))
    if (impossible := (y < 0) | (y > trials)).any():
        _reject(scope, plan, impossible, "Successes must lie between 0 and the number of trials")
    return Response(y / trials, weight * trials, frequency, trials)


def _is_event(scope: Scope, plan: Plan, event: Level) -> Array:
    node = plan.formula.response
    column = scope.value(node)
    if (missing := column.missing()) is not None:
        scope.reject(node, missing, "has no value")
    if column.kind != "text":
        return (column.values == event).astype(float)  # type: ignore[no-any-return]
    wanted = level_key(event, scope.letter_case)
    matches = [level_key(level, scope.letter_case) == wanted for level in column.levels.values]
    return np.array(matches, float).take(column.values)


def _reject(scope: Scope, plan: Plan, rows: Mask, rule: str) -> NoReturn:
    index, row = scope.frame.first(rows)
    names = list(dict.fromkeys([*columns_of(plan.formula.response), *filter(None, [plan.spec.trials])]))
    cells = scope.cells_text(names, index)
    detail = f"{rule}, but in row {row} {cells}. Correct or filter out such rows, or choose another family."
    raise GlmError("invalid_response", detail, names[0], row)
