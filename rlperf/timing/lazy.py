"""Finishing work that MLX, JAX or PyTorch has only promised. None of them is imported here."""

import sys
import time
import types
from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np

# Results of these types are not searched, which keeps the timed loops short.
PLAIN = frozenset(
    {type(None), bool, int, float, complex, str, bytes, bytearray, np.ndarray, *np.sctypeDict.values()}
)
_OPAQUE = (type, types.ModuleType, types.FunctionType, types.MethodType, np.generic)


def library_loaded() -> bool:
    return "mlx.core" in sys.modules or "jax" in sys.modules or "torch" in sys.modules


def _children(value: Any) -> Any:
    if isinstance(value, (tuple, list, set, frozenset, deque)):
        return value
    if isinstance(value, Mapping):
        return value.values()
    if isinstance(value, np.ndarray):
        return value.flat if value.dtype == object else ()
    if isinstance(value, _OPAQUE):
        return ()
    # mx.eval skips dataclasses and other objects without a word.
    slots = [
        getattr(value, name, None)
        for kind in type(value).__mro__
        if "__slots__" in vars(kind)
        for name, member in vars(kind).items()
        if isinstance(member, types.MemberDescriptorType)
    ]
    return [*getattr(value, "__dict__", {}).values(), *slots]


def _find(result: Any) -> tuple[list[Any], list[Any]]:
    """The MLX arrays in `result`, and the JAX and PyTorch ones."""
    mlx_array = getattr(sys.modules.get("mlx.core"), "array", ())
    dispatched_types = (
        getattr(sys.modules.get("jax"), "Array", ()),
        getattr(sys.modules.get("torch"), "Tensor", ()),
    )
    deferred, dispatched = [], []
    seen: dict[int, Any] = {}
    stack = [result]
    while stack:
        value = stack.pop()
        if isinstance(value, mlx_array):
            deferred.append(value)
        elif type(value) in PLAIN and type(value) is not np.ndarray:
            continue
        elif isinstance(value, dispatched_types):
            dispatched.append(value)
        elif id(value) not in seen:
            seen[id(value)] = value
            stack.extend(_children(value))
    return deferred, dispatched


def _wait(dispatched: list[Any]) -> None:
    devices = set()
    for array in dispatched:
        if hasattr(array, "block_until_ready"):
            array.block_until_ready()
        elif array.device.type not in ("cpu", "meta"):
            devices.add(array.device)
    for device in devices:
        backend = getattr(sys.modules["torch"], device.type)
        backend.synchronize(*(() if device.type == "mps" else (device,)))


def finish(result: Any) -> float:
    """Wait for all lazy arrays inside `result`. Returns the seconds of searching, which are not work."""
    if not library_loaded():
        return 0.0
    start = time.perf_counter()
    deferred, dispatched = _find(result)
    searching = time.perf_counter() - start
    if deferred:
        sys.modules["mlx.core"].eval(deferred)
    if dispatched:
        _wait(dispatched)
        return 0.0  # these compute during the search, so that time counts
    return searching
