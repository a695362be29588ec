"""The algebra of R's formulas: from `y ~ a * b` to a response and a list of terms."""

from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import NamedTuple

from glmengine.errors import GlmError, quoted
from glmengine.formula.functions import checked, columns_of, refuse, transforms_of
from glmengine.formula.syntax import BESIDE_TILDE, WITHIN_TERM, Call, Chain, Name, Node, Number, Unary, parse, spell
from glmengine.limits import DEFAULT_LIMITS, Limits

Term = frozenset[int]
"""The variables that a term multiplies, by their place in `Formula.variables`."""


class Formula(NamedTuple):
    response: Node
    variables: tuple[Node, ...]
    terms: tuple[Term, ...]
    """In R's order: by degree, and then as written."""
    intercept: bool
    offsets: tuple[Node, ...]
    idle_powers: tuple[str, ...]
    """Such as `x^2`, which R reads as `x` and its writer seldom does."""
    text: str
    """The expanded, standard spelling."""
    labels: tuple[str, ...]
    """Each variable's spelling within a term."""
    needed: tuple[str, ...]
    """The columns in which a missing value leaves the formula without one."""
    transforms: tuple[Call, ...]
    """The calls that must learn from the rows, innermost first."""

    def response_parts(self) -> tuple[Node, ...]:
        """Successes and failures under `cbind`; otherwise the response alone."""
        return _response_parts(self.response)


def read_formula(
    text: str, names: Collection[str], reserved: Collection[str] = (), limits: Limits = DEFAULT_LIMITS
) -> Formula:
    """`reserved` columns have another role in the fit, and `.` leaves them out."""
    return _read_formula(text, tuple(names), tuple(reserved), limits)


@lru_cache(maxsize=64)
def _read_formula(text: str, columns: tuple[str, ...], reserved: tuple[str, ...], limits: Limits) -> Formula:
    tree, names = parse(text, limits), dict.fromkeys(columns)
    if not (isinstance(tree, Chain) and len(tree.rest) == 1 and tree.rest[0][0] == "~"):
        refuse("A formula is a response, one ~, and its terms, as in y ~ age + region.")
    parts = tuple(checked(part, names) for part in _response_parts(tree.first))
    response = Call("cbind", parts) if len(parts) == 2 else parts[0]
    taken = {*reserved, *columns_of(response), ""}
    if not next(columns_of(response), None):
        refuse(f"The response {quoted(spell(response))} uses no column.")
    algebra = _Algebra(names, taken, limits.terms)
    written = algebra.expand(tree.rest[0][1], outermost=True)
    nodes = list(algebra.variables)
    if response in algebra.variables and frozenset([algebra.variables[response]]) in written:
        refuse(f"The response {quoted(spell(response))} cannot also be a term.")

    terms, order = sorted(written, key=len), sorted(Term().union(*written))
    place = {old: new for new, old in enumerate(order)}
    labels = [spell(node, WITHIN_TERM) for node in nodes]
    parts_text = _spell_terms(terms, list(written), labels)
    idle_powers = tuple(text for term, text in algebra.idle_powers.items() if term in written)
    parts_text += idle_powers
    parts_text += sorted(f"offset({spell(node)})" for node in algebra.offsets)
    right = " + ".join(parts_text if algebra.intercept else ["0", *parts_text]) or "1"
    variables = tuple(nodes[index] for index in order)
    every = (response, *variables, *algebra.offsets)
    return Formula(
        response,
        variables,
        tuple(frozenset(map(place.__getitem__, term)) for term in terms),
        algebra.intercept,
        tuple(algebra.offsets),
        idle_powers,
        f"{spell(response, BESIDE_TILDE)} ~ {right}",
        tuple(labels[index] for index in order),
        tuple(dict.fromkeys(name for node in every for name in columns_of(node, needed_only=True))),
        tuple(call for node in every for call in transforms_of(node)),
    )


def _response_parts(response: Node) -> tuple[Node, ...]:
    if not (isinstance(response, Call) and response.function == "cbind"):
        return (response,)
    if len(response.arguments) != 2 or response.keywords:
        refuse("cbind() takes two arguments, without names: the successes and the failures.")
    return response.arguments


