"""Predictions for new rows, each with a standard error and a status."""

import math
from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from glmengine.analyses.response_bounds import check_prediction_intervals, precision_columns, response_bounds
from glmengine.columns import Column, Kind
from glmengine.design.blocks import unknown_level
from glmengine.design.matrix import Matrix
from glmengine.design.rows import missing_cells
from glmengine.errors import GlmError, quoted
from glmengine.formula.functions import columns_of, find_column
from glmengine.formula.syntax import Name
from glmengine.likelihood import Likelihood
from glmengine.model import Model
from glmengine.numerics import REAL, Array, Mask, all_finite, elementwise, shifted
from glmengine.options import choose
from glmengine.runtime import DEFAULT_RUNTIME, Runtime
from glmengine.table import Frame, Partition, Table

STATUSES = ("ok", "missing", "unknown_level", "extrapolated", "separated", "non_estimable", "out_of_range")
OK, MISSING, UNKNOWN_LEVEL, EXTRAPOLATED, SEPARATED, NON_ESTIMABLE, OUT_OF_RANGE = range(len(STATUSES))
Interval = Literal["none", "confidence", "prediction"]
UnknownLevels = Literal["error", "null"]


class Prediction(NamedTuple):
    """NaN stands for no value, and `status`, a code into `STATUSES`, says why."""

    mean: Array
    linear_predictor: Array
    std_error: Array
    lower: Array | None
    upper: Array | None
    status: NDArray[np.int8]


def predict(
    model: Model,
    table: Table,
    interval: Interval = "none",
    confidence_level: float = 0.95,
    unknown_levels: UnknownLevels = "error",
    runtime: Runtime = DEFAULT_RUNTIME,
) -> Prediction:
    with_bounds = choose({"none": False, "confidence": True, "prediction": True}, interval, "interval")
    strict = choose({"error": True, "null": False}, unknown_levels, "unknown_levels")
    if not 0 < confidence_level < 1:
        raise GlmError("invalid_request", "confidence_level must lie between 0 and 1.", field="confidence_level")
    if with_bounds and model.spec.penalty:
        raise GlmError(
            "invalid_request", "A fit with a penalty has no standard errors, so no interval.", field="interval"
        )
    critical = model.reference.critical(confidence_level) if with_bounds else None
    kinds, of_response = prediction_inputs(model, interval), interval == "prediction"
    names = {name: find_column(name, table.kinds) for name in kinds}
    with runtime.start(table) as run:
        parts = run.partitions.reduce(
            lambda rows: [_predict_rows(model, Frame(NewRows(rows, names, kinds)), critical, strict, of_response)]
        )
    if len(parts) == 1:
        return parts[0]
    return Prediction._make(
        None if pieces[0] is None else np.concatenate(pieces) for pieces in zip(*parts, strict=True)
    )


def prediction_inputs(model: Model, interval: Interval = "none") -> Mapping[str, Kind]:
    """The columns that new rows need. A response's spread also depends on its weight or trials."""
    if interval != "prediction":
        return model.inputs
    check_prediction_intervals(model)
    return model.inputs | dict.fromkeys(precision_columns(model), "number")


class NewRows(NamedTuple):
    """A partition, under the names and held to the kinds that a model was fitted with."""

    rows: Partition
    names: Mapping[str, str]
    kinds: Mapping[str, Kind]

    @property
    def start(self) -> int:
        return self.rows.start

    @property
    def n_rows(self) -> int:
        return self.rows.n_rows

    def column(self, name: str) -> Column:
        column = self.rows.column(self.names[name])
        kind = self.kinds.get(name, column.kind)
        if column.kind == kind or {column.kind, kind} == {"number", "boolean"}:
            return Column(kind, column.values, is_sound=column.is_sound) if kind == "number" else column
        if kind == "text":
            return column.categorical()
        missing = column.missing()
        if not self.n_rows or (missing is not None and missing.all()):
            return Column(kind, np.full(self.n_rows, np.nan))
        index = 0 if missing is None else int(np.argmin(missing))
        row = self.start + index + 1
        detail = f"Column {quoted(name)} was a {kind} when the model was fitted, but row {row} holds the {column.kind}"
        raise GlmError("invalid_value", f"{detail} {quoted(column.cell(index))}.", name, row)


