"""Finishing a script's lazy MLX work where it was built, so that what reads it is not billed.

Like the hooks that call it, this imports only the standard library.
"""

import contextlib
import functools
import inspect
import sys
import types
from collections.abc import Callable
from typing import Any

from rlperf.profiling.phases import phase_of_name
from rlperf.profiling.stacks import is_users

# Enough for a model and its optimizer, and too little for a replay buffer.
_SEARCHED_OBJECTS, _SEARCHED_WIDTH = 200, 64
_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR

# The updates that have begun since the env's last step, and not returned. The outermost finishes for all.
open_updates: list[None] = []


def _arrays(mx: Any, values: Any) -> list[Any]:
    from rlperf.timing.lazy import arrays_in

    if type(values) is mx.array:
        return [values]
    return [
        array
        for array in arrays_in(values, _SEARCHED_OBJECTS, _SEARCHED_WIDTH)
        if isinstance(array, mx.array)
    ]


def _evaluate(mx: Any, arrays: Any) -> None:
    with contextlib.suppress(ValueError, RuntimeError):  # inside mx.compile or mx.vmap, nothing runs yet
        mx.eval(arrays)


def finish(mx: Any, values: Any) -> bool:
    """Whether there were any arrays."""
    if arrays := _arrays(mx, values):
        _evaluate(mx, arrays)
    return bool(arrays)


def finish_policy(mx: Any, action: Any) -> None:
    finish(mx, action)


def finish_update(mx: Any, arrays: Any) -> None:
    _evaluate(mx, arrays)


def _finishing(function: Any) -> Callable[..., Any]:
    """Searching is slow, so a function that finishes its own work is looked at ever more rarely."""
    calls, leaves_work = 0, False

    @functools.wraps(function, updated=())
    def lazy_update(*args: Any, **kwargs: Any) -> Any:
        nonlocal calls, leaves_work
        if open_updates:
            return function(*args, **kwargs)
        open_updates.append(None)
        try:
            result = function(*args, **kwargs)
        finally:
            open_updates.clear()
        calls += 1
        if leaves_work or calls % 100 == 0 or calls & (calls - 1) == 0:
            from rlperf.timing.lazy import is_pending

            code, scope = getattr(function, "__code__", None), getattr(function, "__globals__", {})
            stored = [scope[name] for name in code.co_names if name in scope] if code else []
            mx = sys.modules["mlx.core"]
            arrays = _arrays(mx, (result, args, stored))
            if leaves_work := leaves_work or is_pending(mx, arrays):
                finish_update(mx, arrays)
        return result

    return lazy_update


def _finishing_model(update: Any) -> Callable[..., Any]:
    @functools.wraps(update)
    def lazy_update(self: Any, model: Any, gradients: Any) -> None:
        update(self, model, gradients)
        if not open_updates:
            finish_update(sys.modules["mlx.core"], model)

    return lazy_update


def instrument_updates(is_env: Callable[[type], bool]) -> None:
    owners: list[Any] = []
    for module in list(sys.modules.values()):
        if type(module) is types.ModuleType and is_users(vars(module).get("__file__") or ""):
            own = [
                v for v in vars(module).values() if isinstance(v, type) and v.__module__ == module.__name__
            ]
            owners += [module, *(cls for cls in own if not is_env(cls))]
    optimizer = getattr(sys.modules.get("mlx.optimizers"), "Optimizer", None)
    if optimizer and optimizer.update.__code__.co_name != "lazy_update":
        optimizer.update = _finishing_model(optimizer.update)
    for owner in owners:
        for name, value in list(vars(owner).items()):
            is_function = isinstance(value, types.FunctionType)
            is_compiled = isinstance(owner, types.ModuleType) and type(value).__name__ == "gc_func"
            if is_function and (
                value.__code__.co_name == "lazy_update" or value.__code__.co_flags & _SUSPENDS
            ):
                continue  # instrumented already, or a generator or coroutine
            if (is_function or is_compiled) and phase_of_name(name, losses=False) == "update":
                setattr(owner, name, _finishing(value))
