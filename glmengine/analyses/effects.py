"""Average marginal effects: what a variable does to the mean response, averaged over the rows of the fit."""

import math
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct

from glmengine.analyses.averages import Average, Part, Status, average_means, means_of, slope_of
from glmengine.analyses.fitted import Wald, caveats, training_blocks, wald
from glmengine.analyses.scenarios import (
    Changes,
    blaming_change,
    detached,
    encode_changed,
    handle,
    input_named,
    one_level,
    one_number,
    read_value,
    readers,
)
from glmengine.columns import Column, level_text
from glmengine.design.blocks import Block
from glmengine.design.encoding import Design
from glmengine.errors import GlmError, Notice
from glmengine.executors import Shards
from glmengine.formula.functions import columns_of
from glmengine.formula.sample import Extent, Sample
from glmengine.formula.syntax import Call, Name
from glmengine.model import Model
from glmengine.numerics import Array, Values, finite_or_none, subset
from glmengine.options import choose
from glmengine.runtime import DEFAULT_RUNTIME, Runtime
from glmengine.table import Table

Comparison = Literal["difference", "ratio"]
MOST_LEVELS = 2_000
_CURE = "Ask for its effect curve instead."


class Effect(Struct, frozen=True):
    variable: str
    level: str | None
    """Null for a number."""
    reference: str | None
    """The level that `level` is compared with."""
    status: Status
    """`separated` has an estimate, which is a limit, and no standard error. The others but `ok` have neither."""
    estimate: float | None
    """For a number, the slope, or the ratio for one unit more. For a level, `mean` against `reference_mean`."""
    std_error: float | None = None
    p_value: float | None = None
    """Against a difference of 0, or a ratio of 1."""
    lower: float | None = None
    upper: float | None = None
    mean: float | None = None
    """The mean response if every row had this level: a standardised risk. Null for a slope."""
    reference_mean: float | None = None


class Effects(Struct, frozen=True):
    comparison: Comparison
    effects: list[Effect]
    warnings: list[Notice]


class Categories(NamedTuple):
    """A variable whose levels every row can be given in turn. The first is the reference."""

    name: str
    design: Design
    labels: list[str]
    scenarios: list[Changes]


def effects(
    model: Model,
    table: Table,
    variables: Sequence[str] | None = None,
    comparison: Comparison = "difference",
    runtime: Runtime = DEFAULT_RUNTIME,
) -> Effects:
    """Average slopes, and each level against the reference. By default, for every column that a term reads."""
    as_ratio = choose({"difference": False, "ratio": True}, comparison, "comparison")
    design, found, warnings = model.design, list[Effect](), list(caveats(model))
    if variables is None:
        variables = [name for node in design.nodes for name in columns_of(node)]
    names = dict.fromkeys(input_named(model, name, "variables") for name in variables)
    factors = {name: categories_of(model, name) for name in names}
    with runtime.start(table) as run:
        blocks = training_blocks(run, model)
        for place, (name, categories) in enumerate(factors.items()):
            run.report("averaging", place)
            if categories := categories or _indicator(model, blocks, name):
                found += (effect for factor in categories for effect in _by_level(model, blocks, factor, as_ratio))
            else:
                found.append(_unit_ratio(model, blocks, name) if as_ratio else _slope(model, blocks, name, warnings))
    return Effects(comparison, list({(e.variable, e.level): e for e in found}.values()), warnings)


def categories_of(model: Model, name: str) -> list[Categories]:
    """The factors through which a column acts; none if it acts as a number."""
    design, variables = model.design, model.encoding.variables
    indices = readers(design, name)
    for index in indices:
        if (levels := variables[index].levels or ()) and len(levels) > MOST_LEVELS:
            detail = f"{variables[index].text} has {len(levels)} levels, and each takes a pass over the rows"
            raise GlmError("too_large", f"{detail}; the limit is {MOST_LEVELS}. Name other variables.", name)
        if levels and design.nodes[index] in (Name(name), Call("factor", (Name(name),))):
            scenarios: list[Changes] = [{name: read_value(model, name, level, "levels")} for level in levels]
            return [Categories(name, design, list(map(level_text, levels)), scenarios)]
    is_number = model.inputs[name] in ("number", "date")
    if model.inputs[name] == "boolean" and not any(variables[index].levels for index in indices):
        return [Categories(name, design, ["false", "true"], [{name: one_number(k)} for k in (0, 1)])]
    if is_number and not (indices and all(variables[index].levels for index in indices)):
        return []
    derived = [
        Categories(
            variables[index].text,
            detached(design, [index]),
            list(map(level_text, levels)),
            [{handle(index): one_level(level)} for level in levels],
        )
        for index in indices
        if (levels := variables[index].levels or ())
    ]
    if not derived:
        detail = f"{name} is text that enters only inside a numeric expression. Make its condition a term of its own."
        raise GlmError("invalid_request", detail, name)
    return derived


