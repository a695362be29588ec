"""The page of working: steps, each checked as it is written, and the moves that every derivation shares."""

from glmengine.formula.syntax import Call, Chain, Name, Node, Unary, spell, walk
from glmengine.symbolic.algebra import Algebra
from glmengine.symbolic.checking import Point, Quantity, agree, slope, value
from glmengine.symbolic.notation import equation, prose
from glmengine.symbolic.shapes import Expression, Step
from glmengine.symbolic.trees import (
    THETA,
    Term,
    argument_of,
    as_power,
    form,
    is_product,
    is_sum,
    mentions,
    product,
    rebuild,
    substitute,
    total,
)

_UNDO = {
    "log": ("Undo the log", "Take the exponential of both sides: $exp(log(u)) = u$.", "exp(u)"),
    "exp": ("Undo the exponential", "Take the log of both sides: $log(exp(u)) = u$.", "log(u)"),
    "tan": ("Undo the tangent", "Take the inverse tangent of both sides.", "atan(u)"),
    "pnorm": ("Undo the normal probability", "Take the normal quantile of both sides.", "qnorm(u)"),
    "qnorm": ("Undo the normal quantile", "Take the normal probability of both sides.", "pnorm(u)"),
    "atan": ("Undo the inverse tangent", "Take the tangent of both sides.", "tan(u)"),
}
_CANCELLING = {("exp", "log"), ("tan", "atan"), ("pnorm", "qnorm")}


def math(node: Node) -> str:
    """A tree as part of an explanation."""
    return f"${spell(node)}$"


