"""Is the new one faster?"""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .._checks import number_within
from .._text import ratio_text
from . import statistics
from .functions import Function
from .measurement import Measurement
from .sampling import sample_in_turns


@dataclass(frozen=True, repr=False)
class Comparison:
    old: Measurement
    new: Measurement
    ratio: float  # new time / old time
    interval: tuple[float, float]  # 95%
    verdict: str  # "faster", "slower", "same" or "inconclusive"

    def __repr__(self) -> str:
        ratio, low, high = map(ratio_text, (self.ratio, *self.interval))
        gain = f", or 1/{1 / self.ratio:,.0f}" if 0 < self.ratio < 0.01 else ""
        return f"{self.verdict}: new takes {ratio}x the time of old{gain} (95%: {low} to {high})"


def compare(
    old: Measurement | Callable[[], Any],
    new: Measurement | Callable[[], Any],
    duration: float = 1.0,
    *,
    threshold: float = 0.05,
) -> Comparison:
    """Compare two measurements, or time two functions in alternation, `duration` seconds each.

    Prefer functions: two measurements also differ by how the machine drifted between them.
    """
    threshold = number_within("threshold (0.05 is 5%)", threshold, 0, 1)
    if isinstance(old, Measurement) and isinstance(new, Measurement):
        _check_comparable(old, new)
        return judge(old, new, threshold, paired=False)
    if isinstance(old, Measurement) or isinstance(new, Measurement):
        raise TypeError("compare takes two measurements or two functions, not one of each")
    first, second = sample_in_turns([Function(old), Function(new)], duration)
    return judge(first.measurement(), second.measurement(), threshold, paired=True)


def _check_comparable(old: Measurement, new: Measurement) -> None:
    if old.unit != new.unit:
        raise ValueError(f"cannot compare seconds per {old.unit} with seconds per {new.unit}")
    for key in ("machine", "blas"):
        if old.context.get(key) != new.context.get(key):
            warnings.warn(f"the two measurements differ in their {key}", stacklevel=3)


def judge(old: Measurement, new: Measurement, threshold: float, *, paired: bool) -> Comparison:
    """`paired`: the samples were taken in turns, so what the two share of the noise cancels."""
    if not (old.seconds and new.seconds):
        raise ValueError("cannot compare a time of zero")
    old_blocks, new_blocks = (statistics.block_means(m.samples, m.counts) for m in (old, new))
    if paired:
        pairs = zip(old_blocks, new_blocks, strict=True)
        error = statistics.relative_error([1 + n / new.seconds - o / old.seconds for o, n in pairs])
    else:
        error = math.hypot(statistics.relative_error(old_blocks), statistics.relative_error(new_blocks))
    ratio = new.seconds / old.seconds
    degrees = min(len(old_blocks), len(new_blocks)) - 1
    interval = statistics.around(ratio, statistics.t_quantile(degrees) * error)
    return Comparison(old, new, ratio, interval, statistics.verdict(interval, threshold))
