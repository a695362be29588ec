"""The bridge to SymPy: trees go in, and come back in the order and with the signs that a person would write."""

import operator
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Any

import sympy

from glmengine.formula.syntax import Call, Chain, Name, Node, Number, Unary, spell, walk
from glmengine.symbolic.checking import Point, agree, sign
from glmengine.symbolic.trees import THETA, Term, Y, as_power, form, is_sum, negated, rebuild, size, terms, total

Expr = Any  # A SymPy expression.


def _normal_density(call: Expr, _argument: int = 1) -> Expr:
    return sympy.exp(-(call.args[0] ** 2) / 2) / sympy.sqrt(2 * sympy.pi)


_OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "^": operator.pow}
_FUNCTIONS = {
    "exp": sympy.exp, "log": sympy.log, "sqrt": sympy.sqrt, "abs": sympy.Abs, "tan": sympy.tan, "atan": sympy.atan,
    "factorial": sympy.factorial, "gamma": sympy.gamma, "binomial": sympy.binomial,
    "pnorm": sympy.Function("pnorm", positive=True, __dict__={"fdiff": _normal_density}),
    "qnorm": sympy.Function("qnorm", real=True),
}  # fmt: skip
_FUNCTION_NAMES = {function: name for name, function in _FUNCTIONS.items()}
# A forced rewrite may be false where a factor is negative. The checker weeds those out.
_REWRITES: tuple[Callable[[Expr], Expr], ...] = (
    lambda e: e,
    sympy.factor,
    lambda e: sympy.expand_log(e, force=True),
    lambda e: sympy.logcombine(e, force=True),
    sympy.powsimp,
    lambda e: sympy.factor(sympy.powdenest(sympy.factor(e, deep=True), force=True)),
    lambda e: sympy.expand_log(e.replace(sympy.log, lambda u: sympy.log(sympy.factor(u))), force=True),
    lambda e: e.replace(sympy.log, lambda u: sympy.log(sympy.factor(u))),
    sympy.expand,
    sympy.simplify,
)


class UnwritableError(Exception):
    """SymPy's answer needs a function that our expressions lack."""


def _flat_power(node: Node) -> Node | None:
    """(u^r)^s as u^(r s), with the exponents left as they are written."""
    if (outer := as_power(node)) and (inner := as_power(outer[0])):
        return form("u^k", u=inner[0], k=(Term.of(inner[1]) * Term.of(outer[1])).node)
    return None


