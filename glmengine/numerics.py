"""Array types, intervals and special functions that keep their digits."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast, overload

import numba
import numpy as np
from numpy.typing import NDArray
from scipy import special

Array = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
Values = Array | float
"""One number for each row, or one for all of them."""

TINY = float(np.finfo(float).tiny)

_Result = TypeVar("_Result")
_Function = TypeVar("_Function", bound=Callable[..., Any])


def kernel(function: _Function) -> _Function:
    """Compile a loop. It runs without the GIL, and may reorder sums but keeps NaN and infinity.

    A loop that sums must not also write to an array: its order would then depend on where the arrays lie in memory.
    """
    compiler = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz"})
    return cast(_Function, compiler(function))


def sweep(function: Callable[[Array], _Result]) -> Callable[[NDArray[Any]], _Result]:
    """Compile a loop over one column of floats, once for our own arrays and the read-only ones of Arrow and pandas."""
    column = numba.types.Array(numba.float64, 1, "C", readonly=True)
    compiled: Callable[[Array], _Result] = numba.njit([(column,)], cache=True, nogil=True)(function)
    return lambda values: compiled(np.asarray(values, np.float64).ravel())


def elementwise(function: Callable[..., float]) -> Callable[..., Array]:
    """Compile a formula for one row into a NumPy function, which makes one sweep instead of one for each operator."""
    signature = numba.float64(*[numba.float64] * function.__code__.co_argcount)
    return cast(Callable[..., Array], numba.vectorize([signature], cache=True)(function).ufunc)


class Interval(NamedTuple):
    """The numbers strictly between two ends."""

    lower: float
    upper: float

    def __and__(self, other: "Interval") -> "Interval":
        return Interval(max(self.lower, other.lower), min(self.upper, other.upper))

    def holds(self, values: Array) -> Mask:
        return (values > self.lower) & (values < self.upper)


REAL = Interval(-math.inf, math.inf)
POSITIVE = Interval(0.0, math.inf)
UNIT = Interval(0.0, 1.0)


@overload
def scaled(values: Array, factor: Values) -> Array: ...
@overload
def scaled(values: Values, factor: Values) -> Values: ...
def scaled(values: Values, factor: Values) -> Values:
    """`values * factor`, without the work when the factor is a plain 1."""
    return values if isinstance(factor, float) and factor == 1.0 else values * factor


def shifted(values: Array, shift: Values) -> Array:
    """`values + shift` in place, without the work when the shift is a plain 0."""
    return values if isinstance(shift, float) and not shift else np.add(values, shift, out=values)


def all_finite(values: NDArray[Any]) -> bool:
    return _count_finite(values) == values.size


@sweep
def _count_finite(values: Array) -> int:
    count = 0
    for i in range(len(values)):
        count += abs(values[i]) < np.inf
    return count


def total(values: Values, n_rows: int) -> float:
    return values * n_rows if isinstance(values, float) else float(values.sum())


def per_row(values: Values, n_rows: int) -> Array:
    return np.full(n_rows, values) if isinstance(values, float) else values


def subset(values: Values, rows: Indices | Mask | slice) -> Values:
    return values if isinstance(values, float) else values[rows]


def larger(one: Array, other: Array) -> Array:
    return np.maximum(one, other)


def log_or_zero(values: Array) -> Array:
    """A logarithm that is finite at 0, for products in which 0 log 0 is 0."""
    return np.asarray(np.log(values + (values == 0)))


def are_whole(values: Array) -> Mask:
    """Which are counts, allowing for a proportion multiplied back by its trials."""
    return np.asarray(np.abs(values - np.rint(values)) <= 1e-7 * (1 + values))


def is_whole(values: Array) -> bool:
    return bool(are_whole(values).all())


def at_counts(function: Callable[[Array], Array], counts: Array) -> Array:
    """A costly function of non-negative values, worked out once for each count where they are small and whole."""
    n_counts = _n_small_counts(counts)
    return function(np.arange(float(n_counts))).take(counts.astype(np.intp)) if n_counts else function(counts)


@sweep
def _n_small_counts(values: Array) -> int:
    """How many counts reach from 0 to the largest value; 0 unless all are whole and under half of their number."""
    largest = others = 0
    for i in range(len(values)):
        is_small = (values[i] >= 0) & (values[i] < len(values) / 2) & (values[i] == np.floor(values[i]))
        others += not is_small
        largest = max(largest, int(values[i] if is_small else 0.0))
    return 0 if others else largest + 1


def _erfcx_polynomial() -> Array:
    """With s = 2z/(z + 4), (1 + 2z) erfcx(z) is 1 + s P(s − 1) to 15 digits, for a P of degree 21."""
    s = 1 + np.polynomial.chebyshev.chebpts1(400)
    z = 4 * s / (2 - s)
    series = np.polynomial.chebyshev.chebfit(s - 1, ((1 + 2 * z) * special.erfcx(z) - 1) / s, 21, w=s)
    return np.array(np.polynomial.chebyshev.cheb2poly(series)[::-1])


_ERFCX = _erfcx_polynomial()


@kernel
def erfcx(z: Array) -> Array:
    """exp(z²) erfc(z) for z ≥ 0. Unlike SciPy's it has no branches, and so runs on many numbers at once."""
    result, t = np.zeros(len(z)), np.empty(512)
    for start in range(0, len(z), 512):
        x, value = z[start : start + 512], result[start : start + 512]
        for i in range(len(x)):
            t[i] = (x[i] - 4) / (x[i] + 4)
        for k in range(0, len(_ERFCX), 2):
            first, second = _ERFCX[k], _ERFCX[k + 1]
            for i in range(len(x)):
                value[i] = (value[i] * t[i] + first) * t[i] + second
        for i in range(len(x)):
            value[i] = (1 + (1 + t[i]) * value[i]) / (1 + 2 * x[i])
    return result


def stirling_gap(x: Array) -> Array:
    """log Γ(x + 1) − x log x + x, which stays small while its parts grow."""
    series = 0.5 * np.log(2 * np.pi * x) + (1 / 12 - (1 / 360 - 1 / (1260 * x * x)) / (x * x)) / x
    return np.where(x > 50, series, special.gammaln(x + 1) - x * log_or_zero(x) + x)


def digamma_gap(x: Array) -> Array:
    """log x − ψ(x), likewise."""
    series = (0.5 + (1 / 12 - (1 / 120 - 1 / (252 * x * x)) / (x * x)) / x) / x
    return np.where(x > 50, series, np.log(x) - special.digamma(x))


def number_text(value: float) -> str:
    """The shortest spelling that reads back as the same number, with 2.0 as 2."""
    return repr(float(value) + 0.0).removesuffix(".0").replace("inf", "Inf")


def finite_or_none(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
