"""The minimum of a quadratic plus an elastic-net penalty. No row is read here.

A sweep of coordinate descent finds which coefficients are not zero, and a linear solve then puts those exactly where
they belong, which correlated columns would take thousands of sweeps to do. The matrix H comes as its narrow columns
(`block`) and its `diagonal`, since the widest factor's columns do not overlap.
"""

import numpy as np

from glmengine.numerics import Array, Indices, kernel

_DAMPING = 1e-11
"""Makes a step along dependent columns long but finite. It ends where one of them reaches zero."""


@kernel
def descend(block: Array, diagonal: Array, slope: Array, x: Array, l1: Array, l2: Array) -> Array:
    """The minimum of ½dᵀHd − slopeᵀd + Σ l1|x + d| + ½ Σ l2 (x + d)², as x + d."""
    x, slope = x.copy(), slope.copy()
    for sweep in range(200):
        if not _sweep(block, diagonal, slope, x, l1, l2) and sweep:
            break
        for _ in range(len(x)):
            if _solve_active(block, diagonal, slope, x, l1, l2):
                break
    return x


@kernel
def times(block: Array, diagonal: Array, vector: Array) -> Array:
    """H times a vector."""
    q = block.shape[1]
    product = np.zeros(len(vector))
    for i in range(len(vector)):
        row, own, total = block[i], vector[i], 0.0
        for j in range(q):
            total += row[j] * vector[j]
        product[i] += total
        if i >= q and own != 0:
            product[i] += diagonal[i] * own
            for j in range(q):
                product[j] += row[j] * own
    return product


@kernel
def _sweep(block: Array, diagonal: Array, slope: Array, x: Array, l1: Array, l2: Array) -> bool:
    """Move each coefficient in turn to its own minimum. Says whether any sign changed."""
    q, changed = block.shape[1], False
    for j in range(len(x)):
        pull, curvature = slope[j] + diagonal[j] * x[j], diagonal[j] + l2[j]
        excess = abs(pull) - l1[j]
        new = np.sign(pull) * excess / curvature if excess > 1e-11 * l1[j] and curvature > 0 else 0.0
        if new == x[j]:
            continue
        changed |= np.sign(new) != np.sign(x[j])
        move, x[j] = new - x[j], new
        for k in range(q):
            slope[k] -= move * block[j, k]
        if j >= q:
            slope[j] -= move * diagonal[j]
        for k in range(q, len(x) if j < q else q):
            slope[k] -= move * block[k, j]
    return changed


@kernel
def _solve_active(block: Array, diagonal: Array, slope: Array, x: Array, l1: Array, l2: Array) -> bool:
    """Newton's step for the non-zero coefficients, stopping at zero any that would cross it. True if none would."""
    p = len(x)
    active, pull, count = np.empty(p, np.intp), np.zeros(p), 0
    for j in range(p):
        if (x[j] != 0 or l1[j] == 0) and diagonal[j] + l2[j] > 0:
            active[count], pull[j] = j, slope[j] - l2[j] * x[j] - l1[j] * np.sign(x[j])
            count += 1
    step, first = _solve(block, diagonal, l2, active[:count], pull), 1.0
    for j in range(p):
        if l1[j] > 0 and x[j] * step[j] < 0:
            first = min(first, -x[j] / step[j])
    move = np.empty(p)
    for length in (1.0, max(0.25, first), max(0.03, first), first):  # The last cannot fail to descend.
        for j in range(p):
            crosses = l1[j] > 0 and x[j] * step[j] < 0 and -x[j] / step[j] <= length
            move[j] = -x[j] if crosses else length * step[j]
        bent, gain = times(block, diagonal, move), 0.0
        for j in range(p):
            gain += move[j] * (pull[j] - (bent[j] + l2[j] * move[j]) / 2)
        if gain > 0 or length == first:
            for j in range(p):
                x[j] += move[j]
                slope[j] -= bent[j]
            break
    return first == 1


@kernel
def _solve(block: Array, diagonal: Array, l2: Array, active: Indices, pull: Array) -> Array:
    """(H + diag(l2))⁻¹ pull among the active coefficients, the wide ones eliminated first."""
    q = 0
    while q < len(active) and active[q] < block.shape[1]:
        q += 1
    wide = active[q:]
    # Row q is the right-hand side, so that factorising also does the forward substitution.
    coupling, roots, lower = np.empty((q + 1, len(wide))), np.empty(len(wide)), np.empty((q + 1, q))
    for i, w in enumerate(wide):
        roots[i] = 1 / np.sqrt(diagonal[w] + l2[w])
        for a in range(q):
            coupling[a, i] = block[w, active[a]] * roots[i]
        coupling[q, i] = pull[w] * roots[i]
    for a in range(q + 1):
        for b in range(min(a + 1, q)):
            j = active[b]
            entry = block[active[a], j] if a < q else pull[j]
            entry -= _dot(coupling[a], coupling[b], len(wide)) + _dot(lower[a], lower[b], b)
            least = l2[j] + _DAMPING * diagonal[j]
            lower[a, b] = np.sqrt(max(entry + least, least)) if a == b else entry / lower[b, b]
    step, narrow, rest = np.zeros(len(pull)), lower[q], coupling[q]
    for a in range(q - 1, -1, -1):
        step[active[a]] = found = narrow[a] / lower[a, a]
        for b in range(a):
            narrow[b] -= lower[a, b] * found
        for i in range(len(wide)):
            rest[i] -= coupling[a, i] * found
    for i, w in enumerate(wide):
        step[w] = rest[i] * roots[i]
    return step


@kernel
def _dot(one: Array, other: Array, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += one[i] * other[i]
    return total
