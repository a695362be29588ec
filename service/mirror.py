"""Replies whose schemas are read off the library's result types, so that each result is defined once."""

import ast
import inspect
from collections.abc import Callable
from functools import cache, reduce, wraps
from itertools import pairwise
from operator import or_
from types import UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin, get_type_hints

from fastapi import APIRouter, Request, Response
from msgspec import Struct
from pydantic import BaseModel, BeforeValidator, Field, create_model

import glmengine
from glmengine.numerics import Array, Indices
from service.access import Access
from service.dependencies import services_of
from service.operations import json_response, operation
from service.schemas import Notice, Reply
from service.work import Work

F = TypeVar("F", bound=Callable[..., Struct])
_AS_LIST = BeforeValidator(lambda array: array.tolist())
_KNOWN: dict[Any, Any] = {
    glmengine.Notice: Notice,
    Array: Annotated[list[float | None], _AS_LIST],
    Indices: Annotated[list[int], _AS_LIST],
}


@cache
def reply_of(result: type[Struct]) -> type[Reply]:
    """The same name, fields and documentation."""
    body = ast.parse(inspect.getsource(result)).body[0].body  # type: ignore[attr-defined]
    notes = {
        ast.unparse(field.target): inspect.cleandoc(ast.literal_eval(after.value))
        for field, after in pairwise(body)
        if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr)
    }
    fields: dict[str, Any] = {
        name: (_mirrored(kind), Field(description=notes.get(name))) for name, kind in get_type_hints(result).items()
    }
    return create_model(result.__name__, __base__=Reply, __doc__=result.__doc__, **fields)


def _mirrored(kind: Any) -> Any:
    if kind in _KNOWN:
        return _KNOWN[kind]
    if get_origin(kind) in (list, tuple):
        return list[_mirrored(get_args(kind)[0])]  # type: ignore[misc]
    if get_origin(kind) in (Union, UnionType):
        return reduce(or_, map(_mirrored, get_args(kind)))
    return reply_of(kind) if isinstance(kind, type) and issubclass(kind, Struct) else kind


def analysis(router: APIRouter, path: str, access: Access = "full") -> Callable[[F], F]:
    """As `operation`, for a function that returns one of the library's results."""

    def declare(function: F) -> F:
        reply = reply_of(function.__annotations__["return"])

        @wraps(function)
        def answer(*arguments: Any) -> BaseModel:
            return reply.model_validate(function(*arguments))

        answer.__annotations__ = function.__annotations__ | {"return": reply}
        operation(router, path, access)(answer)
        return function

    return declare


async def computed(request: Request, task: Callable[[Work], Struct]) -> Response:
    """For a GET that does real work. Its route names `reply_of` the result as its `response_model`."""

    def answer(work: Work) -> bytes:
        result = task(work)
        return reply_of(type(result)).model_validate(result).model_dump_json().encode()

    return json_response(await services_of(request).calls.run(request, answer))
