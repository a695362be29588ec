"""Reading callers' options into typed values."""

from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec
import numpy as np

from glmengine.errors import GlmError, quoted

T = TypeVar("T")


def read_options(kind: type[T], options: Mapping[str, Any] | None, owner: str, field: str | None = None) -> T:
    """An instance of a Struct from its fields. None stands for a field left out."""
    given = {name: value for name, value in options.items() if value is not None} if options else {}
    try:
        return msgspec.convert(msgspec.to_builtins(given, enc_hook=_plain), kind)
    except (msgspec.ValidationError, TypeError) as error:
        known = ", ".join(getattr(kind, "__struct_fields__", ())) or "none"
        detail = f"{str(error)[:200].replace('$.', '')}. The options of {owner} are: {known}."
        raise GlmError("invalid_request", detail, field=field) from None


def choose(registry: Mapping[str, T], name: str, field: str) -> T:
    if name not in registry:
        detail = f"There is no {field} {quoted(name)}. Choose from {', '.join(registry)}."
        raise GlmError("invalid_request", detail, field=field)
    return registry[name]


def _plain(value: Any) -> Any:
    if not isinstance(value, np.generic | np.ndarray):
        raise TypeError(f"An option cannot be a {type(value).__name__}; columns are given by name")
    return value.tolist()
