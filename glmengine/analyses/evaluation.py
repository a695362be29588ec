"""How well a model predicts a table: its loss, its calibration and its ranking."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
from msgspec import Struct

from glmengine.analyses.fitted import limiting_mean
from glmengine.analyses.holdout import Scored, check_outcomes, other_outcomes, plan_for, score
from glmengine.analyses.scenarios import readers
from glmengine.analyses.tally import Tally
from glmengine.columns import Kind, Level, date_text, level_text
from glmengine.errors import GlmError, Notice
from glmengine.executors import Shards
from glmengine.formula.functions import find_column
from glmengine.formula.syntax import Call, Name
from glmengine.inference.statistics import null_deviance
from glmengine.model import Model
from glmengine.numerics import Array, finite_or_none
from glmengine.options import choose
from glmengine.runtime import DEFAULT_RUNTIME, Runtime
from glmengine.solvers.problem import Problem
from glmengine.table import Table

MOST_BINS, MOST_GROUPS, MOST_COLUMNS = 200, 20_000, 50


class Group(Struct, frozen=True):
    """Some of the rows: those with a level, those in a band of values, or, with neither, those with no value."""

    level: str | None
    lower: float | None
    """The least value in the band."""
    upper: float | None
    n_obs: float
    exposure: float
    """The rows' weights or trials, times their exposure under a log link."""
    actual: float
    """The total response."""
    expected: float
    ratio: float | None
    """`actual` ÷ `expected`."""
    actual_mean: float
    """For each unit of exposure."""
    expected_mean: float
    std_error: float | None
    """How far chance alone moves `actual_mean`, if the model is right."""
    lift: float | None
    """`actual_mean` ÷ that of all rows."""


class Breakdown(Struct, frozen=True):
    column: str
    groups: list[Group]


class Evaluation(Struct, frozen=True):
    n_obs: int
    n_dropped: int
    deviance: float | None
    mean_deviance: float | None
    """For each unit of weight."""
    null_deviance: float | None
    """Of the constant rate that best fits these rows."""
    deviance_explained: float | None
    root_mean_squared_error: float | None
    mean_absolute_error: float | None
    auc: float | None
    """For the binomial families."""
    gini: float | None
    """Twice the area between the diagonal and the Lorenz curve of the response, ordered by the predicted rate."""
    normalised_gini: float | None
    """As a share of the Gini of a perfect ordering."""
    overall: Group
    calibration: list[Group]
    """Bands of about equal exposure, from the lowest predicted rate to the highest."""
    by: list[Breakdown]
    warnings: list[Notice]


def evaluate(
    model: Model,
    table: Table,
    by: Sequence[str] = (),
    bins: int = 10,
    unknown_levels: Literal["error", "drop"] = "error",
    runtime: Runtime = DEFAULT_RUNTIME,
) -> Evaluation:
    """The model's filter, weights and exposure apply to these rows too. `by` names columns to break them down by."""
    strict = choose({"error": True, "drop": False}, unknown_levels, "unknown_levels")
    if not 1 <= bins <= MOST_BINS or len(by) > MOST_COLUMNS:
        raise GlmError("invalid_request", f"Ask for 1 to {MOST_BINS} bins, and by up to {MOST_COLUMNS} columns.")
    plan = plan_for(model, table, runtime.limits)
    names = [find_column(name, table.kinds) for name in ([by] if isinstance(by, str) else by)]
    with runtime.start(table) as run:
        rows = score(run, model, plan, strict)
        ranked, losses, left_out = rows.reduce(
            lambda part: (_by_rate(model, part), _losses(model, part), part.left_out)
        )
        if not len(ranked.lower):
            raise GlmError("no_rows", "No rows are left to evaluate, after the model's filter and missing values.")
        if model.event_level is not None:
            check_outcomes(model, plan, rows.reduce(lambda part: other_outcomes(model, plan, part.block), set.union))
        problem = Problem.of(run, rows.map(lambda part: part.block), model.design, model.likelihood)
        null, (deviance, squares, sizes) = np.float64(null_deviance(problem, intercept=True)), losses
        weight, sums = problem.totals.weight, ranked.sums.sum(axis=1)
        rate = sums[1] / sums[0]
        gini, normalised = _ginis(model, rows, ranked) if problem.totals.least_y >= 0 else (math.nan, math.nan)
        kinds = {name: model.inputs.get(name, table.kinds[name]) for name in names}
        return Evaluation(
            n_obs=round(problem.totals.n_obs),
            n_dropped=left_out.total(),
            deviance=finite_or_none(deviance),
            mean_deviance=finite_or_none(deviance / weight),
            null_deviance=finite_or_none(null),
            deviance_explained=finite_or_none(1 - deviance / null),
            root_mean_squared_error=finite_or_none(np.sqrt(squares / weight)),
            mean_absolute_error=finite_or_none(sizes / weight),
            auc=finite_or_none(_auc(model, ranked)),
            gini=finite_or_none(gini),
            normalised_gini=finite_or_none(normalised),
            overall=_group((None, None, None), sums, rate),
            calibration=_bands(ranked.bands(bins), rate),
            by=[Breakdown(name, _breakdown(model, rows, name, kinds[name], bins, rate)) for name in names],
            warnings=list(_warnings(left_out, deviance)),
        )


def _by_rate(model: Model, part: Scored) -> Tally:
    eta = part.own_predictor if _has_exposure(model) else part.eta
    return Tally.of(limiting_mean(model.likelihood, eta).value, *_quantities(model, part))


