"""The links: their formulas, and their values in both directions."""

from collections.abc import Iterator
from time import monotonic
from typing import Annotated, Self

import numpy as np
from fastapi import Path
from pydantic import ConfigDict, Field, model_validator

from glmengine import LINKS, GlmError, make_link
from glmengine.catalogue import Symmetry, describe_link
from glmengine.links import Link
from glmengine.numerics import Array, Interval
from service.fit_request import LinkOptions
from service.problems import problems
from service.routing import READ, api_router
from service.schemas import Notice, Reply, StrictRequest

router = api_router("Links")

MAX_VALUES = 100_000
_SECONDS = 10
_BLOCK = 64

LinkPath = Annotated[str, Path(examples=["logit"], json_schema_extra={"enum": list(LINKS)})]


class Formula(Reply):
    text: str
    """Plain infix, with ^ for powers."""
    latex: str


class MeanRange(Reply):
    """The numbers strictly between two ends. A null end is infinite."""

    lower: float | None
    upper: float | None


class LinkDescription(Reply):
    name: str
    link: Formula
    """The linear predictor, in `mu`."""
    inverse: Formula
    """The mean, in `eta`."""
    derivative: Formula
    """The derivative of the mean with respect to the linear predictor, in `eta`."""
    mean_range: MeanRange
    symmetry: Symmetry
    """Symmetric means that changing the sign of `eta` mirrors the mean about the middle of its range."""
    tails: str
    interpretation: str
    """How to read a coefficient under this link."""
    options: list[str]
    """The names of its options."""
    families: list[str]
    """The families that it suits."""
    canonical_for: list[str]
    """The families for which it is canonical, up to sign and scale."""


class LinkList(Reply):
    links: list[LinkDescription]


class LinkValuesRequest(StrictRequest):
    model_config = ConfigDict(json_schema_extra={"examples": [{"mu": [0.1, 0.5, 0.9]}]})

    mu: list[float] | None = Field(default=None, max_length=MAX_VALUES)
    """Means. Give exactly one of `mu` and `eta`."""
    eta: list[float] | None = Field(default=None, max_length=MAX_VALUES)
    """Linear predictors."""
    options: LinkOptions | None = None

    @model_validator(mode="after")
    def _one_side(self) -> Self:
        if (self.mu is None) == (self.eta is None):
            raise ValueError("Give exactly one of mu and eta")
        return self


class LinkValues(Reply):
    mu: list[float | None]
    eta: list[float | None]
    dmu_deta: list[float | None]
    warnings: list[Notice]


@router.get("/links", openapi_extra=READ)
def list_links() -> LinkList:
    """Every link, with its formulas, its shape, the families that it suits and how to read a coefficient."""
    return LinkList(links=[get_link(name) for name in LINKS])


@router.get("/links/{name}", responses=problems(404), openapi_extra=READ)
def get_link(name: LinkPath) -> LinkDescription:
    """One link, with its formulas, its shape, the families that it suits and how to read a coefficient."""
    return LinkDescription.model_validate(describe_link(name))


@router.post("/links/{name}/evaluate", responses=problems(404), openapi_extra=READ)
def evaluate_link(name: LinkPath, body: LinkValuesRequest) -> LinkValues:
    """Turn means into linear predictors, or back, with the slope at each. Values stay accurate far into the tails."""
    link = named_link(describe_link(name).name, body.options.model_dump() if body.options else None, "options")
    from_means = body.mu is not None
    valid = link.mean_range if from_means else Interval(*(end.eta for end in link.ends()))
    given = inside(body.mu or body.eta or [], valid, "mu" if from_means else "eta", f"the {name} link")
    with np.errstate(all="ignore"):
        values = np.hstack([np.empty((3, 0)), *_link_values(link, given, from_means)])
    mu, eta, slope = values.tolist()
    return LinkValues(mu=mu, eta=eta, dmu_deta=slope, warnings=not_finite(values))


def named_link(name: str, options: dict[str, object] | None, field: str | None) -> Link:
    try:
        return make_link(name, options)
    except GlmError as error:
        raise GlmError(error.code, error.detail, field=field) from None


def _link_values(link: Link, given: Array, from_means: bool) -> Iterator[Array]:
    deadline = monotonic() + _SECONDS  # Some of SciPy's distributions integrate or search for every value.
    for start in range(0, len(given), _BLOCK):
        if monotonic() > deadline:
            raise GlmError("too_large", f"This link gave only {start} values in {_SECONDS} seconds. Ask for fewer.")
        block = given[start : start + _BLOCK]
        eta = link.link(block) if from_means else block
        mean = link.inverse(eta)
        yield np.array([block if from_means else mean.value, eta, mean.slope])


def inside(values: list[float], valid: Interval, field: str, owner: str) -> Array:
    """The values as an array, if all are in the valid range."""
    array = np.array(values, dtype=float)
    if len(outside := np.flatnonzero(~valid.holds(array))):
        sides = [f"{word} {end:g}" for word, end in zip(("above", "below"), valid, strict=True) if np.isfinite(end)]
        row = int(outside[0])
        detail = f"{field} has the value {values[row]!r}, but for {owner} it must be {' and '.join(sides)}."
        raise GlmError("invalid_value", detail, row=row + 1, field=field)
    return array


def not_finite(values: Array) -> list[Notice]:
    message = "Values that are undefined, or too large for a double, are null."
    return [] if np.isfinite(values).all() else [Notice(code="not_finite", message=message)]
