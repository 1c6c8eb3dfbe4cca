"""A step's extra data as plain JSON values. What JSON lacks is a one-key object that names its type."""

import base64
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from rlperf.arrays.conversion import as_array
from rlperf.arrays.dtypes import BY_NAME, NAMES, from_buffer

MAX_DEPTH = 32
_OBJECT_KINDS: dict[str, Any] = {"O": object, "U": str, "T": np.dtypes.StringDType()}


def pack(value: Any, depth: int = 0) -> Any:
    if depth > MAX_DEPTH:
        raise ValueError(f"extra data may nest {MAX_DEPTH} deep")
    if isinstance(value, str) or value is None or type(value) in (bool, int):
        return value
    if type(value) is float:
        return value if math.isfinite(value) else {"float": repr(value)}
    if isinstance(value, bytes):
        return {"bytes": base64.b64encode(value).decode()}
    if isinstance(value, Mapping):
        return {"dict": [[pack(key, depth + 1), pack(item, depth + 1)] for key, item in value.items()]}
    if isinstance(value, (list, tuple)):
        items = [pack(item, depth + 1) for item in value]
        return items if isinstance(value, list) else {"tuple": items}
    if type(value) is np.ndarray and value.dtype.kind in _OBJECT_KINDS:  # as in a vector env's info
        items = [pack(item, depth + 1) for item in value.reshape(-1).tolist()]
        return {"objects": [value.dtype.kind, list(value.shape), items]}
    try:
        array = as_array(value)
    except TypeError:
        raise TypeError(f"extra data cannot hold this {type(value).__name__}") from None
    content = [NAMES[array.dtype], list(array.shape), base64.b64encode(array.tobytes()).decode()]
    return {"array" if hasattr(value, "__len__") else "scalar": content}


def holds_objects(document: str) -> bool:
    """Whether the JSON of packed values has an array of objects or text. A string's quotes are escaped."""
    return '{"objects":' in document


def unpack(packed: Any) -> Any:
    if isinstance(packed, list):
        return [unpack(item) for item in packed]
    if not isinstance(packed, dict):
        return packed
    ((kind, content),) = packed.items()
    match kind:
        case "float":
            return float(content)
        case "bytes":
            return base64.b64decode(content)
        case "dict":
            return {unpack(key): unpack(item) for key, item in content}
        case "tuple":
            return tuple(map(unpack, content))
        case "array" | "scalar":
            dtype, shape, text = content
            array: np.ndarray = from_buffer(bytearray(base64.b64decode(text)), BY_NAME[dtype], shape)
            return array if kind == "array" else array[()]
        case "objects":
            code, shape, items = content
            objects = np.fromiter(map(unpack, items), object, len(items))
            return objects.astype(_OBJECT_KINDS[code]).reshape(shape)
    raise ValueError(f"unknown kind of extra data: {kind!r}")
