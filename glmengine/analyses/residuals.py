"""Residuals, leverage and Cook's distance for each row of a fit."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from msgspec import Struct
from scipy import special

from glmengine.analyses.fitted import (
    fitted_predictor,
    limiting_mean,
    training_blocks,
    unit_derivatives,
    unscaled_covariance,
)
from glmengine.analyses.laws import shape_of, why_no_law
from glmengine.covariance import Covariance
from glmengine.design.blocks import Block
from glmengine.errors import GlmError, Notice
from glmengine.model import Model
from glmengine.numerics import Array, Indices, are_whole
from glmengine.runtime import DEFAULT_RUNTIME, Runtime
from glmengine.table import Table


class Residuals(Struct, frozen=True):
    """Columns, for the rows that the fit used. A row with a frequency weight is described as one of its copies."""

    total: int
    """How many such rows there are on all pages."""
    row: Indices
    """The row's number in the table, from 1."""
    fitted: Array
    response: Array
    pearson: Array
    deviance: Array
    quantile: Array
    """Standard normal if the model is right. For counts it is randomised, the same way each time."""
    leverage: Array
    cooks_distance: Array
    warnings: list[Notice]


class RowFit(NamedTuple):
    """How a block's rows are fitted."""

    model: Model
    block: Block
    eta: Array
    mean: Array
    pearson: Array
    information: Array
    """The working weight of one observation."""

    @staticmethod
    def of(model: Model, block: Block) -> "RowFit":
        (y, weight, frequency, _), eta = block.response, fitted_predictor(model, block)
        mean, slope, _ = limiting_mean(model.likelihood, eta)
        score, expected, _ = unit_derivatives(model.likelihood, y, eta)
        # By way of the score, which keeps its digits where the mean rounds to 0 or 1.
        plain = np.where(y == mean, 0.0, (y - mean) / np.sqrt(model.likelihood.family.variance(mean)))
        pearson = np.where(expected > 0, np.copysign(1, slope) * score / np.sqrt(expected), plain)
        return RowFit(model, block, eta, mean, pearson * np.sqrt(weight / frequency), expected * weight / frequency)

    @property
    def precision(self) -> Array:
        return np.broadcast_to(self.block.response.weight / self.block.response.frequency, self.eta.shape)

    def deviance(self) -> Array:
        squares = self.model.likelihood.deviance(self.block.response.y, self.eta) * self.precision
        return np.copysign(np.sqrt(np.maximum(squares, 0)), self.pearson)

    def quantile(self) -> Array:
        """Dunn and Smyth's residual, from whichever tail is the smaller."""
        family, dispersion = self.model.likelihood.family, self.model.statistics.dispersion
        shape = shape_of(family)
        if why_no_law(self.model) or not (shape and dispersion):
            return np.full(len(self.eta), np.nan)
        is_weighted_count = shape.counts and self.model.event_level is None  # Two values are one trial.
        y, scale = self.block.response.y, self.precision if is_weighted_count else np.ones(len(self.eta))
        if family.counts_successes:
            law = shape.law(scale, self.mean)
        else:
            law = shape.law(self.mean * scale, dispersion * family.variance(self.mean) / self.precision * scale**2)
        if shape.counts:
            is_count = are_whole(y * scale) & (are_whole(scale) | (not family.counts_successes))
            y = np.rint(np.where(is_count, y * scale, np.nan))
            before = y - 1
        else:
            before = np.where(y == 0, -1e-300, y)  # Just below Tweedie's mass at zero.
        share = (pd.util.hash_array(self.block.frame.row_numbers()) >> np.uint64(11)) / 2.0**53
        below = share * law.cdf(y) + (1 - share) * law.cdf(before)
        above = share * law.sf(y) + (1 - share) * law.sf(before)
        below = np.where(np.isinf(self.eta) & (self.pearson == 0), share, below)  # A certainty can lie anywhere.
        above = np.where(below < 0.99, 1 - below, above)
        residual: Array = np.where(below < 0.5, special.ndtri(below), -special.ndtri(above))
        return residual.clip(-38.5, 38.5)  # Where a tail underflows.

    def influence(self, unscaled: Covariance | None) -> tuple[Array, Array]:
        """Leverage, and Cook's distance."""
        statistics = self.model.statistics
        leverage = np.minimum(self.information * unscaled.of_rows(self.block.matrix), 1) if unscaled else np.nan
        leverage = np.where(np.isfinite(self.eta), leverage, np.nan)
        scale = statistics.rank * (statistics.dispersion or np.nan)
        distance = np.square(self.pearson / (1 - leverage)) * leverage / scale
        return leverage, np.where(leverage < 1 - 1e-9, distance, np.nan)


def residuals(
    model: Model, table: Table, offset: int = 0, limit: int | None = None, runtime: Runtime = DEFAULT_RUNTIME
) -> Residuals:
    """`offset` and `limit` count the rows that the fit used, in the table's order."""
    if offset < 0 or (limit is not None and limit < 0):
        raise GlmError("invalid_request", "offset and limit cannot be negative.")
    with runtime.start(table) as run:
        blocks = training_blocks(run, model)
        unscaled = unscaled_covariance(run, model, blocks, for_leverage=True)
        starts, sizes = zip(*blocks.reduce(lambda b: [(b.frame.partition.start, b.frame.n_rows)]), strict=True)
        before = dict(zip(starts, (np.cumsum(sizes) - sizes).tolist(), strict=True))
        stop = np.inf if limit is None else offset + limit

        def page(block: Block) -> list[tuple[Indices, Array]]:
            places = before[block.frame.partition.start] + np.arange(block.frame.n_rows)
            fit = RowFit.of(model, block := block.where((places >= offset) & (places < stop)))
            kinds = (block.response.y - fit.mean, fit.pearson, fit.deviance(), fit.quantile())
            return [(block.frame.row_numbers(), np.array([fit.mean, *kinds, *fit.influence(unscaled)]))]

        rows, numbers = (np.concatenate(parts, axis=-1) for parts in zip(*blocks.reduce(page), strict=True))
    fitted, response, pearson, deviance, quantile, leverage, distance = np.where(np.isfinite(numbers), numbers, np.nan)
    warnings = list(_why_null(model, quantile, distance))
    return Residuals(sum(sizes), rows, fitted, response, pearson, deviance, quantile, leverage, distance, warnings)


def _why_null(model: Model, quantile: Array, distance: Array) -> Iterator[Notice]:
    if np.isnan(quantile).any():
        reason = why_no_law(model) or "their counts are not whole numbers"
        yield Notice("no_quantile_residuals", f"Rows have no quantile residual, because {reason}.")
    if model.spec.penalty:
        yield Notice("no_influence", "A fit with a penalty has no leverage or Cook's distance.")
    elif np.isnan(distance).any():
        yield Notice(
            "no_influence", "A separated row has no leverage, and a row that is fitted exactly has no Cook's distance."
        )
