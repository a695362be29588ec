"""Pure functions from a block to a summary that merges. Every sum over rows that the solver needs is here."""

import math
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from glmengine.design.basis import Basis
from glmengine.design.blocks import Block
from glmengine.design.matrix import CrossProducts, Matrix
from glmengine.executors import add
from glmengine.likelihood import Objective, Terms
from glmengine.numerics import Array, Values, kernel, scaled, total


class Totals(NamedTuple):
    n_rows: int
    n_obs: float
    weight: float
    y: float
    """The weighted sum of the response."""
    y_size: float
    """The weighted sum of its absolute value."""
    least_y: float
    has_offset: bool
    centres: Array

    def merge(self, other: "Totals") -> "Totals":
        first = self if self.n_rows else other
        least, offset = min(self.least_y, other.least_y), self.has_offset or other.has_offset
        return Totals._make((*add(self[:5], other[:5]), least, offset, first.centres))


def totals(block: Block) -> Totals:
    y, weight, frequency, _ = block.response
    n, least = len(y), float(y.min(initial=math.inf))
    y_sum = float(scaled(y, weight).sum())
    y_size = y_sum if least >= 0 else float(scaled(np.abs(y), weight).sum())
    has_offset = isinstance(block.offset, np.ndarray)
    return Totals(
        n, total(frequency, n), total(weight, n), y_sum, y_size, least, has_offset, _centres(block.matrix.dense)
    )


@kernel
def _centres(dense: Array) -> Array:
    """Any point among the values will do, so the first rows decide. A column that lies near zero is left alone."""
    centres = np.zeros(len(dense))
    for j in range(len(dense) if dense.shape[1] else 0):
        head = dense[j, :256]
        if abs(head.mean()) > 2 * head.std():
            centres[j] = head[0]
    return centres


class Sums(Struct, frozen=True):
    """All that one Newton step needs."""

    deviance: float
    pearson: float
    least_pearson: float
    """The smallest row's part in it. A separated row's tends to zero."""
    products: CrossProducts

    def merge(self, other: "Sums | None") -> "Sums | None":
        if other is None:
            return None
        for mine, theirs in zip(self.products, other.products, strict=True):
            mine += theirs  # In place, as a wide design's sums are large.
        least = min(self.least_pearson, other.least_pearson)
        return Sums(self.deviance + other.deviance, self.pearson + other.pearson, least, self.products)


def merge_sums(one: Sums | None, other: Sums | None) -> Sums | None:
    return one and one.merge(other)


def newton_sums(block: Block, basis: Basis, objective: Objective, beta: Array, observed: bool) -> Sums | None:
    """At `beta`, which is `basis.spread(gamma)`. None if the objective is not finite there."""
    matrix = basis.apply(block.matrix)
    terms = objective.terms(block.response.y, block.add_offset(matrix.times(beta)), observed)
    return terms and sum_terms(matrix, terms, block.response.weight)


def sum_terms(matrix: Matrix, terms: Terms, weight: Values) -> Sums | None:
    deviance, (score, expected, observed) = terms
    score = scaled(score, weight)
    information = scaled(observed, weight)
    expected = information if observed is expected else scaled(expected, weight)
    summed, pearson, least = _add_up(scaled(deviance, weight), score, expected)
    return Sums(summed, pearson, least, matrix.cross_products(information, score)) if math.isfinite(summed) else None


@kernel
def _add_up(deviance: Array, score: Array, expected: Array) -> tuple[float, float, float]:
    summed, pearson, least = 0.0, 0.0, np.float64(np.inf).view(np.int64)
    for i in range(len(score)):
        part = np.float64(score[i] / expected[i] * score[i] if expected[i] > 0 else 0.0)
        summed += deviance[i]
        pearson += part
        least = min(least, part.view(np.int64))  # Such floats sort as their bits do, and integers compare quicker.
    return summed, pearson, np.int64(least).view(np.float64)


def gram(block: Block, basis: Basis) -> CrossProducts:
    """XᵀX, without weights."""
    ones = np.ones(block.matrix.n_rows)
    return basis.apply(block.matrix).cross_products(ones, ones)


def squared_lengths(block: Block, basis: Basis, gammas: Array) -> Array:
    matrix = basis.apply(block.matrix)
    return np.array([np.square(matrix.times(basis.spread(gamma))).sum() for gamma in gammas.T])
