"""Checks of the numbers that callers pass."""

import math
import numbers
from typing import Any


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def whole_number(name: str, value: Any, low: int = 1, high: int | None = None) -> int:
    """`value` as an int. A float such as 1e6 is fine where it is whole."""
    if not _is_number(value) or not math.isfinite(value) or value != int(value):
        raise ValueError(f"{name} must be a whole number, not {value!r}")
    if value < low or (high is not None and value > high):
        allowed = f"at least {low:,}" if high is None else f"between {low:,} and {high:,}"
        raise ValueError(f"{name} must be {allowed}, not {value!r}")
    return int(value)


def number_within(name: str, value: Any, low: float, high: float, *, above: bool = False) -> float:
    """`value` as a float in [low, high], or in (low, high] if `above`."""
    if (
        not (type(value) is float or _is_number(value))
        or not low <= value <= high
        or (above and value == low)
    ):
        bound = "above" if above else "at least"
        raise ValueError(f"{name} must be a number {bound} {low:g} and at most {high:g}, not {value!r}")
    return float(value)
