"""A fit request: its fields, which of them combine, and its one normal form."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from msgspec import Meta, Struct, structs, to_builtins

from glmengine.columns import Kind, Level, level_text
from glmengine.errors import GlmError, quoted
from glmengine.families import Family, make_family
from glmengine.formula.evaluate import LetterCase
from glmengine.formula.functions import checked, find_column, kind_of, refuse, transforms_of
from glmengine.formula.syntax import Call, Name, Node, parse, spell
from glmengine.formula.terms import Formula, read_formula
from glmengine.likelihood import Likelihood
from glmengine.limits import DEFAULT_LIMITS, Limits
from glmengine.links import Link, make_link
from glmengine.options import read_options

CovarianceKind = Literal["model", "HC0", "HC1", "HC2", "HC3", "cluster"]
WEIGHT_FIELDS = ("weights", "frequency_weights", "sampling_weights")
COLUMN_FIELDS = (*WEIGHT_FIELDS, "offset", "exposure", "trials", "cluster")


class Penalty(Struct, frozen=True, forbid_unknown_fields=True):
    """Without a `strength`, the last three say how cross-validation chooses one."""

    strength: Annotated[float, Meta(ge=0, le=1e300)] | None = None
    l1_ratio: Annotated[float, Meta(ge=0, le=1)] = 1.0
    folds: Annotated[int, Meta(ge=2, le=100)] | None = None
    seed: Annotated[int, Meta(ge=0, le=2**53)] | None = None
    rule: Literal["min", "one_se"] | None = None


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
    covariance: CovarianceKind | None = None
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
    penalty = _penalty(spec.penalty)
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
        covariance=spec.covariance or _default_covariance(spec, penalty),
        penalty=penalty,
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
    if spec.sampling_weights and family.unknown_option == "variance_power":
        yield True, "family_options", "sampling_weights give no likelihood to estimate variance_power by. Give one."
    if spec.intervals != "wald" or spec.method != "ml" or spec.penalty:
        yield from _estimation_rules(plan)


def _estimation_rules(plan: Plan) -> Iterator[tuple[object, str, str]]:
    spec, formula, _, family, link = plan
    edges = Likelihood.of(family, link).edges
    robust = "cluster" if spec.cluster else spec.covariance != "model" and f"covariance '{spec.covariance}'"
    unlike_model = "sampling_weights" if spec.sampling_weights else robust
    if spec.intervals == "profile":
        yield spec.penalty, "intervals", "A penalty gives no intervals, so intervals cannot be 'profile'."
        yield unlike_model, "intervals", f"Profile intervals rest on the likelihood, so not with {unlike_model}."
    if spec.method == "firth":
        yield spec.penalty, "method", "Give method 'firth' or a penalty, not both."
        detail = f"method 'firth' is for the binomial and poisson families, not {family.name}."
        yield family.name not in ("binomial", "poisson"), "method", detail
        cure = "logit or another link onto (0, 1)" if family.counts_successes else "the log link"
        yield edges, "method", f"method 'firth' cannot keep means in range under the {link.name} link. Use {cure}."
        yield unlike_model, "method", f"method 'firth' rests on the likelihood, so not with {unlike_model}."
    if spec.penalty:
        yield robust, "penalty", f"A penalty gives no standard errors, so it cannot be used with {robust}."
        yield family.unknown_option, "penalty", f"With a penalty, give {family.unknown_option} in family_options."
        reachable = any(np.isfinite(end.mu) and family.supports(np.array(end.mu)) for end in edges)
        detail = f"A penalty cannot keep {family.name} means in range under the {link.name} link. Choose another link."
        yield reachable, "penalty", detail
        yield edges and not formula.intercept, "penalty", f"Under the {link.name} link, a penalty needs an intercept."


def allows(plan: Plan, **changes: Any) -> bool:
    """Whether the request would be accepted with these fields changed, so that a message may suggest it."""
    return not any(clashes for clashes, *_ in _rules(plan._replace(spec=structs.replace(plan.spec, **changes))))


def _default_covariance(spec: Spec, penalty: Penalty | None) -> CovarianceKind:
    if spec.cluster:
        return "cluster"
    return "HC0" if spec.sampling_weights and not penalty else "model"


def _penalty(penalty: Penalty | None) -> Penalty | None:
    if penalty is None:
        return None
    if penalty.strength is None:
        return structs.replace(penalty, folds=penalty.folds or 10, seed=penalty.seed or 0, rule=penalty.rule or "min")
    if (penalty.folds, penalty.seed, penalty.rule) != (None, None, None):
        detail = "A penalty's folds, seed and rule are for choosing its strength. Give them or a strength, not both."
        raise GlmError("invalid_request", detail, field="penalty")
    return penalty if penalty.strength else None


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