def _spell_terms(terms: list[Term], written: list[Term], labels: list[str]) -> list[str]:
    """Within an interaction, variables stand as they first appeared. The text must read back with that order."""

    def keeps_order(sequence: list[Term]) -> bool:
        first_seen = {index: place for place, index in enumerate(dict.fromkeys(i for t in sequence for i in sorted(t)))}
        return all(sorted(term, key=first_seen.__getitem__) == sorted(term) for term in sequence if len(term) > 1)

    for sequence in (terms, written):
        if keeps_order(sequence):
            return [":".join(labels[index] for index in sorted(term)) for term in sequence]
    interacting = " + ".join(labels[index] for index in sorted({i for term in terms if len(term) > 1 for i in term}))
    return [f"-({interacting})", *(":".join(labels[index] for index in sorted(term)) for term in terms)]


class _Algebra:
    """Expands a right-hand side. Terms are kept in a dict, as an ordered set."""

    def __init__(self, names: Collection[str], taken: Collection[str], most_terms: int) -> None:
        self.names, self.taken, self.most_terms = names, taken, most_terms
        self.variables: dict[Node, int] = {}
        self.offsets: dict[Node, None] = {}
        self.idle_powers: dict[Term, str] = {}
        self.intercept = True
        self.work = 0

    def expand(self, node: Node, adding: bool = True, outermost: bool = False) -> dict[Term, None]:
        match node:
            case Name("."):
                return self.collect(self.variable(Name(name)) for name in self.names if name not in self.taken)
            case Number(value):
                if value not in (0, 1):
                    refuse(f"{spell(node)} is not a term. Put arithmetic inside I(), as in I(2 * x).")
                self.intercept = (value == 1) == adding
                return {}
            case Call("offset", (argument,), ()) if outermost and adding:
                self.offsets[checked(argument, self.names)] = None
                return {}
            case Unary("+", operand):
                return self.expand(operand, adding, outermost)
            case Unary("-", operand):
                self.expand(operand, not adding)
                return {}
            case Chain(base, (("^", exponent),)):
                return self.power(self.expand(base, adding), base, exponent)
            case Chain(first, rest) if rest[0][0] in ("+", "-"):
                terms = self.expand(first, adding, outermost)
                for sign, operand in rest:
                    if sign == "+":
                        self.collect(self.expand(operand, adding, outermost), terms)
                    else:
                        for term in self.expand(operand, not adding):
                            terms.pop(term, None)
                return terms
            case Chain(first, rest) if rest[0][0] in ("*", "/", ":", "%in%") and not _is_set_test(node):
                terms = self.expand(first, adding)
                for sign, operand in rest:
                    terms = self.combine(terms, sign, self.expand(operand, adding))
                return terms
            case Chain(_, rest) if rest[0][0] == "|":
                refuse("Random effects, as in (1 | group), are not supported. For 'or', write I(a | b).")
        return {self.variable(node): None}

    def variable(self, node: Node) -> Term:
        node = checked(node, self.names)
        if next(columns_of(node), None) is None:
            refuse(f"The term {quoted(spell(node))} uses no column. Put a column's name in backticks, not quotes.")
        return frozenset([self.variables.setdefault(node, len(self.variables))])

    def combine(self, left: dict[Term, None], sign: str, right: dict[Term, None]) -> dict[Term, None]:
        if sign == "%in%":
            return self.collect(term | Term().union(*right) for term in left)
        if sign == "/":
            return self.collect((term | Term().union(*left) for term in right), dict(left))
        crossed = (one | other for one in left for other in right)
        return self.collect(crossed, self.collect(right, dict(left)) if sign == "*" else None)

    def power(self, terms: dict[Term, None], base: Node, exponent: Node) -> dict[Term, None]:
        if not (isinstance(exponent, Number) and exponent.value >= 1 and exponent.value.is_integer()):
            refuse(f"In a formula ^ crosses terms, and needs a whole number. For a power, write I({spell(base)}^…).")
        if len(terms) == 1 and isinstance(base, Name | Call) and base != Name(".") and exponent.value > 1:
            self.idle_powers[next(iter(terms))] = spell(Chain(base, (("^", exponent),)))
        result = terms
        for _ in range(min(int(exponent.value), len(terms)) - 1):
            result = self.combine(terms, ":", result)
        return result

    def collect(self, terms: Iterable[Term], into: dict[Term, None] | None = None) -> dict[Term, None]:
        found = {} if into is None else into
        for term in terms:
            found[term] = None
            self.work += len(term)
            if len(found) > self.most_terms or self.work > 400 * self.most_terms:
                raise GlmError("too_large", f"The formula expands to more than the limit of {self.most_terms} terms.")
        return found


def _is_set_test(chain: Chain) -> bool:
    sign, operand = chain.rest[0]
    return sign == "%in%" and isinstance(operand, Call) and operand.function == "c"
