"""The families: what each is for, and its variance function."""

from typing import Annotated, Literal

import numpy as np
from fastapi import Path
from pydantic import ConfigDict, Field

from glmengine import GlmError, make_family
from glmengine.catalogue import describe_family, family_names
from service.fit_request import FamilyOptions
from service.problems import problems
from service.routes.links import MAX_VALUES, Formula, MeanRange, inside, not_finite
from service.routing import READ, api_router
from service.schemas import Notice, Reply, StrictRequest

router = api_router("Families")

FamilyPath = Annotated[str, Path(examples=["binomial"], json_schema_extra={"enum": list(family_names())})]


class FamilyDescription(Reply):
    name: str
    title: str
    synonym_of: str | None
    """The family that is fitted under this name, if it is another."""
    support: str
    """The responses that it takes."""
    mean_range: MeanRange
    variance_function: Formula
    """In `mu`, which for the binomial families is a probability."""
    dispersion: Literal["fixed", "estimated"]
    """A fixed dispersion is 1."""
    default_link: str
    canonical_link: str | None
    """The link that is canonical up to sign and scale. Null where that depends on an option."""
    links: list[str]
    """The links that suit it."""
    options: list[str]
    """The names of its options."""
    when_to_use: str


class FamilyList(Reply):
    families: list[FamilyDescription]


class VarianceRequest(StrictRequest):
    model_config = ConfigDict(json_schema_extra={"examples": [{"mu": [0.1, 0.3, 0.5, 0.7, 0.9]}]})

    mu: list[float] = Field(max_length=MAX_VALUES)
    """Means."""
    options: FamilyOptions | None = None


class VarianceValues(Reply):
    mu: list[float]
    variance: list[float | None]
    """The variance function: the variance at a dispersion of 1."""
    warnings: list[Notice]


@router.get("/families", openapi_extra=READ)
def list_families() -> FamilyList:
    """Every family, with its support, variance function, dispersion and links, and when to use it."""
    return FamilyList(families=[get_family(name) for name in family_names()])


@router.get("/families/{name}", responses=problems(404), openapi_extra=READ)
def get_family(name: FamilyPath) -> FamilyDescription:
    """One family, with its support, variance function, dispersion and links, and when to use it."""
    return FamilyDescription.model_validate(describe_family(name))


@router.post("/families/{name}/evaluate", responses=problems(404), openapi_extra=READ)
def evaluate_family(name: FamilyPath, body: VarianceRequest) -> VarianceValues:
    """The variance function at each of the given means."""
    options = body.options.model_dump(exclude_none=True) if body.options else {}
    if missing := [option for option in describe_family(name).options if option not in options]:
        detail = f"The variance of the {name} family depends on {missing[0]}. Give it in options."
        raise GlmError("invalid_request", detail, field="options")
    try:
        family = make_family(name, options)
    except GlmError as error:
        raise GlmError(error.code, error.detail, field="options") from None
    with np.errstate(over="ignore"):
        variance = family.variance(inside(body.mu, family.mean_range, "mu", f"the {name} family"))
    return VarianceValues(mu=body.mu, variance=variance.tolist(), warnings=not_finite(variance))
