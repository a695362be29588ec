"""From a density to the form exp((y theta - b(theta))/a + c)."""

from dataclasses import dataclass

from glmengine.errors import GlmError
from glmengine.formula.syntax import Call, Name, Node, spell
from glmengine.symbolic.checking import sign
from glmengine.symbolic.notation import expression
from glmengine.symbolic.reading import Distribution
from glmengine.symbolic.rules import Rules
from glmengine.symbolic.shapes import TextbookForm
from glmengine.symbolic.trees import (
    ONE,
    THETA,
    Term,
    Y,
    argument_of,
    form,
    mentions,
    negated,
    terms,
    total,
)
from glmengine.symbolic.working import Working, math


@dataclass(frozen=True)
class Parts:
    """`theta` and `b` are in the density's parameter until it has been solved for."""

    theta: Node
    b: Node
    a: Node
    c: Node

    def density(self) -> Node:
        slope = Term.of(self.theta)
        first = Term(above=(Y,)) * slope if slope.sign > 0 and not slope.below else Term(above=(Y, self.theta))
        main = [first, *(-term for term in terms(self.b))]
        scaled = main if self.a == ONE else [Term(above=(total(main),), below=(self.a,))]
        return form("exp(u)", u=total(scaled + terms(self.c)))


def separate(working: Working, distribution: Distribution) -> Parts:
    """Sort the log of the density into the term in y and the parameter, those without y, and those without it."""
    density, parameter = distribution.density, distribution.parameter
    exponent = argument_of("exp", density)
    if exponent is None:
        exponent = form("log(u)", u=density)
        why = "The aim is one exponential with a sum inside. Any positive number $u$ equals $exp(log(u))$."
        working.state("Exp of a log", why, "f(y)", form("exp(u)", u=exponent), density)
    parts = Rules(working, parameter, distribution.dispersion).apply(terms(exponent))
    mixed = [term for term in parts if mentions(term.node, parameter) and mentions(term.node, Y)]
    for term in mixed:
        if Y not in term.above or mentions(term.without(Y).node, Y):
            detail = (
                f"This is an exponential family, but the rules here cannot take {spell(term.node)} apart. Write the "
                "density as a product of powers and exponentials, as in p^y * (1 - p)^(1 - y), over ranges "
                "in which no factor changes sign."
            )
            raise GlmError("invalid_formula", detail, field="density")
    slopes = [term.without(Y) for term in mixed]
    b = total(-term for term in parts if mentions(term.node, parameter) and term not in mixed)
    c = total(term for term in parts if not mentions(term.node, parameter))
    gathered = Parts(total(slopes), b, ONE, c)
    p = math(parameter)
    why = f"Put first what has both $y$ and {p}, with $y$ taken out as a factor; then the rest with {p}; then all else."
    working.state("Gather the terms in y", why, "f(y)", gathered.density(), density)
    logs = [argument_of("log", slope.above[0]) for slope in slopes if len(slope.above) == 1 and not slope.below]
    if len(slopes) > 1 and len(logs) == len(slopes) and all(logs):
        sides = (tuple(u for u, slope in zip(logs, slopes, strict=True) if u and slope.sign == s) for s in (1, -1))
        gathered = Parts(form("log(u)", u=Term(1, *sides).node), b, ONE, c)
        why = (
            "A difference of logs is the log of a ratio, and a sum the log of a product: $log(u) - log(v) = log(u/v)$."
        )
        working.state("Combine the logs", why, "f(y)", gathered.density(), density)
    if distribution.dispersion:
        return _factor_dispersion(working, distribution, distribution.dispersion, gathered)
    simpler = Parts(working.algebra.simplest(gathered.theta), working.algebra.simplest(b), ONE, c)
    if simpler.theta == gathered.theta:
        return gathered
    working.state("Simplify", f"Tidy the terms with {p}.", "f(y)", simpler.density(), density)
    return simpler


