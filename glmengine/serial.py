"""JSON for stored values, with arrays kept to the last bit."""

import base64
from typing import Any, TypeVar

import msgspec
import numpy as np

T = TypeVar("T")
_TYPES = {"float64": "<f8", "int64": "<i8"}


def to_json(value: object) -> bytes:
    return msgspec.json.encode(value, enc_hook=_pack)


def from_json(document: bytes, kind: type[T]) -> T:
    return msgspec.json.decode(document, type=kind, dec_hook=_unpack)


def _pack(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    name = "float64" if value.dtype.kind == "f" else "int64"
    return {"type": name, "shape": value.shape, "base64": value.astype(_TYPES[name]).tobytes()}


def _unpack(kind: Any, packed: Any) -> Any:
    name = "float64" if "float64" in str(kind) else "int64"
    if not isinstance(packed, dict) or packed.keys() != {"type", "shape", "base64"} or packed["type"] != name:
        raise ValueError(f"Expected an array of {name}")
    return np.frombuffer(base64.b64decode(packed["base64"]), _TYPES[name]).reshape(packed["shape"]).astype(name)
