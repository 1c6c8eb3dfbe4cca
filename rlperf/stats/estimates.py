"""The estimator: a trimmed mean over pairs of processes. docs/statistics.md gives the model."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from rlperf.model.outcomes import Pair
from rlperf.timing.statistics import t_quantile, verdict

TRIM = 0.2  # the share of pairs that is left out at each end
MIN_PAIRS = 5  # the fewest of which one is left out at each end; fewer give no interval
MAD_TO_SD = 1.48  # for normal noise, as is the next
MEDIAN_ERROR = 1.25  # a median's standard error, over that of a mean
_ACROSS_ZERO = 1000  # the factor that stands for a loss from zero, to it or past it

Interval = tuple[float, float]


def trimmed_mean(values: Sequence[float], alpha: float, trim: float = TRIM) -> tuple[float, Interval | None]:
    """With Tukey and McLaughlin's interval, which misses the truth with the chance `alpha`."""
    if len(values) < MIN_PAIRS:
        return statistics.median(values), None
    cut = int(trim * len(values))
    kept = sorted(values)[cut : len(values) - cut]
    winsorised = [kept[0]] * cut + kept + [kept[-1]] * cut
    centre, winsorised_mean = statistics.fmean(kept), statistics.fmean(winsorised)
    squares = sum((value - winsorised_mean) ** 2 for value in winsorised)
    margin = math.sqrt(squares / (len(kept) * (len(kept) - 1))) * t_quantile(len(kept) - 1, alpha)
    return centre, (centre - margin, centre + margin)


@dataclass(frozen=True)
class Estimate:
    base: float  # the median of its values
    difference: float  # head - base
    difference_interval: Interval | None
    ratio: float | None = None  # head / base; None if any value is zero or negative
    interval: Interval | None = None
    mean_difference: float | None = None  # as `difference`, with no pair left out

    @property
    def untrimmed(self) -> "Estimate":
        """The mean of all pairs, as an estimate without any error."""
        mean = self.difference if self.mean_difference is None else self.mean_difference
        ratio = self.ratio and self.base and max(1 + mean / self.base, 1e-100)
        return Estimate(self.base, mean, (mean, mean), ratio or None, (ratio, ratio) if ratio else None)

    @property
    def head(self) -> float:
        """From base and the difference, so that the three agree. Head's own median need not."""
        return float(f"{self.base + self.difference:.10g}")

    def losses(self, higher_is_better: bool) -> tuple[float, float, float]:
        """By what share head is worse: the estimate, and the least and the most that its interval allows."""
        if self.ratio:
            ratios = [self.ratio, *(self.interval or ())]
            shares = [(1 / ratio if higher_is_better else ratio) - 1 for ratio in ratios]
        else:
            scale = (-1 if higher_is_better else 1) / max(abs(self.base), 1e-100)
            shares = [change * scale for change in (self.difference, *(self.difference_interval or ()))]
        return shares[0], min(shares), max(shares)

    def times_worse(self, higher_is_better: bool) -> list[float]:
        """As `losses`, but as factors. A value that halves is twice as bad, if it falls towards zero."""
        shares = self.losses(higher_is_better)
        if self.ratio:
            return [1 + share for share in shares]
        if self.base and (self.base > 0) == higher_is_better:
            return [1 / max(1 - share, 1 / _ACROSS_ZERO) for share in shares]
        return [1 + share if self.base else 1 if share <= 0 else _ACROSS_ZERO for share in shares]

    def verdict(self, threshold: float, higher_is_better: bool = False) -> str:
        """The verdict "slower" means worse, whichever way the value runs."""
        if self.interval:
            low, high = self.interval
            return verdict((1 / high, 1 / low) if higher_is_better else (low, high), threshold)
        if not self.difference_interval:
            return "inconclusive"
        least, most = sorted(-end if higher_is_better else end for end in self.difference_interval)
        band = threshold * abs(self.base)
        if least > band or most < -band:
            return "slower" if least > band else "faster"
        return "same" if -band <= least and most <= band else "inconclusive"


def estimate(pairs: Sequence[Pair], alpha: float, trim: float = TRIM) -> Estimate:
    """From the pairs' log ratios; or from their differences, if any value is zero or negative."""
    base = statistics.median(old for old, _ in pairs)
    if min(map(min, pairs)) <= 0:
        differences = [new - old for old, new in pairs]
        return Estimate(
            base, *trimmed_mean(differences, alpha, trim), None, None, statistics.fmean(differences)
        )
    logs = [math.log(new) - math.log(old) for old, new in pairs]
    centre, ends = trimmed_mean(logs, alpha, trim)
    ratio, interval = _exp(centre), ends and (_exp(ends[0]), _exp(ends[1]))
    span = interval and (base * (interval[0] - 1), base * (interval[1] - 1))
    return Estimate(
        base, base * (ratio - 1), span, ratio, interval, base * (_exp(statistics.fmean(logs)) - 1)
    )


def _exp(log_ratio: float) -> float:
    # A few wild pairs can give an end that would overflow. Rounding takes out the logarithm's own error.
    return float(f"{math.exp(max(-100, min(log_ratio, 100))):.12g}")