def _factor_dispersion(working: Working, distribution: Distribution, dispersion: Name, parts: Parts) -> Parts:
    algebra = working.algebra
    a = algebra.evaluated(form("1/u", u=algebra.factor_with(parts.theta, dispersion)))
    a = negated(a) if sign(a, working.points) < 0 else a
    theta, b = (algebra.simplest(algebra.evaluated(form("u * a", u=u, a=a))) for u in (parts.theta, parts.b))
    is_scale = mentions(a, dispersion) and not mentions(a, distribution.parameter) and sign(a, working.points) > 0
    if not is_scale or mentions(theta, dispersion) or mentions(b, dispersion):
        detail = (
            f"{dispersion.name} is not a dispersion here: no positive function of it alone divides all the terms with "
            f"{distribution.parameter.name}. Write the density with its mean as the parameter, or leave dispersion out "
            f"and declare {dispersion.name} in constants."
        )
        raise GlmError("invalid_value", detail, field="dispersion")
    result = Parts(theta, b, a, parts.c)
    why = f"The terms with {math(distribution.parameter)} share a factor. Write them over one denominator, {math(a)}."
    working.state("Take out the dispersion", why, "f(y)", result.density(), distribution.density)
    return result


def read_off(working: Working, distribution: Distribution, parts: Parts) -> Node:
    """Name theta, a and c, and write b in theta."""
    parameter, density = distribution.parameter, distribution.density
    phi = spell(distribution.dispersion) if distribution.dispersion else "phi"
    working.define(THETA, parts.theta)
    why = (
        f"Compare with the general form $exp((y * theta - b(theta))/a({phi}) + c(y, {phi}))$. What multiplies $y$ is "
        "the natural parameter $theta$."
    )
    is_density = working.agree(Parts(THETA, parts.b, parts.a, parts.c).density(), density)
    working.write("Read off the natural parameter", why, {"theta": parts.theta}, is_density)
    scale = "The denominator is" if distribution.dispersion else "Nothing divides the exponent, so 1 is"
    why = f"{scale} $a({phi})$. The terms without {math(parameter)}, if there are any, make up $c(y, {phi})$."
    working.write("Read off a and c", why, {f"a({phi})": parts.a, f"c(y, {phi})": parts.c}, is_density)
    why = (
        f"What is subtracted from $y * theta$ is $b(theta)$; mind the sign. So far it is written in {math(parameter)}."
    )
    working.write("Read off b", why, {"b(theta)": parts.b}, is_density)

    found = working.b_in_theta(parts.b, parts.theta, parameter)
    if found is None:
        detail = (
            f"The natural parameter is {spell(parts.theta)}, which has no single closed-form solution for "
            f"{parameter.name}. Narrow parameter_range so that each value gives another density, or change parameter."
        )
        raise GlmError("invalid_value", detail, field="parameter")
    b = found[1]
    why = "With $theta$ and $b(theta)$ put in, the density has the form of an exponential family."
    working.state("Exponential-family form", why, "f(y)", Parts(THETA, b, parts.a, parts.c).density(), density)
    return b


def textbook_form(working: Working, distribution: Distribution, parts: Parts) -> TextbookForm:
    p = spell(distribution.parameter)
    eta, a = (
        u if parts.a == ONE else working.algebra.evaluated(form("u/a", u=u, a=parts.a)) for u in (parts.theta, parts.b)
    )
    h = _exponentiate(parts.c)
    why = (
        f"The form $h(y) * exp(eta({p}) * T(y) - A({p}))$ is how many textbooks write the same family. Its parts are "
        "$h = exp(c)$, $eta = theta/a$, $T(y) = y$ and $A = b/a$. This $eta$ is not the linear predictor."
    )
    whole = form("h * exp(eta * y - A)", h=h, eta=eta, A=a)
    equations = {"h(y)": h, f"eta({p})": eta, "T(y)": Y, f"A({p})": a}
    working.write("The other notation", why, equations, working.agree(whole, distribution.density))
    return TextbookForm(*map(expression, equations.values()))


def _exponentiate(node: Node) -> Node:
    """exp of a sum, with each r log(u) in it as the factor u^r."""
    result, others = Term(), []
    for term in terms(node):
        log = next((f for f in term.above if isinstance(f, Call) and f.function == "log"), None)
        if log is None:
            others.append(term)
            continue
        power = (Term(term.sign) * term.without(log)).node
        factor = Term.of(log.arguments[0] if power == ONE else form("u^r", u=log.arguments[0], r=power))
        result *= factor if term.sign > 0 else factor.reciprocal()
    return (result * Term.of(form("exp(u)", u=total(others))) if others else result).node
