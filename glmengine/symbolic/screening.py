"""Numerical tests that a density must pass before any algebra: that it totals 1, and is an exponential family in y."""

from glmengine.errors import GlmError
from glmengine.symbolic.checking import Point, Real, close, mp, place, shares, spread_points
from glmengine.symbolic.reading import Distribution
from glmengine.symbolic.totals import TOLERANCE, Moments, bounds, density_at, describe

_N_TOTALS = 4


def support_points(distribution: Distribution) -> list[Point]:
    """Points at which to check steps. Where the density is zero it has no log, so those are left out."""
    points = spread_points(distribution.domains)
    for point, share in zip(points, shares(len(distribution.domains)), strict=True):
        point["y"] = place(share, *bounds(distribution, point), distribution.discrete)
    kept = [point for point in points if density_at(distribution, point) > 0]
    if len(kept) < len(points) / 2:
        detail = "The density is zero on much of the support. Give as the support only the values that y can take."
        raise GlmError("invalid_value", detail, field="support")
    return kept


def check_total(distribution: Distribution, points: list[Point]) -> list[Moments]:
    """The moments at a few values of the parameter, low to high, at each of which the density totals 1."""
    ordered = sorted(points, key=lambda point: point[distribution.parameter.name])
    stride = len(ordered) // _N_TOTALS
    found = [Moments(distribution, point) for point in ordered[stride // 2 :: stride]]
    for moments in found:
        if abs(moments.total - 1) > TOLERANCE:
            amount = mp.nstr(moments.total, 7) if moments.total < 1e30 else "infinity"
            detail = (
                f"The density does not total 1: it {'sums' if distribution.discrete else 'integrates'} to {amount} at "
                f"{describe(moments.point)}. Check its normalising factor, and the kind and bounds of its support."
            )
            raise GlmError("invalid_value", detail, field="density")
    return found


def check_exponential(distribution: Distribution, points: list[Point]) -> None:
    """In an exponential family in y, the log of a ratio of two of its densities is a straight line in y."""
    name = distribution.parameter.name
    widest = max(points, key=lambda point: len(_responses(distribution, point)))
    ys = _responses(distribution, widest)
    settings = sorted(point[name] for point in points)[1::3]
    logs = [[mp.log(density_at(distribution, widest | {name: setting, "y": y})) for y in ys] for setting in settings]
    ratios = [[(row[i] - logs[0][i]) - (row[0] - logs[0][0]) for i in range(len(ys))] for row in logs[1:]]
    if all(abs(ratio) < 1e-40 for row in ratios for ratio in row):
        raise GlmError("invalid_value", f"The density is the same for every value of {name}.", field="parameter")
    if all(_proportional(row, [y - ys[0] for y in ys]) for row in ratios):
        return
    if all(_proportional(row, ratios[-1]) for row in ratios):
        cause = (
            f"It is one in some function T(y), such as log(y) or y^2: in its log, {name} multiplies T(y), not y. A GLM "
            "needs y itself, so take T(y) as the response and give its density."
        )
    else:
        cause = (
            f"Its log cannot be written as y times a function of {name}, plus a term without y, plus a term without "
            f"{name}. So it has no natural parameter and no canonical link."
        )
    raise GlmError("not_exponential_family", f"This is not an exponential family in y. {cause}", field="density")


def _responses(distribution: Distribution, point: Point) -> list[Real]:
    ys = sorted({place(share, *bounds(distribution, point), distribution.discrete) for share in shares(0)})
    return [y for y in ys if density_at(distribution, point | {"y": y}) > 0]


def _proportional(one: list[Real], other: list[Real]) -> bool:
    pivot = max(range(len(other)), key=lambda index: abs(other[index]))
    scale = abs(one[pivot] * other[pivot])  # Added so that two roundings of zero count as equal.
    pairs = zip(one, other, strict=True)
    return all(close(a * other[pivot] + 2 * scale, b * one[pivot] + 2 * scale) for a, b in pairs)
