"""The one procedure behind every derivation, from a density or from a variance function."""

from collections.abc import Iterator
from itertools import count

from glmengine.errors import GlmError
from glmengine.formula.syntax import Name, Node, Number, spell, walk
from glmengine.symbolic.algebra import UnwritableError
from glmengine.symbolic.checking import Real, sign, slope, spread_points, value, within
from glmengine.symbolic.form import Parts, read_off, separate, textbook_form
from glmengine.symbolic.notation import GREEK, expression, prose
from glmengine.symbolic.reading import Distribution, read_density, read_expression
from glmengine.symbolic.screening import check_exponential, check_total, support_points
from glmengine.symbolic.shapes import Curve, Density, Derivation, Domain, Source, VarianceLaw
from glmengine.symbolic.totals import Moments
from glmengine.symbolic.trees import (
    ETA,
    MU,
    ONE,
    THETA,
    ZERO,
    Term,
    Y,
    argument_of,
    form,
    mentions,
    product,
    substitute,
    total,
)
from glmengine.symbolic.working import Working, math

_PHI = Name("phi")


def derive(source: Source) -> Derivation:
    """A derivation in which every step passed its check, or a GlmError. It runs without limits: see `Deriver`."""
    try:
        derivation = _from_density(source) if isinstance(source, Density) else _from_variance(source)
    except OverflowError:
        raise GlmError("too_large", "The density holds a number too large to work with.", field="density") from None
    except (ArithmeticError, UnwritableError):
        detail = "The working needs a value or a function that these expressions cannot write. Try a simpler form."
        raise GlmError("invalid_formula", detail, field="density") from None
    for step in derivation.steps:
        if not step.verified:
            detail = (
                f"The step '{step.rule}', {step.text}, failed its check, so no derivation is given. Check the ranges "
                "of the parameter and the constants, or write the density in another way."
            )
            raise GlmError("invalid_value", detail, field="density")
    return derivation


def _from_density(source: Density) -> Derivation:
    distribution = read_density(source)
    points = support_points(distribution)
    moments = check_total(distribution, points)
    check_exponential(distribution, points)
    working = Working(points)
    distribution = _free_reserved_names(working, distribution, moments)
    parameter = distribution.parameter

    working.section = "Exponential-family form"
    kind, verb = ("probability", "sums") if distribution.discrete else ("density", "integrates")
    why = f"This is the {kind} of each value $y$, with the parameter {math(parameter)}. Over all $y$ it {verb} to 1."
    working.write("The distribution", why, {"f(y)": distribution.density}, verified=True)  # By check_total.
    parts = separate(working, distribution)
    b = read_off(working, distribution, parts)
    textbook = textbook_form(working, distribution, parts)

    working.section = "Mean and variance"
    why = "In every exponential family the mean is $b'(theta)$, the derivative of $b$."
    b1 = working.differentiate(why, "b'(theta)", b, THETA)
    back: dict[Node, Node] = {THETA: parts.theta}
    why = f"Put back $theta = {spell(parts.theta)}$ to get the mean in the original parameter."
    mean = working.put("The mean", why + _exp_hint(b1, parts.theta), "E(y)", b1, back)
    b2 = working.differentiate("The variance needs the second derivative of $b$.", "b''(theta)", b1, THETA)
    why = f"In every exponential family the variance is $a * b''(theta)$. Here $a = {spell(parts.a)}$"
    why += f"; put back $theta = {spell(parts.theta)}$." if mentions(b2, THETA) else "."
    scaled = product(factor for factor in (parts.a, b2) if factor != ONE)
    variance = working.put("The variance", why, "Var(y)", scaled, back)
    _confirm_moments(working, distribution, moments, mean, variance)

    working.section = "Canonical link"
    working.define(MU, mean)
    link, variance_function = _canonical_link(working, parameter, parts, mean, variance)
    inverse = _inverse_link(working, b1)
    trials = distribution.upper if distribution.discrete and distribution.lower == ZERO else None
    return Derivation(
        starts_from="density",
        theta=expression(parts.theta),
        b=expression(b),
        a=expression(parts.a),
        c=expression(parts.c),
        mean=expression(mean),
        variance=expression(variance),
        variance_function=expression(variance_function) if variance_function else None,
        canonical_link=expression(link) if link else None,
        inverse=expression(inverse),
        textbook_form=textbook,
        steps=working.steps,
        notes=working.notes,
        curves=list(_curves(distribution.domains, parameter, mean, parts.theta, trials)),
    )


