"""Series and their baselines. They have no file of their own: each paired result names its own.

A series is one case's results that rest on one level. Its baseline is the build that the others take turns
with. When that is replaced, the new one's stored value becomes the level, so the series goes on.
"""

import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rlperf.history.records import Paired, now


@dataclass(frozen=True)
class Baseline:
    series: str
    build: str  # an id in a result file's `builds`
    level: float
    follows: Sequence[str] | None = None  # earlier series, whose baselines could not be used


def new_series() -> str:
    """An id that sorts by age."""
    return f"{now():011x}-{secrets.token_hex(2)}"


def ended_series(result: Paired) -> list[str]:
    """Those that this result shows to be no longer current."""
    return [*(result.follows or ()), *([result.series] if result.quarantined else ())]


def current_series(series: Iterable[str], ended: Iterable[str]) -> str | None:
    """Of one case's series, the oldest that has not ended."""
    return min(set(series).difference(ended), default=None)


def candidates(results: Sequence[Paired]) -> list[Baseline]:
    """The current baseline, and then what could replace it. `results` are one series', in commit order."""
    if not results:
        return []
    latest = max(results, key=lambda result: result.at)
    levels = {latest.build: latest.value} if latest.promoted else {latest.baseline: latest.level}
    for result in reversed(results):
        levels.setdefault(result.build, result.value)
    return [Baseline(latest.series, build, level, latest.follows) for build, level in levels.items()]
