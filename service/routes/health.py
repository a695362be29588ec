"""What an operator watches: liveness, readiness, metrics and storage."""

from typing import Literal

from fastapi.responses import PlainTextResponse

from service import metrics
from service.dependencies import AppServices
from service.problems import ServiceError, problems
from service.routing import PUBLIC, READ, api_router
from service.schemas import Reply

router = api_router("Service", prefix="")


class Health(Reply):
    status: Literal["ok"] = "ok"


class StoredItem(Reply):
    id: str
    size: int


class Storage(Reply):
    used_bytes: int
    quota_bytes: int | None
    free_disk_bytes: int
    largest: list[StoredItem]
    """The twenty largest datasets, models and jobs."""


@router.get("/healthz", openapi_extra=PUBLIC)
async def health() -> Health:
    """Liveness: answers once the service can serve, and for as long as its process is sound."""
    return Health()


@router.get("/readyz", responses=problems(503), openapi_extra=PUBLIC)
def ready(services: AppServices) -> Health:
    """Readiness: the kernels are warm, the catalogue answers and the service is not stopping."""
    if services.stopping.is_set():
        raise ServiceError("unavailable", "The service is stopping.")
    services.store.catalogue.catch_up()
    return Health()


@router.get("/metrics", response_class=PlainTextResponse, openapi_extra=READ)
def get_metrics(services: AppServices) -> PlainTextResponse:
    """Latency, cache hits, the queue and the store, in Prometheus's text format."""
    for state, count in services.store.jobs.counts().items():
        metrics.JOBS.labels(state).set(count)
    metrics.STORED_BYTES.set(services.store.vault.used_bytes())
    return PlainTextResponse(metrics.exposition(), media_type="text/plain; version=0.0.4")


@router.get("/v1/storage", openapi_extra=READ)
def get_storage(services: AppServices) -> Storage:
    """How full the store is, and what takes the most room."""
    vault = services.store.vault
    return Storage(
        used_bytes=vault.used_bytes(),
        quota_bytes=services.settings.quota_bytes,
        free_disk_bytes=vault.free_bytes(),
        largest=[StoredItem.model_validate(row) for row in vault.largest(20)],
    )
