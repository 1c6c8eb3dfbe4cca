"""The benchmarks that the calibration pairs. Sides run this folder as they would run a user's suite."""

import itertools
import os
from collections.abc import Callable
from typing import Any

import rlperf.worker.startup  # noqa: F401  (a built side runs it too; it asks for performance cores)
from rlperf.tracking import Benchmark

_DEVICES = ["cpu", "gpu"]


class _Calibration(Benchmark):
    version = "1"

    def planted(self, work: Callable[[], Any], change: str) -> Any:
        """Where a change is planted, head does the work twice in every tenth call."""
        import mlx.core as mx

        is_planted = change == "planted" and os.environ["RLPERF_CALIBRATION_SIDE"] == "head"
        repeats = itertools.cycle([1] * 9 + [2 if is_planted else 1])

        def call() -> None:
            for _ in range(next(repeats)):
                mx.eval(work())

        return self.call(call)


class EnvStep(_Calibration):
    """a step of 256 CartPoles"""

    grid = {"device": _DEVICES, "change": ["none", "planted"]}

    def workload(self, device: str, change: str) -> Any:
        import mlx.core as mx

        from rlperf.kernels import make_vec

        envs = make_vec("CartPole-v1", 256)
        envs.reset(seed=0)
        actions = mx.arange(256) % 2
        return self.planted(lambda: envs.step(actions)[:4], change)


class Product(_Calibration):
    """a product of two 128 x 128 matrices"""

    grid = {"device": _DEVICES, "change": ["none", "planted"]}

    def workload(self, device: str, change: str) -> Any:
        import mlx.core as mx

        matrix = mx.random.normal((128, 128), key=mx.random.key(0))
        return self.planted(lambda: matrix @ matrix, change)
