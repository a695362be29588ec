"""A fit request: its fields, which of them combine, and its one normal form."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta, Struct, structs, to_builtins

from glmengine.columns import Kind, Level, level_text
from glmengine.errors import GlmError, quoted
from glmengine.families import Family, make_family
from glmengine.formula.evaluate import LetterCase
from glmengine.formula.functions import checked, find_column, kind_of, refuse, transforms_of
from glmengine.formula.syntax import Call, Name, Node, parse, spell
from glmengine.formula.terms import Formula, read_formula
from glmengine.limits import DEFAULT_LIMITS, Limits
from glmengine.links import Link, make_link
from glmengine.options import read_options

Covariance = Literal["model", "HC0", "HC1", "HC2", "HC3", "cluster"]
WEIGHT_FIELDS = ("weights", "frequency_weights", "sampling_weights")
COLUMN_FIELDS = (*WEIGHT_FIELDS, "offset", "exposure", "trials", "cluster")


class Penalty(Struct, frozen=True, forbid_unknown_fields=True):
    strength: Annotated[float, Meta(ge=0, le=1e300)] | None = None
    l1_ratio: Annotated[float, Meta(ge=0, le=1)] = 1.0


class Spec(Struct, frozen=True, forbid_unknown_fields=True):
    """The fields of a fit. Those that hold a column give its name."""

    formula: str
    family: str = "gaussian"
    family_options: dict[str, Any] = {}
    link: str | None = None
    link_options: dict[str, Any] = {}
    weights: str | None = None
    frequency_weights: str | None = None
    sampling_weights: str | None = None
    offset: str | None = None
    exposure: str | None = None
    trials: str | None = None
    event_level: Level | None = None
    reference_levels: dict[str, Level] = {}
    level_order: dict[str, list[Level]] = {}
    letter_case: LetterCase = None
    filter: str | None = None
    missing: Literal["drop", "error"] = "drop"
    covariance: Covariance | None = None
    cluster: str | None = None
    intervals: Literal["wald", "profile"] = "wald"
    confidence_level: Annotated[float, Meta(gt=0, lt=1)] = 0.95
    method: Literal["ml", "firth"] = "ml"
    penalty: Penalty | None = None

    @staticmethod
    def from_options(options: Mapping[str, Any]) -> "Spec":
        return read_options(Spec, options, "a fit")


class Plan(NamedTuple):
    """A request in normal form, with its parts read."""

    spec: Spec
    formula: Formula
    filter: Node | None
    family: Family
    link: Link


def resolve(spec: Spec, kinds: Mapping[str, Kind], limits: Limits = DEFAULT_LIMITS) -> Spec:
    """The one spelling of a request: defaults filled in, the formula expanded, names as the table has them."""
    return make_plan(spec, kinds, limits).spec


def make_plan(spec: Spec, kinds: Mapping[str, Kind], limits: Limits = DEFAULT_LIMITS) -> Plan:
    family = make_family(spec.family, spec.family_options)
    link = _link(spec, family)
    columns = {}
    for field in COLUMN_FIELDS:
        if (name := getattr(spec, field)) is not None:
            with _blaming(field):
                columns[field] = find_column(name, kinds)
    with _blaming("formula"):
        formula = read_formula(spec.formula, kinds, columns.values(), limits)
    condition = None if spec.filter is None else _filter(spec.filter, kinds, limits)
    robust: Covariance = "cluster" if spec.cluster else "HC0" if spec.sampling_weights else "model"
    resolved = structs.replace(
        spec,
        formula=formula.text,
        family=family.name,
        family_options=_options(family),
        link=link.name,
        link_options=_options(link),
        event_level=None if spec.event_level is None else level_text(spec.event_level),
        reference_levels={
            _factor_key(key, formula, kinds, "reference_levels"): level_text(level)
            for key, level in spec.reference_levels.items()
        },
        level_order={
            _factor_key(key, formula, kinds, "level_order"): list(map(level_text, levels))
            for key, levels in spec.level_order.items()
        },
        filter=condition and spell(condition),
        covariance=spec.covariance or robust,
        **columns,
    )
    plan = Plan(resolved, formula, condition, family, link)
    for clashes, field, detail in _rules(plan):
        if clashes:
            raise GlmError("invalid_request", detail, field=field)
    return plan


def _rules(plan: Plan) -> Iterator[tuple[object, str, str]]:
    """Options that do not combine: the condition, the field to blame, and why."""
    spec, formula, _, family, link = plan
    paired, counted = len(formula.response_parts()) == 2, family.counts_successes
    yield spec.exposure and link.power != 0, "exposure", "exposure needs the log link. Otherwise, use offset."
    yield spec.trials and not counted, "trials", "trials needs a binomial family."
    yield paired and not counted, "formula", "A cbind() response needs a binomial family."
    yield paired and spec.trials, "trials", "Give trials or a cbind() response, not both."
    if spec.event_level is not None:
        yield not counted, "event_level", "event_level needs a binomial family."
        yield paired or spec.trials, "event_level", "event_level is for a two-valued response, not trials or cbind()."
    yield spec.covariance == "cluster" and not spec.cluster, "cluster", "covariance 'cluster' needs a cluster column."
    yield spec.cluster and spec.covariance != "cluster", "covariance", "cluster needs covariance 'cluster'."
    yield spec.cluster, "cluster", "Clustered covariance is not available."
    yield spec.intervals != "wald", "intervals", "Profile intervals are not available."
    yield spec.method != "ml", "method", "Firth's method is not available."
    yield spec.penalty, "penalty", "Penalties are not available."
    yield family.unknown_option == "variance_power", "family_options", "tweedie needs a variance_power."


def _link(spec: Spec, family: Family) -> Link:
    name = spec.link or family.default_link
    if name == "power" and spec.link_options in ({"exponent": 0}, {"exponent": 1}):  # As in R.
        link = make_link("identity" if spec.link_options["exponent"] else "log")
    else:
        link = make_link(name, spec.link_options)
    if link.name not in family.links:
        detail = f"The {link.name} link does not suit the {family.name} family. Choose from {', '.join(family.links)}."
        raise GlmError("invalid_request", detail, field="link")
    return link


def _options(owner: Family | Link) -> dict[str, Any]:
    return {name: value for name, value in to_builtins(owner).items() if value is not None}


def _filter(text: str, kinds: Mapping[str, Kind], limits: Limits) -> Node:
    with _blaming("filter"):
        condition = checked(parse(text, limits), kinds)
        if kind_of(condition, kinds) != "boolean":
            refuse(f"The filter {quoted(text)} must be a condition, such as cost > 0.")
        for call in transforms_of(condition):
            refuse(f"{call.function}() learns from the rows that are fitted, so a filter cannot use it.")
    return condition


def factor_key(node: Node) -> str:
    """What `reference_levels` and `level_order` call a factor: its column, or else its expression."""
    match node:
        case Name(name) | Call("factor", (Name(name),), _):
            return name
    return spell(node)


def _factor_key(key: str, formula: Formula, kinds: Mapping[str, Kind], field: str) -> str:
    factors = [node for node in formula.variables if kind_of(node, kinds) in ("text", "boolean")]
    keys = {spell(node).replace(" ", ""): factor_key(node) for node in factors}
    with _blaming(field):
        found = key if key in keys.values() else keys.get(key.replace(" ", "")) or find_column(key, kinds)
    if found not in keys.values():
        detail = f"{field} names {quoted(key)}, which is not a factor in the formula. For numbers, write factor(…)."
        raise GlmError("invalid_request", detail, found, field=field)
    return found


@contextmanager
def _blaming(field: str) -> Iterator[None]:
    try:
        yield
    except GlmError as error:
        raise GlmError(error.code, error.detail, error.column, error.row, field) from None
