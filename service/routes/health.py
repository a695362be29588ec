"""Liveness."""

from typing import Literal

from service.routing import PUBLIC, api_router
from service.schemas import Reply

router = api_router("Service", prefix="")


class Health(Reply):
    status: Literal["ok"] = "ok"


@router.get("/healthz", openapi_extra=PUBLIC)
async def health() -> Health:
    """Answers once the service can serve, and for as long as its process is alive."""
    return Health()
