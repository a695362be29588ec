"""Pregibon's goodness-of-link test: under the right link, the square of the linear predictor adds nothing."""

import math

import numpy as np
from msgspec import Struct

from glmengine.analyses.fitted import fitted_predictor, transposed_times, unit_derivatives
from glmengine.covariance import Covariance
from glmengine.design.blocks import Block
from glmengine.executors import Shards
from glmengine.model import Model
from glmengine.numerics import Array


class LinkTest(Struct, frozen=True):
    statistic: float
    """The score statistic for adding η², on the scale of z or t."""
    p_value: float


def link_test(model: Model, blocks: Shards[Block], unscaled: Covariance | None) -> LinkTest | None:
    """None where η² is already in the model, as with one factor, and for clustered, penalised or boundary fits."""
    on_boundary = any(notice.code == "boundary" for notice in model.warnings)
    if unscaled is None or model.spec.cluster or on_boundary or not model.statistics.dispersion:
        return None

    def parts(block: Block) -> tuple[Array, Array, Array]:
        (y, weight, *_), eta = block.response, fitted_predictor(model, block)
        score, expected, _ = unit_derivatives(model.likelihood, y, eta)
        return np.where(np.isfinite(eta), eta * eta, 0.0), score * weight, expected * weight

    def projection(block: Block) -> Array:
        square, _, information = parts(block)
        return transposed_times(block.matrix, information * square)

    products, (diagonal, factor, weights) = blocks.reduce(projection), unscaled
    explained = diagonal * products + factor @ (weights * (products @ factor))

    def sums(block: Block) -> Array:
        square, score, information = parts(block)
        rest = square - block.matrix.times(explained)
        robust = (np.square(score * rest) / block.response.frequency).sum()
        return np.array([score @ rest, information @ (rest * rest), robust, information @ (square * square)])

    score, information, robust, size = blocks.reduce(sums)
    variance = information * model.statistics.dispersion if model.spec.covariance == "model" else robust
    if not (information > 1e-16 * size and variance > 0):
        return None
    statistic = float(score / math.sqrt(variance))
    return LinkTest(statistic, float(model.reference.p_values(np.array(statistic))))
