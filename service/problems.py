"""Every error, as an RFC 9457 reply."""

import errno
import logging
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any, Literal, get_args

from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import Response

from glmengine.errors import ErrorCode, GlmError, quoted
from service.logs import log, request_id

MEDIA_TYPE = "application/problem+json"
RETRY_SECONDS = 2

ServiceCode = Literal[
    "unauthorized",
    "forbidden",
    "method_not_allowed",
    "slow_body",
    "conflict",
    "cancelled",
    "deadline_exceeded",
    "queue_full",
    "overloaded",
    "unavailable",
    "quota_exceeded",
    "disk_full",
    "damaged_file",
    "internal_error",
]
STATUSES: dict[str, int] = dict.fromkeys(get_args(ErrorCode), 422) | {
    "unauthorized": 401,
    "forbidden": 403,
    "not_found": 404,
    "method_not_allowed": 405,
    "slow_body": 408,
    "conflict": 409,
    "cancelled": 409,
    "too_large": 413,
    "deadline_exceeded": 422,  # Not 408 or 504, which clients and proxies repeat unasked.
    "queue_full": 429,
    "damaged_file": 500,
    "internal_error": 500,
    "overloaded": 503,
    "unavailable": 503,
    "quota_exceeded": 507,
    "disk_full": 507,
}


class ServiceError(Exception):
    """A refusal that concerns the service, where a `GlmError` concerns the data or the model."""

    def __init__(self, code: ServiceCode, detail: str) -> None:
        super().__init__(detail)
        self.code, self.detail = code, detail


class Problem(BaseModel):
    """Why there is no answer (RFC 9457)."""

    title: str = Field(description="The name of the HTTP status.")
    status: int
    code: Literal[ErrorCode, ServiceCode] = Field(description="Stable: branch on this.")
    detail: str = Field(description="The cause and the cure, for a person.")
    field: str | None = Field(default=None, description="The request field at fault.")
    column: str | None = Field(default=None, description="The column at fault.")
    row: int | None = Field(default=None, description="The data row at fault, counted from 1.")
    request_id: str | None = Field(default=None, description="Finds the request in the logs.")

    def response(self, headers: Mapping[str, str] | None = None) -> Response:
        response = Response(self.model_dump_json(exclude_none=True), self.status, headers, MEDIA_TYPE)
        if self.status in (429, 503):
            response.headers["Retry-After"] = str(RETRY_SECONDS)
        if self.status == 401:
            response.headers["WWW-Authenticate"] = "Bearer"
        return response


def _phrase(status: int) -> str:
    """RFC 9110's, which Python has only from 3.13 for these two."""
    return {413: "Content Too Large", 422: "Unprocessable Content"}.get(status) or HTTPStatus(status).phrase


def problems(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """The `responses` of a route that can fail with these statuses."""
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {status: {"description": _phrase(status), "content": content} for status in statuses}


def disk_full() -> ServiceError:
    return ServiceError(
        "disk_full", "The server's disk is full, so nothing was stored. Delete datasets, models or jobs, or add space."
    )


def problem_of(error: Exception) -> Problem:
    known = _understand(error)
    status = STATUSES[known.code]
    if status >= 500 and known.code != "overloaded":
        log(known.code, logging.ERROR, error)
    place: dict[str, Any] = {name: getattr(known, name, None) for name in ("field", "column", "row")}
    title = _phrase(status)
    return Problem(
        title=title, status=status, code=known.code, detail=known.detail, request_id=request_id.get(), **place
    )


def _understand(error: Exception) -> GlmError | ServiceError:
    match error:
        case GlmError() | ServiceError():
            return error
        case RequestValidationError():
            return invalid_request([{**fault, "loc": fault["loc"][1:]} for fault in error.errors()])
        case HTTPException(status_code=404):
            return GlmError("not_found", "There is nothing at this path. /docs lists every call.")
        case HTTPException(status_code=405):
            return ServiceError("method_not_allowed", "This path does not take that method. /docs lists every call.")
        case HTTPException() if error.status_code < 500:
            return GlmError("invalid_request", error.detail)
        case ClientDisconnect():
            return ServiceError("cancelled", "The caller hung up.")
        case OSError(errno=errno.ENOSPC | errno.EDQUOT | errno.EFBIG):
            return disk_full()
        case MemoryError():
            return ServiceError("overloaded", "The server ran out of memory. Try again later, or with less data.")
    return ServiceError("internal_error", "The service failed. Its log has the details under this request_id.")


def invalid_request(faults: Sequence[Mapping[str, Any]]) -> GlmError:
    """Pydantic's findings as sentences. The input is left out: it may be huge, or not even JSON."""
    sentences = [_sentence(fault) for fault in faults[:5]]
    if len(faults) > 5:
        sentences.append(f"There are {len(faults) - 5} more faults.")
    return GlmError("invalid_request", " ".join(sentences), field=_path(faults[0])[:200] or None)


def _path(fault: Mapping[str, Any]) -> str:
    return ".".join(map(str, fault["loc"]))


def _sentence(fault: Mapping[str, Any]) -> str:
    field, message = quoted(_path(fault)), fault["msg"].removeprefix("Value error, ").rstrip(".")
    match fault["type"]:
        case "extra_forbidden":
            return f"{field} is not a field of this request: check its spelling."
        case "missing":
            return f"{field} is required."
        case "json_invalid":
            return f"The body must be JSON in UTF-8 ({message.partition(' at line')[0]})."
    return f"{field}: {message}." if fault["loc"] else f"{message}."
