"""Cases on one side, with nothing else running: for a level, and for what is not paired."""

import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from rlperf._heartbeat import Progress, silent
from rlperf.paired import turns
from rlperf.paired.cases import Case
from rlperf.paired.errors import BenchmarkError, BenchmarkFailed, Unpairable
from rlperf.paired.runner import CaseState, Runner, Sample, close, visit
from rlperf.paired.sides import Side

_MAX_SECONDS = 3  # a case that has taken this long gets no further process


@dataclass(eq=False)
class UnpairedSamples:
    """One case's samples, one from each process."""

    case: Case
    state: CaseState = field(default_factory=CaseState)
    samples: list[Sample] = field(default_factory=list)
    references: list[float] = field(default_factory=list)  # the fixed workload's seconds, beside each sample
    seconds: float = 0.0  # spent on it
    error: BenchmarkError | None = None

    def add(self, runner: Runner, measure: Callable[[], Sample]) -> None:
        start = time.monotonic()
        try:
            self.samples.append(visit([runner], self.case, self.state, measure))
        except Unpairable as error:
            self.error = BenchmarkFailed(runner.side, str(error))
        except BenchmarkError as error:
            self.error = error
        self.seconds += time.monotonic() - start


def run_once(side: Side, case: Case, action: Callable[[Runner], Sample] = Runner.run_once) -> UnpairedSamples:
    """One call, in a process of its own, which shows whether the case runs."""
    runner, found = Runner(side), UnpairedSamples(case, CaseState(needs_own_process=True))
    found.add(runner, lambda: action(runner))
    return found


def measure_alone(
    side: Side, cases: Sequence[Case], processes: int, progress: Progress = silent, *, reference: bool = False
) -> Iterator[UnpairedSamples]:
    """Only one benchmark's cases share a process, in their own order, so that no other's leftovers count."""
    runner = Runner(side)

    def measure() -> Sample:
        (sample,) = turns.measure([runner], found.case, found.state)
        if reference and (seconds := runner.call("reference_seconds")):
            found.references.append(seconds)
        return sample

    try:
        for _, members in itertools.groupby(cases, lambda case: case.benchmark):
            group = [UnpairedSamples(case) for case in members]
            for number in range(1, processes + 1):
                for found in group:
                    if not found.error and found.seconds < _MAX_SECONDS:
                        progress(f"measuring {found.case.name} alone")
                        found.add(runner, measure)
                    if number == processes:
                        yield found
                close([runner])
    finally:
        close([runner])
