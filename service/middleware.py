"""What happens around every request: its id, access, errors, log line and latency."""

import asyncio
import re
from random import getrandbits
from time import perf_counter

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from service.access import Doorkeeper, require
from service.logs import log, request_id
from service.metrics import REQUEST_SECONDS
from service.problems import ServiceError, problem_of

CALLERS_ID = re.compile(rb"[\w.-]{1,64}")
SLOWEST_BYTES_PER_SECOND = 1024


class Envelope:
    """Plain ASGI, because this runs on the path of a one-row prediction."""

    def __init__(self, app: ASGIApp, body_idle_seconds: float) -> None:
        self.app, self.body_idle_seconds = app, body_idle_seconds

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        start, status, code = perf_counter(), 0, None
        headers = dict(scope["headers"])
        identifier = headers.get(b"x-request-id", b"")
        if not CALLERS_ID.fullmatch(identifier):
            identifier = b"%016x" % getrandbits(64)
        request_id.set(identifier.decode())

        async def reply(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                added = (b"x-request-id", identifier), (b"x-content-type-options", b"nosniff")
                message["headers"] = [*message.get("headers", ()), *added]
            await send(message)

        try:
            doorkeeper: Doorkeeper = scope["state"]["doorkeeper"]
            scope["access"] = doorkeeper.admit(scope["method"], headers)
            if scope["path"].startswith("/v1/"):
                require(scope["access"], "read")  # Each route asks for more; this covers one that forgets to.
            await self.app(scope, _impatient(receive, self.body_idle_seconds), reply)
        except Exception as error:
            problem = problem_of(error)
            code = problem.code
            if not status:
                extra = {"Connection": "close"} if code == "slow_body" else getattr(error, "headers", None)
                await problem.response(extra)(scope, receive, reply)
        finally:
            # The operation's name stands for the path, which holds callers' text.
            seconds, operation = perf_counter() - start, getattr(scope.get("route"), "name", None) or "none"
            REQUEST_SECONDS.labels(operation, status).observe(seconds)
            log("request", operation=operation, status=status, code=code, ms=round(seconds * 1000, 2))


def _impatient(receive: Receive, idle_seconds: float) -> Receive:
    """Gives up on a body that stalls or only trickles. Time spent waiting is earned back by bytes."""
    patience, complete = idle_seconds, False

    async def next_message() -> Message:
        nonlocal patience, complete
        if complete:
            return await receive()
        start = perf_counter()
        try:
            async with asyncio.timeout(patience):
                message = await receive()
        except TimeoutError:
            raise ServiceError("slow_body", "The body arrived too slowly, and nothing was stored.") from None
        earned = len(message.get("body", b"")) / SLOWEST_BYTES_PER_SECOND
        patience = min(idle_seconds, patience - (perf_counter() - start) + earned)
        complete = not message.get("more_body", False)
        return message

    return next_message