def _predict_rows(model: Model, frame: Frame, critical: float | None, strict: bool, of_response: bool) -> Prediction:
    design = model.design
    missing = missing_cells(frame, model.inputs)
    if missing:
        nodes = (*design.nodes, *design.offsets, *([Name(model.spec.exposure)] if model.spec.exposure else []))
        needed = {name for node in nodes for name in columns_of(node, needed_only=True)}
        masks = [rows for name, rows in missing.items() if name in needed]
        complete = frame.where(~np.logical_or.reduce(masks)) if masks else frame
    else:
        complete = frame
    matrix, offset, unknown = design.encode(complete)
    eta, status = shifted(matrix.times(model.beta), offset), np.zeros(complete.n_rows, np.int8)
    if (outside := design.extrapolated(complete)) is not None:
        status[outside] = EXTRAPOLATED
    if model.aliasing or model.divergence:
        limited = mark_limits(model, matrix, eta)
        status[limited] = np.where(np.isnan(eta[limited]), NON_ESTIMABLE, SEPARATED)
    for node, rows in unknown:
        if strict:
            raise unknown_level(design.scope(complete), node, rows, "Set unknown_levels to 'null' to skip such rows.")
        eta[rows], status[rows] = np.nan, UNKNOWN_LEVEL
    covariance = model.row_covariance
    variance = matrix.quadratic_form(*covariance) if covariance else np.full(len(eta), np.nan)
    numbers = _on_mean_scale(model.likelihood, eta, variance, critical, status)
    if of_response and critical is not None:
        numbers[3:] = response_bounds(model, complete, numbers[0], numbers[2], critical)
    if complete is not frame:
        all_numbers, all_status = np.full((len(numbers), frame.n_rows), np.nan), np.full(frame.n_rows, MISSING, np.int8)
        all_numbers[:, complete.rows], all_status[complete.rows] = numbers, status
        numbers, status = list(all_numbers), all_status
    lower, upper = numbers[3:] or (None, None)
    return Prediction(numbers[0], numbers[1], numbers[2], lower, upper, status)


def mark_limits(model: Model, matrix: Matrix, eta: Array) -> Mask:
    """Sets η to ±∞ where the data send it there, and to NaN where they do not determine it. Gives those rows."""
    limited = np.zeros(len(eta), bool)
    if model.divergence:
        cone = model.divergence.cone
        moving = np.flatnonzero(matrix.moves(cone.probe()))
        limits = cone.limits(matrix.take(moving).to_sparse())
        moving, limits = moving[limits != 0], limits[limits != 0]
        eta[moving], limited[moving] = limits * np.inf, True
    if model.aliasing:
        loose = matrix.moves(model.aliasing.probe) != 0
        eta[loose], limited[loose] = np.nan, True
    return limited


@elementwise
def _times_root(factor: float, variance: float) -> float:
    return abs(factor) * math.sqrt(0.0 if variance < 0 else variance)


def _on_mean_scale(
    likelihood: Likelihood, eta: Array, variance: Array, critical: float | None, status: NDArray[np.int8]
) -> list[Array]:
    """The mean, η, the standard error and any bounds."""
    mean, slope, _ = likelihood.link.inverse(eta)
    bounds = () if critical is None else confidence_bounds(likelihood, eta, _times_root(critical, variance))
    columns = [mean.copy() if mean is eta else mean, eta, _times_root(slope, variance), *bounds]
    if all(map(all_finite, columns)) and likelihood.is_valid(eta):
        return columns
    numbers, valid = np.array(columns), likelihood.predictors.holds(eta)
    numbers[0, ~valid] = numbers[2:, ~valid] = np.nan
    for end in likelihood.ends:
        numbers[0, eta == end.eta] = end.mu
    status[~np.isfinite(numbers[0]) & ~np.isnan(eta)] = OUT_OF_RANGE
    numbers[2:, (eta == -np.inf) & (status == OK)] = 0  # No exposure, so nothing is expected, for certain.
    numbers[~np.isfinite(numbers)] = np.nan
    return list(numbers)


def confidence_bounds(likelihood: Likelihood, eta: Array, margin: Array) -> tuple[Array, Array]:
    """Made on the link's scale, cut to its valid range, and mapped back."""
    link, means = likelihood.link, []
    for bound, end in zip((eta - margin, eta + margin), likelihood.ends, strict=True):
        mean = link.inverse(bound).value
        if likelihood.predictors != REAL:
            mean = np.where(likelihood.predictors.holds(bound) | np.isnan(bound), mean, end.mu)
        elif link.power is not None and link.power < 0:  # The mean passes through infinity where the predictor is 0.
            mean = np.where(bound * eta <= 0, np.copysign(np.inf, eta), mean)
        means.append(mean)
    return np.minimum(*means), np.maximum(*means)
