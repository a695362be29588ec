"""Derivations of a family's canonical link, or of a typed density's."""

import atexit
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from fastapi import Query, Request, Response
from msgspec.structs import asdict, replace
from pydantic import ConfigDict, Field, field_validator

from glmengine import GlmError, make_link
from glmengine.catalogue import describe_family
from glmengine.symbolic import (
    Density,
    Derivation,
    Deriver,
    Domain,
    Expression,
    LinkVerdict,
    judge_link,
    to_latex,
    to_markdown,
)
from service.dependencies import AppServices
from service.fit_request import LinkName, LinkOptions
from service.operations import json_response, operation
from service.problems import problems
from service.routes.families import FamilyPath
from service.routes.links import Formula, named_link
from service.routing import READ, api_router
from service.schemas import Reply, StrictQuery, StrictRequest
from service.work import Work

router = api_router("Derivations")

DERIVER = Deriver()
atexit.register(DERIVER.close)


class ConstantRange(StrictRequest):
    """The values that a constant can take. A null or absent bound is infinite."""

    kind: Literal["integer", "real"] = "real"
    lower: float | None = None
    upper: float | None = None


class Support(StrictRequest):
    """The values that `y` can take. A null or absent bound is infinite."""

    # Bounds are untyped because client generators turn a union of scalars into unusable wrappers.
    kind: Literal["integer", "real"]
    lower: Any = None
    """A number, or an expression in the constants."""
    upper: Any = None
    """A number, or an expression in the constants, such as `"n"`."""

    @field_validator("lower", "upper")
    @classmethod
    def _bound(cls, bound: object) -> object:
        is_number = isinstance(bound, int | float) and not isinstance(bound, bool) and abs(bound) < 1e300
        if is_number or bound is None or isinstance(bound, str):
            return bound
        raise ValueError("A bound is a finite number, an expression in the constants, or null")


_EXAMPLE: dict[str, Any] = {
    "density": "p * (1 - p)^y",
    "parameter": "p",
    "parameter_range": [0, 1],
    "support": {"kind": "integer", "lower": 0},
    "link": "log",
}


class DerivationRequest(StrictRequest):
    model_config = ConfigDict(json_schema_extra={"examples": [_EXAMPLE]})

    density: str
    """A density or mass function in `y`, from `+ - * / ^`, `exp log sqrt abs tan atan pnorm qnorm factorial gamma
    binomial`, `pi` and `e`. It is parsed, never run."""
    parameter: str
    """The name of the unknown parameter."""
    parameter_range: list[float | None] = Field(min_length=2, max_length=2)
    """Its lower and upper bound; null is infinite."""
    support: Support
    constants: dict[str, ConstantRange] | None = None
    """The density's other names, each with its range."""
    dispersion: str | None = None
    """The constant that `a` is made from; without it `a` is 1. It is positive unless `constants` gives its range."""
    link: LinkName | None = None
    """A link to hold against the canonical one."""
    link_options: LinkOptions | None = None

    def source(self) -> Density:
        constants = {name: Domain(**values.model_dump()) for name, values in (self.constants or {}).items()}
        parameter_range, support = Domain("real", *self.parameter_range), Domain(**self.support.model_dump())
        return Density(self.density, self.parameter, parameter_range, support, constants, self.dispersion)


class LinkQuery(StrictQuery):
    link: LinkName | None = None
    """A link to hold against the canonical one. Default: the family's default link."""
    exponent: float | None = None
    """For the `power` link."""
    distribution: str | None = None
    """For the `quantile` link."""
    shapes: list[float] | None = None
    """For the `quantile` link."""


class Sentence(Reply):
    text: str
    latex: str
    """The same, with its mathematics as LaTeX between dollar signs."""


class DerivationStep(Reply):
    section: str
    rule: str
    explanation: str
    explanation_latex: str
    """The explanation, with its mathematics as LaTeX between dollar signs."""
    text: str
    """An equation, or several with semicolons between them."""
    latex: str
    verified: bool
    """Whether it was checked equal to what it came from. A derivation with a failed step is refused."""


class TextbookForm(Reply):
    """The parts of h(y) exp(eta T(y) - A), in the density's own parameter."""

    h: Formula
    eta: Formula
    t: Formula
    a: Formula


class CanonicalVerdict(Reply):
    link: str
    canonical: bool
    """Whether theta is this link, up to scale and shift."""
    reason: Sentence


class DerivationReply(Reply):
    """The parts of exp((y theta - b(theta))/a + c), what follows from them, and the steps."""

    starts_from: Literal["density", "variance_function"]
    theta: Formula
    """The natural parameter, in the density's own parameter."""
    b: Formula
    """In `theta`."""
    a: Formula
    c: Formula | None
    """Null where the density has no closed form."""
    mean: Formula
    variance: Formula
    variance_function: Formula | None
    """In `mu`. Null, with the reason in `notes`, where it has no closed form."""
    canonical_link: Formula | None
    """Exactly theta, in `mu`. Null, with the reason in `notes`, where it has no closed form."""
    inverse: Formula
    """The mean under the canonical link, in `eta`."""
    textbook_form: TextbookForm | None
    steps: list[DerivationStep]
    notes: list[Sentence]
    link_verdict: CanonicalVerdict | None
    markdown: str
    """The whole derivation as Markdown."""
    latex: str
    """The whole derivation as LaTeX, for a document that loads amsmath."""


@router.get(
    "/families/{name}/derivation", response_model=DerivationReply, responses=problems(404, 422), openapi_extra=READ
)
async def derive_family(
    name: FamilyPath, query: Annotated[LinkQuery, Query()], request: Request, services: AppServices
) -> Response:
    """Derive a family's exponential form, mean, variance and canonical link, one checked rule at a time."""
    family = describe_family(name)

    def run(work: Work) -> bytes:
        link = named_link(query.link or family.default_link, query.model_dump(exclude={"link"}), "link")
        derivation = DERIVER.derive(family.source, work.check)
        remark = judge_link(derivation, make_link(family.default_link), is_default=True).reason
        verdict = judge_link(derivation, link)
        notes = [*family.remarks, remark, *([verdict.reason] if link.name != family.default_link else [])]
        return _reply(derivation, f"The {family.title} family", notes, verdict).model_dump_json().encode()

    return json_response(await services.calls.run(request, run))


@operation(router, "/derivations", access="read")
def derive(body: DerivationRequest, work: Work) -> DerivationReply:
    """Derive the exponential form, mean, variance and canonical link of a density that you type.

    A density that does not total 1 gets `invalid_value`. One that is not an exponential family in `y` gets
    `not_exponential_family`, with the reason.
    """
    if body.link is None and body.link_options is not None:
        raise GlmError("invalid_request", "link_options needs a link.", field="link_options")
    options = body.link_options.model_dump() if body.link_options else None
    link = None if body.link is None else make_link(body.link, options)
    derivation = DERIVER.derive(body.source(), work.check)
    verdict = judge_link(derivation, link) if link else None
    return _reply(derivation, "From a density to its canonical link", [verdict.reason] if verdict else [], verdict)


def _reply(
    derivation: Derivation, title: str, notes: Sequence[Expression], verdict: LinkVerdict | None
) -> DerivationReply:
    whole = replace(derivation, notes=[*derivation.notes, *notes])
    documents = {"markdown": to_markdown(whole, title), "latex": to_latex(whole, title)}
    return DerivationReply.model_validate(asdict(whole) | documents | {"link_verdict": verdict})
