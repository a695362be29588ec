"""Request bodies, read within their limits."""

import zlib
from collections.abc import AsyncIterator
from typing import TypeVar

from pydantic import BaseModel, ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request

from glmengine.errors import GlmError
from service.problems import ServiceError, invalid_request
from service.settings import MIB, Settings

Body = TypeVar("Body", bound=BaseModel)
SMALL_BYTES = 64 * 1024
PARSED_GROWTH = 12
"""Python objects take about this many times the bytes of their JSON."""


async def chunks(request: Request, limit: int, setting: str) -> AsyncIterator[bytes]:
    """The body as it arrives, refused as soon as it is known to pass `limit`."""
    size = 0
    if int(request.headers.get("content-length", 0)) > limit:
        raise _too_large(limit, setting)
    async for chunk in request.stream():
        size += len(chunk)
        if size > limit:
            raise _too_large(limit, setting)
        yield chunk


def _too_large(limit: int, setting: str) -> GlmError:
    cure = "Upload the table to /v1/datasets" if setting == "max_json_bytes" else "Send less"
    return GlmError("too_large", f"The body is over the limit of {limit:,} bytes. {cure}, or raise {setting}.")


class JsonBodies:
    """Parses JSON straight from its bytes, whatever the Content-Type says, and bounds what all calls hold at once."""

    def __init__(self, settings: Settings) -> None:
        self._limit = int(settings.max_json_bytes)
        self._room = max(self._limit, settings.work_memory_bytes // settings.workers // PARSED_GROWTH)
        self._held: dict[int, int] = {}

    async def read(self, request: Request, schema: type[Body]) -> Body:
        """The parsed body, which counts against the bound until `release`."""
        data = bytearray()
        async for chunk in chunks(request, self._limit, "max_json_bytes"):
            data += chunk
            self._hold(request, len(data))
        if data.startswith(b"\x1f\x8b"):
            data = await self._unzip(request, data)
        if len(data) <= SMALL_BYTES:
            return _parse(data, schema)
        return await run_in_threadpool(_parse, data, schema)

    def release(self, request: Request) -> None:
        self._held.pop(id(request), None)

    def _hold(self, request: Request, size: int) -> None:
        if size > SMALL_BYTES:
            self._held[id(request)] = size
            if sum(self._held.values()) > self._room:
                raise ServiceError("overloaded", "Too many large JSON bodies are in progress. Try again shortly.")

    async def _unzip(self, request: Request, packed: bytearray) -> bytearray:
        stream, data, rest = zlib.decompressobj(wbits=31), bytearray(), bytes(packed)
        try:
            while not stream.eof and (piece := await run_in_threadpool(stream.decompress, rest, 16 * MIB)):
                data += piece
                rest = stream.unconsumed_tail
                if len(data) > self._limit:
                    raise _too_large(self._limit, "max_json_bytes")
                self._hold(request, len(data))
        except zlib.error:
            pass
        if not stream.eof or stream.unused_data:
            raise GlmError("invalid_request", "The body is not one whole gzip stream. Compress it again.")
        return data


def _parse(data: bytearray, schema: type[Body]) -> Body:
    try:
        return schema.model_validate_json(data.removeprefix(b"\xef\xbb\xbf") or b"{}")
    except ValidationError as error:
        raise invalid_request(error.errors(include_url=False, include_input=False)) from None
