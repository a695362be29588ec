"""Tests and covariance for a fitted model, and its summary."""

from typing import Annotated

from fastapi import Query, Request, Response
from fastapi.responses import PlainTextResponse
from pydantic import ConfigDict, Field

import glmengine
from glmengine import Anova, CovarianceMatrix, Hypothesis
from glmengine.render.summary import summary
from service.dependencies import PathModel
from service.mirror import analysis, computed, reply_of
from service.problems import problems
from service.routing import READ, api_router
from service.schemas import StrictQuery, StrictRequest
from service.store import StoredModel
from service.work import Work

router = api_router("Analyses")


class AnovaRequest(StrictRequest):
    model_config = ConfigDict(json_schema_extra={"examples": [{"type": 2}]})

    type: int = Field(default=2, ge=1, le=3)
    """1 tests each term after the earlier ones; 2 after all that do not contain it; 3 after all, with sum contrasts."""


@analysis(router, "/models/{id}/anova")
def anova(body: AnovaRequest, model: StoredModel, work: Work) -> Anova:
    """Test each term by its drop in deviance: chi-square, or F where the dispersion is estimated.
    Under robust covariance or Firth's method the tests are Wald's."""
    return glmengine.anova(model.model, work.training_table(model), body.type, work.runtime)


class HypothesisRequest(StrictRequest):
    model_config = ConfigDict(json_schema_extra={"examples": [{"constraints": ["age = 0", "region[south] = 0"]}]})

    constraints: list[str] = Field(min_length=1)
    """Linear equations in the coefficients, named as the fit names them, such as `a = 2 * b` or `region[north] = 0`."""


@analysis(router, "/models/{id}/hypothesis", access="read")
def hypothesis(body: HypothesisRequest, model: StoredModel, work: Work) -> Hypothesis:
    """Test linear constraints on the coefficients, jointly and one by one, with the model's own covariance."""
    return glmengine.hypothesis(model.model, body.constraints, work.runtime)


class CovarianceQuery(StrictQuery):
    terms: list[str] = Field(default=[])
    """Only the coefficients of these terms. Repeat it for several."""


@router.get(
    "/models/{id}/covariance",
    response_model=reply_of(CovarianceMatrix),
    responses=problems(404, 413, 422),
    openapi_extra=READ,
)
async def get_covariance(request: Request, stored: PathModel, query: Annotated[CovarianceQuery, Query()]) -> Response:
    """The covariance matrix of the coefficients, from the estimator that the fit asked for."""
    return await computed(request, lambda work: glmengine.covariance_matrix(stored.model, query.terms))


@router.get("/models/{id}/summary", response_class=PlainTextResponse, responses=problems(404), openapi_extra=READ)
def get_summary(stored: PathModel) -> str:
    """The model as plain text, laid out like R's `summary`."""
    return summary(stored.model) + "".join(f"\nWarning ({note.code}): {note.message}\n" for note in stored.notes)
