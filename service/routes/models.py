"""Models: fit, list, look up, delete, export and import."""

import hashlib
from typing import Annotated, Any, Literal

import msgspec
from fastapi import Query, Request, Response
from pydantic import Field

from glmengine import Coefficient, Kind, Model
from glmengine.solvers.shrinkage import Shrinkage
from service import metrics
from service.dependencies import AppServices, ModelReference, PathModel, Services
from service.fit_request import FitFields, FitRequest
from service.ingest import Note
from service.mirror import reply_of
from service.operations import json_response, operation
from service.parsing import Unparsed
from service.problems import problems
from service.routing import READ, api_router
from service.schemas import Deleted, Notice, Page, Paging, Reply, StrictRequest, Timestamp
from service.store import StoredModel
from service.work import INLINE_GROWTH, Work

router = api_router("Models")


class InputColumn(Reply):
    name: str
    type: Kind


class FittedModel(Reply):
    id: str
    """A hash of the dataset's id, the resolved request and the engine's numerical version."""
    dataset_id: str | None
    """Null for an imported model."""
    cached: bool
    """False only when this call did the fitting."""
    created_at: Timestamp
    request: FitFields
    """The request in its normal form, with defaults filled in."""
    inputs: list[InputColumn]
    """The columns that prediction needs."""
    coefficients: list[reply_of(Coefficient)]  # type: ignore[valid-type]
    n_obs: int
    """Rows of positive weight, or the sum of the frequency weights."""
    n_dropped: int
    """Rows left out for a missing value."""
    df_residual: int
    df_null: int
    deviance: float | None
    null_deviance: float | None
    dispersion: float | None
    log_likelihood: float | None
    aic: float | None
    bic: float | None
    theta: float | None
    variance_power: float | None
    event_level: Any
    """For a two-valued response: the value whose probability is modelled."""
    n_clusters: int | None
    """With clustered covariance. Tests are on one fewer degrees of freedom."""
    shrinkage: reply_of(Shrinkage) | None  # type: ignore[valid-type]
    """With a penalty."""
    iterations: int
    warnings: list[Notice]


def describe(stored: StoredModel, cached: bool) -> FittedModel:
    model = stored.model
    return FittedModel.model_validate(
        {
            "id": stored.id,
            "dataset_id": stored.dataset_id,
            "cached": cached,
            "created_at": stored.created_at,
            "request": msgspec.json.decode(msgspec.json.encode(model.spec)),
            "inputs": [{"name": name, "type": kind} for name, kind in model.inputs.items()],
            "coefficients": model.coefficients(),
            "shrinkage": model.shrinkage,
            "event_level": model.event_level,
            "warnings": [*model.warnings, *stored.notes],
            **msgspec.structs.asdict(model.statistics),
        }
    )


def _recall_fit(body: FitRequest, services: Services) -> bytes | None:
    if body.dataset_id is None or (reply := services.store.models.replies.get(_key(body))) is None:
        return None
    metrics.FIT_HITS.inc()
    return reply


def _key(body: FitRequest) -> str:
    return body.model_dump_json(exclude_unset=True)


@operation(router, "/models", shortcut=_recall_fit, errors=(507,))
def fit(body: FitRequest, work: Work) -> FittedModel:
    """Fit a model. A request that was answered before, however it was spelt, is answered from the cache.
    An inline table is stored as a dataset."""
    epoch = work.store.catalogue.epoch()
    dataset = work.dataset(body)
    reply = describe(*work.fit(dataset, body.options()))
    if body.dataset_id is not None and reply.cached and not dataset.location:  # Registered files may change.
        key, text = _key(body), reply.model_dump_json().encode()
        work.store.models.replies.put(key, text, len(key) + len(text), epoch)
    return reply


class ModelEntry(Reply):
    id: str
    dataset_id: str | None
    formula: str
    family: str
    link: str
    size: int
    """Bytes in the store."""
    created_at: Timestamp


class ModelPage(Page):
    models: list[ModelEntry]


class ModelFilter(Paging):
    dataset_id: str | None = Field(default=None, pattern=r"^\w+$")
    """Only the models of this dataset."""


@router.get("/models", openapi_extra=READ)
def list_models(query: Annotated[ModelFilter, Query()], services: AppServices) -> ModelPage:
    """List the models, newest first."""
    rows, total = services.store.models.page(query.offset, query.limit, query.dataset_id)
    return ModelPage.model_validate({"models": rows, "total": total})


@router.get("/models/{id}", responses=problems(404), openapi_extra=READ)
def get_model(stored: PathModel) -> FittedModel:
    """A model's coefficients and statistics, as the fit gave them."""
    return describe(stored, cached=True)


@router.delete("/models/{id}", responses=problems(404, 409))
def delete_model(id: ModelReference, services: AppServices) -> Deleted:
    """Delete a model, unless an alias points at it."""
    return Deleted(deleted=services.store.models.delete(id))


class ColumnWarning(StrictRequest):
    code: str
    message: str
    column: str | None = None


class ModelDocument(StrictRequest):
    """What `export_model` gives and `import_model` takes: coefficients, their covariance, levels and knots."""

    format: Literal["glmengine-model"]
    notes: list[ColumnWarning]
    model: Annotated[msgspec.Raw, Unparsed({"type": "object", "additionalProperties": True})]


@router.get("/models/{id}/export", response_model=ModelDocument, responses=problems(404))
def export_model(stored: PathModel) -> Response:
    """The model as one JSON document, which another service can import to give the same predictions.
    It needs a full key, because a separated fit's document describes the rows that were separated."""
    notes = [ColumnWarning.model_validate(note, from_attributes=True).model_dump() for note in stored.notes]
    document = {"format": "glmengine-model", "notes": notes, "model": msgspec.Raw(stored.model.to_json())}
    return json_response(msgspec.json.encode(document))


@router.post("/models/import", responses=problems(507))
async def import_model(request: Request, body: ModelDocument, services: AppServices) -> FittedModel:
    """Store an exported model. It gets an id of its own and no dataset, so it never stands in for a fit."""

    def store(work: Work) -> FittedModel:
        work.reserve(INLINE_GROWTH * len(body.model))
        model = Model.from_json(bytes(body.model), work.settings.limits)
        notes = [Note(**n.model_dump(), warn=True) for n in body.notes]
        id = "m_imported_" + hashlib.sha256(model.to_json() + msgspec.json.encode(notes)).hexdigest()[:32]
        # Described before it is stored, so that a document which cannot be is refused whole.
        reply = describe(StoredModel(id, None, 0, tuple(notes), model, 0), cached=True)
        stored = work.store.models.reuse(id) or work.store.models.add(id, None, model, notes)
        return FittedModel.model_validate({**dict(reply), "created_at": stored.created_at})

    return await services.calls.run(request, store)
