"""The fields of a fit. The engine decides what they mean and which of them combine."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field
from pydantic.fields import FieldInfo

from glmengine import FAMILIES, FAMILY_SYNONYMS, LINKS
from service.schemas import Probability, StrictRequest, TableRequest


def one_of(names: Iterable[str]) -> FieldInfo:
    """Lists a registry's names in the OpenAPI document. The engine refuses others, with a better message."""
    info: FieldInfo = Field(json_schema_extra={"enum": [*names]})
    return info


FamilyName = Annotated[str, one_of([*FAMILIES, *FAMILY_SYNONYMS])]
LinkName = Annotated[str, one_of(LINKS)]


class FamilyOptions(StrictRequest):
    theta: float | None = None
    """For `negative_binomial`, whose variance is μ + μ²/θ; `k` in its formulas. A fit estimates it if left out."""
    variance_power: float | None = None
    """For `tweedie`; `xi` in its formulas. A fit estimates it if left out."""


class LinkOptions(StrictRequest):
    exponent: float | None = None
    """For `power`."""
    distribution: str | None = None
    """For `quantile`: a continuous `scipy.stats` distribution on the whole line."""
    shapes: list[float] | None = None
    """For `quantile`: the distribution's shape parameters."""


class Penalty(StrictRequest):
    """An elastic net on glmnet's scale, with standardised columns and a free intercept."""

    strength: float | None = Field(default=None, ge=0)
    """glmnet's lambda. Default: cross-validated."""
    l1_ratio: float | None = Field(default=None, ge=0, le=1)
    """From 0 for ridge to 1, the default, for the lasso."""
    folds: int | None = Field(default=None, ge=2, le=100)
    """Without a strength: the folds of the cross-validation that chooses one. Default: 10."""
    seed: int | None = Field(default=None, ge=0, le=2**53)
    """Decides the folds. Default: 0."""
    rule: Literal["min", "one_se"] | None = None
    """The strength with the least held-out deviance (the default), or the strongest within one standard error of it."""


class FitFields(StrictRequest):
    """What to fit."""

    formula: str
    """In R's syntax, such as `bought ~ age + log(income)`."""
    family: FamilyName | None = None
    """Default: `gaussian`."""
    family_options: FamilyOptions | None = None
    link: LinkName | None = None
    """Default: R's for the family, and `log` for the negative binomial and Tweedie."""
    link_options: LinkOptions | None = None
    weights: str | None = None
    """Column of prior weights, as in R."""
    frequency_weights: str | None = None
    """Column of how many times each row counts."""
    sampling_weights: str | None = None
    """Column of survey weights. The covariance is then HC0 by default, and there is no likelihood."""
    offset: str | None = None
    """Column that is added to the linear predictor."""
    exposure: str | None = None
    """Column whose logarithm is added to the linear predictor. Needs the log link."""
    trials: str | None = None
    """Column of binomial trials. The response then counts successes."""
    event_level: Any = None
    """Which of a two-valued response's values is the event. Default: the second in sorted order."""
    reference_levels: dict[str, Any] | None = None
    """By column: the level that the others are compared with. Default: the first."""
    level_order: dict[str, list[Any]] | None = None
    """By column: the order of its levels. Default: numbers by value, text by code point."""
    letter_case: Literal["keep", "ignore"] | None = None
    """What to do with levels that differ only in case. By default they are refused."""
    filter: str | None = None
    """A condition that picks the rows to use, such as `cost > 0`."""
    missing: Literal["drop", "error"] | None = None
    """What to do with a row that lacks a value. Default: `drop`."""
    covariance: Literal["model", "HC0", "HC1", "HC2", "HC3", "cluster"] | None = None
    """Default: `model`, from the expected information."""
    cluster: str | None = None
    """Column of groups for clustered covariance."""
    intervals: Literal["wald", "profile"] | None = None
    """Default: `wald`."""
    confidence_level: Probability | None = None
    """Default: 0.95."""
    method: Literal["ml", "firth"] | None = None
    """Default: `ml`. `firth` gives finite estimates under separation."""
    penalty: Penalty | None = None

    def options(self) -> dict[str, Any]:
        """The fit fields that were given, as `Work.fit` takes them."""
        return self.model_dump(include=set(FitFields.model_fields), exclude_none=True)


EXAMPLE_FIT: dict[str, Any] = {
    "columns": {
        "bought": [0, 0, 1, 0, 0, 1, 0, 1, 1, 0, 1, 1],
        "age": [23, 27, 31, 34, 38, 41, 45, 48, 52, 55, 59, 63],
        "region": ["north", "south"] * 6,
    },
    "formula": "bought ~ age + region",
    "family": "binomial",
}


class FitRequest(TableRequest, FitFields):
    """A table, and what to fit to it."""

    model_config = ConfigDict(json_schema_extra={"examples": [EXAMPLE_FIT]})
