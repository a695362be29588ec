"""The checker: it evaluates the trees that the reader sees, to many digits and with no help from SymPy."""

import operator
import random
from collections.abc import Callable, Mapping
from typing import Any

import mpmath

from glmengine.formula.syntax import Call, Chain, Name, Node, Number, Unary
from glmengine.symbolic.shapes import Domain

Real = Any  # An mpmath number.
Point = dict[str, Real]
Quantity = Node | Callable[[Point], Real]

mp = mpmath.mp.clone()
mp.dps = 80
N_POINTS = 16
_TOLERANCE = mp.mpf("1e-30")
_LARGEST_EXPONENT = mp.mpf("1e300")


class UndefinedError(ArithmeticError):
    """The expression has no finite, real value at the point."""


def _exp(x: Real) -> Real:
    if x > _LARGEST_EXPONENT:
        raise OverflowError
    return mp.zero if x < -_LARGEST_EXPONENT else mp.exp(x)


def _power(base: Real, exponent: Real) -> Real:
    return base**exponent if abs(exponent) < _LARGEST_EXPONENT else _exp(exponent * _real(mp.log(base)))


def _real(value: Real) -> Real:
    if not (isinstance(value, mp.mpf) and mp.isfinite(value)):
        raise UndefinedError
    return value


_OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "^": _power}
_FUNCTIONS: dict[str, Callable[..., Real]] = {
    "exp": _exp, "log": mp.log, "sqrt": mp.sqrt, "abs": abs, "tan": mp.tan, "atan": mp.atan,
    "factorial": mp.factorial, "gamma": mp.gamma, "binomial": mp.binomial,
    "pnorm": mp.ncdf, "qnorm": lambda p: mp.sqrt(2) * mp.erfinv(2 * p - 1),
}  # fmt: skip


def value(quantity: Quantity, point: Point) -> Real:
    try:
        return quantity(point) if callable(quantity) else _evaluate(quantity, point)
    except (ZeroDivisionError, ValueError) as error:  # mpmath's ValueError is a pole of the gamma function.
        raise UndefinedError from error


def _evaluate(node: Node, point: Point) -> Real:
    match node:
        case Name(name):
            return +mp.pi if name == "pi" and name not in point else point[name]
        case Number(number):
            return mp.mpf(int(number) if abs(number) < 2**53 and number % 1 == 0 else repr(number))
        case Chain(first, rest):
            result = _evaluate(first, point)
            for symbol, operand in rest:
                result = _real(_OPERATORS[symbol](result, _evaluate(operand, point)))
            return result
        case Call(function, arguments):
            return _real(_FUNCTIONS[function](*(_evaluate(argument, point) for argument in arguments)))
        case Unary("-", operand):
            return -_evaluate(operand, point)
    raise TypeError(f"{node} is not arithmetic")


def close(one: Real, other: Real, tolerance: Real = _TOLERANCE) -> bool:
    # The error is relative, as densities can be tiny. Only against an exact zero can it not be.
    return bool(abs(one - other) <= tolerance * (max(abs(one), abs(other)) if one and other else tolerance))


def agree(one: Quantity, other: Quantity, points: list[Point]) -> bool:
    """Whether both are real and equal at every point."""
    try:
        return all(close(value(one, point), value(other, point)) for point in points)
    except ArithmeticError:
        return False


def sign(quantity: Quantity, points: list[Point]) -> int:
    """1 or -1 if that is the sign at every point, else 0."""
    try:
        signs = {int(mp.sign(value(quantity, point))) for point in points}
    except ArithmeticError:
        return 0
    return signs.pop() if len(signs) == 1 else 0


def slope(node: Node, name: Name) -> Quantity:
    """The numerical derivative."""
    return lambda point: mp.diff(lambda x: value(node, point | {name.name: x}), point[name.name])


def place(share: float, lower: Real | None, upper: Real | None, discrete: bool) -> Real:
    """A value inside the bounds, rising with `share` in (0, 1), and of modest size where they are infinite."""
    u = mp.mpf(share)
    if lower is not None and upper is not None:
        return mp.floor(lower + (upper + 1 - lower) * u) if discrete else lower + (upper - lower) * u
    reach = (4 if discrete else 1.5) * u / (1 - u / 1.1) if lower is not None or upper is not None else 9 * u - 4.5
    reach = mp.floor(reach) if discrete else reach
    return reach + (lower or 0) if upper is None else upper - reach


def within(share: float, domain: Domain) -> Real:
    lower, upper = (None if bound is None else mp.mpf(str(bound)) for bound in (domain.lower, domain.upper))
    if domain.kind == "real":
        return place(share, lower, upper, False)
    return place(share, lower and mp.ceil(lower), upper and mp.floor(upper), True)


def shares(seed: int) -> list[float]:
    """One number from each of N_POINTS equal parts of (0, 1), in an order that differs with the seed."""
    generator = random.Random(seed)
    return [(part + generator.uniform(0.2, 0.8)) / N_POINTS for part in generator.sample(range(N_POINTS), N_POINTS)]


def spread_points(domains: Mapping[str, Domain]) -> list[Point]:
    """A Latin hypercube: each name covers its whole range, and no two move together."""
    columns = [[within(share, domain) for share in shares(seed)] for seed, domain in enumerate(domains.values())]
    return [dict(zip(domains, row, strict=True)) for row in zip(*columns, strict=True)]
