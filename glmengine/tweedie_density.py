"""Tweedie's density, which has no closed form.

At μ = y, the product y f(y) depends only on the power p and on ξ = φ y^(p − 2), the squared coefficient of variation.
At any other mean it is less by exp(−deviance / 2φ). Each function here gives three rows: log(y f(y)), and its first
two derivatives in log ξ.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import special

from glmengine.numerics import Array, digamma_gap, kernel, stirling_gap

_NEARLY_NORMAL = math.log(1e-5)
_NEGLIGIBLE = -34.0


def log_peak(power: float, log_xi: Array) -> Array:
    if abs(power - 2) < 1e-8:
        return _gamma(np.exp(-log_xi))
    if (narrow := log_xi < _NEARLY_NORMAL).any():
        terms = np.empty((3, len(log_xi)))
        terms[:, narrow], terms[:, ~narrow] = _saddlepoint(power, log_xi[narrow]), log_peak(power, log_xi[~narrow])
        return terms
    if power < 2:
        return _poisson_sum((2 - power) / (power - 1), -log_xi - math.log(2 - power))
    spline = _stable_spline(power)
    inside = np.minimum(log_xi, spline.t[-1] - 1)  # Beyond the table it is a straight line.
    slope = spline(inside, 1)
    return np.array([spline(inside) + slope * (log_xi - inside), slope, spline(inside, 2)])


def _gamma(shape: Array) -> Array:
    bend = np.where(shape > 1e4, -1 / (6 * shape), shape * (digamma_gap(shape) + 1 - shape * special.zeta(2, shape)))
    return np.array([np.log(shape) - stirling_gap(shape), -shape * digamma_gap(shape), bend])


def _saddlepoint(power: float, log_xi: Array) -> Array:
    """With its first correction; the next is of the order of ξ²."""
    correction = power * (power - 3) / 24 * np.exp(log_xi)
    return np.array([correction - (math.log(2 * math.pi) + log_xi) / 2, correction - 0.5, correction])


@kernel
def _poisson_sum(shape: float, log_means: Array) -> Array:
    """Below a power of 2, y is a Poisson number of gamma amounts. Sum over that number, outward from its mean."""
    terms, known = np.empty((3, len(log_means))), np.empty(min(16 + len(log_means), 1024))
    for j in range(1, len(known)):
        known[j] = _log_term(float(j), float(j), shape)
    logs = np.log(np.arange(len(known)))
    for i, log_mean in enumerate(log_means):
        mean = math.exp(log_mean)
        # The terms trace a smooth bell, so when it is wide every so many of them give its area as well as all do.
        stride = max(1.0, np.floor(0.7 * math.sqrt(mean / (1 + shape))))
        centre, largest = max(1.0, np.rint(mean)), -np.inf
        total = first = second = 0.0
        for way in (stride, -stride):
            count = centre if way > 0 else centre + way
            while count >= 1:
                if count < len(known):
                    log = known[int(count)] - (1 + shape) * (count * (logs[int(count)] - log_mean) - count + mean)
                else:
                    log = _log_term(count, mean, shape)
                if log > largest:
                    shrink, largest = math.exp(largest - log), log
                    total, first, second = total * shrink, first * shrink, second * shrink
                if not log - largest > _NEGLIGIBLE:
                    break
                term, gap = math.exp(log - largest), count - mean
                total, first, second = total + term, first + term * gap, second + term * gap * gap
                count += way
        first, second = first / total, second / total
        terms[0, i] = largest + math.log(total * stride)
        terms[1, i] = -(1 + shape) * first
        terms[2, i] = (1 + shape) * ((1 + shape) * (second - first * first) - mean)
    return terms


@kernel
def _log_term(count: float, mean: float, shape: float) -> float:
    """log of: the chance of this many amounts, times y and the density of their sum at y."""
    distance = count * math.log1p((count - mean) / mean) - (count - mean)
    return math.log(count * shape) - _stirling_gap(count) - _stirling_gap(count * shape) - (1 + shape) * distance


@kernel
def _stirling_gap(x: float) -> float:
    if x > 50:
        return 0.5 * math.log(2 * math.pi * x) + (1 / 12 - (1 / 360 - 1 / (1260 * x * x)) / (x * x)) / x
    return math.lgamma(x + 1) - x * math.log(x) + x


@lru_cache(maxsize=16)
def _stable_spline(power: float) -> Any:
    """Above a power of 2 the series alternates and cancels. Zolotarev's integral does not, and is smooth in log ξ."""
    from scipy.interpolate import make_interp_spline  # Slow to import, and seldom needed.

    index, step = (power - 2) / (power - 1), 0.25 / max(power - 1, 2)
    t = np.arange(-36, 56, step)
    u, rest = special.expit(t), special.expit(-t)  # The angle and its supplement, in units of π.

    def log_sinc(share: float, other: float) -> Array:
        sine = np.sin(np.pi * np.minimum(share * u, other + share * rest))
        return np.asarray(np.log(sine / (np.pi * share * u)))

    log_b = (power - 2) * log_sinc(index, 1 - index) + log_sinc(1 - index, index) - (power - 1) * log_sinc(1, 0)
    log_xi = np.arange(_NEARLY_NORMAL - 1, max(40, 24 * (power - 1)), 0.125)
    log_m = -log_xi[:, None] - math.log((power - 1) * (power - 2))
    integrand = log_m + log_b - np.exp(log_m) * np.expm1(log_b) + np.log(u * rest * step * (power - 2))
    return make_interp_spline(log_xi, special.logsumexp(integrand, axis=1), k=7)
