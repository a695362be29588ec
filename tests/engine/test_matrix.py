"""A block's products against plain dense algebra."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from glmengine.covariance import Covariance
from glmengine.design.matrix import Matrix


@given(
    n=st.sampled_from([0, 1, 7, 300, 1100]),
    d=st.integers(0, 9),
    valued=st.lists(st.integers(2, 5), max_size=2),
    plain=st.lists(st.integers(2, 6), max_size=4),
    seed=st.integers(0, 99),
)
@settings(max_examples=120, derandomize=True, deadline=None)
def test_products(n, d, valued, plain, seed):
    rng = np.random.default_rng(seed)
    sizes = valued + plain
    starts = 1 + d + np.cumsum([0, *sizes])
    cells = np.array(
        [start + rng.integers(size, size=n) for start, size in zip(starts, sizes, strict=False)], np.uint32
    )
    width, narrow = int(starts[-1]), int(starts[-2] if sizes and seed % 2 else starts[-1])
    values = rng.normal(size=(len(valued), n))
    matrix = Matrix(rng.normal(size=(d, n)), rng.normal(size=d), cells.reshape(len(sizes), n), values, width, narrow)
    x = np.zeros((n, width))
    x[:, 0], x[:, 1 : 1 + d] = 1, matrix.dense.T - matrix.centres
    for s, cell in enumerate(cells):
        x[np.arange(n), cell] = values[s] if s < len(valued) else 1
    beta, (weight, score) = rng.normal(size=width), rng.normal(size=(2, n))

    assert_allclose(matrix.times(beta), x @ beta, atol=1e-11)
    assert_allclose(matrix.to_sparse().toarray(), x)
    gram, diagonal, gradient = matrix.cross_products(weight, score)
    exact = x.T @ (weight[:, None] * x)
    assert_allclose(np.tril(gram, -1), np.tril(exact, -1)[:, :narrow], atol=1e-10)
    assert_allclose(diagonal, np.diag(exact), atol=1e-10)
    assert_allclose(gradient, x.T @ score, atol=1e-10)
    extra, factor, weights = (
        rng.random(width) * (np.arange(width) >= narrow),
        rng.normal(size=(width, 3)),
        beta[:1].repeat(3),
    )
    covariance = np.diag(extra) + (factor * weights) @ factor.T
    assert_allclose(
        matrix.quadratic_form(extra, factor, weights), np.einsum("ij,jk,ik->i", x, covariance, x), atol=1e-9
    )


@given(d=st.integers(0, 5), sizes=st.lists(st.integers(2, 60), min_size=1, max_size=3), seed=st.integers(0, 99))
@settings(max_examples=60, derandomize=True, deadline=None)
def test_rotating_a_covariance_changes_no_rows_variance(d, sizes, seed):
    rng, n = np.random.default_rng(seed), 3000
    starts = 1 + d + np.cumsum([0, *sizes])
    cells = np.array(
        [start + rng.integers(size, size=n) for start, size in zip(starts, sizes, strict=False)], np.uint32
    )
    width = int(starts[-1])
    matrix = Matrix(rng.normal(size=(d, n)), np.zeros(d), cells, np.empty((0, n)), width, width)
    factor, weights = rng.normal(size=(width, d + 3)), rng.random(d + 3)
    rotated = Covariance(np.zeros(width), factor, weights).rotated(1 + d)
    assert not rotated.factor[: 1 + d, 1 + d :].any()
    assert_allclose(rotated.of_rows(matrix), np.square(matrix.to_sparse() @ factor) @ weights, rtol=1e-11)
