"""From sampled stacks to the user's hottest functions and lines, and to a file for speedscope."""

import functools
import json
import linecache
import os
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from rlperf.profiling.sampler import Frame

Stacks = dict[tuple[Frame, ...], float]

_PACKAGE = os.path.dirname(os.path.dirname(__file__))
# Homebrew's Python names its library by a link, and loads it by the real path.
_STANDARD_LIBRARY = os.path.dirname(os.path.realpath(os.__file__)) + os.sep
_SHOWN = 10


@dataclass(frozen=True)
class Spot:
    """A function or a line, with all that it calls outside the user's code."""

    function: str
    file: str
    line: int | None
    share: float
    source: str | None


def as_rows(stacks: Stacks) -> list[Any]:
    return list(stacks.items())


def from_rows(rows: Iterable[Any]) -> Stacks:
    """The inverse of `as_rows`, after a trip through JSON."""
    return {tuple(map(tuple, stack)): seconds for stack, seconds in rows}


def is_rlperfs(file: str) -> bool:
    return file.startswith(_PACKAGE + os.sep)


@functools.cache
def is_users(file: str) -> bool:
    if "site-packages" in file or "dist-packages" in file or is_rlperfs(file):
        return False
    # Cython's frames have paths that lead nowhere.
    return os.path.isfile(file) and not os.path.realpath(file).startswith(_STANDARD_LIBRARY)


def short_path(file: str) -> str:
    inside = file.rpartition("site-packages" + os.sep)[2]
    return inside.removeprefix(os.getcwd() + os.sep)


def hottest(stacks: Stacks, counts: Callable[[str], bool] = is_users) -> tuple[list[Spot], list[Spot]]:
    """Functions and lines. Each stack goes to its innermost frame in a file that `counts`."""
    total = sum(stacks.values()) or 1.0
    functions: Counter[Any] = Counter()
    lines: Counter[Any] = Counter()
    for stack, seconds in stacks.items():
        if frame := next((frame for frame in reversed(stack) if counts(frame[0])), None):
            functions[frame[0], frame[1], None] += seconds  # type: ignore[assignment]
            lines[frame] += seconds  # type: ignore[assignment]

    def spots(tally: Counter[Any]) -> list[Spot]:
        return [
            Spot(
                name, short_path(file), line, seconds / total, line and linecache.getline(file, line).strip()
            )
            for (file, name, line), seconds in tally.most_common(_SHOWN)
            if seconds / total >= 0.005
        ]

    return spots(functions), spots(lines)


def speedscope(stacks: Stacks, name: str) -> str:
    """A sampled profile in speedscope's own format."""
    indices: dict[Frame, int] = {}
    ordered = sorted(item for item in stacks.items() if item[0])
    samples = [[indices.setdefault(frame, len(indices)) for frame in stack] for stack, _ in ordered]
    weights = [seconds for _, seconds in ordered]
    frames = [{"name": f"{function}:{line}", "file": file, "line": line} for file, function, line in indices]
    profile = {"type": "sampled", "name": name, "unit": "seconds", "startValue": 0, "endValue": sum(weights)}
    return json.dumps(
        {
            "$schema": "https://www.speedscope.app/file-format-schema.json",
            "exporter": "rlperf",
            "name": name,
            "shared": {"frames": frames},
            "profiles": [profile | {"samples": samples, "weights": weights}],
        }
    )
