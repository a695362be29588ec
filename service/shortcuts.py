"""Answers from memory, given on the event loop before FastAPI's routing, which would cost more than they do."""

import asyncio
from collections.abc import Callable
from typing import Any, NamedTuple

from pydantic import BaseModel
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from glmengine.errors import GlmError
from service.access import require
from service.dependencies import Services
from service.parsing import parse
from service.routing import Route

SHORT_BYTES = 4096

Recall = Callable[..., bytes | None]
"""Takes the body, the services and the path's parameters. With None, the request goes the ordinary way."""


class Shortcut(NamedTuple):
    route: Route
    schema: type[BaseModel]
    recall: Recall


SHORTCUTS: list[Shortcut] = []


class Shortcuts:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") == "POST" and not scope["query_string"]:
            for shortcut in SHORTCUTS:
                if match := shortcut.route.path_regex.match(scope["path"]):
                    return await self._try(shortcut, match.groupdict(), scope, receive, send)
        return await self.app(scope, receive, send)

    async def _try(self, shortcut: Shortcut, path: dict[str, Any], scope: Scope, receive: Receive, send: Send) -> None:
        scope["route"] = shortcut.route
        require(scope["access"], shortcut.route.access)
        services: Services = scope["state"]["services"]
        # Unless the body is short, even asking for it would wrongly answer an `Expect: 100-continue`.
        length = int(dict(scope["headers"]).get(b"content-length", 0))
        if not 0 < length <= min(SHORT_BYTES, services.settings.max_json_bytes):
            return await self.app(scope, receive, send)
        first = await receive()
        body = _parsed(first, length, shortcut.schema)
        # Yielding on both sides lets waiting requests take each stage together, which the CPU's caches repay.
        await asyncio.sleep(0)
        reply = None if body is None else shortcut.recall(body, services, **path)
        if reply is None:
            return await self.app(scope, _replaying(first, receive), send)
        await asyncio.sleep(0)
        headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(reply))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        return await send({"type": "http.response.body", "body": reply})


def _parsed(message: Message, length: int, schema: type[BaseModel]) -> BaseModel | None:
    try:
        return parse(message["body"], schema) if len(message.get("body", b"")) == length else None
    except GlmError:
        return None


def _replaying(first: Message, receive: Receive) -> Receive:
    unread = [first]

    async def next_message() -> Message:
        return unread.pop() if unread else await receive()

    return next_message
