"""Assembles the service from its parts."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware

from service.lifespan import running
from service.middleware import Envelope
from service.openapi import document
from service.routes import ROUTERS
from service.settings import Settings
from service.shortcuts import Shortcuts

API_VERSION = "1"


def create_app(settings: Settings) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[dict[str, object]]:
        with running(settings) as state:
            yield state

    app = FastAPI(
        title="glmengine",
        version=API_VERSION,
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        exception_handlers={HTTPException: _pass_on, RequestValidationError: _pass_on},
        telemetry={"tracing": False, "metrics": False, "logs": False},  # Its records would quote callers' data.
    )
    for router in ROUTERS:
        app.include_router(router)
    app.add_middleware(Shortcuts)
    app.add_middleware(Envelope, settings.body_idle_seconds)
    if settings.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.cors_origins,
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=["X-Request-Id", "X-Model-Id", "Retry-After"],
        )
    app.openapi = cache(lambda: document(app))  # type: ignore[method-assign]
    return app


async def _pass_on(_: Request, error: Exception) -> Response:
    """Lets FastAPI's own errors through to `Envelope`, which answers all errors alike."""
    raise error