def sample_of(blocks: Shards[Block], name: str) -> Sample:
    def values(block: Block) -> tuple[Array, Values]:
        x = block.frame.column(name).numbers()
        return x[~np.isnan(x)], subset(block.response.frequency, ~np.isnan(x))

    return Sample(blocks.map(values))


def _indicator(model: Model, blocks: Shards[Block], name: str) -> list[Categories]:
    """A number that is only ever 0 or 1 has no slope to speak of."""

    def count_others(block: Block) -> int:
        x = block.frame.column(name).numbers()
        return int(np.count_nonzero((x != 0) & (x != 1)))

    if blocks.reduce(count_others):
        return []
    return [Categories(name, model.design, ["0", "1"], [{name: one_number(k)} for k in (0, 1)])]


def _by_level(model: Model, blocks: Shards[Block], factor: Categories, as_ratio: bool) -> Iterator[Effect]:
    means = average_means(model, blocks, factor.design, factor.scenarios)
    reference = next(means)
    for label, mean in zip(factor.labels[1:], means, strict=True):
        yield _contrast(model, (factor.name, label, factor.labels[0]), mean, reference, as_ratio)


def _contrast(
    model: Model, labels: tuple[str, str | None, str | None], one: Average, other: Average, as_ratio: bool
) -> Effect:
    status = one.status if one.status != "ok" else other.status
    if status != "ok":
        return Effect(*labels, status, None)
    a, b = np.float64(one.value), np.float64(other.value)
    estimate, test = a / b if as_ratio else a - b, Wald()
    if (one.at_limits != other.at_limits).any():
        status = "separated"
    elif not as_ratio:
        test = wald(model, estimate, one.gradient - other.gradient)
    elif 0 < estimate < math.inf:  # A ratio's logarithm is much nearer to normal than the ratio is.
        error, p_value, *bounds = wald(model, math.log(estimate), one.gradient / a - other.gradient / b)
        lower, upper = (None if bound is None else finite_or_none(np.exp(bound)) for bound in bounds)
        test = Wald(error and float(error * estimate), p_value, lower, upper)
    else:
        return Effect(*labels, "out_of_range", None, mean=float(a), reference_mean=float(b))
    return Effect(*labels, status, finite_or_none(estimate), *test, float(a), float(b))


def _unit_ratio(model: Model, blocks: Shards[Block], name: str) -> Effect:
    part = Part.of(model, model.design, [name])

    def means(block: Block) -> tuple[Average, ...]:
        raised = Column(model.inputs[name], block.frame.column(name).numbers() + 1)
        return means_of(model, part, [{name: raised}, {}], block)

    with blaming_change(f"for one unit more of {name}", _CURE):
        after, before = blocks.reduce(means)
    return _contrast(model, (name, None, None), after, before, as_ratio=True)


def _slope(model: Model, blocks: Shards[Block], name: str, warnings: list[Notice]) -> Effect:
    """The design's derivative is a central difference, which is exact for the linear and quadratic terms."""
    design, variables = model.design, model.encoding.variables
    steps = [index for index in readers(design, name) if variables[index].levels]
    if steps:
        texts = ", ".join(variables[index].text for index in steps)
        warnings.append(Notice("steps_left_out", f"The slope of {name} leaves out the jumps at {texts}."))
    part, extent = Part.of(model, detached(design, steps), [name]), sample_of(blocks, name).extent

    def average(block: Block) -> Average:
        x = block.frame.column(name).numbers()
        step = _step(x, extent, bool(model.encoding.transforms))
        held = {handle(index): design.scope(block.frame).value(design.nodes[index]) for index in steps}
        (high, high_offset), (low, low_offset) = (
            encode_changed(part.design, block.frame, {**held, name: Column(model.inputs[name], moved)})
            for moved in (x + step, x - step)
        )
        run = (x + step) - (x - step)
        rate = high._replace(
            dense=(high.dense - low.dense) / run,
            cells=high.cells[: len(high.values)],
            values=(high.values - low.values) / run,
        )
        return slope_of(model, part, block, rate, (high_offset - low_offset) / run)

    with blaming_change(f"on both sides of every {name}", _CURE):
        slope = blocks.reduce(average)
    if slope.status != "ok":
        return Effect(name, None, None, slope.status, None)
    return Effect(name, None, None, "ok", slope.value, *wald(model, slope.value, slope.gradient))


def _step(x: Array, extent: Extent, has_basis: bool) -> Array:
    """Small beside the value, as a logarithm needs, and beside the range, as a spline needs, but clear of rounding."""
    span, reaches_zero = (extent.upper - extent.lower) or 1.0, extent.lower <= 0
    step = 1e-5 * np.minimum(np.abs(x) + reaches_zero, span)
    least = np.maximum(1e-13 * np.abs(x), 1e-10 * span * (reaches_zero or has_basis))
    return np.asarray(np.maximum(step, least))
