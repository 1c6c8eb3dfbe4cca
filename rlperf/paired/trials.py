"""Round after round of fresh pairs of processes, on the cases that need more."""

import dataclasses
import math
import random
import time
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field

from rlperf import _conditions
from rlperf._heartbeat import Progress, silent
from rlperf.paired import libraries, turns
from rlperf.paired.cases import Case
from rlperf.paired.errors import BenchmarkError, BenchmarkFailed, Unpairable
from rlperf.paired.estimates import TRIM, Pair
from rlperf.paired.runner import CaseState, Runner, Sample, close, visit
from rlperf.paired.scripts import ScriptPairs, first_error, takes_seed
from rlperf.paired.sides import Side
from rlperf.paired.stopping import LOOKS, StoppingRule
from rlperf.paired.unpaired import measure_alone
from rlperf.scripts.script import Script

_WATCHED_PAIRS = 2  # in which a waiting side's use of the CPU is probed
_VISITED_PAIRS = (0, 2, 4)  # after which base is also timed alone, until that has taken `_VISIT_SECONDS`
_VISIT_SECONDS = 0.2
_TURNS_WORTH_A_PAIR = 0.1  # the seconds of turns whose noise equals that between two fresh pairs
_NOISY = 1.01  # the range of the pairs' ratios from which longer pairs are of use
_PLAIN_PAIRS = 12  # later ones grow, so that the last look can use a whole budget


@dataclass(eq=False)
class Trial:
    """One case between two sides."""

    case: Case
    rule: StoppingRule
    wants_visits: bool = False
    first_seed: int = 0  # each pair takes the next
    pairs: list[Pair] = field(default_factory=list)
    calls: int = 0  # the most that one process made on the clock
    visits: list[Sample] = field(default_factory=list)  # of base, with warm caches, for its level
    state: CaseState = field(default_factory=CaseState)
    seconds: float = 0.0  # spent on it in all
    measuring: list[float] = field(default_factory=list)  # each pair's seconds of measuring
    overheads: list[float] = field(default_factory=list)  # the rest of each pair's seconds
    # Why it ended without enough pairs, if it did.
    base_error: BenchmarkError | None = None
    head_error: BenchmarkError | None = None
    unpairable: str | None = None
    is_dropped: bool = False  # the caller no longer wants it

    @property
    def has_failed(self) -> bool:
        return bool(self.base_error or self.head_error or self.unpairable or self.is_dropped)

    @property
    def is_done(self) -> bool:
        # The first pair may be the only one that plays a long episode out.
        return self.has_failed or self.rule.is_done(self.pairs, sum(self.measuring[1:]))

    def note_seeds(self) -> None:
        """Adapt the rule to a case that takes a seed.

        Its interval is wide by nature, so it gets no extra time. Its results are not trimmed, since a very
        bad one shows a seed that failed, and not a disturbed machine.
        """
        if self.state.takes_seed:
            is_result = self.case.is_printed or not self.case.timed
            self.rule = dataclasses.replace(self.rule, needs_longer=None, trim=0 if is_result else TRIM)

    @property
    def next_pair_seconds(self) -> float:
        """The least measuring for the next pair. It is longer where start-up and set-up cost much."""
        ratios = [new / old for old, new in self.pairs if old > 0]
        if len(ratios) < 2 or max(ratios) < _NOISY * min(ratios):
            return 0
        plain = 2 * turns.SHORT_TURNS.turn_seconds * turns.SHORT_TURNS.turns
        # This gives the least variance for the time spent, as in any sampling in two stages.
        best = math.sqrt(min(self.overheads[-2:]) * _TURNS_WORTH_A_PAIR)
        return min(max(best, plain * (len(ratios) / _PLAIN_PAIRS) ** 2), self.rule.seconds / LOOKS[1])


