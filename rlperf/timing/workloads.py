"""What the sampling loop times. A workload does some calls, and says how long the work in them took."""

import time
from collections.abc import Callable
from itertools import repeat
from typing import Any

from . import lazy
from .turns import Batch


class Workload:
    unit = "call"

    def run(self, calls: int) -> Batch:
        raise NotImplementedError


class Call(Workload):
    """A function of no arguments that does `units` units of work."""

    def __init__(self, fn: Callable[[], Any], unit: str = "call", units: int = 1) -> None:
        if not callable(fn):
            raise TypeError(f"expected a function to call, got {type(fn).__name__}; pass `lambda: ...`")
        self.fn, self.unit, self.units = fn, unit, units

    def run(self, calls: int) -> Batch:
        fn, plain, finish = self.fn, lazy.PLAIN, lazy.finish
        searching = 0.0
        start = time.perf_counter()
        for _ in repeat(None, calls):
            result = fn()
            if type(result) not in plain:
                searching += finish(result)
            del result  # or two large results would be alive at once
        return Batch(time.perf_counter() - start - searching, calls * self.units)
