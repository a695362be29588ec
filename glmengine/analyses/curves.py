"""An effect curve: the mean response as one variable runs over its range."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from msgspec import Struct

from glmengine.analyses.averages import Average, Status, average_means
from glmengine.analyses.effects import categories_of, sample_of
from glmengine.analyses.fitted import caveats, training_blocks, wald
from glmengine.analyses.predict import confidence_bounds
from glmengine.analyses.scenarios import blaming_change, input_named, read_value, read_values
from glmengine.columns import Column, Kind
from glmengine.errors import GlmError, Notice
from glmengine.formula.syntax import Call, Name, walk
from glmengine.model import Model
from glmengine.numerics import finite_or_none
from glmengine.runtime import DEFAULT_RUNTIME, Runtime
from glmengine.table import Table

MOST_POINTS = 500


class CurvePoint(Struct, frozen=True):
    value: float | None
    """For a number; a date counts days from 1970."""
    level: str | None
    """For a level or a date."""
    status: Status
    mean: float | None = None
    std_error: float | None = None
    lower: float | None = None
    upper: float | None = None


class EffectCurve(Struct, frozen=True):
    variable: str
    type: Kind
    """`text` for anything that has levels."""
    spacing: Literal["linear", "log"]
    """`log` for a positive number that the formula takes the logarithm of."""
    points: list[CurvePoint]
    warnings: list[Notice]


def effect_curve(
    model: Model,
    table: Table,
    variable: str,
    values: Sequence[Any] | None = None,
    n_points: int = 30,
    at: Mapping[str, Any] | None = None,
    runtime: Runtime = DEFAULT_RUNTIME,
) -> EffectCurve:
    """Each point gives every row of the fit that value, and the values in `at`, and averages their means."""
    name, fixed = input_named(model, variable, "variable"), read_values(model, at, "at")
    if name in fixed:
        raise GlmError("invalid_request", f"{name} is the curve's variable, so leave it out of at.", name, field="at")
    if not 0 < (n_points if values is None else len(values)) <= MOST_POINTS:
        raise GlmError("invalid_request", f"A curve has from 1 to {MOST_POINTS} points.")
    given = None if values is None else [read_value(model, name, value, "values") for value in values]
    kind, design = model.inputs[name], model.design
    spacing: Literal["linear", "log"] = "linear"
    with runtime.start(table) as run:
        blocks = training_blocks(run, model)
        categories = [] if given else categories_of(model, name)
        if categories and (kind in ("text", "boolean") or categories[0].name == name):
            name, design, labels, scenarios = categories[0]
            kind, places = "text", [_Place(None, label) for label in labels]
        else:
            if given is None:
                extent = sample_of(blocks, name).extent
                spacing = "log" if extent.lower > 0 and _is_logged(model, name) else "linear"
                grid = (np.geomspace if spacing == "log" else np.linspace)(extent.lower, extent.upper, n_points)
                given = [Column(kind, x[None]) for x in np.unique(grid)]
            scenarios = [{name: column} for column in given]
            kind, places = "text" if kind == "boolean" else kind, list(map(_place, given))
        averages = average_means(model, blocks, design, [{**fixed, **changes} for changes in scenarios])
        with blaming_change("at these values"):
            points = [_point(model, place, average) for place, average in zip(places, averages, strict=True)]
    return EffectCurve(name, kind, spacing, points, list(caveats(model)))


def _is_logged(model: Model, name: str) -> bool:
    calls = (part for node in model.design.nodes for part in walk(node) if isinstance(part, Call))
    return any(call.function in ("log", "log2", "log10") and call.arguments[0] == Name(name) for call in calls)


class _Place(NamedTuple):
    value: float | None
    level: str | None


def _place(column: Column) -> _Place:
    is_number = column.kind in ("number", "date")
    return _Place(float(column.values[0]) if is_number else None, None if column.kind == "number" else column.cell(0))


def _point(model: Model, place: _Place, average: Average) -> CurvePoint:
    """The band is made on the link's scale, so that it is a prediction's when every other column is fixed."""
    if average.status != "ok":
        return CurvePoint(*place, average.status)
    if average.at_limits.any() and not average.gradient.any():
        return CurvePoint(*place, "separated", average.value)
    error = wald(model, average.value, average.gradient).std_error
    if error is None:
        return CurvePoint(*place, "ok", average.value)
    eta = model.likelihood.link.link(np.array([average.value]))
    slope = np.abs(model.likelihood.link.inverse(eta).slope)
    margin = model.reference.critical(model.spec.confidence_level) * error / slope
    lower, upper = (finite_or_none(bound[0]) for bound in confidence_bounds(model.likelihood, eta, margin))
    return CurvePoint(*place, "ok", average.value, error, lower, upper)
