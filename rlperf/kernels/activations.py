"""The hidden layers' activations, with a tanh that is fast on the CPU."""

import mlx.core as mx
from numpy.polynomial import Polynomial

from rlperf.kernels.arrays import on_cpu

_TERMS = 10
SATURATION = 7.0  # beyond it, tanh is within 2e-6 of 1


def _lambert_fraction() -> tuple[list[float], list[float]]:
    """tanh(x) = x / (1 + q / (3 + q / (5 + ...))) with q = x², cut off and expanded to x P(q) / Q(q)."""
    q = Polynomial([0, 1])
    below, above = Polynomial([2 * _TERMS + 1]), Polynomial([1])
    for odd in range(2 * _TERMS - 1, 0, -2):
        below, above = odd * below + q * above, below
    return (above.coef / below.coef[0]).tolist(), (below.coef / below.coef[0]).tolist()


ABOVE, BELOW = _lambert_fraction()


def _polynomial(coefficients: list[float], q: mx.array) -> mx.array:
    # Estrin's scheme, because mx.compile fuses only shallow expressions.
    terms = list(coefficients)
    while len(terms) > 1:
        pairs = [terms[i] + terms[i + 1] * q for i in range(0, len(terms) - 1, 2)]
        terms, q = pairs + terms[2 * len(pairs) :], q * q
    return terms[0]


@mx.custom_function
def _rational_tanh(x: mx.array) -> mx.array:
    # Not mx.clip, whose test for NaN keeps the compiled loop from vectorising.
    x = mx.where(mx.abs(x) >= SATURATION, SATURATION * mx.sign(x), x)
    q = x * x
    return x * _polynomial(ABOVE, q) / _polynomial(BELOW, q)


@_rational_tanh.vjp
def _(_: mx.array, cotangent: mx.array, output: mx.array) -> mx.array:
    return cotangent * (1 - output * output)


def tanh(x: mx.array) -> mx.array:
    return _rational_tanh(x) if on_cpu() else mx.tanh(x)


def relu(x: mx.array) -> mx.array:
    # Not mx.maximum, whose gradient at zero is not the fused form's.
    return mx.where(x <= 0, 0.0, x)


BY_NAME = {"tanh": tanh, "relu": relu}
