"""A value of any shape as named arrays, and the file that holds a recording of them.

It runs in a side, which may have no NumPy, and Python 3.10.
"""

import array
import dataclasses
import enum
import json
import numbers
import struct
import sys
import types
from collections import deque
from collections.abc import Iterator, Mapping, Set, ValuesView
from typing import IO, Any, NamedTuple

TEXT, OTHER = "text", "other"  # dtypes; the second is for an object that is not compared
ENDED, ERROR, INFO, MASK = "the episode's end", "the exception", "info", "action mask"  # names of fields
_MOST_PARTS, _MOST_DEPTH = 200_000, 100
_TYPECODES = {"bool": "B", "int64": "q", "float64": "d"}


class Field(NamedTuple):
    dtype: str  # NumPy's name for it, TEXT or OTHER; "bfloat16" is held as float32
    shape: tuple[int, ...]
    data: bytes


_FLAGS = Field("bool", (), b"\0"), Field("bool", (), b"\1")
Fields = dict[str, Field]  # by the way to each, such as observation['position']


class Row(NamedTuple):
    """What one reset, step or call gave."""

    episode: int  # each has a seed of its own; a vector env's sub-envs play several in one of these
    step: int  # 0 for the reset
    fields: Fields
    sub_envs: int = 1
    is_last: bool = True  # of its `episode`
    ended: int = 0  # the episodes that did
    seconds: float = 0  # that the env took
    is_cut: bool = False  # its episodes ended only since they had gone on for so long


def data_of(start: str, found: Fields) -> bytes:
    """Of all fields whose name starts so."""
    return b"".join(field.data for name, field in found.items() if name.startswith(start))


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


def _as_numpy(value: Any) -> tuple[Any, str]:
    """With the name of its dtype."""
    import numpy as np

    dtype = getattr(value, "dtype", None)
    is_bfloat16 = getattr(dtype, "kind", "V") == "V" and "bfloat16" in str(dtype)
    if hasattr(value, "detach"):  # NumPy cannot read a tensor that is on a GPU, or has a gradient
        value = value.detach().cpu().float() if is_bfloat16 else value.detach().cpu()
    elif is_bfloat16 and _is_mlx(value):
        value = value.astype(sys.modules["mlx.core"].float32)
    value = np.asarray(value, np.float32 if is_bfloat16 else None)
    value = np.stack([value.real, value.imag], -1) if value.dtype.kind == "c" else value
    return value, "bfloat16" if is_bfloat16 else value.dtype.str


def _leaf(value: Any) -> Field | None:
    if isinstance(value, (bool, int, float)):
        return _numbers(_dtype_of(value), [value], ())
    if isinstance(value, complex):
        return _numbers("float64", [value.real, value.imag], (2,))
    if isinstance(value, (str, enum.Enum, numbers.Number, range)):
        return text(str(value))
    if isinstance(value, (bytes, bytearray)):
        return Field("uint8", (len(value),), bytes(value))
    if isinstance(value, list) and (kinds := set(map(type, value))) <= {bool, int, float}:
        return _numbers(_dtype_of(0.0 if float in kinds else 0), value, (len(value),))
    return None


def _stacked(name: str, parts: Fields, count: int) -> Fields:
    """A list of arrays of one layout as one array, which is quicker to compare."""
    first, is_regular = parts.get(f"{name}[0]"), len({field[:2] for field in parts.values()}) == 1
    if (
        first
        and first.data
        and first.dtype != TEXT
        and is_regular
        and list(parts) == [f"{name}[{n}]" for n in range(count)]
    ):
        return {name: Field(first.dtype, (count, *first.shape), b"".join(one.data for one in parts.values()))}
    return parts


class _Walk:
    def __init__(self, opens_objects: bool) -> None:
        self._opens_objects, self._count = opens_objects, 0
        self._path: list[int] = []  # the containers that hold the present value

    def _parts(self, value: Any) -> list[tuple[str, Any]] | None:
        """None for an object whose attributes may be the way that it works, and not its value."""
        if isinstance(value, Mapping):
            keys = (f"[{key.item() if hasattr(key, 'item') else key!r}]" for key in value)
            return sorted(zip(keys, value.values(), strict=True), key=lambda item: item[0])
        if isinstance(value, Set):
            value = sorted(value, key=repr)
        names = getattr(value, "_fields", None) if isinstance(value, tuple) else None
        if dataclasses.is_dataclass(value):
            names = [field.name for field in dataclasses.fields(value)]
        elif isinstance(value, types.SimpleNamespace) or self._opens_objects:
            names = names or sorted(name for name in getattr(value, "__dict__", ()) if name[0] != "_")
        if names:
            return [(f".{name}", getattr(value, name, None)) for name in names]
        if isinstance(value, (tuple, list, deque, ValuesView)):
            return [(f"[{index}]", part) for index, part in enumerate(value)]
        return None

    def fields(self, name: str, value: Any) -> Fields:
        if value is None or id(value) in self._path:
            return {}
        self._count += 1
        if self._count > _MOST_PARTS or len(self._path) > _MOST_DEPTH:
            raise ValueError(f"it has over {_MOST_PARTS:,} parts, or is over {_MOST_DEPTH} levels deep")
        original = value
        if not isinstance(value, type) and (hasattr(type(value), "__array__") or _is_mlx(value)):
            value, dtype = _as_numpy(value)
            if value.dtype.kind in "biuf":
                return {name: Field(dtype, value.shape, value.tobytes())}
            value = value.tolist()
        elif isinstance(value, (memoryview, array.array)):
            value = value.tolist()
        if leaf := _leaf(value):
            return {name: leaf}
        if not (parts := self._parts(value)):
            return {name: Field(OTHER, (), b"") if parts is None else Field("int64", (0,), b"")}
        self._path.append(id(original))
        found = {key: field for step, part in parts for key, field in self.fields(name + step, part).items()}
        self._path.pop()
        return _stacked(name, found, len(parts)) if isinstance(value, list) else found


def flatten(name: str, value: Any, *, opens_objects: bool = True) -> Fields:
    """Copies, so that they stay as they are if the value is changed in place. None gives no field.

    `opens_objects`: the public attributes of any object count as its value.
    """
    kind = type(value)  # these three are most of what an env gives
    if kind is bool:
        return {name: _FLAGS[value]}
    if kind is float:
        return {name: Field("float64", (), struct.pack("d", value))}
    if kind.__module__ == "numpy" and getattr(getattr(value, "dtype", None), "kind", "O") in "biuf":
        return {name: Field(value.dtype.str, value.shape, value.tobytes())}
    return _Walk(opens_objects).fields(name, value)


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
