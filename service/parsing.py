"""JSON bytes to a validated request. Tables stay as bytes, so that no cell becomes a Python object on the way."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar, get_args

import msgspec
from msgspec import Raw
from pydantic import BaseModel, ValidationError
from pydantic_core import core_schema

from glmengine.errors import GlmError
from service.problems import invalid_request

Body = TypeVar("Body", bound=BaseModel)
MAX_OPTION_BYTES = 16 * 2**20
MAX_FAULTS = 10_000  # Listing more would take far more memory than the body did.
_FIELDS = msgspec.json.Decoder(dict[str, Raw])
_NULL = Raw(b"null")


@dataclass(frozen=True, eq=False)
class Unparsed:
    """Marks a field of type `Raw`, whose JSON is checked by its reader. `schema` is what the OpenAPI document shows."""

    schema: Mapping[str, Any]

    def __get_pydantic_core_schema__(self, *_: object) -> core_schema.CoreSchema:
        return core_schema.with_info_plain_validator_function(lambda index, info: info.context[index])

    def __get_pydantic_json_schema__(self, *_: object) -> dict[str, Any]:
        return dict(self.schema)


def parse(data: bytes | bytearray, schema: type[Body]) -> Body:
    set_aside: list[Raw] = []
    try:
        rest = msgspec.json.encode(_lift(data, schema, set_aside))
        if len(rest) > MAX_OPTION_BYTES:
            raise GlmError("too_large", f"Apart from its tables, a request may have {MAX_OPTION_BYTES:,} bytes.")
        return schema.model_validate_json(rest, context=set_aside)
    except ValidationError as error:
        if error.error_count() > MAX_FAULTS:
            detail = f"{error.error_count():,} fields or items are unknown or of the wrong type. /docs has the schema."
            raise GlmError("invalid_request", detail) from None
        raise invalid_request(error.errors(include_url=False, include_input=False)) from None
    except RecursionError:
        raise GlmError("too_large", "The body's JSON is nested far deeper than any request needs.") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        detail = (
            f"The body must be a JSON object in UTF-8, with null for NaN ({str(error)[:100]}). "
            "Files go to /v1/datasets, or to …/predict/bulk."
        )
        raise GlmError("invalid_request", detail) from None


def unparse(body: BaseModel) -> bytes:
    return msgspec.json.encode(body.model_dump(exclude_unset=True, by_alias=True))


def _lift(data: bytes | bytearray | Raw, schema: type[BaseModel], set_aside: list[Raw]) -> dict[str, Any]:
    """The object's fields, with each unparsed one replaced by its place in `set_aside`."""
    fields: dict[str, Any] = _FIELDS.decode(data)
    for name, inner in _carriers(schema).items():
        value = fields.get(name, _NULL)
        if inner is None and value != _NULL:
            fields[name] = len(set_aside)
            set_aside.append(value)
        elif inner is not None and memoryview(value)[0] == ord("{"):
            fields[name] = _lift(value, inner, set_aside)
    return fields


@cache
def _carriers(schema: type[BaseModel]) -> dict[str, type[BaseModel] | None]:
    """The fields that are unparsed (None), or that are requests holding such a field."""
    found: dict[str, type[BaseModel] | None] = {}
    for name, field in schema.model_fields.items():
        for kind in (field.annotation, *get_args(field.annotation)):
            if Raw in (kind, *get_args(kind)):
                found[name] = None
            elif isinstance(kind, type) and issubclass(kind, BaseModel) and _carriers(kind):
                found[name] = kind
    return found
