"""Round after round of fresh pairs of processes, on the cases that need more."""

import math
import random
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from rlperf._heartbeat import Progress, silent
from rlperf.paired import turns
from rlperf.paired.cases import Case
from rlperf.paired.errors import BenchmarkError, BenchmarkFailed, Unpairable
from rlperf.paired.estimates import Pair
from rlperf.paired.runner import CaseState, Runner, Sample, close, visit
from rlperf.paired.sides import Side
from rlperf.paired.stopping import StoppingRule
from rlperf.paired.unpaired import measure_alone

_WATCHED_PAIRS = 2  # in which a waiting side's use of the CPU is probed
_CHEAP_PAIR_SECONDS = 2


@dataclass(eq=False)
class Trial:
    """One case between two sides."""

    case: Case
    rule: StoppingRule
    wants_base_alone: bool = False
    pairs: list[Pair] = field(default_factory=list)
    calls: int = 0  # the most that one process made on the clock
    base_alone: float | None = None  # base's seconds per unit, measured alone with warm caches
    state: CaseState = field(default_factory=CaseState)
    seconds: float = 0.0  # spent on it
    first_seconds: float = 0.0  # on its first pair, which also fills the sides' empty caches
    # Why it ended without enough pairs, if it did.
    base_error: BenchmarkError | None = None
    head_error: BenchmarkError | None = None
    unpairable: str | None = None

    @property
    def has_failed(self) -> bool:
        return bool(self.base_error or self.head_error or self.unpairable)

    @property
    def is_done(self) -> bool:
        return self.has_failed or self.rule.is_done(self.pairs, self.seconds - self.first_seconds)


def gather(
    base: Side, head: Side, trials: Sequence[Trial], progress: Progress = silent, budget: float = math.inf
) -> None:
    """Add pairs until each trial is done, or `budget` seconds have gone to those that have not failed."""
    runners, waiting = [Runner(base), Runner(head)], list(trials)
    try:
        while waiting:
            for trial in random.sample(waiting, len(waiting)):
                done = f"{len(trials) - len(waiting)} of {len(trials)} cases are done"
                progress(f"{done}; measuring pair {len(trial.pairs) + 1} of {trial.case.name}")
                start = time.monotonic()
                left = budget - sum(other.seconds for other in trials if not other.has_failed)
                if left < 0:
                    return
                _add_pair(runners, trial, start + left)
                trial.seconds += time.monotonic() - start
                trial.first_seconds = trial.first_seconds or trial.seconds
                if trial.is_done:
                    waiting.remove(trial)
            close(runners)
    except turns.OutOfTime:
        pass
    finally:
        close(runners)


def _add_pair(runners: list[Runner], trial: Trial, deadline: float) -> None:
    """One more pair, or the reason that there can be none."""
    case, state = trial.case, trial.state

    def measure() -> list[Sample]:
        start = time.monotonic()
        samples = turns.measure(runners, case, state, deadline, watch=len(trial.pairs) < _WATCHED_PAIRS)
        if trial.wants_base_alone and trial.base_alone is None:
            seconds = time.monotonic() - start
            if not case.takes_turns or seconds / len(runners) / samples[0].calls > turns.ALONE.turn_seconds:
                trial.base_alone = samples[0].value  # such slow calls are as warm in turns as alone
            elif seconds < _CHEAP_PAIR_SECONDS:
                trial.base_alone = turns.measure(runners[:1], case, state)[0].value
        return samples

    try:
        old, new = visit(random.sample(runners, 2), case, state, measure)
    except Unpairable as error:
        trial.unpairable = str(error)
    except BenchmarkError as error:
        close(runners)
        trial.base_error, trial.head_error = (_error_alone(runner.side, case, error) for runner in runners)
        if not trial.has_failed:
            trial.unpairable = f"each side runs it alone, but it failed beside the other ({error})"
    else:
        trial.pairs.append((old.value, new.value))
        trial.calls = max(trial.calls, min(old.calls, new.calls))


def _error_alone(side: Side, case: Case, error: BenchmarkError) -> BenchmarkError | None:
    """What a side does by itself, after `error` in a pair. The other side may have caused a failure."""
    if side is error.side and not isinstance(error, BenchmarkFailed):
        return error
    (found,) = measure_alone(side, [case], 1)
    return found.error
