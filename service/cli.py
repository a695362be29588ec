"""The glmengine command."""

import argparse
import gc
import json
import os
import sys
from contextlib import ExitStack
from tempfile import TemporaryDirectory

import uvicorn
from fastapi import FastAPI
from pydantic import ByteSize, ValidationError
from sqlalchemy.exc import ArgumentError

from service import logs
from service.problems import ServiceError
from service.settings import Settings
from service.store.catalogue import Catalogue


def main() -> None:
    arguments = vars(_parser().parse_args())
    command = arguments.pop("command")
    # Flags become variables, which is how worker processes come by them.
    os.environ.update({f"GLMENGINE_{name.upper()}": value for name, value in arguments.items() if value is not None})
    try:
        settings = Settings()
    except ValidationError as error:
        sys.exit("\n".join(f"glmengine: {_flag(str(fault['loc'][0]))}: {fault['msg']}" for fault in error.errors()))
    if command == "serve":
        serve(settings)
    else:
        from service.app import create_app

        print(json.dumps(create_app(settings).openapi(), indent=1))


def _flag(setting: str) -> str:
    return "--" + setting.replace("_", "-")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="glmengine", description="Generalized linear models over HTTP.")
    commands = parser.add_subparsers(dest="command", required=True)
    flags = commands.add_parser(
        "serve", help="run the service", epilog="Each flag is also a variable: --data-dir is GLMENGINE_DATA_DIR."
    )
    for name, field in Settings.model_fields.items():
        shown = field.default.human_readable() if isinstance(field.default, ByteSize) else field.default
        default = "" if field.default_factory or not field.default else f" Default: {shown}."
        flags.add_argument(_flag(name), metavar=name.rpartition("_")[2].upper(), help=f"{field.description}{default}")
    commands.add_parser("openapi", help="print the OpenAPI document")
    return parser


def serve(settings: Settings) -> None:
    logs.configure(settings.log_level)
    try:
        Catalogue(settings).close()  # Migrates before any worker starts, and fails where it can be told plainly.
    except (ServiceError, OSError, ImportError, ArgumentError) as error:
        sys.exit(f"glmengine: cannot open the store in {settings.data_dir}: {error}")
    with ExitStack() as stack:
        if settings.workers > 1:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = stack.enter_context(TemporaryDirectory(prefix="glmengine-"))
        uvicorn.run(
            "service.cli:worker",
            factory=True,
            host=settings.host,
            port=settings.port,
            workers=settings.workers,
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            timeout_keep_alive=75,  # Longer than proxies keep an idle connection, so that they close it first.
            timeout_graceful_shutdown=settings.stop_seconds,
            timeout_worker_healthcheck=60,
        )


def worker() -> FastAPI:
    """The application of one server process."""
    gc.disable()  # Building the routes makes many objects and little garbage.
    from service.app import create_app  # Only now, since metrics read the environment on import.

    settings = Settings()
    logs.configure(settings.log_level)
    # While fits run, the event loop waits up to this long each time it needs the interpreter back.
    sys.setswitchinterval(0.0005)
    app = create_app(settings)
    gc.freeze()  # A full collection would otherwise stall every request while it walks the imported libraries.
    gc.enable()
    return app


if __name__ == "__main__":
    main()