class Working:
    def __init__(self, points: list[Point]) -> None:
        self.points = points
        self.algebra = Algebra(points)
        self.section = ""
        self.steps: list[Step] = []
        self.notes: list[Expression] = []

    def define(self, name: Name, node: Node) -> None:
        for point in self.points:
            point[name.name] = value(node, point)

    def agree(self, one: Quantity, other: Quantity) -> bool:
        return agree(one, other, self.points)

    def write(self, rule: str, why: str, equations: dict[str, Node], verified: bool) -> None:
        """Add a step, unless it would repeat the line above."""
        lines = [equation(f"{left} = {spell(right)}") for left, right in equations.items()]
        rows = [r", \qquad ".join(line.latex for line in lines[at : at + 2]) for at in range(0, len(lines), 2)]
        latex = rows[0] if len(rows) == 1 else r"\begin{gathered}" + r", \\ ".join(rows) + r"\end{gathered}"
        text = "; ".join(line.text for line in lines)
        if not (self.steps and latex == self.steps[-1].latex):
            explanation = prose(why)
            self.steps.append(Step(self.section, rule, explanation.text, explanation.latex, text, latex, verified))

    def state(self, rule: str, why: str, left: str, right: Node, equals: Quantity) -> Node:
        """Write left = right, checked against what it must equal."""
        self.write(rule, why, {left: right}, self.agree(right, equals))
        return right

    def simplify(self, left: str, node: Node) -> Node:
        simpler = self.algebra.simplest(node)
        return node if simpler == node else self.state(*_simplification(node, simpler), left, simpler, node)

    def put(self, rule: str, why: str, left: str, node: Node, replacements: dict[Node, Node]) -> Node:
        """Substitute and then simplify, as two steps."""
        result = rebuild(substitute(node, replacements), _tidy)
        return self.simplify(left, self.state(rule, why, left, result, node))

    def differentiate(self, why: str, left: str, node: Node, name: Name) -> Node:
        term, derivative = Term.of(node), self.algebra.derivative
        above, below = ([factor for factor in side if mentions(factor, name)] for side in (term.above, term.below))
        if not (above and below):
            rule, how, inner = _differentiation(above + below, bool(below))
            if inner and inner != name:
                how += f" Here $u = {spell(inner)}$ and $u' = {spell(derivative(inner, name))}$."
            return self.state(rule, f"{why} {how}", left, derivative(node, name), slope(node, name))
        u, v = Term(term.sign, term.above).node, product(term.below)
        du, dv = derivative(u, name), derivative(v, name)
        why += (
            f" The derivative of $u/v$ is $(u' * v - u * v')/v^2$. Here $u = {spell(u)}$ and $v = {spell(v)}$, so "
            f"$u' = {spell(du)}$ and $v' = {spell(dv)}$."
        )
        top = total([Term.of(du) * Term.of(v), -(Term.of(u) * Term.of(dv))])
        worked = self.state("Quotient rule", why, left, form("t/v^2", t=top, v=v), slope(node, name))
        why = "Multiply out the numerator, and cancel what can be cancelled."
        return self.state("Simplify", why, left, derivative(node, name), worked)

    def solve(self, aim: str, left: Node, right: Node, unknown: Name) -> Node | None:
        """Solve left = right by undoing one function at a time. Nothing is written if there is no closed form."""
        start, lead_in = len(self.steps), f"{aim} Start from ${spell(right)} = {spell(left)}$. "
        while left != unknown:
            part = _wrapper(left, unknown)
            if part == left:
                rule, why, left, found = self._undo(left, right, unknown)
            else:
                rule, why = "Solve" if part == unknown else "Rearrange", _isolation(left, part)
                left, found = part, self.algebra.solution(left, right, part)
            if found is None:
                del self.steps[start:]
                return None
            right, lead_in = self.state(rule, lead_in + why, spell(left), found, left), ""
        return right

    def b_in_theta(self, b: Node, theta: Node, parameter: Name) -> tuple[Node, Node] | None:
        """The parameter and b, both in theta, if `theta` can be solved for the parameter."""
        solved = self.solve(f"To write $b$ in $theta$, first find {math(parameter)}.", theta, THETA, parameter)
        if solved is None:
            return None
        replacements: dict[Node, Node] = {theta: THETA, parameter: solved}
        for part in walk(b) if theta != parameter else ():
            inner = argument_of("log", part)
            if inner and part != theta and mentions(inner, parameter) and _has_bare_sum(inner):
                why = f"We need {math(inner)} for $b$, so put this value of {math(parameter)} into it."
                replacements[inner] = self.put("Substitute", why, spell(inner), inner, {parameter: solved})
        why = f"Put this into $b = {spell(b)}$." if theta != parameter else f"Here {math(parameter)} is $theta$ itself."
        return solved, self.put("Write b in theta", why, "b(theta)", b, replacements)

    def _undo(self, left: Node, right: Node, unknown: Name) -> tuple[str, str, Node, Node | None]:
        if power := as_power(left):
            base, exponent = power
            if mentions(exponent, unknown):
                why = f"Take the log of both sides, and divide by {math(form('log(u)', u=base))}."
                return "Undo the power", why, exponent, form("log(u)/log(b)", u=right, b=base)
            inverse = Term.of(exponent).reciprocal().node
            root = form("sqrt(u)" if inverse == form("1/2") else "u^k", u=right, k=inverse)
            why = f"Raise both sides to the power {math(inverse)}, and keep the root with the sign of {math(base)}."
            signed = next((r for r in (root, form("-u", u=root)) if self.agree(r, base)), None)
            return "Undo the power", why, base, signed
        assert isinstance(left, Call)
        rule, why, pattern = _UNDO[left.function]
        inner, undone = left.arguments[0], rebuild(form(pattern, u=right), _tidy)
        return rule, why, inner, undone if self.agree(undone, inner) else None


def _tidy(node: Node) -> Node | None:
    """What nobody would write out: a function of its own inverse, or brackets that do nothing."""
    match node:
        case Call(outer, (Call(inner, (argument,)),)) if (outer, inner) in _CANCELLING:
            return rebuild(argument, _tidy)
        case Unary("-", Chain(first, rest) as operand) if is_product(operand) and not isinstance(first, Unary):
            return rebuild(Chain(Unary("-", first), rest), _tidy)
        case Chain(Chain(first, inner_rest) as opening, rest) if is_sum(node) and is_sum(opening):
            return rebuild(Chain(first, inner_rest + rest), _tidy)
    return None


