"""Linear constraints on coefficients, from text such as `region[north] = 2 * region[south]`."""

import difflib
import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NoReturn

from glmengine.design.encoding import INTERCEPT
from glmengine.errors import GlmError, quoted
from glmengine.formula.syntax import Chain, Name, Node, Number, Unary, parse
from glmengine.limits import Limits

CONSTANT = -1
Linear = dict[int, float]
"""A multiplier for each coefficient, by its place, and the constant."""

_PLAIN = re.compile(r"\s+|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|==|[-+*/()=]")
_QUOTED = re.compile(r"`([^`]+)`")
_UNKNOWN = re.compile(r"(?:\[[^\]]*\]|\([^()]*\)|[^\s+*/=()-])+")
_GOES_ON = re.compile(r"[\w.\[(:]")


class ConstraintReader:
    """A coefficient's name may hold any character, so names are picked out first, and the parser reads the rest."""

    def __init__(self, names: Sequence[str], limits: Limits) -> None:
        self.limits, self.exact = limits, {name: place for place, name in enumerate(names)}
        loose = [(name.lower().replace(" ", "").replace(INTERCEPT.lower(), "intercept"), name) for name in names]
        loose += [(name.lower(), name) for name in names]
        counts = Counter(spelling for spelling, _ in set(loose))
        self.loose = {spelling: self.exact[name] for spelling, name in loose if counts[spelling] == 1}
        self.lengths = sorted(set(map(len, (*self.exact, *self.loose))), reverse=True)

    def read(self, text: str) -> list[Linear]:
        """Functions that are 0 under the constraint. `a = b = c` gives two, and `a` alone is `a = 0`."""
        parts = self._with_places(text).replace("==", "=").split("=")
        try:
            sides = [_linear(parse(part, self.limits)) for part in parts]
        except (GlmError, ArithmeticError) as error:
            if isinstance(error, GlmError) and error.code == "too_large":
                raise
            refuse(f"{quoted(text)} is not a linear constraint, such as 'age = 0' or 'a = 2 * b + 1'.")
        return [_sum(left, right, -1) for left, right in pairwise(sides if len(sides) > 1 else [*sides, {}])]

    def _with_places(self, text: str) -> str:
        parts, position = [], 0
        while position < len(text):
            if found := self._name_at(text, position):
                place, position = found
                parts.append(f" b{place} ")
            elif plain := _PLAIN.match(text, position):
                position = plain.end()
                parts.append(plain[0])
            else:
                self._refuse_name(match[0] if (match := _UNKNOWN.match(text, position)) else text[position:])
        return "".join(parts)

    def _name_at(self, text: str, start: int) -> tuple[int, int] | None:
        spans = [(text[start : start + n], start + n) for n in self.lengths if start + n <= len(text)]
        if enclosed := _QUOTED.match(text, start):
            spans.append((enclosed[1], enclosed.end()))
        for name, end in spans:
            place = self.exact.get(name, self.loose.get(name.lower()))
            if place is not None and not _GOES_ON.match(text, end):
                return place, end
        return None

    def _refuse_name(self, name: str) -> NoReturn:
        if name[0] in "<>!^":
            refuse(f"A constraint is a linear equation, so it cannot use {name[0]}.")
        names = list(self.exact)
        close = difflib.get_close_matches(name[:100], names[:2000], 5, 0.5) or names[:10]
        base = " A reference level has none: it is 0." if "[" in name else ""
        refuse(f"There is no coefficient {quoted(name)}.{base} The model has {', '.join(map(quoted, close))}.")


def refuse(detail: str) -> NoReturn:
    raise GlmError("invalid_request", detail, field="constraints")


def _linear(node: Node) -> Linear:
    match node:
        case Number(value):
            return {CONSTANT: value}
        case Name(name) if name.startswith("b"):
            return {int(name[1:]): 1.0}
        case Unary("-" | "+" as sign, operand):
            return _sum({}, _linear(operand), -1 if sign == "-" else 1)
        case Chain(first, rest):
            result = _linear(first)
            for operator, operand in rest:
                result = _apply(result, operator, _linear(operand))
            return result
    raise ArithmeticError


def _apply(left: Linear, sign: str, right: Linear) -> Linear:
    if sign in ("+", "-"):
        return _sum(left, right, -1 if sign == "-" else 1)
    if sign == "*" and left.keys() == {CONSTANT}:
        left, right = right, left
    if sign not in ("*", "/") or right.keys() != {CONSTANT}:
        raise ArithmeticError
    return _sum({}, left, right[CONSTANT] if sign == "*" else 1 / right[CONSTANT])


def _sum(left: Linear, right: Linear, factor: float) -> Linear:
    return left | {place: left.get(place, 0.0) + factor * value for place, value in right.items()}
