"""The loops behind a design's products. Column 0 is a constant, then come dense columns, then the factors' cells."""

import numpy as np
from numpy.typing import NDArray

from glmengine.numerics import Array, kernel

Cells = NDArray[np.uint32]
_TILE = 512  # Rows at a time: a tile of every dense column stays in the processor's cache.


@kernel
def times(dense: Array, centres: Array, cells: Cells, values: Array, beta: Array) -> Array:
    """Xβ. The first rows of `cells` have entries in `values`; the others' entries are 1."""
    n = dense.shape[1]
    eta = np.full(n, beta[0])
    for start in range(0, n, 4 * _TILE):
        stop = min(start + 4 * _TILE, n)
        out = eta[start:stop]
        for j in range(len(dense)):
            x, centre, slope = dense[j, start:stop], centres[j], beta[1 + j]
            for i in range(len(out)):
                out[i] += slope * (x[i] - centre)
        for s in range(len(cells)):
            cell = cells[s, start:stop]
            if s < len(values):
                value = values[s, start:stop]
                for i in range(len(out)):
                    out[i] += beta[cell[i]] * value[i]
            else:
                for i in range(len(out)):
                    out[i] += beta[cell[i]]
    return eta


@kernel
def cross_products(
    dense: Array, centres: Array, cells: Cells, values: Array, width: int, narrow: int, weight: Array, score: Array
) -> tuple[Array, Array, Array]:
    """XᵀWX, as the lower triangle of its first `narrow` columns and as its diagonal; and Xᵀ`score`."""
    d, n = 1 + len(dense), dense.shape[1]
    padded = (d + 4) // 4 * 4  # The dense columns, then the score, in fours.
    x, wx = np.zeros((padded, _TILE + 8)), np.zeros((padded, _TILE + 8))
    x[0] = 1.0
    with_dense = np.zeros((max(width, padded), padded))
    among_dense = np.zeros((padded, padded))
    gram, diagonal = np.zeros((width, narrow)), np.zeros(width)
    for start in range(0, n, _TILE):
        stop = min(start + _TILE, n)
        w, u, m = weight[start:stop], score[start:stop], stop - start
        first, last = wx[0], wx[d]
        for i in range(m):
            first[i], last[i] = w[i], u[i]
        for j in range(1, d):
            column, centre, plain, weighted = dense[j - 1, start:stop], centres[j - 1], x[j], wx[j]
            for i in range(m):
                plain[i] = column[i] - centre
                weighted[i] = w[i] * (column[i] - centre)
        for a in range(0, padded, 4):
            for b in range(0, min(a + 1, d), 4):
                _add_four_by_four(wx, a, x, b, m, among_dense)
        for s in range(len(cells)):
            cell = cells[s, start:stop]
            value = values[s, start:stop] if s < len(values) else x[0]
            for a in range(0, padded, 4):
                _scatter_four(wx, a, cell, value, with_dense)
            if s < len(values):
                for i in range(m):
                    diagonal[cell[i]] += w[i] * value[i] * value[i]
            for t in range(s):
                _scatter_pair(
                    cell, value, cells[t, start:stop], values[t, start:stop] if t < len(values) else x[0], w, gram
                )
    gradient = with_dense[:width, d].copy()
    for a in range(width):
        for b in range(d):
            gram[a, b] = among_dense[a, b] if a < d else with_dense[a, b]
        if a < d:
            gradient[a], diagonal[a] = among_dense[d, a], among_dense[a, a]
        elif diagonal[a] == 0:
            diagonal[a] = with_dense[a, 0]
    return gram, diagonal, gradient


@kernel
def _add_four_by_four(left: Array, a: int, right: Array, b: int, m: int, out: Array) -> None:
    """Sixteen dot products at once, so that each number loaded is used four times."""
    l0, l1, l2, l3 = left[a], left[a + 1], left[a + 2], left[a + 3]
    r0, r1, r2, r3 = right[b], right[b + 1], right[b + 2], right[b + 3]
    s0 = s1 = s2 = s3 = (0.0, 0.0, 0.0, 0.0)
    for i in range(m):
        r = (r0[i], r1[i], r2[i], r3[i])
        s0, s1, s2, s3 = _plus(s0, l0[i], r), _plus(s1, l1[i], r), _plus(s2, l2[i], r), _plus(s3, l3[i], r)
    for k in range(4):
        out[a, b + k] += s0[k]
        out[a + 1, b + k] += s1[k]
        out[a + 2, b + k] += s2[k]
        out[a + 3, b + k] += s3[k]


_Four = tuple[float, float, float, float]


@kernel
def _plus(s: _Four, factor: float, r: _Four) -> _Four:
    return s[0] + factor * r[0], s[1] + factor * r[1], s[2] + factor * r[2], s[3] + factor * r[3]


@kernel
def _scatter_four(wx: Array, a: int, cell: Cells, value: Array, out: Array) -> None:
    x0, x1, x2, x3 = wx[a], wx[a + 1], wx[a + 2], wx[a + 3]
    sums = out[:, a:]
    for i in range(len(cell)):
        c, v = cell[i], value[i]
        sums[c, 0] += v * x0[i]
        sums[c, 1] += v * x1[i]
        sums[c, 2] += v * x2[i]
        sums[c, 3] += v * x3[i]


@kernel
def _scatter_pair(one: Cells, value: Array, other: Cells, other_value: Array, w: Array, gram: Array) -> None:
    if one[0] < other[0]:  # Keep to the lower triangle.
        one, other = other, one
    for i in range(len(one)):
        gram[one[i], other[i]] += w[i] * value[i] * other_value[i]


@kernel
def add_cell_rows(projected: Array, cells: Cells, values: Array, start: int, factor: Array) -> None:
    """Add the factors' part of XF to the dense part, for the rows from `start`."""
    for s in range(len(cells)):
        for i in range(len(projected)):
            row, source = projected[i], factor[cells[s, start + i]]
            value = values[s, start + i] if s < len(values) else 1.0
            for k in range(len(row)):
                row[k] += value * source[k]
