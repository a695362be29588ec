"""Request bodies, read within their limits."""

import asyncio
import io
import zlib
from codecs import BOM_UTF8
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request

from glmengine.errors import GlmError
from service.parsing import Body, parse
from service.problems import ServiceError
from service.settings import MIB, Settings
from service.store.vault import Vault

SMALL_BYTES = 64 * 1024
SPOOL_BYTES = 8 * MIB
"""What any upload may hold in memory."""
HELD_BYTES = 64 * MIB
"""What longer uploads may hold between them."""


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


class FileBodies:
    """Holds files in memory while there is room, which spares writing them and reading them back, and else on disk."""

    def __init__(self, settings: Settings, vault: Vault) -> None:
        self._vault, self._limit = vault, int(settings.max_upload_bytes)
        self._room = min(HELD_BYTES, settings.work_memory_bytes // settings.workers // 16)

    @asynccontextmanager
    async def receive(self, request: Request) -> AsyncIterator[bytes | Path]:
        """The body, as bytes or as a file, for the length of the `with` block."""
        length = int(request.headers.get("content-length", 0))
        granted = length if SPOOL_BYTES < length <= self._room else 0
        self._room -= granted
        with self._vault.spool() as path:
            try:
                yield await self._gather(request, path, granted or SPOOL_BYTES)
            finally:
                self._room += granted
                _discard(path)

    async def _gather(self, request: Request, path: Path, most_held: int) -> bytes | Path:
        held = io.BytesIO()  # Filled while the caller is still sending, and handed over without a copy.
        spilling: asyncio.Future[None] | None = None
        spilled = 0
        try:
            async for chunk in chunks(request, self._limit, "max_upload_bytes"):
                held.write(chunk)
                if held.tell() > most_held:  # One part is written while the next arrives.
                    if spilling:
                        await spilling
                    spilling = asyncio.ensure_future(run_in_threadpool(self._append, path, spilled, held.getvalue()))
                    spilled, held = spilled + held.tell(), io.BytesIO()
        finally:
            if spilling:
                await spilling
        if not spilled:
            return held.getvalue()
        await run_in_threadpool(self._append, path, spilled, held.getvalue())
        return path

    def _append(self, path: Path, start: int, content: bytes) -> None:
        self._vault.require_room(len(content))
        with path.open("ab") as file:
            if file.tell() != start:  # Another worker took this one for dead, and swept the start away.
                raise ServiceError("unavailable", "The upload was interrupted, and nothing was stored. Try again.")
            file.write(content)


def _discard(path: Path) -> None:
    """The name goes at once. Freeing a large file's space is slow, and waits for its last descriptor to close."""
    with suppress(OSError):  # Most bodies have no file.
        file = path.open("rb")
        path.unlink(missing_ok=True)
        asyncio.get_running_loop().run_in_executor(None, file.close)


def _too_large(limit: int, setting: str) -> GlmError:
    cure = "Upload the table to /v1/datasets" if setting == "max_json_bytes" else "Send less"
    return GlmError("too_large", f"The body is over the limit of {limit:,} bytes. {cure}, or raise {setting}.")


class JsonBodies:
    """Parses JSON straight from its bytes, whatever the Content-Type says, and bounds what all calls hold at once."""

    def __init__(self, settings: Settings) -> None:
        self._limit = int(settings.max_json_bytes)
        self._room = max(self._limit, settings.work_memory_bytes // settings.workers // 4)
        self._held: dict[int, int] = {}

    async def read(self, request: Request, schema: type[Body]) -> Body:
        """The parsed body, which counts against the bound until `release`."""
        data = bytearray()
        async for chunk in chunks(request, self._limit, "max_json_bytes"):
            data += chunk
            self._hold(request, len(data))
        if data.startswith(b"\x1f\x8b"):
            data = await self._unzip(request, data)
        if data.startswith(BOM_UTF8):
            del data[: len(BOM_UTF8)]
        if len(data) <= SMALL_BYTES:
            return parse(data or b"{}", schema)
        return await run_in_threadpool(parse, data, schema)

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
