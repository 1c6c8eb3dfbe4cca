"""A value of any shape as named arrays, and the file that holds a recording of them.

It runs in a side, which may have no NumPy, and Python 3.10.
"""

import array
import dataclasses
import json
import sys
from collections import deque
from collections.abc import Iterator, Mapping
from typing import IO, Any, NamedTuple

TEXT = "text"  # a dtype
ENDED, ERROR = "the episode's end", "the exception"  # names of fields
_MAX_DEPTH = 20  # a value may hold itself
_TYPECODES = {"bool": "B", "int64": "q", "float64": "d"}


class Field(NamedTuple):
    dtype: str  # NumPy's name for it, or TEXT; "bfloat16" is held as float32
    shape: tuple[int, ...]
    data: bytes


Fields = dict[str, Field]  # by the way to each, such as observation['position']


class Row(NamedTuple):
    """What one reset, step or call gave."""

    episode: int  # each has a seed of its own; a vector env's sub-envs play several in one of these
    step: int  # 0 for the reset
    fields: Fields
    sub_envs: int = 1
    is_last: bool = True  # of its `episode`
    covers_episode: bool = True  # by now, as many episodes have ended as there are sub-envs


def text(value: str) -> Field:
    return Field(TEXT, (), value.encode(errors="backslashreplace"))


def _numbers(dtype: str, values: list[Any], shape: tuple[int, ...]) -> Field:
    try:
        return Field(dtype, shape, array.array(_TYPECODES[dtype], values).tobytes())
    except OverflowError:
        return text(" ".join(map(hex, values)))


def _dtype_of(number: Any) -> str:
    return "bool" if isinstance(number, bool) else "int64" if isinstance(number, int) else "float64"


def _is_mlx(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("mlx.core"), "array", ()))


def _array_fields(name: str, value: Any, depth: int) -> Fields:
    import numpy as np

    dtype = getattr(value, "dtype", None)
    is_bfloat16 = getattr(dtype, "kind", "V") == "V" and "bfloat16" in str(dtype)
    if hasattr(value, "detach"):  # NumPy cannot read a tensor that is on a GPU, or has a gradient
        value = value.detach().cpu().float() if is_bfloat16 else value.detach().cpu()
    elif is_bfloat16 and _is_mlx(value):
        value = value.astype(sys.modules["mlx.core"].float32)
    value = np.asarray(value)
    kind = value.dtype.kind
    if is_bfloat16:
        return {name: Field("bfloat16", value.shape, value.astype(np.float32).tobytes())}
    if kind == "c":
        return _array_fields(name, np.stack([value.real, value.imag], -1), depth)
    if kind in "biuf":
        return {name: Field(value.dtype.str, value.shape, value.tobytes())}
    return flatten(name, value.tolist(), depth + 1) if depth < _MAX_DEPTH else {}


def _parts(value: Any) -> Iterator[tuple[str, Any]]:
    """Any other object has none: its attributes are the way that it works, and not its result."""
    if isinstance(value, Mapping):
        yield from sorted(((f"[{key!r}]", part) for key, part in value.items()), key=lambda item: item[0])
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        yield from ((f".{field.name}", getattr(value, field.name)) for field in dataclasses.fields(value))
    elif isinstance(value, tuple) and hasattr(value, "_fields"):
        yield from ((f".{key}", part) for key, part in zip(value._fields, value, strict=True))
    elif isinstance(value, (tuple, list, deque, set, frozenset)):
        ordered = sorted(value, key=repr) if isinstance(value, (set, frozenset)) else value
        yield from ((f"[{index}]", part) for index, part in enumerate(ordered))


def flatten(name: str, value: Any, depth: int = 0) -> Fields:
    """Copies, so that they stay as they are if the value is changed in place. None gives no field."""
    if isinstance(value, (bool, int, float)):
        return {name: _numbers(_dtype_of(value), [value], ())}
    if isinstance(value, str):
        return {name: text(value)}
    if isinstance(value, (bytes, bytearray)):
        return {name: Field("uint8", (len(value),), bytes(value))}
    if hasattr(type(value), "__array__") or _is_mlx(value):
        return _array_fields(name, value, depth)
    if isinstance(value, complex):
        return {name: _numbers("float64", [value.real, value.imag], (2,))}
    if isinstance(value, (memoryview, array.array)):
        value = value.tolist()
    if isinstance(value, list) and value and (kinds := set(map(type, value))) <= {bool, int, float}:
        return {name: _numbers(_dtype_of(0.0 if float in kinds else 0), value, (len(value),))}
    parts = [flatten(name + key, part, depth + 1) for key, part in _parts(value) if depth < _MAX_DEPTH]
    found = {key: field for part in parts for key, field in part.items()}
    is_regular = len({field[:2] for field in found.values()}) == 1
    if isinstance(value, list) and is_regular and list(found) == [f"{name}[{n}]" for n in range(len(value))]:
        first = found[f"{name}[0]"]
        if first.dtype != TEXT:  # so that a list of rows equals the array of them
            data = b"".join(field.data for field in found.values())
            return {name: Field(first.dtype, (len(value), *first.shape), data)}
    return found


def write(file: IO[bytes], row: Row) -> None:
    layout = [[name, field.dtype, field.shape, len(field.data)] for name, field in row.fields.items()]
    file.write(json.dumps(row._replace(fields=layout)).encode() + b"\n")  # type: ignore[arg-type]
    file.writelines(field.data for field in row.fields.values())


def read(path: str) -> Iterator[Row]:
    with open(path, "rb") as file:
        while line := file.readline():
            episode, step, layout, *rest = json.loads(line)
            fields = {
                name: Field(dtype, tuple(shape), file.read(size)) for name, dtype, shape, size in layout
            }
            yield Row(episode, step, fields, *rest)
