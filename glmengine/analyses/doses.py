"""Effective doses: where a binomial model's probability reaches a given value, with Fieller's bounds."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
from msgspec import Struct

from glmengine.analyses.fitted import caveats, free_directions
from glmengine.analyses.scenarios import (
    blaming_change,
    detached,
    encode_changed,
    handle,
    input_named,
    read_values,
    readers,
)
from glmengine.columns import Column
from glmengine.errors import GlmError, Notice, quoted
from glmengine.formula.functions import columns_of, constants
from glmengine.formula.syntax import Call, Chain, Name, Node, Unary, spell
from glmengine.formula.transforms import Scaling
from glmengine.model import Model
from glmengine.numerics import Array, finite_or_none
from glmengine.table import Frame, Table

Undo = Callable[[Array], Array]
_UNDO: dict[str, Undo] = {
    "I": lambda u: u,
    "log": np.exp,
    "log2": np.exp2,
    "log10": lambda u: 10**u,
    "log1p": np.expm1,
    "sqrt": lambda u: np.where(u < 0, np.nan, u * u),
}


class Dose(Struct, frozen=True):
    probability: float
    status: Literal["ok", "unbounded", "out_of_range"]
    """`unbounded`: the slope is not significant, or a bound lies past any dose. `out_of_range`: no dose gives it."""
    estimate: float | None
    std_error: float | None
    """By the delta method."""
    lower: float | None
    """Fieller's bounds, which need not be symmetric."""
    upper: float | None


class Doses(Struct, frozen=True):
    variable: str
    doses: list[Dose]
    warnings: list[Notice]


def doses(
    model: Model, variable: str, probabilities: Sequence[float] = (0.5,), at: Mapping[str, Any] | None = None
) -> Doses:
    """`variable` is a column, or the expression that the formula has for it, such as `log(dose)`.

    `at` gives the model's other columns.
    """
    if not model.likelihood.family.counts_successes:
        raise GlmError("invalid_request", f"Doses need a binomial family, and this model's is {model.spec.family}.")
    if not all(0 < probability < 1 for probability in probabilities):
        raise GlmError("invalid_request", "probabilities must lie between 0 and 1.", field="probabilities")
    with np.errstate(all="ignore"):
        label, index, undo = _find_dose(model, variable)
        line, offset = _line(model, index, at)
        covariance = model.covariance.of_combinations(line) if model.covariance else np.full((2, 2), np.nan)
        critical = model.reference.critical(model.spec.confidence_level)
        (start, slope), targets = line @ model.beta, model.likelihood.link.link(np.array(probabilities, float))
        found = [
            _dose(float(probability), start + offset - target, slope, covariance, critical, undo)
            for probability, target in zip(probabilities, targets, strict=True)
        ]
    return Doses(label, found, list(caveats(model)))


def _dose(probability: float, a: float, b: float, covariance: Array, critical: float, undo: Undo) -> Dose:
    """The root u of a + bu. Fieller's set holds each u at which a + bu is not significantly different from 0."""
    root = -a / b
    at_root = np.array([1, root])
    variance, drift, slope_variance = at_root @ covariance @ at_root, at_root @ covariance[1], covariance[1, 1]
    error, lead = np.sqrt(variance) / abs(b), (b / critical) ** 2 - slope_variance
    reach = np.sqrt(drift**2 + lead * variance) if lead > 0 else np.nan
    step = 1e-5 * np.fmin(error, 1)
    to_bounds = (drift - reach) / lead, (drift + reach) / lead
    estimate, before, after, *ends = undo(root + np.array([0, -step, step, *to_bounds]))
    if not math.isfinite(estimate):
        return Dose(probability, "out_of_range", None, None, None, None)
    lower, upper = map(finite_or_none, ends if after > before else ends[::-1])
    bounded = math.isnan(error) or (lower is not None and upper is not None)
    std_error = finite_or_none(error * abs(after - before) / (2 * step))
    return Dose(probability, "ok" if bounded else "unbounded", float(estimate), std_error, lower, upper)


