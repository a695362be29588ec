"""The loops behind a design's products. Column 0 is a constant, then come dense columns, then the factors' cells."""

import numpy as np
from numpy.typing import NDArray

from glmengine.numerics import Array, kernel

Cells = NDArray[np.uint32]
_TILE = 256  # Rows at a time: a tile of every dense column stays in the processor's cache.


@kernel
def times(dense: Array, centres: Array, cells: Cells, values: Array, beta: Array) -> Array:
    """Xβ. The first rows of `cells` have entries in `values`; the others' entries are 1."""
    n = dense.shape[1]
    eta = np.full(n, beta[0])
    for start in range(0, n, 8 * _TILE):
        stop = min(start + 8 * _TILE, n)
        out = eta[start:stop]
        in_fours = len(dense) // 4 * 4
        for j in range(0, in_fours, 4):  # Memory gives four streams quicker than one.
            x0, x1, x2, x3 = dense[j, start:], dense[j + 1, start:], dense[j + 2, start:], dense[j + 3, start:]
            c0, c1, c2, c3 = centres[j], centres[j + 1], centres[j + 2], centres[j + 3]
            b0, b1, b2, b3 = beta[j + 1], beta[j + 2], beta[j + 3], beta[j + 4]
            for i in range(len(out)):
                out[i] += b0 * (x0[i] - c0) + b1 * (x1[i] - c1) + b2 * (x2[i] - c2) + b3 * (x3[i] - c3)
        for j in range(in_fours, len(dense)):
            x, centre, slope = dense[j, start:stop], centres[j], beta[1 + j]
            for i in range(len(out)):
                out[i] += slope * (x[i] - centre)
        for s in range(len(values)):
            cell, value = cells[s, start:stop], values[s, start:stop]
            for i in range(len(out)):
                out[i] += beta[cell[i]] * value[i]
        for s in range(len(values), len(cells), 3):  # Three at a time, to load and store each sum less often.
            count = min(3, len(cells) - s)
            one, two, three = cells[s, start:], cells[s + count // 2, start:], cells[s + count - 1, start:]
            for i in range(len(out)):
                out[i] += beta[one[i]] + (beta[two[i]] if count > 1 else 0.0) + (beta[three[i]] if count > 2 else 0.0)
    return eta


@kernel
def cross_products(
    dense: Array, centres: Array, cells: Cells, values: Array, width: int, narrow: int, weight: Array, score: Array
) -> tuple[Array, Array, Array]:
    """XᵀWX, as the lower triangle of its first `narrow` columns and as its diagonal; and Xᵀ`score`."""
    d, n, valued = 1 + len(dense), dense.shape[1], len(values)
    x, wx = _aligned_tile(d + 1), _aligned_tile(4)
    gram, diagonal = np.zeros((width, narrow)), np.zeros(width)
    among_dense, by_cell = np.zeros((len(x), len(x))), np.zeros((width, d + 1))  # Column d is for the score.
    lows, sizes = _few_levels(cells[valued:])
    joined = range(valued, valued + len(sizes))
    by_combination, combination = np.zeros((sizes.prod(), d + 1)), np.empty(_TILE, np.uint32)
    for start in range(0, n, _TILE):
        stop = min(start + _TILE, n)
        w, m = weight[start:stop], stop - start
        _load_tile(dense, centres, start, m, x)
        _combine(cells, valued, lows, sizes, start, combination[:m])
        for a in range(0, d + 1, 4):
            _weigh_four(x, a, d, w, score[start:stop], wx)
            for b in range(0, min(a + 1, d), 4):
                _add_four_by_four(wx, x, b, m, among_dense[a:])
            if len(joined):
                _scatter(wx, combination[:m], x[0], by_combination[:, a:])
            for s in range(len(cells)):
                if s not in joined:
                    _scatter(wx, cells[s, start:stop], values[s, start:] if s < valued else x[0], by_cell[:, a:])
        for s in range(len(cells)):
            cell, value = cells[s, start:stop], values[s, start:] if s < valued else x[0]
            for t in range(s + 1 if s < valued else valued if s in joined else s):
                other_value = values[t, start:] if t < valued else x[0]
                _scatter_pair(cell, value, cells[t, start:stop], other_value, w, gram, diagonal)
    _split_combinations(by_combination, lows, sizes, by_cell, gram)
    for a in range(width):
        for b in range(d):
            gram[a, b] = among_dense[a, b] if a < d else by_cell[a, b]
        if a < d:
            by_cell[a, d], diagonal[a] = among_dense[d, a], among_dense[a, a]
        elif diagonal[a] == 0:  # Its entries are 1, so its squares sum as they do.
            diagonal[a] = by_cell[a, 0]
    return gram, diagonal, by_cell[:, d].copy()


@kernel
def _aligned_tile(rows: int) -> Array:
    """Zeros, in a multiple of four rows that each start a cache line."""
    shape = ((rows + 3) // 4 * 4, _TILE + 8)
    space = np.zeros(shape[0] * shape[1] + 8)
    skip = 8 - np.int64(space.ctypes.data % 64) // 8
    return space[skip : skip + shape[0] * shape[1]].reshape(shape)


@kernel
def _load_tile(dense: Array, centres: Array, start: int, m: int, x: Array) -> None:
    """The constant and the centred dense columns, for m rows."""
    for i in range(m):
        x[0, i] = 1.0
    for j in range(len(dense)):
        column, centre, plain = dense[j, start:], centres[j], x[j + 1]
        for i in range(m):
            plain[i] = column[i] - centre


@kernel
def _weigh_four(x: Array, a: int, d: int, w: Array, score: Array, wx: Array) -> None:
    """Four columns from `a`, times the weights. The score follows the last of the d columns."""
    for k in range(min(4, d + 1 - a)):
        column, factor, weighted = x[a + k] if a + k < d else x[0], w if a + k < d else score, wx[k]
        for i in range(len(w)):
            weighted[i] = factor[i] * column[i]


@kernel
def _add_four_by_four(left: Array, right: Array, b: int, m: int, out: Array) -> None:
    """Sixteen dot products at once, so that each number loaded is used four times."""
    l0, l1, l2, l3 = left[0], left[1], left[2], left[3]
    r0, r1, r2, r3 = right[b], right[b + 1], right[b + 2], right[b + 3]
    s0 = s1 = s2 = s3 = (0.0, 0.0, 0.0, 0.0)
    for i in range(m):
        r = (r0[i], r1[i], r2[i], r3[i])
        s0, s1, s2, s3 = _plus(s0, l0[i], r), _plus(s1, l1[i], r), _plus(s2, l2[i], r), _plus(s3, l3[i], r)
    for k in range(4):
        out[0, b + k] += s0[k]
        out[1, b + k] += s1[k]
        out[2, b + k] += s2[k]
        out[3, b + k] += s3[k]


_Four = tuple[float, float, float, float]


@kernel
def _plus(s: _Four, factor: float, r: _Four) -> _Four:
    return s[0] + factor * r[0], s[1] + factor * r[1], s[2] + factor * r[2], s[3] + factor * r[3]


@kernel
def _scatter(wx: Array, cell: Cells, value: Array, sums: Array) -> None:
    """Add up to four columns to each row's cell. They go together, so that repeats of a cell overlap."""
    x0, x1, x2, x3, count = wx[0], wx[1], wx[2], wx[3], sums.shape[1]
    for i in range(len(cell)):
        c, v = cell[i], value[i]
        sums[c, 0] += v * x0[i]
        if count > 1:
            sums[c, 1] += v * x1[i]
        if count > 2:
            sums[c, 2] += v * x2[i]
        if count > 3:
            sums[c, 3] += v * x3[i]


@kernel
def _scatter_pair(
    one: Cells, value: Array, other: Cells, other_value: Array, w: Array, gram: Array, diagonal: Array
) -> None:
    if one[0] == other[0]:
        for i in range(len(one)):
            diagonal[one[i]] += w[i] * value[i] * value[i]
        return
    if one[0] < other[0]:  # Keep to the lower triangle.
        one, other = other, one
    for i in range(len(one)):
        gram[one[i], other[i]] += w[i] * value[i] * other_value[i]


@kernel
def _few_levels(cells: Cells) -> tuple[Cells, Cells]:
    """The least cell and the number of cells of the leading factors that have few combinations between them.

    Summing by combination takes one scatter for them all, instead of one for each factor and each pair.
    """
    lows, sizes = np.zeros(len(cells), np.uint32), np.zeros(len(cells), np.uint32)
    count, combinations = 0, 1
    for s in range(len(cells) if cells.shape[1] else 0):
        cell = cells[s]
        low = high = cell[0]
        for i in range(len(cell)):
            low, high = min(low, cell[i]), max(high, cell[i])
        combinations *= high - low + 1
        if combinations > min(2048, len(cell) // 16):
            break
        lows[s], sizes[s], count = low, high - low + 1, s + 1
    return lows[:count], sizes[:count]


@kernel
def _combine(cells: Cells, first: int, lows: Cells, sizes: Cells, start: int, combination: Cells) -> None:
    for i in range(len(combination)):
        combination[i] = 0
    for s in range(len(sizes) - 1, -1, -1):
        cell, low, size = cells[first + s, start:], lows[s], sizes[s]
        for i in range(len(combination)):
            combination[i] = combination[i] * size + (cell[i] - low)


@kernel
def _members(combination: int, lows: Cells, sizes: Cells) -> Cells:
    """The cells that `_combine` gave this code."""
    members = np.empty_like(lows)
    for s in range(len(sizes)):
        members[s], combination = lows[s] + combination % sizes[s], combination // sizes[s]
    return members


@kernel
def _split_combinations(by_combination: Array, lows: Cells, sizes: Cells, by_cell: Array, gram: Array) -> None:
    for combination in range(len(by_combination)):
        members = _members(combination, lows, sizes)
        for s in range(len(sizes)):
            for a in range(by_cell.shape[1]):
                by_cell[members[s], a] += by_combination[combination, a]
            for t in range(s):
                gram[members[s], members[t]] += by_combination[combination, 0]


@kernel
def look_up(table: Cells, codes: NDArray[np.int32], out: Cells) -> None:
    """`out[:] = table[codes]`, without NumPy's copy of the codes at 64 bits."""
    for i in range(len(codes)):
        out[i] = table[np.uint32(codes[i])]


@kernel
def count_codes(codes: NDArray[np.int32], n_levels: int) -> NDArray[np.int64]:
    """How often each code occurs, passing over the −1 of a missing cell."""
    counts = np.zeros((4, n_levels + 1), np.int64)  # Four tallies, so that a run of one code does not wait on itself.
    for i in range(len(codes)):
        counts[i & 3, np.uint32(codes[i] + 1)] += 1
    return counts[0, 1:] + counts[1, 1:] + counts[2, 1:] + counts[3, 1:]


@kernel
def quadratic_forms(dense: Array, centres: Array, cells: Cells, values: Array, factor: Array, weights: Array) -> Array:
    """Each row's Σ weights (xᵀF)², over the columns of F."""
    d, n, valued = 1 + len(dense), dense.shape[1], len(values)
    lows, sizes = _few_levels(cells[valued:])
    x, forms = _aligned_tile(d), np.empty(n)
    slopes, by_combination = np.zeros((len(weights), len(x))), np.zeros((len(weights), sizes.prod()))
    for code in range(by_combination.shape[1]):
        for member in _members(code, lows, sizes):
            for k in range(len(weights)):
                by_combination[k, code] += factor[member, k]
    for j in range(d):
        for k in range(len(weights)):
            slopes[k, j] = factor[j, k]
    varying, settled = len(weights), np.zeros(by_combination.shape[1])
    # Columns of F that the combination alone decides are added up once for each, not for each row.
    while varying and len(sizes) == len(cells) and not slopes[varying - 1].any():
        varying -= 1
        for code in range(len(settled)):
            settled[code] += weights[varying] * by_combination[varying, code] ** 2
    projected, combination = np.empty(_TILE), np.empty(_TILE, np.uint32)
    for start in range(0, n, _TILE):
        form = forms[start : start + _TILE]
        m = len(form)
        _load_tile(dense, centres, start, m, x)
        _combine(cells, valued, lows, sizes, start, combination[:m])
        for i in range(m):
            form[i] = settled[combination[i]]
        for k in range(varying):
            for i in range(m):
                projected[i] = by_combination[k, combination[i]]
            for j in range(0, d, 4):
                f0, f1, f2, f3 = slopes[k, j], slopes[k, j + 1], slopes[k, j + 2], slopes[k, j + 3]
                x0, x1, x2, x3 = x[j], x[j + 1], x[j + 2], x[j + 3]
                for i in range(m):
                    projected[i] += f0 * x0[i] + f1 * x1[i] + f2 * x2[i] + f3 * x3[i]
            for s in range(len(cells)):
                if not valued <= s < valued + len(sizes):
                    cell, value = cells[s, start:], values[s, start:] if s < valued else x[0]
                    for i in range(m):
                        projected[i] += factor[cell[i], k] * value[i]
            weight = weights[k]
            for i in range(m):
                form[i] += weight * projected[i] * projected[i]
    return forms
