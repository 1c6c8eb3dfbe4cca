"""Named tensors, flat or nested, to bytes and back."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from rlperf.arrays.conversion import as_array, mlx_copy, row_major
from rlperf.serialization import envelope, formats, nesting
from rlperf.serialization.formats import DecodeError, Tensors
from rlperf.serialization.text import as_leaf, is_text

# An empty tensor, so that a nested dict whose metadata is lost or damaged cannot pass for a flat one.
_MARK = "%nested"


def encode(tensors: Mapping[str, Any], format: str = "safetensors") -> bytes:
    """A dict of NumPy or MLX arrays, of any layout, as "safetensors" or "json".

    It may also hold text, None, and further dicts, alone or in tuples and lists.
    """
    if not isinstance(tensors, (dict, Mapping)):
        raise TypeError(f"expected a dict of arrays, got {type(tensors).__name__}")
    arrays, rest = {}, {}
    for name, value in tensors.items():
        if not isinstance(name, str) or name == "__metadata__":
            raise ValueError(f"a tensor's name must be a string other than '__metadata__', not {name!r}")
        try:
            arrays[name] = row_major(as_array(value))
        except (TypeError, ValueError):
            rest[name] = value  # to be taken apart, or refused with its name
    if not rest and _MARK not in arrays:
        return formats.dump(arrays, format)
    values, leaves = arrays | rest, {_MARK: np.zeros(0, np.uint8)}
    layouts = {name: _flatten(values[name], nesting.escaped(name), leaves) for name in tensors}
    return envelope.seal("nested", 1, layouts, leaves, format)


def _holds_dict(value: Any, depth: int) -> bool:
    nesting.check_depth(depth)
    if isinstance(value, (list, tuple)):
        return any(_holds_dict(item, depth + 1) for item in value)
    return isinstance(value, Mapping)


def _flatten(value: Any, name: str, leaves: Tensors, depth: int = 1) -> Any:
    """Add `value`'s arrays to `leaves`. Its layout is None, a leaf's name, or a kind and its members."""
    nesting.check_depth(depth)
    if value is None:
        return None
    if isinstance(value, Mapping):
        names = nesting.member_names(value, name)
        return ["dict", {key: _flatten(item, names[key], leaves, depth + 1) for key, item in value.items()}]
    if isinstance(value, tuple) or _holds_dict(value, depth):
        members = [_flatten(item, f"{name}/{index}", leaves, depth + 1) for index, item in enumerate(value)]
        return ["tuple" if isinstance(value, tuple) else "list", members]
    leaves[name] = row_major(as_leaf(value, f"tensor {name!r}"))
    return name


def _rebuild(layout: Any, leaf: Callable[[str], Any]) -> Any:
    match layout:
        case None:
            return None
        case str(name):
            return leaf(name)
        case ["dict", members]:
            return {key: _rebuild(inner, leaf) for key, inner in members.items()}
        case ["tuple", members]:
            return tuple(_rebuild(inner, leaf) for inner in members)
        case ["list", members]:
            return [_rebuild(inner, leaf) for inner in members]
    raise ValueError("the nesting is damaged")


def _for_mlx(array: np.ndarray) -> Any:
    if any(size >= 2**31 for size in array.shape):
        raise DecodeError("cannot decode: an axis is too long for MLX")
    return mlx_copy(array)


def decode(data: bytes | bytearray | memoryview | str, backend: str = "numpy") -> dict[str, Any]:
    """What `encode` was given, with "numpy" or "mlx" arrays. Either format is recognised.

    A flat dict of arrays comes back sorted by name.
    """
    if backend not in ("numpy", "mlx"):
        raise ValueError(f"backend must be 'numpy' or 'mlx', not {backend!r}")
    tensors, metadata = formats.load(formats.as_bytes(data))
    if _MARK not in tensors and '"rlperf.nested"' not in metadata.get("rlperf", ""):
        return tensors if backend == "numpy" else {name: _for_mlx(array) for name, array in tensors.items()}

    def build(layouts: dict[str, Any], leaves: Tensors) -> dict[str, Any]:
        def leaf(name: str) -> Any:
            array = leaves[name]
            if is_text(array):
                return array if array.ndim else array.item()
            return array if backend == "numpy" else _for_mlx(array)

        return _rebuild(["dict", layouts], leaf)

    return envelope.unseal("nested", tensors, metadata, build)
