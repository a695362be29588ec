"""Estimators of covariance: the inverse of the expected information, and sandwiches around it."""

import numpy as np

from glmengine.covariance import Covariance
from glmengine.design.blocks import Block
from glmengine.design.matrix import CrossProducts
from glmengine.errors import GlmError
from glmengine.numerics import Array, scaled
from glmengine.solvers.cholesky import select
from glmengine.solvers.maximise import at_estimates
from glmengine.solvers.problem import Point

_LEVERAGE_POWER = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}


def inverse_information(point: Point) -> Covariance:
    """At a dispersion of 1."""
    diagonal, root = point.factor.inverse()
    return _in_raw_columns(point, diagonal, root, np.ones(root.shape[1]))


def sandwich(point: Point, kind: str, df_residual: float) -> Covariance:
    """HC0 to HC3, as R's `sandwich::vcovHC`."""
    problem, power = point.problem, _LEVERAGE_POWER[kind]
    point = at_estimates(point) if power else point
    basis, likelihood = problem.basis, problem.likelihood
    diagonal, root = point.factor.inverse()
    beta, bread = basis.spread(point.gamma), (basis.spread(diagonal), basis.spread(root), np.ones(root.shape[1]))

    def meat(block: Block) -> CrossProducts:
        matrix, (y, weight, frequency, _) = basis.apply(block.matrix), block.response
        score, expected, _ = likelihood.derivatives(y, block.add_offset(matrix.times(beta)))
        each = weight / frequency  # A repeated row is so many observations, each with its own score and leverage.
        squares = scaled(np.square(scaled(score, each)), frequency)
        if power:
            slack = 1 - scaled(expected, each) * matrix.quadratic_form(*bread)
            if (exact := slack < 1e-9).any():
                row = block.frame.first(exact)[1]
                detail = f"Row {row} has leverage 1: a coefficient rests on it alone, so {kind} is undefined."
                cure = "Merge rare levels, or use HC1."
                raise GlmError("invalid_request", f"{detail} {cure}", row=row, field="covariance")
            squares /= slack**power
        return matrix.cross_products(squares, squares)

    narrow, squares, _ = select(problem.blocks.reduce(meat), basis)
    correction = problem.totals.n_obs / df_residual if kind == "HC1" else 1.0
    return _around(point, diagonal, root, narrow, squares).scaled(correction)


def _around(point: Point, diagonal: Array, root: Array, narrow: Array, squares: Array) -> Covariance:
    """(Δ + FFᵀ) M (Δ + FFᵀ), for an M of the information's own shape: its narrow columns, and its diagonal."""
    q = root.shape[1]
    meat_root = narrow @ root[:q]
    meat_root[:q] += narrow[q:].T @ root[q:]
    meat_root[q:] += squares[q:, None] * root[q:]
    core, factor = root.T @ meat_root, root
    if q < len(root):
        size = np.trace(core) / max(q, 1) or 1.0  # Keeps the two halves of the core on one scale.
        core = np.block([[core, size * np.eye(q)], [size * np.eye(q), np.zeros((q, q))]])
        factor = np.hstack([root, diagonal[:, None] * meat_root / size])
    weights, axes = np.linalg.eigh(core)
    return _in_raw_columns(point, diagonal**2 * squares, factor @ axes, weights)


def _in_raw_columns(point: Point, diagonal: Array, factor: Array, weights: Array) -> Covariance:
    basis = point.problem.basis
    return Covariance(basis.centred(diagonal), basis.raw(factor), weights)
