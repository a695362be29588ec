"""Generalized variance inflation factors (Fox and Monette): how much each term overlaps the others."""

import math

import numpy as np
from msgspec import Struct

from glmengine.analyses.fitted import fitted_predictor, unit_derivatives
from glmengine.covariance import Covariance
from glmengine.design.basis import Basis
from glmengine.design.blocks import Block
from glmengine.design.matrix import CrossProducts
from glmengine.executors import Shards
from glmengine.model import Model
from glmengine.numerics import Indices, finite_or_none
from glmengine.passes import Totals, totals
from glmengine.solvers.cholesky import Information


class Inflation(Struct, frozen=True):
    term: str
    df: int
    vif: float | None
    """The generalized factor, as in R's `car::vif`. Null if it is past computing."""
    error_inflation: float | None
    """vif^(1 / 2df): how many times wider the term's intervals are for its overlap with the other terms."""


def inflations(model: Model, blocks: Shards[Block], unscaled: Covariance) -> list[Inflation]:
    """A term's factor is det(its block of the covariance) × det(its block of the information, given the intercept)."""
    design, centres = model.design, blocks.reduce(totals, Totals.merge).centres * model.encoding.intercept

    def information(block: Block) -> CrossProducts:
        eta = fitted_predictor(model, block)
        weight = unit_derivatives(model.likelihood, block.response.y, eta).expected * block.response.weight
        return block.matrix._replace(centres=centres).cross_products(weight, weight)

    def log_determinant(columns: Indices) -> float:
        factor = Information.of(products, Basis.of(columns, centres, design.width, design.narrow)).factorise()
        if factor is None or factor.least_pivot < 1e-13:
            return math.nan
        return factor.log_determinant()

    products, fitted = blocks.reduce(information), unscaled.variances() > 0
    everything, constant = model.columns[fitted[model.columns]], model.columns[: int(model.encoding.intercept)]
    found = []
    for term, columns in zip(model.encoding.terms, design.term_columns(), strict=True):
        if not len(own := np.array([column for column in columns if fitted[column]], np.intp)):
            continue
        if own.max() < design.narrow:
            spread = np.linalg.slogdet(unscaled.among(own))[1]
        else:  # The same by Jacobi's identity, without a dense block for the widest factor.
            spread = log_determinant(np.setdiff1d(everything, own)) - log_determinant(everything)
        log = np.maximum(spread + log_determinant(np.concatenate([constant, own])) - log_determinant(constant), 0)
        factors = map(finite_or_none, np.exp([log, log / (2 * len(own))]))
        found.append(Inflation(model.encoding.label(term), len(own), *factors))
    return found
