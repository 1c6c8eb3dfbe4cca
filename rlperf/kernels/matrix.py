"""The matrix operations under a policy. Each is one MLX primitive, so compiling would gain nothing."""

import mlx.core as mx

__all__ = ["add", "matmul", "mean", "random_normal", "scale"]


@mx.compile  # the exception: bits, scaling and the inverse error function fuse
def _normal(n: int, key: mx.array) -> mx.array:
    return mx.random.normal((n, n), key=key)


def random_normal(n: int, key: mx.array) -> mx.array:
    """An n x n matrix of standard normal draws."""
    return _normal(n, key)


def add(a: mx.array, b: mx.array) -> mx.array:
    return mx.add(a, b)


def scale(a: mx.array, factor: float) -> mx.array:
    return mx.multiply(a, factor)


def mean(a: mx.array) -> mx.array:
    return mx.mean(a)


def matmul(a: mx.array, b: mx.array) -> mx.array:
    return mx.matmul(a, b)