def _find_dose(model: Model, variable: str) -> tuple[str, int, Undo]:
    """Its name, the one variable that carries it, and the way back from that variable's scale."""
    design, variables = model.design, model.encoding.variables
    spelt = [k for k, v in enumerate(variables) if v.text.replace(" ", "") == variable.replace(" ", "")]
    names = set(columns_of(design.nodes[spelt[0]])) if spelt else {input_named(model, variable, "variable")}
    indices = {index for name in names for index in readers(design, name)}
    in_offset = names & {model.spec.exposure, *(name for node in design.offsets for name in columns_of(node))}
    index = min(indices, default=0)
    if len(indices) != 1 or in_offset or variables[index].levels or variables[index].basis:
        detail = f"For a dose, {quoted(variable)} must enter the model as one number, such as dose or log(dose)"
        raise GlmError("invalid_request", f"{detail}. For any other shape, ask for its effect curve.", field="variable")
    if spelt:
        return variables[index].text, index, _UNDO["I"]
    return names.pop(), index, lambda u: _undo(model, design.nodes[index], u)


def _undo(model: Model, node: Node, u: Array) -> Array:
    """The column's value at which an expression of it is `u`."""
    match node:
        case Name():
            return u
        case Call(function, (inner,), ()) if function in _UNDO:
            return _undo(model, inner, _UNDO[function](u))
        case Call("log", (inner, base), ()) if (number := _constant(base)) is not None:
            return _undo(model, inner, number**u)
        case Call("scale", (inner, *_), _) if isinstance(scaling := model.encoding.transforms[spell(node)], Scaling):
            return _undo(model, inner, u * scaling.spread + scaling.centre)
        case Unary("-", inner):
            return _undo(model, inner, -u)
        case Chain(inner, ((sign, other),)) if sign in "+-*/" and (number := _constant(other)) is not None:
            return _undo(model, inner, {"+": u - number, "-": u + number, "*": u / number, "/": u * number}[sign])
        case Chain(other, ((sign, inner),)) if sign in "+-*/" and (number := _constant(other)) is not None:
            return _undo(model, inner, {"+": u - number, "-": number - u, "*": u / number, "/": number / u}[sign])
    detail = f"{quoted(spell(node))} cannot be solved for the column. Give the formula's expression as the variable."
    raise GlmError("invalid_request", detail, field="variable")


def _constant(node: Node) -> float | None:
    return None if next(columns_of(node), None) or isinstance(node, Call) else float(constants(node)[0])


def _line(model: Model, index: int, at: Mapping[str, Any] | None) -> tuple[Array, float]:
    """The combinations of coefficients that are η's intercept and slope in the dose, and the offset."""
    given, own = read_values(model, at, "at"), set(columns_of(model.design.nodes[index]))
    if clash := sorted(own & given.keys()):
        raise GlmError("invalid_request", f"{clash[0]} is the dose, so leave it out of at.", clash[0], field="at")
    if lacking := [name for name in model.inputs if name not in own and name not in given]:
        detail = f"The dose depends on {', '.join(lacking[:20])}. Give a value for each in at."
        raise GlmError("invalid_request", detail, lacking[0], field="at")
    frame = Frame(Table.from_columns({"": [0, 1]}).partitions[0])
    changes = given | {handle(index): Column("number", np.array([0.0, 1.0]))}
    with blaming_change("at these values"):
        matrix, offset = encode_changed(detached(model.design, [index]), frame, changes)
    if any(matrix.moves(probe).any() for probe in free_directions(model)):
        detail = "At these values the dose rests on an aliased or infinite coefficient, so the data do not give it."
        raise GlmError("separation" if model.divergence else "invalid_request", detail, field="at")
    at_zero, at_one = matrix.to_sparse().toarray()
    return np.array([at_zero, at_one - at_zero]), float(np.ravel(offset)[0])
