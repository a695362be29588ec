"""Sums and products in the parser's trees.

Steps are worked on these trees because SymPy reorders and merges what it is given, which would hide the very change
that a step is meant to show.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from glmengine.formula.syntax import Call, Chain, Name, Node, Number, Unary, parse, walk

ZERO, ONE = Number(0), Number(1)
Y, THETA, MU, ETA = Name("y"), Name("theta"), Name("mu"), Name("eta")


@dataclass(frozen=True)
class Term:
    """sign * (product of `above`) / (product of `below`)."""

    sign: int = 1
    above: tuple[Node, ...] = ()
    below: tuple[Node, ...] = ()

    @staticmethod
    def of(node: Node) -> "Term":
        match node:
            case Unary("-", operand):
                return -Term.of(operand)
            case Chain(first, rest) if is_product(node):
                term = Term.of(first)
                for operator, operand in rest:
                    term *= Term.of(operand) if operator == "*" else Term.of(operand).reciprocal()
                return term
        return Term(above=() if node == ONE else (node,))

    def __neg__(self) -> "Term":
        return Term(-self.sign, self.above, self.below)

    def __mul__(self, other: "Term") -> "Term":
        return Term(self.sign * other.sign, self.above + other.above, self.below + other.below)

    def reciprocal(self) -> "Term":
        return Term(self.sign, self.below, self.above)

    def without(self, factor: Node) -> "Term":
        at = self.above.index(factor)
        return Term(self.sign, self.above[:at] + self.above[at + 1 :], self.below)

    @property
    def node(self) -> Node:
        first, *others = self.above or (ONE,)
        rest = [("*", factor) for factor in others] + ([("/", product(self.below))] if self.below else [])
        return _chain(first if self.sign > 0 else Unary("-", first), rest)


def _chain(first: Node, rest: list[tuple[str, Node]]) -> Node:
    return Chain(first, tuple(rest)) if rest else first


def is_sum(node: Node) -> bool:
    return isinstance(node, Chain) and node.rest[0][0] in ("+", "-")


def is_product(node: Node) -> bool:
    return isinstance(node, Chain) and node.rest[0][0] in ("*", "/")


def as_power(node: Node) -> tuple[Node, Node] | None:
    match node:
        case Chain(base, (("^", exponent),)):
            return base, exponent
        case Call("sqrt", (base,)):
            return base, Chain(ONE, (("/", Number(2)),))
    return None


def argument_of(function: str, node: Node) -> Node | None:
    return node.arguments[0] if isinstance(node, Call) and node.function == function else None


def terms(node: Node) -> list[Term]:
    """The terms of a sum. Brackets after a minus sign stay closed."""
    if not (isinstance(node, Chain) and is_sum(node)):
        return [] if node == ZERO else [Term.of(node)]
    found = terms(node.first)
    for operator, operand in node.rest:
        found += terms(operand) if operator == "+" else [-Term.of(operand)]
    return found


def total(parts: Iterable[Term]) -> Node:
    first, *others = list(parts) or [Term.of(ZERO)]
    return _chain(first.node, [("+", term.node) if term.sign > 0 else ("-", (-term).node) for term in others])


def product(factors: Iterable[Node]) -> Node:
    first, *others = list(factors) or [ONE]
    return _chain(first, [("*", factor) for factor in others])


def negated(node: Node) -> Node:
    return total(sorted((-term for term in terms(node)), key=lambda term: -term.sign))


def rebuild(node: Node, change: Callable[[Node], Node | None]) -> Node:
    """The tree with each outermost part for which `change` has an answer replaced by that answer."""
    if (changed := change(node)) is not None:
        return changed
    match node:
        case Call(function, arguments):
            return Call(function, tuple(rebuild(argument, change) for argument in arguments))
        case Unary(operator, operand):
            return Unary(operator, rebuild(operand, change))
        case Chain(first, rest):
            return Chain(rebuild(first, change), tuple((operator, rebuild(part, change)) for operator, part in rest))
    return node


def substitute(node: Node, replacements: Mapping[Node, Node]) -> Node:
    return rebuild(node, replacements.get)


def form(pattern: str, **parts: Node) -> Node:
    """One of our own patterns, such as "exp(u)", with trees put in for its names."""
    return substitute(parse(pattern), {Name(name): part for name, part in parts.items()})


def mentions(node: Node, part: Node | None) -> bool:
    return any(part == other for other in walk(node))


def size(node: Node) -> int:
    """The count of names, numbers, functions and operators: how much there is to read."""
    return sum(len(part.rest) if isinstance(part, Chain) else 1 for part in walk(node))
