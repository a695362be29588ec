"""What a model says in its user's terms: effects, doses and rates."""

from typing import Annotated, Any

import msgspec
import pyarrow as pa
from fastapi import Request, Response
from pydantic import ConfigDict, Field

import glmengine
from glmengine import Doses, EffectCurve, Effects, RatingTable
from glmengine.analyses.curves import MOST_POINTS
from glmengine.analyses.effects import Comparison
from service.dependencies import AppServices, model_reference
from service.ingest import MEDIA_TYPES, write_table
from service.mirror import analysis, computed, reply_of
from service.problems import problems
from service.routing import api_router
from service.schemas import Probability, StrictRequest
from service.store import StoredModel
from service.uploads import BINARY
from service.work import Work

router = api_router("Analyses")
RatesReference = Annotated[str, model_reference("rates")]


class EffectsRequest(StrictRequest):
    model_config = ConfigDict(json_schema_extra={"examples": [{"variables": ["age", "region"]}]})

    variables: list[str] | None = None
    """Columns. Default: every one that a term reads."""
    comparison: Comparison = "difference"
    """`ratio` divides the standardised means, and for a number compares one unit more with the rows as they are."""


@analysis(router, "/models/{id}/effects")
def effects(body: EffectsRequest, model: StoredModel, work: Work) -> Effects:
    """Average marginal effects over the fitted rows: each number's slope, and each level against the reference.
    For a binomial model these are standardised risk differences or ratios."""
    return glmengine.effects(model.model, work.training_table(model), **dict(body), runtime=work.runtime)


class EffectCurveRequest(StrictRequest):
    model_config = ConfigDict(json_schema_extra={"examples": [{"variable": "age", "at": {"region": "north"}}]})

    variable: str
    """A column that the model reads."""
    values: list[Any] | None = None
    """Where to evaluate it. Default: every level, or `n_points` even steps over the fitted range."""
    n_points: int = Field(default=30, ge=1, le=MOST_POINTS)
    at: dict[str, Any] | None = None
    """Values to hold other columns at. Those not named keep each row's own."""


@analysis(router, "/models/{id}/effect-curve")
def effect_curve(body: EffectCurveRequest, model: StoredModel, work: Work) -> EffectCurve:
    """The mean response, averaged over the fitted rows, as one variable runs over its range; with a confidence band."""
    return glmengine.effect_curve(model.model, work.training_table(model), **dict(body), runtime=work.runtime)


class DosesRequest(StrictRequest):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"variable": "age", "probabilities": [0.5, 0.9], "at": {"region": "north"}}]}
    )

    variable: str
    """The dose's column. For doses on another scale, give the formula's expression, such as `log(dose)`."""
    probabilities: list[Probability] = Field(default=[0.5], min_length=1, max_length=1000)
    at: dict[str, Any] | None = None
    """A value for each of the model's other columns."""


@analysis(router, "/models/{id}/doses", access="read")
def doses(body: DosesRequest, model: StoredModel, work: Work) -> Doses:
    """The doses at which a binomial model reaches given probabilities, such as the ED50, with Fieller's bounds."""
    return glmengine.doses(model.model, **dict(body))


def _rating_table(id: str, work: Work) -> RatingTable:
    stored = work.store.models.get(id)
    return glmengine.rating_table(stored.model, work.training_table(stored), work.runtime)


@router.get("/models/{id}/rating-table", response_model=reply_of(RatingTable), responses=problems(404, 413, 422))
async def get_rating_table(request: Request, id: RatesReference) -> Response:
    """A log-link model as a base rate and relativities, with bounds and exposure, base levels included."""
    return await computed(request, lambda work: _rating_table(id, work))


@router.get(
    "/models/{id}/rating-table.csv",
    response_class=Response,
    responses={
        200: {"content": {kind: {"schema": BINARY} for kind in ("application/octet-stream", MEDIA_TYPES["csv"])}},
        **problems(404, 413, 422),
    },
)
async def get_rating_table_csv(request: Request, id: RatesReference, services: AppServices) -> Response:
    """The rating table as CSV, base rate first. Text that a spreadsheet would run gets a leading apostrophe."""

    def write(work: Work) -> bytes:
        table = _rating_table(id, work)
        rows = [msgspec.structs.asdict(row) for row in (table.base, *table.relativities)]
        return bytes(write_table(pa.Table.from_pylist(rows), "csv"))

    return Response(await services.calls.run(request, write), media_type=MEDIA_TYPES["csv"])