def _exp_hint(node: Node, theta: Node) -> str:
    cancels = mentions(node, form("exp(theta)")) and argument_of("log", theta)
    return " The exponential undoes the log." if cancels else ""


def _free_reserved_names(working: Working, distribution: Distribution, moments: list[Moments]) -> Distribution:
    """Results are written in theta, mu and eta, so a caller's name that means something else must give way."""
    for old in list(distribution.domains):
        role = {"theta": "natural parameter", "mu": "mean", "eta": "linear predictor"}.get(GREEK.get(old, old))
        is_mean = role == "mean" and old == distribution.parameter.name
        is_mean = is_mean and all(moment.has_mean(moment.point[old]) for moment in moments)
        if role is None or (is_mean and old == MU.name):
            continue
        numbered = (f"{GREEK.get(old, old)}_{index}" for index in count())
        new = next(name for name in numbered if name not in distribution.domains)
        new = MU.name if is_mean and MU.name not in distribution.domains else new
        distribution = distribution.renamed(old, new)
        for point in [*working.points, *(moment.point for moment in moments)]:
            point[new] = point[old]
        if not is_mean:
            working.notes.append(prose(f"The density's ${old}$ is written ${new}$, as ${old}$ stands for the {role}."))
    return distribution


def _confirm_moments(
    working: Working, distribution: Distribution, moments: list[Moments], mean: Node, variance: Node
) -> None:
    """Hold the results to the definitions: always numerically, and in writing where y has only two values."""
    if not all(m.has_mean(value(mean, m.point)) and m.has_variance(value(variance, m.point)) for m in moments):
        detail = "The derivatives of b do not match the density's own mean and variance, so no derivation is given."
        raise GlmError("invalid_value", detail, field="density")
    lower, upper = distribution.lower, distribution.upper
    if not (distribution.discrete and isinstance(lower, Number) and upper == Number(lower.value + 1)):
        return
    chances = {y: working.algebra.evaluated(substitute(distribution.density, {Y: y})) for y in (lower, upper)}
    listed = " and ".join(f"$f({spell(y)}) = {spell(chance)}$" for y, chance in chances.items())
    why = f"As a check, the mean is by definition each value times its probability, added up. Here {listed}."
    summed = total(Term(above=(y, chance)) for y, chance in chances.items())
    working.simplify("E(y)", working.state("Definition of the mean", why, "E(y)", summed, mean))
    why = "The variance is by definition each squared distance from the mean times its probability, added up."
    summed = total(Term(above=(form("(y - m)^2", y=y, m=mean), chance)) for y, chance in chances.items())
    working.state("Definition of the variance", why, "Var(y)", summed, variance)
    why = "Take out the factors that both terms share; the rest adds up to 1. This agrees with $b''(theta)$."
    working.state("Factor", why, "Var(y)", variance, summed)


def _canonical_link(
    working: Working, parameter: Name, parts: Parts, mean: Node, variance: Node
) -> tuple[Node | None, Node | None]:
    """The link and the variance function, where the mean can be solved for the parameter."""
    aim = "The canonical link $g$ turns the mean $mu$ into $theta$."
    solved = working.solve(f"{aim} First find {math(parameter)} from $mu$.", mean, MU, parameter)
    if parameter == MU:
        why = f"{aim} We have that already, as the parameter is the mean."
    elif parameter == mean:
        why = f"{aim} The mean is {math(parameter)}, so write $mu$ for it in $theta = {spell(parts.theta)}$."
    else:
        why = f"Put this value of {math(parameter)} into $theta = {spell(parts.theta)}$."
    if solved is None:
        note = (
            f"$mu = {spell(mean)}$ has no simple closed-form solution for {math(parameter)}. The canonical link and "
            "the variance function exist, but have no simple formula in $mu$; the link is known through its inverse."
        )
        working.notes.append(prose(note))
        return None, None
    link = working.put("The canonical link", why, "g(mu)", parts.theta, {parameter: solved})
    unscaled = variance if parts.a == ONE else working.algebra.evaluated(form("v/a", v=variance, a=parts.a))
    why = "The variance function is the variance without $a$, written in the mean. It says how spread goes with $mu$."
    return link, working.put("The variance function", why, "V(mu)", unscaled, {parameter: solved})


def _inverse_link(working: Working, b1: Node) -> Node:
    working.define(ETA, THETA)
    why = "Under the canonical link the linear predictor $eta$ is $theta$, so the way back to the mean is $b'(eta)$."
    return working.state("Inverse of the link", why, "g_inverse(eta)", substitute(b1, {THETA: ETA}), MU)


