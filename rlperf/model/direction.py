"""Which way a benchmark's value is better."""

import re
from collections.abc import Mapping
from typing import Any

_TIME = r"([mµμun]?s|(milli|micro|nano|m)?sec(ond)?s?|min(ute)?s?|h|hrs?|hours?|days?)"
_RATE = re.compile(
    rf"""
    (/|\bper\b)\W*((wall|cpu|clock)\W+)*{_TIME}\b  # steps/s, tokens per second
    | \b{_TIME}\W*(-1|⁻¹)                          # s^-1
    | \b([kmg]?(hz|hertz)|[kmg]?[fstqri]ps|[kmgt]?bps|k?iops|[rf]pm)\b
    | \b((?-i:FLOPS)|[kmgtp](?!(?-i:FLOPs))flops)\b  # FLOPs is a count
    """,
    re.IGNORECASE | re.VERBOSE,
)


def is_rate(unit: str) -> bool:
    words = re.sub(r"_|(?<=[a-z])(?=Per)|(?<=[pP]er)(?=[A-Z])", " ", unit)  # steps_per_s, stepsPerSec
    is_time = re.match(rf"\s*{_TIME}\s*([(\[,@]|at\b)", words, re.IGNORECASE)  # ms (at 60 fps)
    return bool(_RATE.search(words)) and not is_time


def higher_is_better(benchmark: Mapping[str, Any]) -> bool:
    """For a benchmark as benchmarks.json describes it: what it declares, or else whether it gives a rate."""
    declared = benchmark.get("higher_is_better")
    return is_rate(str(benchmark.get("unit"))) if declared is None else bool(declared)
