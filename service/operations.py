"""Declares a long call once, as both a route and a kind of job."""

from collections.abc import Callable
from inspect import Parameter, Signature, getdoc
from typing import Annotated, Any, TypeVar, cast, get_type_hints

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel

from service.access import Access
from service.dependencies import model_reference, services_of
from service.jobs import OPERATIONS, Operation
from service.problems import problems
from service.routing import Route
from service.shortcuts import SHORTCUTS, Recall, Shortcut

F = TypeVar("F", bound=Callable[..., BaseModel])


def operation(
    router: APIRouter,
    path: str,
    access: Access = "full",
    shortcut: Recall | None = None,
    errors: tuple[int, ...] = (),
    example: str = "example",
) -> Callable[[F], F]:
    """For a function of (body, work), or of (body, stored model, work) if the path has `{id}`.

    `errors` are further statuses to document, and `example` is the alias that the documented example runs on.
    """

    def declare(function: F) -> F:
        hints = get_type_hints(function)
        declared = Operation(function, hints["body"], hints["return"], takes_model="{id}" in path)
        OPERATIONS[function.__name__] = declared

        async def endpoint(request: Request, body: BaseModel, id: str | None = None) -> Response:
            return json_response(await services_of(request).calls.run(request, lambda w: declared.run(body, id, w)))

        parameters: dict[str, Any] = {"request": Request, "body": declared.request}
        if declared.takes_model:
            parameters["id"] = Annotated[str, model_reference(example)]
        endpoint.__signature__ = Signature(  # type: ignore[attr-defined]
            [Parameter(name, Parameter.KEYWORD_ONLY, annotation=kind) for name, kind in parameters.items()]
        )
        router.post(
            path,
            name=function.__name__,
            description=getdoc(function),
            response_model=declared.reply,
            responses=problems(404, *errors),
            openapi_extra={"x-access": access},
        )(endpoint)
        if shortcut:
            SHORTCUTS.append(Shortcut(cast(Route, router.routes[-1]), declared.request, shortcut))
        return function

    return declare


def json_response(content: bytes) -> Response:
    return Response(content, media_type="application/json")