def _from_variance(source: VarianceLaw) -> Derivation:
    domains = {MU.name: source.mean_range} | source.constants
    v = read_expression(source.variance_function, set(domains), "variance_function")
    working = Working(spread_points(domains | {_PHI.name: Domain(lower=0)}))
    note = "This family has no density in closed form, so the derivation starts from its variance function."
    working.notes.append(prose(note))

    working.section = "From the variance function"
    why = "There is no density to start from. We assume only that the variance is a dispersion $phi$ times $V(mu)$."
    working.write("The variance function", why, {"V(mu)": v}, sign(v, working.points) > 0)
    why = (
        "In an exponential family $mu = b'(theta)$ and $V(mu) = b''(theta)$. So $V$ is the rate at which $mu$ changes "
        "with $theta$, and $1/V$ the rate at which $theta$ changes with $mu$."
    )
    rate = form("1/v", v=v)
    working.state(
        "Derivative of an inverse", why, "theta'(mu)", rate, slope(working.algebra.antiderivative(rate, MU), MU)
    )
    theta = _integrate(working, "theta", "theta'(mu)", rate)
    working.define(THETA, theta)
    why = "By the chain rule, $b$ changes with $mu$ at the rate $b'(theta) * theta'(mu)$, and $b'(theta)$ is $mu$."
    rate = working.state("Chain rule", why, "b'(theta) * theta'(mu)", form("mu/v", v=v), form("mu * r", r=rate))
    b = _integrate(working, "b(theta)", "b'(theta) * theta'(mu)", rate)
    found = working.b_in_theta(b, theta, MU)
    if found is None:
        raise UnwritableError
    mean, b = found

    working.section = "Mean and variance"
    why = "As a check, differentiating $b$ gives back the expression for $mu$ found above."
    working.write("The mean", why, {"b'(theta)": mean}, working.agree(mean, slope(b, THETA)))
    variance = (Term.of(_PHI) * Term.of(v)).node
    why = "Differentiating again gives back $V(mu)$, so with $a(phi) = phi$ the variance is as assumed."
    working.state("The variance", why, "Var(y)", variance, lambda p: p[_PHI.name] * value(slope(mean, THETA), p))

    working.section = "Canonical link"
    why = "The canonical link $g$ turns the mean $mu$ into $theta$, which is the first integral above."
    working.state("The canonical link", why, "g(mu)", theta, THETA)
    inverse = _inverse_link(working, mean)
    return Derivation(
        starts_from="variance_function",
        theta=expression(theta),
        b=expression(b),
        a=expression(_PHI),
        c=None,
        mean=expression(MU),
        variance=expression(variance),
        variance_function=expression(v),
        canonical_link=expression(theta),
        inverse=expression(inverse),
        textbook_form=None,
        steps=working.steps,
        notes=working.notes,
        curves=list(_curves(domains, MU, MU, theta, None)),
    )


def _integrate(working: Working, left: str, rate_name: str, rate: Node) -> Node:
    rate = working.simplify(rate_name, rate)
    split = working.algebra.partial_fractions(rate, MU)
    if split != rate:
        why = "Split the fraction into simpler ones. Adding them over a common denominator gives it back."
        working.state("Partial fractions", why, rate_name, split, rate)
    integral = working.algebra.antiderivative(split, MU)
    if any(argument_of("log", part) for part in walk(integral)):
        how = "the integral of $u'/u$ is $log(u)$"
    else:
        how = "the integral of $mu^r$ is $mu^(r + 1)/(r + 1)$"
    why = f"Find the function of $mu$ that has this derivative: {how}. A constant added to it would change no fit."
    working.write("Integrate", why, {left: integral}, working.agree(slope(integral, MU), rate))
    return working.simplify(left, integral)


def _curves(
    domains: dict[str, Domain], parameter: Name, mean: Node, theta: Node, trials: Node | None
) -> Iterator[Curve]:
    settings = [within(share, domains[parameter.name]) for share in (0.1, 0.3, 0.6, 0.7, 0.9)]
    for share in (0.5, 0.8):
        constants = {name: within(share, domain) for name, domain in domains.items() if name != parameter.name}
        points = [constants | {parameter.name: setting} for setting in settings]
        means, thetas = zip(*sorted((_float(value(mean, p)), _float(value(theta, p))) for p in points), strict=True)
        used = {name: _float(number) for name, number in constants.items() if mentions(theta, Name(name))}
        yield Curve(list(means), list(thetas), used, None if trials is None else _float(value(trials, constants)))


def _float(number: Real) -> float:
    return max(-1e300, min(float(number), 1e300))  # JSON has no infinity.
