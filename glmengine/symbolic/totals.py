"""A density's total, mean and variance at one value of its parameter, by summing or integrating numerically."""

import math
from collections.abc import Callable
from functools import cache, cached_property

from scipy.integrate import quad
from scipy.optimize import minimize_scalar

from glmengine.errors import GlmError
from glmengine.symbolic.checking import Point, Real, UndefinedError, mp, value
from glmengine.symbolic.reading import Distribution

TOLERANCE = 1e-6
_REACH = 150.0  # Of the stretched scale: y comes within exp(-150) of a bound, and goes out to exp(150).
_MOST_TERMS = 1000  # On each side of the peak. Past that, the sum is as good as an integral.

Weight = Callable[[Real], Real]


def bounds(distribution: Distribution, point: Point) -> tuple[Real | None, Real | None]:
    try:
        lower, upper = (value(bound, point) if bound else None for bound in (distribution.lower, distribution.upper))
    except UndefinedError:
        raise GlmError("invalid_value", "A bound of the support is not a real number.", field="support") from None
    if distribution.discrete:
        lower, upper = lower and mp.ceil(lower), upper and mp.floor(upper)
    if lower is not None and upper is not None and lower >= upper:
        detail = "The support needs at least two values: its lower bound must be below its upper bound."
        raise GlmError("invalid_value", detail, field="support")
    return lower, upper


def density_at(distribution: Distribution, point: Point) -> Real:
    try:
        height = value(distribution.density, point)
    except UndefinedError:
        height = None
    if height is None or height < 0:
        detail = (
            f"The density is {'not a finite, real number' if height is None else 'negative'} at {describe(point)}. "
            "Correct it, or narrow the support or the range of the parameter or of a constant."
        )
        raise GlmError("invalid_value", detail, field="density")
    return height


def describe(point: Point) -> str:
    return ", ".join(f"{name} = {mp.nstr(number, 4).removesuffix('.0')}" for name, number in point.items())


class Moments:
    def __init__(self, distribution: Distribution, point: Point) -> None:
        self.point = {name: point[name] for name in distribution.domains}
        self._discrete = distribution.discrete
        self._lower, self._upper = bounds(distribution, point)
        self._density = cache(lambda y: density_at(distribution, self.point | {"y": y}))

    @cached_property
    def total(self) -> Real:
        return self._expect(lambda y: 1)

    @cached_property
    def mean(self) -> Real:
        # Measured from the peak, one side at a time, so that the error is small beside the spread.
        peak = self._whole.peak
        above, below = self._expect(lambda y: max(y - peak, 0)), self._expect(lambda y: max(peak - y, 0))
        return peak + (above - below) / self.total

    @cached_property
    def variance(self) -> Real:
        return self._expect(lambda y: (y - self.mean) ** 2) / self.total

    def has_mean(self, mean: Real) -> bool:
        return bool(abs(mean - self.mean) <= 10 * TOLERANCE * mp.sqrt(self.variance))

    def has_variance(self, variance: Real) -> bool:
        return bool(abs(variance - self.variance) <= 10 * TOLERANCE * self.variance)

    def _expect(self, weight: Weight) -> Real:
        if not self._discrete:
            return self._whole.integral(weight)
        peak = mp.nint(self._whole.peak)
        result = weight(peak) * self._density(peak)
        for direction, bound in ((1, self._upper), (-1, self._lower)):
            y, negligible = peak, 0
            while y != bound and negligible < 20 and abs(y - peak) < _MOST_TERMS:
                y += direction
                result += weight(y) * self._density(y)
                negligible = negligible + 1 if self._density(y) < 1e-18 * self._density(peak) else 0
            if y != bound and negligible < 20:
                result += self._tail(weight, y, direction, bound)
        return result

    def _tail(self, weight: Weight, last: Real, direction: int, bound: Real | None) -> Real:
        """The sum past `last`: an integral, but term by term near a bound, where a density may bend sharply."""
        count = 0 if bound is None else int(min(abs(bound - last), _MOST_TERMS))
        result = sum(weight(y) * self._density(y) for y in (bound - direction * mp.mpf(n) for n in range(count)))
        ends = last + direction / 2, None if bound is None else bound - direction * (count - 0.5)
        return result + (_Stretched(self._density, *ends[::direction]).integral(weight) if ends[0] != ends[1] else 0)

    @cached_property
    def _whole(self) -> "_Stretched":
        density = (lambda y: self._density(mp.nint(y))) if self._discrete else self._density
        return _Stretched(density, self._lower, self._upper)


class _Stretched:
    """A density on a scale u that spans the whole line, where it has neither poles nor slow tails."""

    def __init__(self, density: Weight, lower: Real | None, upper: Real | None) -> None:
        self._density, self._lower, self._upper = density, lower, upper
        self._at = cache(self._y_and_height)
        self._centre = min((mp.sinh(step / 6) for step in range(-27, 28)), key=self._depth)
        span = (1 + abs(float(self._centre))) / 5  # Reaches the next point of that grid.
        for _ in range(3):  # One search finds about eight digits, and a narrow peak far from zero needs more.
            shift = minimize_scalar(
                lambda x: self._depth(self._centre + x), bounds=(-span, span), options={"xatol": span * 1e-8}
            ).x
            self._centre, span = min(self._centre + float(shift), self._centre, key=self._depth), span * 1e-6
        self.peak = self._at(self._centre)[0]

    def _y_and_height(self, u: Real) -> tuple[Real, Real]:
        lower, upper, grown = self._lower, self._upper, mp.exp(u)
        if lower is None and upper is None:
            y, stretch = mp.sinh(u), mp.cosh(u)
        elif lower is None or upper is None:
            y, stretch = upper - grown if lower is None else lower + grown, grown
        else:
            y, stretch = lower + (upper - lower) * grown / (1 + grown), (upper - lower) * grown / (1 + grown) ** 2
        return y, self._density(y) * stretch

    def _depth(self, u: Real) -> float:
        return math.asinh(min(float(-mp.log(self._at(u)[1])), 1e300))

    def integral(self, weight: Weight) -> Real:
        """Adaptive quadrature, spaced by the peak's own width so that a narrow one is not missed."""
        top, width = self._at(self._centre)[1], 1.0
        while width > 1e-24 and max(self._at(self._centre + side)[1] for side in (width, -width)) < top / 10:
            width /= 4

        def integrand(t: float) -> float:
            y, height = self._at(self._centre + width * math.sinh(t))
            return min(float(weight(y) * height * width * math.cosh(t)), 1e300)

        ends = [math.asinh((end - self._centre) / width) for end in (-_REACH, _REACH)]
        return mp.mpf(quad(integrand, *ends, points=[0], epsabs=0, epsrel=1e-9, full_output=True)[0])
