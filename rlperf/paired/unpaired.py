"""Cases on one side, with nothing else running: for a level, and for what is not paired."""

import itertools
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from rlperf import _conditions
from rlperf._conditions import Conditions
from rlperf._heartbeat import Progress, silent
from rlperf.paired import scripts, turns
from rlperf.paired.cases import Case
from rlperf.paired.cooling import Cooling
from rlperf.paired.errors import BenchmarkError, BenchmarkFailed, Unpairable
from rlperf.paired.estimates import MIN_PAIRS
from rlperf.paired.runner import CaseState, Runner, Sample, close, visit
from rlperf.paired.sides import Side
from rlperf.scripts.script import Run, Script

_REFERENCE_CALLS = 150
_LONGEST_VISIT = 0.3  # seconds, unless a call or an episode takes longer


@dataclass(eq=False)
class UnpairedSamples:
    """One case's samples, one from each process."""

    case: Case
    state: CaseState = field(default_factory=CaseState)
    samples: list[Sample] = field(default_factory=list)
    references: list[float] = field(default_factory=list)  # the fixed workload's seconds, beside each sample
    seconds: float = 0.0  # spent on it
    error: BenchmarkError | None = None
    first_seed: int = 0  # each sample takes the next

    @property
    def measuring(self) -> float:
        """The seconds that it was measured for."""
        return sum(sample.seconds for sample in self.samples)

    @property
    def conditions(self) -> Conditions:
        return _conditions.worst(sample.conditions for sample in self.samples)

    @property
    def next_visit_seconds(self) -> float:
        """A case that needs many visits is timed in each for as long as its start-up and set-up take."""
        count = len(self.samples)
        return min((self.seconds - self.measuring) / count, _LONGEST_VISIT) if count >= MIN_PAIRS else 0

    def add(self, runner: Runner, measure: Callable[[], Sample]) -> None:
        before, start = _conditions.current(), time.monotonic()
        try:
            sample = visit([runner], self.case, self.state, measure, self.first_seed + len(self.samples))
            self.samples.append(
                sample._replace(conditions=_conditions.worst([before, _conditions.current()]))
            )
        except Unpairable as error:
            self.error = BenchmarkFailed(runner.side, str(error))
        except BenchmarkError as error:
            self.error = error
        self.seconds += time.monotonic() - start

    def add_from_script(self, side: Side, runs: list[tuple[Run, Conditions]]) -> None:
        """`runs` are shared by the script's cases, and gain one if this case has read them all."""
        start = time.monotonic()
        try:
            scripts.first_run(side, self.case)
            self.state.takes_seed = scripts.takes_seed(side, self.case)
            if len(runs) == len(self.samples):
                before = _conditions.current()
                run = scripts.run_whole(side, self.case, seed=self.first_seed + len(runs))
                runs.append((run, _conditions.worst([before, _conditions.current()])))
            run, conditions = runs[len(self.samples)]
            value = scripts.value(side, self.case, run)
            self.samples.append(Sample(value, seconds=run.seconds, conditions=conditions))
        except BenchmarkError as error:
            self.error = error
        self.seconds += time.monotonic() - start


def run_once(side: Side, case: Case, action: Callable[[Runner], Sample] = Runner.run_once) -> UnpairedSamples:
    """One call, in a process of its own, which shows whether the case runs."""
    runner, found = Runner(side), UnpairedSamples(case, CaseState(needs_own_process=True))
    if case.quantity:
        found.add_from_script(side, [])
    else:
        found.add(runner, lambda: action(runner))
    return found


def measure_alone(
    side: Side,
    cases: Sequence[Case],
    is_enough: Callable[[UnpairedSamples], bool] = lambda _: True,
    progress: Progress = silent,
    *,
    reference: bool = False,
    first_seed: int = 0,
    cooling: Cooling | None = None,
) -> Iterator[UnpairedSamples]:
    """Round after round, so that each case's samples are spread over the whole time.

    Only one benchmark's cases share a process, in their own order, so that no other's leftovers count.
    After Ctrl-C, it still gives the cases that have a sample.
    """
    runner, waiting = Runner(side), [UnpairedSamples(case, first_seed=first_seed) for case in cases]
    runs: dict[Script, list[tuple[Run, Conditions]]] = defaultdict(list)

    def measure() -> Sample:
        (sample,) = turns.measure([runner], found.case, found.state, seconds=found.next_visit_seconds)
        if reference and (seconds := runner.call("reference_seconds", _REFERENCE_CALLS)):
            found.references.append(seconds)
        return sample

    try:
        while waiting:
            for _, members in itertools.groupby(list(waiting), lambda found: found.case.benchmark):
                for found in members:
                    if cooling:
                        cooling.wait(progress)
                    progress(f"measuring {found.case.name} alone, in process {len(found.samples) + 1}")
                    if quantity := found.case.quantity:
                        found.add_from_script(side, runs[quantity.script])
                    else:
                        found.add(runner, measure)
                    if found.error or is_enough(found):
                        waiting.remove(found)
                        yield found
                close([runner])
    except KeyboardInterrupt:
        close([runner])
        yield from (found for found in waiting if found.samples)
        raise
    finally:
        close([runner])
