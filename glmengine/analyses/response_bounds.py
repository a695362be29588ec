"""Prediction intervals: quantiles of the response's law, widened for the error in its mean and its dispersion."""

import numpy as np
from scipy import special

from glmengine.analyses.laws import binomial, shape_of, why_no_law
from glmengine.errors import GlmError
from glmengine.formula.evaluate import Scope
from glmengine.formula.syntax import Name
from glmengine.model import Model
from glmengine.numerics import Array
from glmengine.table import Frame


def check_prediction_intervals(model: Model) -> None:
    reason = "a fit with a penalty has no standard errors" if model.spec.penalty else why_no_law(model)
    if reason is None and model.spec.formula.startswith("cbind("):
        reason = "a cbind() response does not name a column of trials for new rows; fit it with trials"
    if reason:
        detail = f"This model has no prediction intervals, because {reason}. Ask for interval 'confidence'."
        raise GlmError("invalid_request", detail, field="interval")


def precision_columns(model: Model) -> list[str]:
    """The columns whose product divides a response's variance. A two-valued response is one trial, however weighted."""
    return [name for name in (model.spec.weights, model.spec.trials) if name and model.event_level is None]


def response_bounds(model: Model, frame: Frame, mean: Array, error: Array, critical: float) -> Array:
    """On the scale of the mean, so a binomial's are proportions. Exact for the Gaussian with the identity link."""
    family, precision = model.likelihood.family, np.ones(len(mean))
    for name in precision_columns(model):
        precision = precision * (values := Scope(frame).vector(Name(name)))
        if (bad := (values <= 0) | (family.counts_successes & (values != np.rint(values)))).any():
            number = "whole number" if family.counts_successes else "number"
            Scope(frame).reject(Name(name), bad, f"must be a positive {number} for a prediction interval, unlike")
    shape, bounds = shape_of(family), np.where(error == 0, [mean, mean], np.nan)
    assert shape is not None
    noise = float(model.statistics.dispersion or 0) * family.variance(mean) / precision
    rows = np.isfinite(error) & (noise > 0)
    mean, variance, noise, precision = mean[rows], noise[rows] + error[rows] ** 2, noise[rows], precision[rows]
    scale, tail = precision if shape.counts else 1.0, special.ndtr(-critical)
    if family.counts_successes:  # A binomial's variance is fixed, so its quantile moves out instead.
        tail = special.ndtr(-np.minimum(critical * np.sqrt(variance / noise), 35))
        successes, failures = (binomial(precision, chance).ppf(tail) for chance in (mean, 1 - mean))
        bounds[:, rows] = successes / scale, (scale - failures) / scale
    else:
        law = shape.law(mean * scale, variance * scale * scale)
        bounds[:, rows] = law.ppf(tail) / scale, law.isf(tail) / scale
    return np.where(np.isfinite(bounds), bounds, np.nan)