class Algebra:
    """Signs are read from the points. That only guides what is proposed: every result is checked before it is shown."""

    def __init__(self, points: list[Point]) -> None:
        self.points = points

    def evaluated(self, node: Node) -> Node:
        return self._tree(self._expression(node))

    def expanded(self, node: Node) -> Node:
        return self._tree(sympy.expand(self._expression(node), force=True))

    def simplest(self, node: Node) -> Node:
        """The shortest equal form that SymPy finds, or the tree itself if none is shorter."""
        best = node
        for _ in range(2):
            forms = [rebuild(best, _flat_power), *self._forms(self._expression(best))]
            shorter = [tree for tree in forms if _effort(tree) < _effort(best)]
            equal = (tree for tree in sorted(shorter, key=_effort) if agree(tree, node, self.points))
            if (found := next(equal, None)) is None:
                break
            best = found
        return best

    def derivative(self, node: Node, name: Name) -> Node:
        orientation, symbol = self._expression(name).as_coeff_Mul()
        return self.simplest(self._tree(sympy.factor(orientation * sympy.diff(self._expression(node), symbol))))

    def antiderivative(self, node: Node, name: Name) -> Node:
        orientation, symbol = self._expression(name).as_coeff_Mul()
        integral = orientation * sympy.integrate(sympy.powsimp(self._expression(node)), symbol, conds="none")
        # SymPy integrates 1/u to log(u) even where u is negative.
        real = integral.replace(sympy.log, lambda u: sympy.log(-u if sign(self._tree(u), self.points) < 0 else u))
        return self._tree(real)

    def partial_fractions(self, node: Node, name: Name) -> Node:
        """The tree itself unless it splits into several fractions."""
        expression, symbol = self._expression(node), self._expression(name).as_coeff_Mul()[1]
        split = sympy.apart(expression, symbol) if expression.is_rational_function(symbol) else expression
        return self._tree(split) if split.is_Add else node

    def factor_with(self, node: Node, name: Name) -> Node:
        """The factors of `node` that mention `name`."""
        symbol = self._expression(name).as_coeff_Mul()[1]
        return self._tree(sympy.factor(self._expression(node)).as_independent(symbol, as_Add=False)[1])

    def solution(self, left: Node, right: Node, unknown: Node) -> Node | None:
        """`unknown`, which may be any part of `left`, from left = right. None if it has no closed form."""
        x = sympy.Dummy(real=True)
        difference = self._expression(left, {unknown: x}) - self._expression(right)
        inside = [call for call in difference.atoms(sympy.Function) if call.has(x)]
        if inside and difference.xreplace(dict.fromkeys(inside, sympy.Dummy())).has(x):
            return None  # As in x + exp(x), on which SymPy can search for a long time.
        try:
            # The formulas for the roots of a cubic or a quartic run over a page, and teach nothing.
            found = sympy.solve(difference, x, check=False, simplify=False, cubics=False, quartics=False)
            roots = list(map(self._tree, found))
        except (NotImplementedError, UnwritableError):
            return None
        return next((self.simplest(root) for root in roots if agree(root, unknown, self.points)), None)

    def _forms(self, expression: Expr) -> Iterator[Node]:
        for rewrite in (*_REWRITES, self._in_powers_of_exp_theta):
            try:
                yield self._tree(rewrite(expression))
            except UnwritableError:
                continue

    def _in_powers_of_exp_theta(self, expression: Expr) -> Expr:
        if THETA.name not in self.points[0]:
            return expression
        orientation, symbol = self._expression(THETA).as_coeff_Mul()
        x = sympy.Dummy(positive=True)
        factored = sympy.factor(expression.xreplace({symbol: orientation * sympy.log(x)}))
        return factored.xreplace({x: sympy.exp(orientation * symbol)})

    def _expression(self, node: Node, given: dict[Node, Expr] | None = None) -> Expr:
        if given and node in given:
            return given[node]
        match node:
            case Number(number):
                return sympy.Rational(*Fraction(repr(number)).as_integer_ratio())
            case Name("pi") if "pi" not in self.points[0]:
                return sympy.pi
            case Name(name):
                # SymPy simplifies far more for a positive symbol, so a negative name is minus a positive one.
                orientation = sign(node, self.points)
                return orientation * sympy.Symbol(name, positive=True) if orientation else sympy.Symbol(name, real=True)
            case Unary("-", operand):
                return -self._expression(operand, given)
            case Call(function, arguments):
                return _FUNCTIONS[function](*(self._expression(argument, given) for argument in arguments))
            case Chain(first, rest):
                result = self._expression(first, given)
                for symbol, operand in rest:
                    result = _OPERATORS[symbol](result, self._expression(operand, given))
                return result
        raise TypeError(f"{node} is not arithmetic")

    def _tree(self, expression: Expr) -> Node:
        if expression.is_Add:
            parts = [self._term(part) for part in expression.as_ordered_terms()]
            return total(
                sorted(parts, key=lambda term: (-term.sign, not isinstance(term.node, Number), size(term.node)))
            )
        return self._term(expression).node

    def _term(self, expression: Expr) -> Term:
        coefficient, factors = _gather_roots(expression)
        term = Term(-1 if coefficient < 0 else 1)
        term *= Term.of(Number(abs(coefficient.p))) * Term.of(Number(coefficient.q)).reciprocal()
        for base, exponent in factors:
            term *= self._power(base, exponent)
        above, below = (tuple(sorted(side, key=_rank)) for side in (term.above, term.below))
        term = Term(term.sign, above, below)
        for factor in above + below if term.sign < 0 else ():
            if is_sum(factor) and len({part.sign for part in terms(factor)}) == 2 and len(above + below) > 1:
                turned = [tuple(negated(f) if f is factor else f for f in side) for side in (above, below)]
                return Term(1, *turned)
        return term

    def _power(self, base: Expr, exponent: Expr) -> Term:
        if base is sympy.E:
            return Term.of(form("exp(u)", u=self._tree(exponent)))
        if exponent.is_Rational and exponent < 0:
            return self._power(base, -exponent).reciprocal()
        tree, orientation = self._base(base), 1
        if exponent.is_Integer and (Term.of(tree).sign < 0 or (is_sum(tree) and sign(tree, self.points) < 0)):
            tree, orientation = negated(tree), -1 if exponent % 2 else 1
        if exponent == sympy.S.Half:
            tree = form("sqrt(u)", u=tree)
        elif exponent != 1:
            tree = form("u^k", u=tree, k=self._tree(exponent))
        return Term(orientation) * Term.of(tree)

    def _base(self, base: Expr) -> Node:
        if base.is_Symbol:
            name = Name(base.name)
            return Unary("-", name) if sign(name, self.points) < 0 else name
        if base is sympy.pi and "pi" not in self.points[0]:
            return Name("pi")
        if base.func is sympy.cot:  # SymPy turns a shifted tangent into one.
            return form("1/tan(u)", u=self._tree(base.args[0]))
        if base.func in _FUNCTION_NAMES:
            return Call(_FUNCTION_NAMES[base.func], tuple(map(self._tree, base.args)))
        if base.is_Add or base.is_Mul or base.is_Pow or base.is_Rational:
            return self._tree(base)
        raise UnwritableError(str(base))


def _gather_roots(expression: Expr) -> tuple[Expr, list[tuple[Expr, Expr]]]:
    """A product's rational coefficient and its powers, with SymPy's sqrt(2)*sqrt(x) put back under one root."""
    coefficient, rest = expression.as_coeff_Mul(rational=True)
    factors = [factor.as_base_exp() for factor in sympy.Mul.make_args(rest) if factor != 1]
    roots = sorted((f for f in factors if f[1].is_Rational and f[1].q == 2), key=lambda f: not f[0].is_Integer)
    if len(roots) == 2 and roots[0][0].is_Integer:
        (number, _), (base, exponent) = roots
        factors = [factor for factor in factors if factor not in roots] + [(number * base, exponent)]
        coefficient *= number ** (sympy.S.Half - exponent)
    return coefficient, factors


def _effort(node: Node) -> float:
    """How hard a form is to read. exp(-theta) counts against it, since the working is all in exp(theta)."""
    parts = list(walk(node))
    names = sum(isinstance(part, Name) for part in parts)
    digits = sum(len(spell(part)) for part in parts if isinstance(part, Number))
    return size(node) + 3 * parts.count(form("exp(-theta)")) + names / 10 + digits / 100


def _rank(factor: Node) -> int:
    """The order of factors in a product, as in 2 y n exp(x) (1 - p) log(x)."""
    match factor:
        case Number():
            return 0
        case Name():
            return 1 if factor == Y else 2
        case Chain(Name() as base, (("^", _),)):
            return _rank(base)
        case Call(function):
            return 3 if function == "exp" else 5
    return 4
