"""Logs as JSON lines. They hold ids, routes and timings, and never a key or a caller's text."""

import logging
import sys
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime

import msgspec

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)
_logger = logging.getLogger("glmengine")


def log(event: str, level: int = logging.INFO, error: BaseException | None = None, **fields: object) -> None:
    if _logger.isEnabledFor(level):
        # Logger.log would search the stack for a file and line, which no line of ours shows.
        failure = (type(error), error, error.__traceback__) if error else None
        _logger.handle(_logger.makeRecord(_logger.name, level, "", 0, event, (), failure, extra={"fields": fields}))


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "event": record.getMessage().strip(),
            "pid": record.process,
            "request_id": request_id.get(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info and (error := record.exc_info[1]):
            # An exception's message may quote a cell or a formula, so only its type and path are kept.
            line["exception"] = type(error).__qualname__
            line["stack"] = [f"{f.filename}:{f.lineno} {f.name}" for f in traceback.extract_tb(error.__traceback__)]
        return msgspec.json.encode(line).decode()


def configure(level: str) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    for name in (_logger.name, "uvicorn"):
        logging.getLogger(name).setLevel(level.upper())
