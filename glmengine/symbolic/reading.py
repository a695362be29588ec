"""A caller's density as a tree that holds nothing but arithmetic on declared names."""

import math
import re
from dataclasses import dataclass

from glmengine.errors import GlmError, quoted
from glmengine.formula.syntax import Call, Chain, Name, Node, Number, Unary, parse, spell, walk
from glmengine.limits import Limits
from glmengine.symbolic.shapes import Density, Domain
from glmengine.symbolic.trees import Y, form, mentions, rebuild, substitute

_OF_ONE_ARGUMENT = ("exp", "log", "sqrt", "abs", "tan", "atan", "pnorm", "qnorm", "factorial", "gamma")
ARITIES = dict.fromkeys(_OF_ONE_ARGUMENT, 1) | {"binomial": 2}
MAX_CONSTANTS = 8
_LIMITS = Limits(formula_length=1000, formula_depth=30)
_MAX_NAME_LENGTH = 40
_LARGEST_BOUND = 1e15


@dataclass(frozen=True)
class Distribution:
    density: Node
    parameter: Name
    dispersion: Name | None
    domains: dict[str, Domain]
    """Of the parameter and each constant."""
    discrete: bool
    lower: Node | None
    upper: Node | None

    def renamed(self, old: str, new: str) -> "Distribution":
        names = {Name(old): Name(new)}
        change: dict[Node, Node] = {Name(old): Name(new)}
        return Distribution(
            substitute(self.density, change),
            names.get(self.parameter, self.parameter),
            self.dispersion and names.get(self.dispersion, self.dispersion),
            {new if name == old else name: domain for name, domain in self.domains.items()},
            self.discrete,
            self.lower and substitute(self.lower, change),
            self.upper and substitute(self.upper, change),
        )


def read_density(source: Density) -> Distribution:
    domains = _domains(source)
    parameter = Name(source.parameter)
    density = read_expression(source.density, {"y", *domains}, "density")
    lower, upper = (_bound(bound, set(domains)) for bound in (source.support.lower, source.support.upper))
    if any(bound and mentions(bound, parameter) for bound in (lower, upper)):
        detail = (
            f"The support depends on {parameter.name}. In an exponential family the possible values of y are the same "
            "for every value of the parameter."
        )
        raise GlmError("not_exponential_family", detail, field="support")
    for name, field in ((source.parameter, "parameter"), (source.dispersion, "dispersion")):
        if name is not None and not mentions(density, Name(name)):
            raise GlmError("invalid_value", f"The {field} {quoted(name)} does not occur in the density.", field=field)
    dispersion = None if source.dispersion is None else Name(source.dispersion)
    return Distribution(density, parameter, dispersion, domains, source.support.kind == "integer", lower, upper)


def read_expression(text: str, names: set[str], field: str) -> Node:
    try:
        tree = parse(text, _LIMITS)
    except GlmError as error:
        # The parser's hints are about columns and conditions.
        cause = error.detail.split(". ")[0].removesuffix(".")
        cure = " Write only the right-hand side, with * for every product, as in 2 * y."
        detail = f"{cause}." if error.code == "too_large" else f"{cause}.{cure}"
        raise GlmError(error.code, detail, field=field) from None
    for node in walk(tree):
        if fault := _fault(node, names):
            raise GlmError("invalid_formula", fault, field=field)

    def standard(node: Node) -> Node | None:
        match node:
            case Unary("+", operand):
                return rebuild(operand, standard)
            case Chain(Name("e"), (("^", exponent),)) if "e" not in names:
                return form("exp(u)", u=rebuild(exponent, standard))
            case Name("e") if "e" not in names:
                return form("exp(1)")
        return None

    return rebuild(tree, standard)


def _fault(node: Node, names: set[str]) -> str | None:
    match node:
        case Number(value) if math.isfinite(value):
            return None
        case Name(name):
            if name in names or name in ("pi", "e"):
                return None
            return f"{quoted(name)} is not one of {', '.join(sorted(names))}. Correct it, or declare it in constants."
        case Call(function) if function not in ARITIES:
            cure = f"Write {function} * (…) for a product." if function in names else f"Use {', '.join(ARITIES)}."
            return f"{quoted(function)} is not a function. {cure}"
        case Call(function, arguments, keywords):
            if len(arguments) == ARITIES[function] and not keywords:
                return None
            count = "one argument" if ARITIES[function] == 1 else "two arguments"
            return f"{function}() takes {count}, without names."
        case Unary("+" | "-"):
            return None
        case Chain(_, rest) if all(operator in "+-*/^" for operator, _ in rest):
            return None
    return f"{quoted(spell(node))} is not arithmetic. Use finite numbers, names, functions and + - * / ^."


def _bound(bound: float | str | None, names: set[str]) -> Node | None:
    return None if bound is None else read_expression(str(bound), names, "support")


def _domains(source: Density) -> dict[str, Domain]:
    constants = ({} if source.dispersion is None else {source.dispersion: Domain(lower=0)}) | source.constants
    if len(constants) > MAX_CONSTANTS:
        detail = f"There are {len(constants)} constants; the limit is {MAX_CONSTANTS}."
        raise GlmError("too_large", detail, field="constants")
    if source.parameter in constants:
        detail = f"{quoted(source.parameter)} is the parameter, so it cannot be a constant or the dispersion too."
        raise GlmError("invalid_request", detail, field="parameter")
    domains = {source.parameter: source.parameter_range} | constants
    for name, domain in domains.items():
        own = name == source.parameter
        is_name = re.fullmatch(r"[^\W\d][\w.]*", name)
        if not is_name or len(name) > _MAX_NAME_LENGTH or name == Y.name:
            detail = (
                f"{quoted(name)} cannot be a name. Use up to {_MAX_NAME_LENGTH} letters, digits, dots and underscores, "
                "starting with a letter; y is the response."
            )
            raise GlmError("invalid_request", detail, field="parameter" if own else "constants")
        if not _is_range(domain):
            detail = f"The range of {name} needs numbers as its bounds, with the lower below the upper. "
            detail += f"Past {_LARGEST_BOUND:g}, use null, which is infinite."
            raise GlmError("invalid_request", detail, field="parameter_range" if own else "constants")
    return domains


def _is_range(domain: Domain) -> bool:
    given = [bound for bound in (domain.lower, domain.upper) if bound is not None]
    numbers = [bound for bound in given if not isinstance(bound, str) and abs(bound) <= _LARGEST_BOUND]
    return numbers == given and (len(numbers) < 2 or numbers[0] < numbers[1])
