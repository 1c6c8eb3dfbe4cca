"""What a profiled script is instrumented with: a count of env steps, and marks for the sampler.

The script must be the first to import its libraries, so this imports only the standard library. The names
`in_env` and `finish_...` are the marks: rlperf/profiling/phases.py looks for them in the stacks.
"""

import builtins
import contextlib
import functools
import inspect
import sys
import threading
import types
from collections.abc import Callable
from typing import Any

from rlperf.profiling.lazy_work import finish, finish_policy, instrument_updates, open_updates
from rlperf.targets.autoreset import Autoreset
from rlperf.targets.kinds import Kind, is_env, is_env_class, kind_of, sub_env_count

_NUMBERS = frozenset({"float", "int", "float64", "float32", "int64"})


class _State(threading.local):
    inside = False  # of an env's method; only the outermost call counts

    def __reduce__(self) -> str:
        return "_state"  # cloudpickle copies a script's classes, and what their methods name


class Count:
    def __init__(self) -> None:
        self.steps = self.resets = 0
        self.in_other_threads = self.finished_lazy_env = False
        self.vector_envs: dict[int, tuple[Autoreset, Any]] = {}  # by id, with the sub-envs that ended last

    def __reduce__(self) -> str:
        return "count"


_state, count = _State(), Count()


def _is_plain(value: Any) -> bool:
    return type(value).__module__ == "numpy" or type(value).__name__ in _NUMBERS


def _takes_self(cls: type, name: str) -> bool:
    """A static or class method, or an inner class, would get one argument too many if it were wrapped."""
    found = inspect.getattr_static(cls, name, None)
    return callable(found) and hasattr(type(found), "__get__") and not isinstance(found, staticmethod)


def _vector_steps(env: Any, result: Any, sub_envs: int) -> int:
    import numpy as np

    from rlperf.targets.results import to_numpy

    try:
        rewards = result[1]
        rows = len(rewards) if getattr(rewards, "ndim", not isinstance(rewards, int | float)) else 1
    except (TypeError, LookupError):  # a result of the script's own design
        return sub_envs
    if len(result) != 5:
        return rows
    with contextlib.suppress(TypeError, ValueError, RuntimeError, IndexError):
        done = np.logical_or(to_numpy(result[2]), to_numpy(result[3])).reshape(rows, -1).all(axis=1)
        autoreset, ended = count.vector_envs.get(id(env)) or (Autoreset(env), None)
        count.vector_envs[id(env)] = autoreset, done
        resetting = autoreset.resetting(ended, rewards, done, result[4])
        return rows - (0 if resetting is None else int(np.count_nonzero(resetting)))
    return rows


def _counting(method: Callable[..., Any], batched: bool, turn_based: bool) -> Callable[..., Any]:
    @functools.wraps(method)
    def in_env(self: Any, *args: Any, **kwargs: Any) -> Any:
        if _state.inside:
            return method(self, *args, **kwargs)
        mx = sys.modules.get("mlx.core")
        if mx:
            open_updates.clear()  # a function that steps the env is the loop, whatever its name
            if args and not _is_plain(args[0]):
                finish_policy(mx, args[0])
        _state.inside = True
        try:
            result = method(self, *args, **kwargs)
        finally:
            _state.inside = False
        if mx and type(result) is tuple and not all(map(_is_plain, result[:2])):
            count.finished_lazy_env |= finish(mx, result[:4])
        if batched:
            count.steps += _vector_steps(self, result, sub_env_count(self) or 1)
        elif not (turn_based and args and args[0] is None):
            count.steps += 1
        return result

    return in_env


def _marking(method: Callable[..., Any], is_reset: bool) -> Callable[..., Any]:
    @functools.wraps(method)
    def in_env(self: Any, *args: Any, **kwargs: Any) -> Any:
        if _state.inside:
            return method(self, *args, **kwargs)
        _state.inside = True
        try:
            result = method(self, *args, **kwargs)
        finally:
            _state.inside = False
        if is_reset:
            _after_reset(self, result)
        return result

    return in_env


def _is_instrumented(method: Any) -> bool:
    return getattr(getattr(method, "__code__", None), "co_name", "") == "in_env"


def _after_reset(env: Any, result: Any) -> None:
    """Only a class that the script itself resets gets a counted step, which keeps its inner layers fast.

    It is the class that changes and not the instance, so copies and pickles of the env stay right.
    """
    cls = type(env)
    count.resets += 1
    count.vector_envs.pop(id(env), None)
    count.in_other_threads |= threading.current_thread() is not threading.main_thread()
    if is_env(env) and not _is_instrumented(vars(cls).get("step")):
        kind = kind_of(env)
        for name in ("step", "step_wait", "step_async", "last"):
            if _takes_self(cls, name):
                method = getattr(cls, name)
                method = method.__wrapped__ if _is_instrumented(method) else method
                if name in ("step", "step_wait"):
                    setattr(cls, name, _counting(method, kind.has_sub_envs, kind is Kind.AEC))
                else:
                    setattr(cls, name, _marking(method, False))
    if (mx := sys.modules.get("mlx.core")) and count.resets & (count.resets - 1) == 0:  # ever more rarely
        instrument_updates(is_env_class)
    if mx and type(result) is tuple and result and not _is_plain(result[0]):
        finish(mx, result[0])


def install() -> None:
    """Watch each class as it is defined, since an env need not derive from any library's."""
    build = builtins.__build_class__

    def build_class(*args: Any, **kwargs: Any) -> Any:
        cls = build(*args, **kwargs)
        if isinstance(cls, type) and any("reset" in vars(base) for base in cls.__mro__) and is_env_class(cls):
            reset = getattr(cls, "reset", None)
            if (
                isinstance(reset, types.FunctionType)
                and _takes_self(cls, "reset")
                and not _is_instrumented(reset)
            ):
                cls.reset = _marking(reset, True)  # type: ignore[attr-defined]
        return cls

    builtins.__build_class__ = build_class
