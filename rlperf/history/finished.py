"""A finished case, and the results that need no baseline: failures, skips and unpaired values."""

import contextlib
import statistics
from collections.abc import Generator, Iterator, Sequence
from typing import NamedTuple

from rlperf._heartbeat import Progress
from rlperf.history.records import Failed, Result, Skipped, Statistics, Unpaired, now
from rlperf.measuring import scheduler
from rlperf.measuring.cooling import Cooling
from rlperf.model.cases import Case
from rlperf.model.errors import BenchmarkError, BenchmarkSkipped
from rlperf.model.outcomes import Outcome, Task
from rlperf.model.sides import Side
from rlperf.outputs.verdicts import Recording
from rlperf.stats.estimates import MIN_PAIRS
from rlperf.stats.stopping import SEEDS

ALONE_SECONDS = 3  # of measuring, after which a case that is timed alone gets no further process
_UNPAIRED_PROCESSES = 6
_SEED_SECONDS = 60  # after which `MIN_PAIRS` seeds will do


class Finished(NamedTuple):
    case: Case
    result: Result
    seconds: float  # spent on it
    traceback: str = ""
    recording: Recording | None = None  # of its output


def measured_seconds(found: Outcome) -> float:
    return sum(sample.seconds for sample in found.alone)


def finals(
    sides: Sequence[Side], tasks: Sequence[Task], progress: Progress, cooling: Cooling | None = None
) -> Generator[Outcome, None, None]:
    """Each case's last outcome. After Ctrl-C, it still gives the others that have a sample."""
    waiting: dict[Case, Outcome] = {}
    done = 0
    try:
        with contextlib.closing(scheduler.run(sides, tasks)) as outcomes:
            for found in outcomes:
                waiting[found.case] = found
                if found.is_final:
                    done += 1
                    yield waiting.pop(found.case)
                    continue
                if cooling:
                    cooling.wait(progress)
                progress(f"{done} of {len(tasks)} cases are done; measuring {found.case.name}")
    except KeyboardInterrupt:
        yield from (found for found in waiting.values() if found.samples)
        raise


def rounded(value: float, digits: int = 5) -> float:
    return float(f"{value:.{digits}g}")


def without_value(case: Case, error: BenchmarkError, seconds: float) -> Finished:
    result = Skipped(str(error)) if isinstance(error, BenchmarkSkipped) else Failed(str(error), now())
    return Finished(case, result, seconds, error.traceback)


def as_unpaired(found: Outcome, reason: str) -> Finished:
    """The median of the samples. asv makes their interval."""
    if found.error:
        return without_value(found.case, found.error, found.seconds)
    last, values = found.alone[-1], [sample.value for sample in found.alone]
    references = [sample.reference for sample in found.alone if sample.reference]
    remarks = [found.traits.remark]
    if gave_up := sum(map(found.case.has_given_up, values)):
        remarks.append(f"{gave_up} of {len(values)} runs never reached the goal, and count as the limit")
    result = Unpaired(
        statistics.median(values),
        Statistics(number=last.calls),
        values if found.case.timed or found.traits.takes_seed else last.readings,
        reason,
        reference=rounded(statistics.fmean(references), 4) if references else None,
        remark="; ".join(filter(None, remarks)) or None,
        at=now(),
        seeds=len(values) if found.traits.takes_seed else None,
        **found.conditions._asdict(),
    )
    return Finished(found.case, result, found.seconds)


def measure_unpaired(
    side: Side, cases: Sequence[Case], reason: str, progress: Progress, cooling: Cooling
) -> Iterator[Finished]:
    """A tracked value is taken once, as asv would, unless it takes the seed.

    The seeds are always the same ones, so that equal code gives equal values.
    """

    def is_done(found: Outcome) -> bool:
        count, seconds = len(found.samples), measured_seconds(found)
        if found.traits.takes_seed:
            return count >= (MIN_PAIRS if seconds > _SEED_SECONDS else SEEDS)
        return not found.case.timed or count >= _UNPAIRED_PROCESSES or seconds > ALONE_SECONDS

    tasks = [Task(case, is_done, wants_reference=case.timed) for case in cases]
    for found in finals([side], tasks, progress, cooling):
        yield as_unpaired(found, reason if found.case.timed else "a tracked value is stored as measured")
