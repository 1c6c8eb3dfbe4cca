"""A finished case, and the results that need no baseline: failures, skips and unpaired values."""

import statistics
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rlperf._heartbeat import Progress
from rlperf.history.records import Failed, Result, Skipped, Statistics, Unpaired, now
from rlperf.paired.cases import Case
from rlperf.paired.cooling import Cooling
from rlperf.paired.errors import BenchmarkError, BenchmarkSkipped
from rlperf.paired.estimates import MIN_PAIRS
from rlperf.paired.sides import Side
from rlperf.paired.unpaired import UnpairedSamples, measure_alone

ALONE_SECONDS = 3  # of measuring, after which a case that is timed alone gets no further process
_UNPAIRED_PROCESSES = 6
_SEEDS = (
    12  # for a tracked value that takes the seed; always the same ones, so that equal code gives equal values
)
_SEED_SECONDS = 60  # after which `MIN_PAIRS` of them will do


class Finished(NamedTuple):
    case: Case
    result: Result
    seconds: float  # spent on it
    traceback: str = ""


def rounded(value: float, digits: int = 5) -> float:
    return float(f"{value:.{digits}g}")


def without_value(case: Case, error: BenchmarkError, seconds: float) -> Finished:
    result = Skipped(str(error)) if isinstance(error, BenchmarkSkipped) else Failed(str(error), now())
    return Finished(case, result, seconds, error.traceback)


def as_unpaired(found: UnpairedSamples, reason: str) -> Finished:
    """The median of the samples. asv makes their interval."""
    if found.error:
        return without_value(found.case, found.error, found.seconds)
    last, values = found.samples[-1], [sample.value for sample in found.samples]
    remarks = [found.state.remark]
    if gave_up := sum(map(found.case.has_given_up, values)):
        remarks.append(f"{gave_up} of {len(values)} runs never reached the goal, and count as the limit")
    result = Unpaired(
        statistics.median(values),
        Statistics(number=last.calls),
        values if found.case.timed or found.state.takes_seed else last.readings,
        reason,
        reference=rounded(statistics.fmean(found.references), 4) if found.references else None,
        remark="; ".join(filter(None, remarks)) or None,
        at=now(),
        seeds=len(values) if found.state.takes_seed else None,
        **found.conditions._asdict(),
    )
    return Finished(found.case, result, found.seconds)


def measure_unpaired(
    side: Side, cases: Sequence[Case], reason: str, progress: Progress, cooling: Cooling
) -> Iterator[Finished]:
    """A tracked value is taken once, as asv would, unless it takes the seed."""

    def has_its_seeds(found: UnpairedSamples) -> bool:
        wanted = MIN_PAIRS if found.measuring > _SEED_SECONDS else _SEEDS
        return not found.state.takes_seed or len(found.samples) >= wanted

    tracked = [case for case in cases if not case.timed]
    for found in measure_alone(side, tracked, has_its_seeds, progress, cooling=cooling):
        yield as_unpaired(found, "a tracked value is stored as measured")
    timed = [case for case in cases if case.timed]

    def is_enough(found: UnpairedSamples) -> bool:
        if found.state.takes_seed:
            return has_its_seeds(found)
        return len(found.samples) >= _UNPAIRED_PROCESSES or found.measuring > ALONE_SECONDS

    for found in measure_alone(side, timed, is_enough, progress, reference=True, cooling=cooling):
        yield as_unpaired(found, reason)
