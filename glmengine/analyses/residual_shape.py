"""The residuals of any number of rows, summarised at a size that a picture can hold."""

from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from glmengine.analyses.fitted import training_blocks
from glmengine.analyses.laws import why_no_law
from glmengine.analyses.residuals import RowFit
from glmengine.analyses.tally import Tally
from glmengine.design.blocks import Block
from glmengine.model import Model
from glmengine.numerics import Array, per_row
from glmengine.runtime import DEFAULT_RUNTIME, Runtime
from glmengine.table import Table

_SAMPLED, _EXTREME, _BANDS, _QUANTILES = 1000, 20, 20, 300
_Summary = tuple[Array, Tally, Tally, int]


class ResidualShape(NamedTuple):
    kind: Literal["quantile", "Pearson"]
    n_rows: int
    points: Array
    """Row number, fitted mean and residual, for a fixed random sample of rows and the largest residuals."""
    trend: Array
    """Fitted mean, mean residual and its standard error, over all rows, in bands of the fitted mean."""
    quantiles: Array
    """Normal and actual quantiles over all rows, spaced evenly on the normal's scale so that the tails show."""


def residual_shape(model: Model, table: Table, runtime: Runtime = DEFAULT_RUNTIME) -> ResidualShape:
    """Of quantile residuals if the model has them, which are normal even for counts, and else of Pearson's."""

    def summary(block: Block, by_quantile: bool) -> _Summary:
        fit = RowFit.of(model, block)
        residual = fit.quantile() if by_quantile else fit.pearson
        known = np.isfinite(residual) & np.isfinite(fit.mean)
        count = per_row(block.response.frequency, len(known))[known]
        mean, residual = fit.mean[known], residual[known]
        points = _thinned(np.array([block.frame.row_numbers()[known], mean, residual]))
        by_mean = Tally.of(mean, count, count * mean, count * residual, count * residual**2)
        return points, by_mean, Tally.of(residual, count), int((~known).sum())

    def merge(a: _Summary, b: _Summary) -> _Summary:
        return _thinned(np.hstack([a[0], b[0]])), a[1] + b[1], a[2] + b[2], a[3] + b[3]

    with runtime.start(table) as run:
        blocks, by_quantile = training_blocks(run, model), why_no_law(model) is None
        points, by_mean, by_size, n_unknown = blocks.reduce(lambda block: summary(block, by_quantile), merge)
        if n_unknown and by_quantile:  # Some counts are not whole.
            by_quantile = False
            points, by_mean, by_size, _ = blocks.reduce(lambda block: summary(block, False), merge)
        n = round(by_size.sums.sum())
        count, means, sums, squares = by_mean.bands(min(_BANDS, max(3, n // 10))).sums
        trend = np.array([means, sums, np.sqrt(np.maximum(squares - sums**2 / count, 0))]) / count
    edge = special.ndtri(0.5 / n)
    normal = special.ndtri((np.arange(n) + 0.5) / n) if n <= _QUANTILES else np.linspace(edge, -edge, _QUANTILES)
    shares = (np.unique(np.floor(special.ndtr(normal) * n)) + 0.5) / n
    quantiles = np.array([special.ndtri(shares), by_size.quantiles(shares)])
    return ResidualShape("quantile" if by_quantile else "Pearson", n, points, trend, quantiles)


def _thinned(points: Array) -> Array:
    if points.shape[1] <= _SAMPLED + _EXTREME:
        return points
    sample = np.argpartition(pd.util.hash_array(points[0]), _SAMPLED)[:_SAMPLED]
    return points[:, np.union1d(sample, np.argpartition(-np.abs(points[2]), _EXTREME)[:_EXTREME])]