def _has_bare_sum(node: Node) -> bool:
    return any(map(is_sum, walk(node))) and not any(argument_of("log", part) for part in walk(node))


def _wrapper(side: Node, unknown: Name) -> Node:
    """The outermost function or power through which alone `unknown` enters, or else `unknown` itself."""
    for part in reversed(list(walk(side))):
        power = as_power(part)
        undoable = sum(mentions(p, unknown) for p in power) == 1 if power else getattr(part, "function", "") in _UNDO
        if undoable and not mentions(substitute(side, {part: Name("")}), unknown):
            return part
    return unknown


def _isolation(side: Node, part: Node) -> str:
    if list(walk(side)).count(part) > 1:
        return f"Clear the fractions, gather the terms in {math(part)} on one side, and divide by what multiplies it."
    return f"Do the same to both sides until {math(part)} stands alone."


def _simplification(before: Node, after: Node) -> tuple[str, str]:
    """The name and sentence for whatever SymPy did."""
    logs = [[inner for part in walk(node) if (inner := argument_of("log", part))] for node in (before, after)]
    if any(argument_of("exp", inner) for inner in logs[0]):
        return "Log undoes exp", "The log and the exponential cancel: $log(exp(u)) = u$."
    if len(logs[0]) == 2 and len(logs[1]) == 1 and is_sum(before):
        return "Combine the logs", "A difference of logs is the log of a ratio, and a sum the log of a product."
    if len(logs[0]) == len(logs[1]) == 1 and Term.of(logs[0][0]).below and not Term.of(logs[0][0]).above:
        return "Log of a reciprocal", "The log of one over a number is minus its log: $log(1/u) = -log(u)$."
    if any((power := as_power(part)) and as_power(power[0]) for part in walk(before)):
        return "Power of a power", "To raise a power to a power, multiply the exponents: $(u^r)^s = u^(r * s)$."
    lost_sums = [part for part in walk(before) if is_sum(part) and not mentions(after, part)]
    if any(Term.of(part).below for lost in lost_sums for part in walk(lost)):
        return "Simplify", "Put each sum over a common denominator, and cancel what appears above and below the line."
    divisors = [
        operand for part in walk(before) if isinstance(part, Chain) for sign, operand in part.rest if sign == "/"
    ]
    if any(Term.of(part).below for divisor in divisors for part in walk(divisor)):
        return "Simplify", "Dividing by a fraction is multiplying by it upside down. Then cancel what can be cancelled."
    if any(map(as_power, divisors)) and as_power(after):
        return "Quotient of powers", "To divide powers, subtract the exponents: $u^r/u^s = u^(r - s)$, with $1 = u^0$."
    return "Simplify", "Work out the products and powers, and cancel what can be cancelled."


def _differentiation(factors: list[Node], divides: bool) -> tuple[str, str, Node | None]:
    """The rule for a product of these factors or for its reciprocal, its sentence, and what the sentence calls u."""
    if len(factors) > 1:
        return "Product rule", "The derivative of $u * v$ is $u' * v + u * v'$.", None
    factor, power = factors[0], as_power(factors[0])
    if power or divides:
        hint = ", and $1/u^r$ is $u^(-r)$" if divides else ""
        hint += "; a square root is the power $1/2$" if argument_of("sqrt", factor) else ""
        return "Power rule", f"The derivative of $u^r$ is $r * u^(r - 1) * u'${hint}.", power[0] if power else factor
    match factor:
        case Call("log", (inner,)):
            return "Derivative of a log", "The derivative of $log(u)$ is $u'/u$.", inner
        case Call("exp", (inner,)):
            return "Derivative of exp", "The derivative of $exp(u)$ is $u' * exp(u)$.", inner
        case Name():
            return "Derivative of a line", f"The derivative of {math(factor)} itself is 1.", None
    return "Chain rule", "Differentiate each term, from its outermost function inwards.", None
