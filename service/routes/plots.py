"""Pictures, as Vega-Lite specs that a dashboard can embed."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from fastapi import Query, Request
from pydantic import ConfigDict, Field

import glmengine
from glmengine.analyses.evaluation import MOST_BINS
from glmengine.analyses.link_comparison import share_options
from glmengine.analyses.residual_shape import ResidualShape
from glmengine.render import plots
from service.dependencies import PathModel, services_of
from service.fit_request import EXAMPLE_FIT, LinkName
from service.operations import operation
from service.problems import problems
from service.routes.comparisons import LinkFitsRequest
from service.routes.diagnostics import table_to_evaluate
from service.routes.meaning import EffectCurveRequest
from service.routing import READ, api_router
from service.schemas import Reply, StrictQuery
from service.store import StoredModel
from service.work import Work

router = api_router("Analyses")


class Plot(Reply):
    spec: dict[str, Any]
    """Vega-Lite 6, with its data inside: pass it to `vegaEmbed`. Its size does not grow with the table's."""


async def _drawn(request: Request, draw: Callable[[Work], plots.Chart]) -> Plot:
    return Plot(spec=await services_of(request).calls.run(request, draw))


class LinkPlotQuery(StrictQuery):
    links: list[LinkName] = Field(default=["logit", "probit", "cauchit", "loglog", "cloglog"], max_length=20)
    """Repeat it for several."""
    exponent: float | None = None
    """For `power`."""
    distribution: str | None = None
    """For `quantile`."""
    shapes: list[float] = Field(default=[])
    """For `quantile`."""


@router.get("/plots/links", responses=problems(422), openapi_extra=READ)
def plot_links(query: Annotated[LinkPlotQuery, Query()]) -> Plot:
    """The mean against the linear predictor, under each of some links."""
    options = share_options(query.links, query.model_dump(exclude={"links"}, exclude_defaults=True))
    return Plot(spec=plots.link_plot([glmengine.make_link(name, own) for name, own in options.items()]))


@router.get("/models/{id}/plots/coefficients", responses=problems(404), openapi_extra=READ)
def plot_coefficients(stored: PathModel) -> Plot:
    """The coefficients with their intervals, as ratios under a logit or log link. At most the 60 strongest."""
    return Plot(spec=plots.coefficient_plot(stored.model))


@operation(router, "/models/{id}/plots/effect")
def plot_effect(body: EffectCurveRequest, model: StoredModel, work: Work) -> Plot:
    """One variable's effect curve, with its band."""
    curve = glmengine.effect_curve(model.model, work.training_table(model), **dict(body), runtime=work.runtime)
    return Plot(spec=plots.effect_plot(model.model, curve))


def _shape(stored: StoredModel, work: Work) -> ResidualShape:
    return glmengine.residual_shape(stored.model, work.training_table(stored), work.runtime)


@router.get("/models/{id}/plots/residuals", responses=problems(404, 422))
async def plot_residuals(request: Request, stored: PathModel) -> Plot:
    """Residuals against fitted means: about 1,000 rows with the largest residuals among them, and the trend of all."""
    return await _drawn(request, lambda work: plots.residual_plot(_shape(stored, work)))


@router.get("/models/{id}/plots/qq", responses=problems(404, 422))
async def plot_qq(request: Request, stored: PathModel) -> Plot:
    """The quantiles of all the residuals against the normal's."""
    return await _drawn(request, lambda work: plots.qq_plot(_shape(stored, work)))


class CalibrationQuery(StrictQuery):
    dataset_id: str | None = None
    """Held-out rows. Default: those of the fit."""
    bins: int = Field(default=10, ge=1, le=MOST_BINS)
    unknown_levels: Literal["error", "drop"] = "error"


@router.get("/models/{id}/plots/calibration", responses=problems(404, 422))
async def plot_calibration(request: Request, stored: PathModel, query: Annotated[CalibrationQuery, Query()]) -> Plot:
    """Actual against predicted means, in bands of equal exposure."""

    def draw(work: Work) -> plots.Chart:
        held_out = query.dataset_id
        dataset = work.training_dataset(stored) if held_out is None else work.store.datasets.get(held_out)
        table = table_to_evaluate(dataset, stored, work)
        return plots.calibration_plot(
            glmengine.evaluate(stored.model, table, (), query.bins, query.unknown_levels, work.runtime)
        )

    return await _drawn(request, draw)


class LinkComparisonPlotRequest(LinkFitsRequest):
    """A fit request, with the links to fit it under and a variable to draw."""

    model_config = ConfigDict(json_schema_extra={"examples": [EXAMPLE_FIT | {"variable": "age"}]})

    variable: str
    """The column for the horizontal axis."""
    at: dict[str, Any] | None = None
    """Values to hold other columns at."""


@operation(router, "/link-comparisons/plot")
def plot_link_comparison(body: LinkComparisonPlotRequest, work: Work) -> Plot:
    """One variable's effect curve under each link. After `compare_links`, the fits come from the cache."""
    fits, stored = body.fit_all(work)
    models, table = glmengine.best_first(fits), work.training_table(next(iter(stored.values())))
    curves = {
        link: glmengine.effect_curve(model, table, body.variable, n_points=60, at=body.at, runtime=work.runtime)
        for link, model in models.items()
    }
    return Plot(spec=plots.link_comparison_plot(next(iter(models.values())), curves))
