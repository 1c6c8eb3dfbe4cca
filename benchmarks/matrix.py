"""Operations on n x n float32 matrices, per element of one matrix."""

from functools import partial
from typing import Any

import numpy as np

from benchmarks import DEVICES
from benchmarks.inputs import normal, on_device
from rlperf.tracking import Benchmark

GRID: dict[str, list[Any]] = {
    "operation": ["random_normal", "add", "scale", "mean", "matmul"],
    "n": [10, 100, 1000],
}


class _Matrix(Benchmark):
    work_unit = "element"
    chart = "Matrix operation"
    axis = "n"


class Mlx(_Matrix):
    """A matrix operation in MLX."""

    version = "1"
    label = "MLX"
    grid = GRID | {"device": DEVICES}

    def workload(self, operation: str, n: int, device: str) -> Any:
        import mlx.core as mx

        a, b = on_device(normal(n, n)), on_device(normal(n, n, seed=1))
        arguments = {"random_normal": (n, mx.random.key(0)), "scale": (a, 0.5), "mean": (a,)}
        kernel = self.require(f"rlperf.kernels.matrix:{operation}")
        return self.call(partial(kernel, *arguments.get(operation, (a, b))), n * n)


class Numpy(_Matrix):
    """A matrix operation in NumPy, with OpenBLAS on one thread, as it is for MLX."""

    version = "1"
    label = "NumPy"
    grid = GRID

    def workload(self, operation: str, n: int) -> Any:
        from threadpoolctl import threadpool_limits

        self.enter(threadpool_limits(1))
        a, b = normal(n, n), normal(n, n, seed=1)
        operations: dict[str, Any] = {
            "random_normal": partial(np.random.default_rng(0).standard_normal, (n, n), np.float32),
            "add": partial(np.add, a, b),
            "scale": partial(np.multiply, a, 0.5),
            "mean": a.mean,
            "matmul": partial(np.matmul, a, b),
        }
        return self.call(operations[operation], n * n)
