"""A user's function as a workload. Its first call shows whether it returns before its work is done."""

import functools
import inspect
import sys
import time
import types
import warnings
import weakref
from collections.abc import Callable
from itertools import islice
from typing import Any

from .._stack import first_outside_rlperf
from . import lazy
from .workloads import Batch, Call

_SEARCH_LIMIT = 10_000  # objects, around a function that may have stored an array


def _is_a(value: Any, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _fix(value: Any) -> str | None:
    """How to finish `value`, if it is work that has only been promised."""
    if inspect.isawaitable(value):
        return "await it"
    if isinstance(value, types.AsyncGeneratorType):
        return "consume it with `async for` in an `async def`"
    if isinstance(value, (types.GeneratorType, map, filter, zip)) or type(value).__module__ == "itertools":
        return "consume it, as with list(...)"
    if _is_a(value, "concurrent.futures", "Future"):
        return "return its result()"
    if _is_a(value, "multiprocessing.pool", "ApplyResult"):
        return "return its get()"
    if _is_a(value, "threading", "Thread") or _is_a(value, "multiprocessing.process", "BaseProcess"):
        return "join() it" if value.is_alive() else None
    return "wait() for it" if _is_a(value, "subprocess", "Popen") and value.returncode is None else None


def refuse_unfinished(result: Any) -> None:
    items = result.values() if type(result) is dict else result if type(result) in (tuple, list) else ()
    values = [result, *islice(items, 1000)]
    for value in values:
        if fix := _fix(value):
            for coroutine in filter(inspect.iscoroutine, values):
                coroutine.close()  # or Python would warn that it was never awaited
            raise TypeError(f"the function returns a {type(value).__name__} before its work is done; {fix}")


def _surroundings(fn: Any, depth: int = 3) -> list[Any]:
    """The objects on which `fn`, or a function that it names, could store something."""
    if isinstance(fn, functools.partial):
        return [fn.args, fn.keywords, *_surroundings(fn.func, depth)]
    if isinstance(fn, types.MethodType):
        return [fn.__self__, *_surroundings(fn.__func__, depth)]
    if not isinstance(fn, types.FunctionType):
        return [fn]
    named = [fn.__globals__[name] for name in fn.__code__.co_names if name in fn.__globals__]
    for cell in fn.__closure__ or ():
        try:
            named.append(cell.cell_contents)
        except ValueError:  # not assigned yet
            continue
    named += fn.__defaults__ or ()
    return [found for value in named for found in (_surroundings(value, depth - 1) if depth else [value])]


def _stored_arrays(fn: Any) -> list[Any]:
    found = lazy.arrays_in(_surroundings(fn), _SEARCH_LIMIT, _SEARCH_LIMIT)
    return [array for array in found if _is_a(array, "mlx.core", "array")]


class Function(Call):
    """`find_stored`: also finish MLX work that `fn` stores, where it returns none."""

    def __init__(
        self, fn: Callable[[], Any], unit: str = "call", units: int = 1, *, find_stored: bool = True
    ) -> None:
        super().__init__(fn, unit, units)
        self._find_stored = find_stored
        self._run: Callable[[int], Batch] | None = None

    def run(self, calls: int) -> Batch:
        if self._run:
            return self._run(calls)
        first = self._first_call()
        return first.plus(self.run(calls - 1)) if calls > 1 else first

    def _first_call(self) -> Batch:
        mx = sys.modules.get("mlx.core") if self._find_stored else None
        if mx and (inputs := _stored_arrays(self.fn)):
            mx.eval(inputs)
        start = time.perf_counter()
        result = self.fn()
        seconds = time.perf_counter() - start
        if inspect.isawaitable(result):
            self._open_loop(result)
            self._run = lambda calls: self._loop.run_until_complete(self._await_each(self.fn, calls))
            awaited = self._loop.run_until_complete(self._await_each(lambda: result, 1))
            return awaited._replace(seconds=seconds + awaited.seconds)
        seconds += lazy.waiting(result)
        refuse_unfinished(result)
        self._run = super().run
        stored = _stored_arrays(self.fn) if mx and next(lazy.arrays_in(result), None) is None else []
        if stored and lazy.is_pending(mx, stored):
            warnings.warn(
                "the function stores lazy MLX work and returns none; what could be found of it is finished "
                "on the clock, but return the arrays, or mx.eval them, to be sure of all",
                stacklevel=first_outside_rlperf(),
            )
            self._run = self._run_and_finish_stored
            seconds += lazy.waiting(stored)
        return Batch(seconds, self.units)

    def _run_and_finish_stored(self, calls: int) -> Batch:
        run = super().run
        seconds = sum(run(1).seconds + lazy.waiting(_stored_arrays(self.fn)) for _ in range(calls))
        return Batch(seconds, calls * self.units)

    def _open_loop(self, awaitable: Any) -> None:
        import asyncio

        try:
            asyncio.get_running_loop()
        except RuntimeError:
            self._loop = asyncio.new_event_loop()
            weakref.finalize(self, self._loop.close)
            return
        getattr(awaitable, "close", lambda: None)()
        raise TypeError(
            "a coroutine cannot be timed inside a running event loop, such as a notebook's; "
            "use `await asyncio.to_thread(rlperf.measure, fn)`"
        )

    async def _await_each(self, fn: Callable[[], Any], calls: int) -> Batch:
        searching, start = 0.0, time.perf_counter()
        for _ in range(calls):
            result = await fn()
            if type(result) not in lazy.PLAIN:
                searching += lazy.finish(result)
        seconds = time.perf_counter() - start - searching
        refuse_unfinished(result)
        return Batch(seconds, calls * self.units)
