"""Numbers as people type them, in an argument or an environment variable."""

import contextlib
import re

from rlperf._checks import number_within


def scaled(text: str, suffixes: dict[str, float], example: str) -> float:
    match = re.fullmatch(r"(-?[\d_.]+(?:[eE][+-]?\d+)?)\s*(\D*)", text)
    if match and match[2] in suffixes:
        with contextlib.suppress(ValueError):
            return float(match[1]) * suffixes[match[2]]
    raise ValueError(f"expected a number such as {example}, not {text!r}")


def seconds(text: str) -> float:
    value = scaled(text, {"": 1, "s": 1, "ms": 1e-3, "m": 60, "min": 60, "h": 3600}, "0.5, 30s or 5m")
    return number_within("the time in seconds", value, 0, 86_400, above=True)


def share(text: str) -> float:
    value = scaled(text, {"": 1, "%": 0.01}, "5% or 0.05")
    if value >= 1 and not text.endswith("%"):
        raise ValueError(f"{text} is ambiguous: write {text}% or a fraction such as 0.05")
    if not 0 < value <= 10:
        raise ValueError(f"expected a share above 0% and at most 1,000%, not {text}")
    return value
