"""The rules that take the log of a density apart, until no term tangles y with the parameter."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from glmengine.formula.syntax import Chain, Name, Node, Number
from glmengine.symbolic.checking import sign
from glmengine.symbolic.trees import (
    ONE,
    Term,
    Y,
    argument_of,
    as_power,
    form,
    is_product,
    is_sum,
    mentions,
    negated,
    product,
    size,
    terms,
    total,
)
from glmengine.symbolic.working import Working

Rewrite = Callable[[Term], list[Term] | None]
_HIGHEST_POWER = 4
_MOST_STEPS = 30


@dataclass(frozen=True)
class Rules:
    working: Working
    parameter: Name
    dispersion: Name | None

    def apply(self, exponent: list[Term]) -> list[Term]:
        """Use the first rule that fits, on every term that it fits, until none does."""
        for _ in range(_MOST_STEPS):
            for rule, why, rewrite in self._rules():
                changed = [new for term in exponent for new in _or_same(rewrite(term), term)]
                if changed != exponent:
                    before, after = (form("exp(u)", u=total(parts)) for parts in (exponent, changed))
                    self.working.state(rule, why, "f(y)", after, before)
                    exponent = changed
                    break
            else:
                break
        return exponent

    def _rules(self) -> Iterator[tuple[str, str, Rewrite]]:
        why = "Only positive numbers have logs, so first pair each negative factor with a minus sign."
        yield "Make each factor positive", why, _in_log(self._turn_signs)
        why = "The log of a ratio is a difference of logs: $log(u/v) = log(u) - log(v)$."
        yield "Log of a ratio", why, _in_log(self._ratio)
        why = "The log of a product is a sum of logs: $log(u * v) = log(u) + log(v)$."
        yield "Log of a product", why, _in_log(self._product)
        why = "An exponent inside a log comes down as a factor: $log(u^r) = r * log(u)$."
        yield "Log of a power", why, _in_log(self._power)
        yield "Log undoes exp", "The log and the exponential cancel: $log(exp(u)) = u$.", _in_log(_exponential)
        yield "Power of a ratio", "The exponent goes to each factor: $(u/v)^r = u^r/v^r$.", self._spread_power
        yield "Expand the power", "Multiply out the power, as in $(u - v)^2 = u^2 - 2 * u * v + v^2$.", self._expand
        yield "Multiply out", "Multiply each term in the brackets by what stands outside them.", self._multiply_out
        yield "Cancel", "A factor that appears both above and below the line cancels.", self._cancel

    def _tangled(self, node: Node) -> bool:
        return mentions(node, self.parameter) and (mentions(node, Y) or mentions(node, self.dispersion))

    def _positive(self, *nodes: Node) -> bool:
        return all(sign(node, self.working.points) > 0 for node in nodes)

    def _turn_signs(self, inner: Node) -> list[Term] | None:
        term = Term.of(inner)
        negative = [factor for factor in term.above + term.below if sign(factor, self.working.points) < 0]
        if not (negative and self._tangled(inner)):
            return None
        turned = (tuple(negated(f) if f in negative else f for f in side) for side in (term.above, term.below))
        return [_log(Term(1, *turned).node)]

    def _ratio(self, inner: Node) -> list[Term] | None:
        above, below = (product(f for f in _operands(inner, operator) if f != ONE) for operator in "*/")
        if below == ONE or not (self._tangled(inner) and self._positive(above, below)):
            return None
        return [-_log(below)] if above == ONE else [_log(above), -_log(below)]

    def _product(self, inner: Node) -> list[Term] | None:
        factors = _operands(inner, "*")
        if len(factors) < 2 or _operands(inner, "/") or not (self._tangled(inner) and self._positive(*factors)):
            return None
        return [_log(factor) for factor in factors if factor != ONE]

    def _power(self, inner: Node) -> list[Term] | None:
        power = as_power(inner)
        if not power or (argument_of("sqrt", inner) and not mentions(inner, self.parameter)):
            return None
        return [Term.of(power[1]) * _log(power[0])] if self._positive(power[0]) else None

    def _whole_powers(self, term: Term) -> Iterator[tuple[Node, Node, Node]]:
        for factor in term.above if mentions(term.node, self.parameter) else ():
            match as_power(factor):
                case (base, Number(k) as exponent) if k in range(2, _HIGHEST_POWER + 1) and mentions(base, Y):
                    yield factor, base, exponent

    def _spread_power(self, term: Term) -> list[Term] | None:
        for factor, base, exponent in self._whole_powers(term):
            if is_product(base) and (inner := Term.of(base)).sign > 0:
                raised = (tuple(form("u^k", u=f, k=exponent) for f in side) for side in (inner.above, inner.below))
                return [term.without(factor) * Term(1, *raised)]
        return None

    def _expand(self, term: Term) -> list[Term] | None:
        for factor, base, _ in self._whole_powers(term):
            if is_sum(base):
                parts = sorted(terms(self.working.algebra.expanded(factor)), key=_falling_in_y)
                return [term.without(factor) * Term(above=(total(parts),))]
        return None

    def _multiply_out(self, term: Term) -> list[Term] | None:
        for factor in term.above if mentions(term.node, self.parameter) else ():
            if is_sum(factor) and (mentions(factor, Y) or self._tangled(factor) or term.above == (factor,)):
                at = term.above.index(factor)
                before, after = Term(term.sign, term.above[:at]), Term(1, term.above[at + 1 :], term.below)
                return [before * part * after for part in terms(factor)]
        return None

    def _cancel(self, term: Term) -> list[Term] | None:
        if not (term.below and mentions(term.node, self.parameter)):
            return None
        cancelled = self.working.algebra.evaluated(term.node)
        return terms(cancelled) if size(cancelled) < size(term.node) else None


def _or_same(rewritten: list[Term] | None, term: Term) -> list[Term]:
    return [term] if rewritten is None else rewritten


def _in_log(rule: Callable[[Node], list[Term] | None]) -> Rewrite:
    """A rule about log(inner), as a rule about any term that has such a factor."""

    def rewrite(term: Term) -> list[Term] | None:
        for factor in term.above:
            if (inner := argument_of("log", factor)) and (parts := rule(inner)) is not None:
                outside = term.without(factor)
                if len(parts) == 1 or not (outside.above or outside.below):
                    return [outside * part for part in parts]
                return [outside * Term(above=(total(parts),))]
        return None

    return rewrite


def _exponential(inner: Node) -> list[Term] | None:
    exponent = argument_of("exp", inner)
    return None if exponent is None else terms(exponent)


def _operands(node: Node, operator: str) -> list[Node]:
    """What a product multiplies or divides by, with its brackets left closed."""
    parts = [("*", node.first), *node.rest] if isinstance(node, Chain) and is_product(node) else [("*", node)]
    return [operand for symbol, operand in parts if symbol == operator]


def _log(node: Node) -> Term:
    return Term.of(form("log(u)", u=node))


def _falling_in_y(term: Term) -> tuple[bool, bool]:
    return not mentions(term.node, Y), Y in term.above
