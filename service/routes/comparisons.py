"""Models beside each other, and one model under several links."""

import msgspec
from pydantic import ConfigDict, Field

import glmengine
from glmengine import Fitted, LinkComparison, Model, ModelComparison, Spec
from glmengine.analyses.link_comparison import Fits
from glmengine.analyses.model_comparison import MOST_MODELS
from service.fit_request import EXAMPLE_FIT, FitRequest, LinkName
from service.mirror import analysis
from service.routing import api_router
from service.schemas import StrictRequest, TableRequest
from service.store import StoredModel
from service.work import Work

router = api_router("Analyses")


class ModelComparisonRequest(StrictRequest):
    model_config = ConfigDict(json_schema_extra={"examples": [{"models": ["example", "rates"]}]})

    models: list[str] = Field(min_length=2, max_length=MOST_MODELS)
    """Ids or aliases. Each is tested against the one before it."""


@analysis(router, "/model-comparisons")
def compare_models(body: ModelComparisonRequest, work: Work) -> ModelComparison:
    """Compare models by AIC and BIC, and nested ones by their likelihood ratio.
    Models of different rows, responses or weights are refused as `not_comparable`."""
    models = [work.store.models.get(reference) for reference in body.models]
    owners = {work.training_dataset(stored).id: stored for stored in models}
    tables = {dataset: work.training_table(stored) for dataset, stored in owners.items()}
    fits = [Fitted(stored.id, stored.model, tables[str(stored.dataset_id)]) for stored in models]
    return glmengine.compare_models(fits, work.runtime)


class LinkFitsRequest(FitRequest):
    links: list[LinkName] | None = None
    """Default: all that suit the family; `power` and `quantile` only if `link_options` has theirs. `link` is added."""

    def fit_all(self, work: Work) -> tuple[Fits, dict[str, StoredModel]]:
        """Through the cache, so that each model is stored and can be asked more."""
        dataset, stored = work.dataset(self), {}

        def fit(spec: Spec) -> Model:
            stored[str(spec.link)], _ = work.fit(dataset, msgspec.to_builtins(spec))
            return stored[str(spec.link)].model

        return glmengine.fit_links(Spec.from_options(self.options()), self.links, fit), stored


class LinkComparisonRequest(LinkFitsRequest):
    """A fit request, with the links to fit it under."""

    model_config = ConfigDict(
        json_schema_extra={"examples": [EXAMPLE_FIT | {"predict_at": {"rows": [{"age": 30, "region": "north"}]}}]}
    )

    predict_at: TableRequest | None = None
    """Rows at which to give each link's prediction. A wide gap there makes the verdict `fragile`."""


@analysis(router, "/link-comparisons")
def compare_links(body: LinkComparisonRequest, work: Work) -> LinkComparison:
    """Fit one model under every link that suits it, rank them, and judge whether the conclusions depend on the link.
    A link that cannot be fitted is listed under `failed`."""
    fits, stored = body.fit_all(work)
    first = next(iter(stored.values()))
    rows = None if body.predict_at is None else work.new_rows(body.predict_at, first)
    ids = {link: model.id for link, model in stored.items()}
    comparison = glmengine.compare_links(fits, work.training_table(first), rows, ids, work.runtime)
    comparison.warnings.extend(glmengine.Notice(note.code, note.message) for note in first.notes)
    return comparison