def _has_exposure(model: Model) -> bool:
    """Under a log link an offset multiplies the mean, so that what is predicted is a rate."""
    return model.likelihood.link.power == 0 and not model.likelihood.family.counts_successes


def _quantities(model: Model, part: Scored) -> Array:
    """Each row's exposure, actual and expected total, the variance of the actual, and its count."""
    (y, weight, frequency, _), mean = part.block.response, limiting_mean(model.likelihood, part.eta).value
    dispersion = math.nan if model.spec.sampling_weights else model.statistics.dispersion or math.nan
    exposure = np.exp(part.block.offset) if _has_exposure(model) else 1.0
    per_weight = (exposure, y, mean, dispersion * model.likelihood.family.variance(mean))
    return np.array(np.broadcast_arrays(*(weight * values for values in per_weight), frequency))


def _losses(model: Model, part: Scored) -> Array:
    (y, weight, *_), eta = part.block.response, part.eta
    miss = y - limiting_mean(model.likelihood, eta).value
    return np.array([(weight * loss).sum() for loss in (model.likelihood.deviance(y, eta), miss * miss, np.abs(miss))])


def _concordance(events: Array, others: Array) -> float:
    """The chance that an event outranks one of the others, with ties as half."""
    return float(events @ (np.cumsum(others) - others / 2) / (events.sum() * others.sum()))


def _auc(model: Model, ranked: Tally) -> float:
    trials, events, *_ = ranked.sums
    return _concordance(events, trials - events) if model.likelihood.family.counts_successes else math.nan


def _ginis(model: Model, rows: Shards[Scored], ranked: Tally) -> tuple[float, float]:
    def by_outcome(part: Scored) -> Tally:
        exposure, actual, *_ = _quantities(model, part)
        return Tally.of(actual / exposure, exposure, actual)

    gini, best = (2 * _concordance(tally.sums[1], tally.sums[0]) - 1 for tally in (ranked, rows.reduce(by_outcome)))
    return gini, gini / best if best > 1e-12 else math.nan


def _breakdown(model: Model, rows: Shards[Scored], name: str, kind: Kind, bins: int, rate: float) -> list[Group]:
    is_factor = any(model.design.nodes[k] == Call("factor", (Name(name),)) for k in readers(model.design, name))
    if kind in ("text", "boolean") or is_factor:
        found = rows.reduce(lambda part: _by_level(model, part, name), lambda a, b: _merge_levels(a, b, name))
        _check_levels(found, name)  # A single block is never merged.
        levels = sorted((k for k in found if k is not None), key=lambda k: (type(k) is str, k))
        groups, missing = [_group((level_text(k), None, None), found[k], rate) for k in levels], found.get(None)
    else:

        def by_value(part: Scored) -> tuple[Tally, Array]:
            x, quantities = part.block.frame.column(name).numbers(), _quantities(model, part)
            return Tally.of(x[~np.isnan(x)], *quantities[:, ~np.isnan(x)]), quantities[:, np.isnan(x)].sum(axis=1)

        values, missing = rows.reduce(by_value)
        groups = _bands(values if len(values.lower) <= 2 * bins else values.bands(bins), rate, kind)
    return groups + ([_group((None, None, None), missing, rate)] if missing is not None and missing[0] else [])


_ByLevel = dict[Level | None, Array]


def _by_level(model: Model, part: Scored, name: str) -> _ByLevel:
    column = part.block.frame.column(name).categorical()
    places, levels = column.values.astype(np.intp) + 1, [None, *column.levels.values]
    sums: Array = np.array([np.bincount(places, values) for values in _quantities(model, part)], float)
    return {levels[place]: sums[:, place] for place in np.flatnonzero(sums[-1])}


def _merge_levels(one: _ByLevel, other: _ByLevel, name: str) -> _ByLevel:
    merged = one | {level: sums + one.get(level, 0.0) for level, sums in other.items()}
    _check_levels(merged, name)
    return merged


def _check_levels(found: _ByLevel, name: str) -> None:
    if len(found) > MOST_GROUPS:
        raise GlmError("too_large", f"{name} has more than {MOST_GROUPS} levels. Choose another.", name, field="by")


def _bands(tally: Tally, rate: float, kind: Kind = "number") -> list[Group]:
    groups = []
    for lower, upper, sums in zip(tally.lower, tally.upper, tally.sums.T, strict=True):
        level = f"{date_text(lower)} to {date_text(upper)}" if kind == "date" else None
        groups.append(_group((level, finite_or_none(lower), finite_or_none(upper)), sums, rate))
    return groups


def _group(labels: tuple[str | None, float | None, float | None], sums: Array, rate: float) -> Group:
    exposure, actual, expected, variance, count = sums
    return Group(
        *labels,
        n_obs=float(count),
        exposure=float(exposure),
        actual=float(actual),
        expected=float(expected),
        ratio=finite_or_none(actual / expected),
        actual_mean=float(actual / exposure),
        expected_mean=float(expected / exposure),
        std_error=finite_or_none(np.sqrt(variance) / exposure),
        lift=finite_or_none(actual / exposure / rate) if rate > 0 else None,
    )


def _warnings(left_out: Counter[str], deviance: float) -> Iterator[Notice]:
    if reasons := [f"{count} for {reason}" for reason, count in left_out.items() if count]:
        yield Notice("rows_dropped", f"Rows were left out: {', '.join(reasons)}.")
    if not math.isfinite(deviance):
        yield Notice("infinite_deviance", "The model gives no chance to a response here, so the deviance is infinite.")
