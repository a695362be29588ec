"""How well a model fits its own rows, and how well it predicts others."""

from typing import Annotated, Literal

from fastapi import Query, Request, Response
from pydantic import ConfigDict, Field

import glmengine
from glmengine import Diagnostics, Evaluation, Residuals, Table
from glmengine.analyses.evaluation import MOST_BINS, MOST_COLUMNS
from service.dependencies import PathModel
from service.fit_request import EXAMPLE_FIT
from service.mirror import analysis, computed, reply_of
from service.problems import problems
from service.routing import api_router
from service.schemas import StrictQuery, TableRequest
from service.store import Record, StoredModel
from service.work import Work, rows_held

router = api_router("Analyses")


class ResidualsQuery(StrictQuery):
    offset: int = Field(default=0, ge=0, le=2**53)
    """How many of the fitted rows to skip."""
    limit: int = Field(default=1000, ge=1, le=100_000)
    """Most rows to return."""


@router.get("/models/{id}/residuals", response_model=reply_of(Residuals), responses=problems(404, 422))
async def get_residuals(request: Request, stored: PathModel, query: Annotated[ResidualsQuery, Query()]) -> Response:
    """Residuals of four kinds, leverage and Cook's distance for the fitted rows, by their number in the table."""

    def page(work: Work) -> Residuals:
        return glmengine.residuals(stored.model, work.training_table(stored), query.offset, query.limit, work.runtime)

    return await computed(request, page)


@router.get("/models/{id}/diagnostics", response_model=reply_of(Diagnostics), responses=problems(404, 422))
async def get_diagnostics(request: Request, stored: PathModel) -> Response:
    """Overdispersion, collinearity and goodness of fit, each with a sentence on what it means for this model."""
    return await computed(
        request, lambda work: glmengine.diagnose(stored.model, work.training_table(stored), work.runtime)
    )


class EvaluationRequest(TableRequest):
    """Rows with the response and every other column that the fit read."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"columns": EXAMPLE_FIT["columns"], "by": ["region"]}]})

    by: list[str] = Field(default=[], max_length=MOST_COLUMNS)
    """Columns to give actual against expected by. They need not be in the model."""
    bins: int = Field(default=10, ge=1, le=MOST_BINS)
    """Bands for calibration, and for a number in `by`."""
    unknown_levels: Literal["error", "drop"] = "error"
    """What to do with a row whose level the fit never saw."""


@analysis(router, "/models/{id}/evaluation")
def evaluate(body: EvaluationRequest, model: StoredModel, work: Work) -> Evaluation:
    """Evaluate on held-out rows: deviance, calibration and lift, AUC and Gini, and actual against expected by any
    column. An inline table is stored as a dataset."""
    table = table_to_evaluate(work.dataset(body), model, work)
    return glmengine.evaluate(model.model, table, body.by, body.bins, body.unknown_levels, work.runtime)


def table_to_evaluate(dataset: Record, stored: StoredModel, work: Work) -> Table:
    table = work.table(dataset)
    work.reserve_more(64 * 2**20 + min(rows_held(table), 20_000_000) * 8 * (len(stored.model.inputs) + 2))
    return table
