"""Functions that learn from the fitted rows, and are replayed unchanged on new ones. They follow R's."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Annotated, Any

import numpy as np
from msgspec import Meta, Struct
from scipy.interpolate import BSpline

from glmengine.columns import Column, Levels
from glmengine.formula.sample import Sample
from glmengine.numerics import Array, Interval, kernel, number_text

Degree = Annotated[int, Meta(ge=1, le=25)]
Count = Annotated[int, Meta(ge=1, le=500)]
Numbers = float | Annotated[list[float], Meta(max_length=500)]


class Scaling(Struct, frozen=True, tag=True):
    centre: float
    spread: float

    width = 1

    def apply(self, x: Array) -> Column:
        return Column("number", (x - self.centre) / self.spread)


class Bands(Struct, frozen=True, tag=True):
    breaks: Array
    right: bool
    include_lowest: bool
    labels: tuple[str, ...]

    width = 1

    def apply(self, x: Array) -> Column:
        codes = np.searchsorted(self.breaks, x, side="left" if self.right else "right") - 1
        if self.include_lowest:
            codes[x == self.breaks[0 if self.right else -1]] = 0 if self.right else len(self.labels) - 1
        return Column("text", np.where(codes < len(self.labels), codes, -1), Levels(self.labels, declared=True))


class Polynomial(Struct, frozen=True, tag=True):
    """Columns from the recurrence q[k+1] = ((x − shifts[k]) q[k] − backs[k] q[k−1]) / norms[k]."""

    span: Interval
    first: float
    shifts: tuple[float, ...]
    backs: tuple[float, ...]
    norms: tuple[float, ...]

    @property
    def width(self) -> int:
        return len(self.shifts)

    def apply(self, x: Array) -> Column:
        columns = np.empty((self.width, len(x)))
        before: Any = 0.0
        current: Any = self.first
        for k, (shift, back, norm) in enumerate(zip(self.shifts, self.backs, self.norms, strict=True)):
            before, current = current, np.divide((x - shift) * current - back * before, norm, out=columns[k])
        return Column("number", columns)


class Spline(Struct, frozen=True, tag=True):
    """Piecewise polynomials. Piece i is a Taylor series about `origins[i]`, and piece 0 lies left of the span."""

    span: Interval
    origins: Array
    coefficients: Array  # By piece, column and power.

    def __post_init__(self) -> None:
        if self.origins.ndim != 1 or self.coefficients.ndim != 3 or not 0 < len(self.origins) == len(self.coefficients):
            raise ValueError("A spline needs one origin for each piece")

    @property
    def width(self) -> int:
        return int(self.coefficients.shape[1])

    def apply(self, x: Array) -> Column:
        return Column("number", _evaluate_pieces(np.array(x), self.origins, self.coefficients))


Transform = Scaling | Bands | Polynomial | Spline


@kernel
def _evaluate_pieces(x: Array, origins: Array, coefficients: Array) -> Array:
    _, width, order = coefficients.shape
    columns = np.empty((width, len(x)))
    for i in range(len(x)):
        piece = 0
        for k in range(1, len(origins)):
            piece += x[i] >= origins[k]
        distance = x[i] - origins[piece]
        for column in range(width):
            value = 0.0
            for power in range(order):
                value = value * distance + coefficients[piece, column, order - 1 - power]
            columns[column, i] = value
    return columns


class Arguments(Struct, frozen=True, forbid_unknown_fields=True):
    """A function's arguments after the first, in R's order. `learn` raises ValueError if the data do not suit."""

    def learn(self, sample: Sample) -> Transform:
        raise NotImplementedError


class Scale(Arguments, frozen=True):
    center: bool | float = True
    scale: bool | float = True

    def learn(self, sample: Sample) -> Scaling:
        centre = sample.mean() if self.center is True else float(self.center)
        spread = 1.0 if self.scale is False else float(self.scale)
        if self.scale is True:
            spread = math.sqrt(sample.sums(lambda x: ((x - centre) ** 2,))[0] / max(1, sample.extent.size - 1))
        if not 0 < abs(spread) < math.inf:
            raise ValueError("its values do not vary")
        return Scaling(centre, spread)


class Cut(Arguments, frozen=True, rename={"include_lowest": "include.lowest"}):
    breaks: Numbers
    labels: list[str] | None = None
    include_lowest: bool = False
    right: bool = True

    def learn(self, sample: Sample) -> Bands:
        breaks = np.sort(self.breaks) if isinstance(self.breaks, list) else self._equal_bands(sample, self.breaks)
        if len(breaks) < 2 or not (breaks[1:] > breaks[:-1]).all():
            raise ValueError("it needs two or more different breaks")
        labels = self.labels or self._labels(breaks)
        if not len(labels) == len(set(labels)) == len(breaks) - 1:
            raise ValueError(f"it needs {len(breaks) - 1} different labels")
        return Bands(breaks, self.right, self.include_lowest, tuple(labels))

    @staticmethod
    def _equal_bands(sample: Sample, count: float) -> Array:
        if not 2 <= count <= 500:
            raise ValueError("the number of bands must be from 2 to 500")
        lower, upper = sample.extent.span
        breaks = np.linspace(lower, upper, int(count) + 1)
        breaks[[0, -1]] += np.array([-1, 1]) * (upper - lower) / 1000
        return breaks

    def _labels(self, breaks: Array) -> list[str]:
        ends = list(map(number_text, breaks))  # In full: R's three digits would misstate a break such as 1234.
        if not isinstance(self.breaks, list):
            rounded = ([f"{end:.{digits}g}" for end in breaks] for digits in range(3, 18))
            ends = next(texts for texts in rounded if len(set(texts)) == len(texts))
        labels = [f"({low},{high}]" if self.right else f"[{low},{high})" for low, high in pairwise(ends)]
        if self.include_lowest:
            end = 0 if self.right else -1
            labels[end] = f"[{labels[end][1:-1]}]"
        return labels


class Poly(Arguments, frozen=True):
    degree: Degree = 1
    raw: bool = False

    def learn(self, sample: Sample) -> Polynomial:
        span, degree = sample.extent.span, self.degree
        if self.raw:
            return Polynomial(span, 1.0, (0.0,) * degree, (0.0,) * degree, (1.0,) * degree)
        first, mean = 1 / math.sqrt(sample.extent.size), sample.mean()
        shifts, norms = [mean], list[float]()
        for _ in range(degree):  # Stieltjes's procedure: each column is orthogonal to those before it.
            unscaled = Polynomial(span, first, tuple(shifts), (0.0, *norms), (*norms, 1.0))
            size, moment = sample.sums(_moments(unscaled, mean))
            if not math.sqrt(size) > 1e-10 * (norms[0] if norms else 0.0):
                raise ValueError("the degree must be less than the number of distinct values")
            norms.append(math.sqrt(size))
            shifts.append(mean + moment / size)
        return Polynomial(span, first, tuple(shifts[:-1]), (0.0, *norms[:-1]), tuple(norms))


def _moments(polynomial: Polynomial, mean: float) -> Callable[[Array], tuple[Array, Array]]:
    def moments(x: Array) -> tuple[Array, Array]:
        square = polynomial.apply(x).values[-1] ** 2
        return square, (x - mean) * square

    return moments


class Bs(Arguments, frozen=True, rename={"boundary": "Boundary.knots"}):
    df: Count | None = None
    knots: Numbers | None = None
    degree: Degree = 3
    intercept: bool = False
    boundary: tuple[float, float] | None = None

    def learn(self, sample: Sample) -> Spline:
        inner = 0 if self.df is None else self.df - self.degree - self.intercept
        knots = _knots(sample, self.knots, inner, self.boundary, self.degree)
        columns = np.eye(len(knots) - self.degree - 1)[:, 1 - self.intercept :]
        return _pieces(BSpline(knots, columns, self.degree), linear_tails=False)


class Ns(Arguments, frozen=True, rename={"boundary": "Boundary.knots"}):
    df: Count | None = None
    knots: Numbers | None = None
    intercept: bool = False
    boundary: tuple[float, float] | None = None

    def learn(self, sample: Sample) -> Spline:
        inner = 0 if self.df is None else self.df - 1 - self.intercept
        knots = _knots(sample, self.knots, inner, self.boundary, 3)
        columns = np.eye(len(knots) - 4)[:, 1 - self.intercept :]
        curvature_at_ends = BSpline(knots, columns, 3)(knots[[0, -1]], nu=2)
        straight_at_ends = np.linalg.qr(curvature_at_ends.T, mode="complete").Q[:, 2:]
        return _pieces(BSpline(knots, columns @ straight_at_ends, 3), linear_tails=True)


def _knots(sample: Sample, given: Numbers | None, count: int, ends: tuple[float, float] | None, degree: int) -> Array:
    lower, upper = sorted(ends) if ends else sample.extent.span
    inside = sample.within(Interval(lower, upper))
    if not (-math.inf < lower < upper < math.inf and inside.extent.rows):
        raise ValueError("it needs values that vary, between finite boundary knots")
    if given is not None:
        inner = np.sort(np.atleast_1d(given))
    elif count < 0:
        raise ValueError(f"df is too small by {-count}")
    else:
        inner = inside.quantiles(np.arange(1, count + 1) / (count + 1))
        for end in (lower, upper):  # Ties can put a knot on the boundary. R moves it an eighth of the way to the next.
            if (inner == end).any() and len(others := inner[inner != end]):
                inner[inner == end] += (others[0 if end == lower else -1] - end) / 8
    if not Interval(lower, upper).holds(inner).all():
        raise ValueError(f"its knots must lie strictly between {lower:g} and {upper:g}; give knots or a smaller df")
    return np.concatenate([[lower] * (degree + 1), inner, [upper] * (degree + 1)])


def _pieces(basis: BSpline, linear_tails: bool) -> Spline:
    origins = np.concatenate([basis.t[:1], np.unique(basis.t)])
    coefficients = np.stack([basis(origins, nu=k) / math.factorial(k) for k in range(basis.k + 1)], axis=-1)
    if linear_tails:
        coefficients[[0, -1], :, 2:] = 0
    return Spline(Interval(float(origins[0]), float(origins[-1])), origins, coefficients)


TRANSFORMS: dict[str, type[Arguments]] = {"scale": Scale, "cut": Cut, "poly": Poly, "bs": Bs, "ns": Ns}
