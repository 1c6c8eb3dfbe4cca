"""Two dozen benchmarks of known work: four kinds, each done a known number of times in a call."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rlperf.tracking import Benchmark

AMOUNTS = (4, 5, 6, 8, 12, 16)


def _python() -> Callable[[], object]:
    words = [f"{number:x}" for number in range(300)]
    return lambda: {word: len(word.upper()) for word in words}


def _small_arrays() -> Callable[[], object]:
    state = np.linspace(0, 1, 8)
    return lambda: [np.clip(np.sin(state) + state, 0, 1) for _ in range(4)]


def _matmul() -> Callable[[], object]:
    matrix = np.ones((64, 64))
    return lambda: [matrix @ matrix for _ in range(3)]


def _copy() -> Callable[[], object]:
    source, target = np.ones((2, 100_000))
    return lambda: np.copyto(target, source)


KINDS = {"Python": _python, "SmallArrays": _small_arrays, "Matmul": _matmul, "Copy": _copy}


def _benchmark(kind: str, amount: int) -> type:
    def workload(self: Benchmark) -> Any:
        work = KINDS[kind]()

        def repeat() -> None:
            for _ in range(amount):
                work()

        return self.call(repeat)

    return type(f"{kind}{amount}", (Benchmark,), {"version": "1", "workload": workload})


globals().update({f"{kind}{amount}": _benchmark(kind, amount) for kind in KINDS for amount in AMOUNTS})
