"""Where the time goes in a program's own code."""

import functools
import inspect
import threading
import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeVar

from .._text import seconds_text, table
from . import lazy

T = TypeVar("T")

# Per thread and per task, so that concurrent sections do not nest in each other.
_open: ContextVar[tuple[tuple["Sections", str, float], ...]] = ContextVar("sections", default=())


class Sections:
    """Adds up the time of named sections; print it for a table.

    Use `with sections("env"):` around a block, or `@sections("update")` on a function.
    A section inside another is named "outer/inner".
    """

    def __init__(self) -> None:
        self._totals: dict[tuple[str, ...], tuple[int, float]] = {}
        self._lock = threading.Lock()

    def __call__(self, name: str) -> "_Section":
        if not isinstance(name, str):
            raise TypeError('a section needs a name, as in sections("update")')
        return _Section(self, name)

    @property
    def seconds(self) -> dict[str, float]:
        return {"/".join(path): seconds for path, (_, seconds) in self._totals.items()}

    @property
    def calls(self) -> dict[str, int]:
        return {"/".join(path): calls for path, (calls, _) in self._totals.items()}

    def __str__(self) -> str:
        totals = dict(self._totals)
        whole = sum(seconds for path, (_, seconds) in totals.items() if len(path) == 1) or 1.0

        def slowest_first(path: tuple[str, ...]) -> list[tuple[float, str]]:
            return [(-totals.get(path[: n + 1], (0, 0.0))[1], name) for n, name in enumerate(path)]

        rows = []
        for path in sorted(totals, key=slowest_first):
            calls, seconds = totals[path]
            times = seconds_text(seconds), seconds_text(seconds / calls)
            rows.append(["/".join(path), f"{calls:,}", *times, f"{seconds / whole:.1%}"])
        return table(["section", "calls", "total", "per call", "share"], rows)


class _Section:
    def __init__(self, owner: Sections, name: str) -> None:
        self._owner, self._name = owner, name

    def wait(self, result: T) -> T:
        """Finish the lazy arrays in `result` now, so that their cost falls in this section."""
        lazy.finish(result)
        return result

    def __enter__(self) -> "_Section":
        _open.set((*_open.get(), (self._owner, self._name, time.perf_counter())))
        return self

    def __exit__(self, *_: object) -> None:
        end = time.perf_counter()
        stack = _open.get()
        _open.set(stack[:-1])
        path = tuple(name for owner, name, _ in stack if owner is self._owner)
        with self._owner._lock:
            calls, seconds = self._owner._totals.get(path, (0, 0.0))
            self._owner._totals[path] = calls + 1, seconds + end - stack[-1][2]

    def __call__(self, fn: Callable[..., T]) -> Callable[..., T]:
        if (
            inspect.iscoroutinefunction(fn)
            or inspect.isgeneratorfunction(fn)
            or inspect.isasyncgenfunction(fn)
        ):
            raise TypeError(f"{fn.__name__} returns before its work is done; use `with` inside it")

        @functools.wraps(fn)
        def timed(*args: Any, **kwargs: Any) -> T:
            with self:
                return self.wait(fn(*args, **kwargs))

        return timed