def as_they_finish(
    base: Side,
    head: Side,
    trials: Sequence[Trial],
    progress: Progress = silent,
    budget: float = math.inf,
    most_open: int | None = None,
    deadline: float = math.inf,
) -> Generator[Trial, None, None]:
    """Add pairs until each trial is done, or `budget` seconds have gone to those that have not failed.

    A round gives a pair to each of the first `most_open` that are not done. It also stops at `deadline`, on
    the monotonic clock.
    """
    shared = {}
    if base.site_packages and head.site_packages:
        shared = libraries.share(base.site_packages, head.site_packages)
    runners, waiting = [Runner(base), Runner(head)], list(trials)
    runs: dict[Script, ScriptPairs] = {}
    try:
        while chosen := waiting[:most_open]:
            random.shuffle(chosen)
            for trial in sorted(chosen, key=lambda trial: trial.case.shares_process):
                done = f"{len(trials) - len(waiting)} of {len(trials)} cases are done"
                progress(f"{done}; measuring pair {len(trial.pairs) + 1} of {trial.case.name}")
                before, start = _conditions.current(), time.monotonic()
                left = budget - sum(other.seconds for other in trials if not other.has_failed)
                left = min(left, deadline - start)
                if left < 0:
                    return
                if quantity := trial.case.quantity:
                    close(runners)
                    own = runs.setdefault(quantity.script, ScriptPairs(base, head, trial.first_seed))
                    _add_script_pair(own, trial, start + left)
                else:
                    _add_pair(runners, trial, start + left)
                libraries.require_unchanged(shared)
                trial.note_seeds()
                trial.state.conditions = _conditions.worst(
                    [trial.state.conditions, before, _conditions.current()]
                )
                trial.seconds += (seconds := time.monotonic() - start)
                trial.overheads.append(seconds - sum(trial.measuring[-1:]))
                if trial.is_done:
                    waiting.remove(trial)
                    yield trial
            close(runners)
    except turns.OutOfTime:
        pass
    finally:
        close(runners)


def gather(
    base: Side,
    head: Side,
    trials: Sequence[Trial],
    progress: Progress = silent,
    budget: float = math.inf,
    deadline: float = math.inf,
) -> None:
    for _ in as_they_finish(base, head, trials, progress, budget, deadline=deadline):
        pass


def _add_pair(runners: list[Runner], trial: Trial, deadline: float) -> None:
    """One more pair, or the reason that there can be none."""
    case, state, number = trial.case, trial.state, len(trial.pairs)

    def measure() -> list[Sample]:
        watch, seconds = number < _WATCHED_PAIRS, trial.next_pair_seconds / len(runners)
        old, new = turns.measure(runners, case, state, deadline, watch=watch, seconds=seconds)
        if trial.wants_visits:
            if old.turns or not case.takes_turns:  # such slow calls are as warm in turns as alone
                trial.visits.append(old)
            elif number in _VISITED_PAIRS and sum(one.seconds for one in trial.visits) < _VISIT_SECONDS:
                trial.visits += turns.measure(runners[:1], case, state)
        return [old, new]

    try:
        old, new = visit(random.sample(runners, 2), case, state, measure, trial.first_seed + number)
    except Unpairable as error:
        trial.unpairable = str(error)
    except BenchmarkError as error:
        close(runners)
        trial.base_error, trial.head_error = (
            _error_alone(runner.side, case, error, trial.first_seed + number) for runner in runners
        )
        if not trial.has_failed:
            trial.unpairable = f"each side runs it alone, but it failed beside the other ({error})"
    else:
        trial.pairs.append((old.value, new.value))
        trial.measuring.append(old.seconds)
        trial.calls = max(trial.calls, min(old.calls, new.calls))


def _add_script_pair(runs: ScriptPairs, trial: Trial, deadline: float) -> None:
    trial.base_error, trial.head_error = (first_error(side, trial.case) for side in runs.sides)
    if trial.has_failed:
        return
    trial.state.takes_seed = any(takes_seed(side, trial.case) for side in runs.sides)
    try:
        trial.pairs, trial.measuring, trial.state.remarks = runs.values(
            trial.case, len(trial.pairs) + 1, deadline
        )
    except TimeoutError:
        raise turns.OutOfTime from None
    except Unpairable as error:
        trial.unpairable = str(error)
    except BenchmarkError as error:
        trial.base_error, trial.head_error = (error if error.side is side else None for side in runs.sides)
    trial.visits = [Sample(old) for old, _ in trial.pairs]


def _error_alone(side: Side, case: Case, error: BenchmarkError, seed: int) -> BenchmarkError | None:
    """What a side does by itself, after `error` in a pair. The other side may have caused a failure."""
    if side is error.side and not isinstance(error, BenchmarkFailed):
        return error
    (found,) = measure_alone(side, [case], first_seed=seed)
    return found.error
