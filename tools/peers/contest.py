"""One piece of work, done by rlperf and by its peers in turns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from rlperf._text import rate_text, seconds_text
from rlperf.timing.comparison import judge
from rlperf.timing.measurement import Measurement
from rlperf.timing.sampling import BatchTimer, sample_in_turns, take_turns
from rlperf.timing.workloads import Call

Entry = tuple[Callable[[], Any], int]  # a function, and the units that one call does
Wanted = Callable[[str], bool]  # whether a row of this name was asked for

_MIN_ROUNDS = 20
_MIN_TURN_SECONDS = 0.02  # the start of a turn has cold caches, and the last contender's threads still spin


def _final(timers: list[BatchTimer], duration: float) -> None:
    """Measure these anew, in turns of one length."""
    call_seconds = [fmean(batch.seconds for batch in timer.batches) / timer.calls for timer in timers]
    for timer, seconds in zip(timers, call_seconds, strict=True):
        timer.calls, timer.batches = round(max(*call_seconds, _MIN_TURN_SECONDS) / seconds), []
    take_turns(timers, duration, _MIN_ROUNDS)


@dataclass
class Contest:
    work: str
    unit: str
    ours: Entry
    peers: Mapping[str, Entry]
    target: float | None  # how many times faster than the best peer rlperf should be
    others: dict[str, Entry] = field(default_factory=dict)  # shown, but not what the target is about
    remark: Callable[[], str] | None = None  # asked for after the timing

    def _measure(self, duration: float) -> dict[str, Measurement]:
        """A heat of all, and a final without the far slower peers, which would leave time for few rounds."""
        entries = {"rlperf": self.ours, **self.peers, **self.others}
        calls = [Call(fn, self.unit, units) for fn, units in entries.values()]
        timers = dict(zip(entries, sample_in_turns(calls, duration / 2), strict=True))
        heat = {name: timers[name].measurement().seconds for name in self.peers}
        out = {name for name, seconds in heat.items() if seconds > 3 * min(heat.values())}
        finalists = [timer for name, timer in timers.items() if name not in out]
        _final(finalists, duration)
        return {name: timer.measurement() for name, timer in timers.items()}

    def run(self, duration: float) -> list[str]:
        results = self._measure(duration)
        ours = results.pop("rlperf")
        best = min((results[name] for name in self.peers), key=lambda m: m.seconds)
        lead = judge(ours, best, 0, paired=True)
        figures = [f"{name} {self._figure(results[name])}" for name in self.peers]
        figures += [
            f"{name} {self._figure(results[name])} (rlperf: {results[name].seconds / ours.seconds:.2f}x)"
            for name in self.others
        ]
        figures += [self.remark()] if self.remark else []
        outcome = "" if self.target is None else f"{self.target:.3g}x: "
        outcome += "" if self.target is None else "met" if lead.ratio >= self.target else "**missed**"
        low, high = lead.interval
        lead_text = f"{lead.ratio:.2f}x ({low:.2f} to {high:.2f})"
        return [self.work, self._figure(ours), "; ".join(figures), lead_text, outcome]

    def _figure(self, m: Measurement) -> str:
        return seconds_text(m.seconds) if self.unit == "call" else rate_text(m.rate, self.unit)
