"""The kind of route that every call uses: it checks access, and parses JSON from bytes."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute
from starlette.datastructures import Headers

from glmengine.errors import GlmError
from service.access import Access, require
from service.dependencies import services_of

READ: dict[str, Any] = {"x-access": "read"}
"""The `openapi_extra` of a route that a read key may call. Without it, a route needs a full key."""
PUBLIC: dict[str, Any] = {"x-access": "public"}


class Route(APIRoute):
    @property
    def access(self) -> Access:
        needed: Access = (self.openapi_extra or {}).get("x-access", "full")
        return needed

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler, needed = super().get_route_handler(), self.access
        schema: Any = self.body_field.field_info.annotation if self.body_field else None

        async def handle(request: Request) -> Response:
            require(request.scope["access"], needed)
            if schema is None:
                return await handler(request)
            if request.scope["query_string"] and not self.dependant.query_params:
                raise GlmError("invalid_request", "This call takes its options in the JSON body, not in the URL.")
            bodies = services_of(request).bodies
            try:
                body = await bodies.read(request, schema)
                return await handler(_Parsed(request, body))
            finally:
                bodies.release(request)

        return handle


class _Parsed(Request):
    """Hands FastAPI a body that is already a validated model."""

    def __init__(self, request: Request, body: object) -> None:
        super().__init__(request.scope, request.receive)
        self._body, self._json = b"{}", body
        self._headers = Headers(raw=[(b"content-type", b"application/json"), *request.headers.raw])


def api_router(tag: str, prefix: str = "/v1") -> APIRouter:
    """A router whose operation ids are the names of its functions."""
    return APIRouter(prefix=prefix, tags=[tag], route_class=Route, generate_unique_id_function=lambda route: route.name)
