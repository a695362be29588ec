"""Standardisation: a model's mean or slope, averaged over its own rows, with the gradient for the delta method."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from glmengine.analyses.fitted import free_directions, limiting_mean, population_weights, transposed_times
from glmengine.analyses.predict import mark_limits
from glmengine.analyses.scenarios import Changes, encode_changed
from glmengine.design.blocks import Block
from glmengine.design.encoding import Design
from glmengine.design.matrix import Matrix
from glmengine.executors import Shards
from glmengine.model import Model
from glmengine.numerics import Array, Values, scaled, total

Status = Literal["ok", "separated", "non_estimable", "out_of_range"]
_AT_ONCE = 16  # Scenarios in one pass: few enough that a pass is short and its sums are small.


class Average(NamedTuple):
    """Sums over rows, so that blocks merge."""

    weight: float
    sum: float
    gradient_sum: Array
    at_limits: Array
    """How many rows have a predictor of −∞, and of +∞."""
    undetermined: int

    @property
    def value(self) -> float:
        return self.sum / self.weight

    @property
    def gradient(self) -> Array:
        return self.gradient_sum / self.weight

    @property
    def status(self) -> Status:
        return "non_estimable" if self.undetermined else "ok" if np.isfinite(self.sum) else "out_of_range"


def average_means(
    model: Model, blocks: Shards[Block], design: Design, scenarios: Sequence[Changes]
) -> Iterator[Average]:
    """For each scenario, the mean response if every row were changed so."""

    def one_pass(batch: Sequence[Changes]) -> tuple[Average, ...]:
        return blocks.reduce(
            lambda block: tuple(
                mean_of(model, block, *encode_changed(design, block.frame, changes)) for changes in batch
            )
        )

    for start in range(0, len(scenarios), _AT_ONCE):
        yield from one_pass(scenarios[start : start + _AT_ONCE])


def mean_of(model: Model, block: Block, matrix: Matrix, offset: Values) -> Average:
    eta, weight = _predictor(model, matrix, offset), population_weights(model, block)
    mean, slope, _ = limiting_mean(model.likelihood, eta)
    return _average(weight, eta, mean, transposed_times(matrix, scaled(slope, weight)))


def slope_of(model: Model, block: Block, rate: Matrix, offset_rate: Values) -> Average:
    """`rate` is the derivative of the block's matrix, but for its constant column, which is discounted here."""
    eta, weight = _predictor(model, block.matrix, block.offset), population_weights(model, block)
    mean, slope, bend = limiting_mean(model.likelihood, eta)
    change = rate.times(_without_constant(model.beta)) + offset_rate
    for probe in free_directions(model):
        eta[(rate.moves(_without_constant(probe)) != 0) & np.isfinite(eta)] = np.nan
    weighted = scaled(slope, weight)
    gradient = transposed_times(block.matrix, weighted * bend * change)
    gradient += _without_constant(transposed_times(rate, weighted))
    return _average(weight, eta, np.where(np.isfinite(mean), slope * change, np.nan), gradient)


def _predictor(model: Model, matrix: Matrix, offset: Values) -> Array:
    eta = matrix.times(model.beta) + offset
    if model.aliasing or model.divergence:
        mark_limits(model, matrix, eta)
    return eta


def _average(weight: Values, eta: Array, values: Array, gradient: Array) -> Average:
    odd = eta[~np.isfinite(eta)]
    at_limits = np.array([(odd < 0).sum(), (odd > 0).sum()])
    return Average(
        total(weight, len(eta)), float(scaled(values, weight).sum()), gradient, at_limits, int(np.isnan(odd).sum())
    )


def _without_constant(vector: Array) -> Array:
    return np.concatenate([[0.0], vector[1:]])
