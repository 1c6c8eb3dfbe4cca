"""The result of one case at one commit: paired, unpaired, skipped or failed.

They are named tuples, because a long history holds most of a million, and those are quick to make.
"""

import math
import time
from collections.abc import Sequence
from typing import NamedTuple, TypeGuard

from rlperf._conditions import Conditions

Params = tuple[str, ...]  # as asv spells them: the repr of each value


def now() -> int:
    """In milliseconds, as asv stores times."""
    return int(time.time() * 1000)


class Statistics(NamedTuple):
    """asv's own: the 99% interval, the range that it prints as ±, calls in a sample, and samples."""

    ci_99_a: float | None = None
    ci_99_b: float | None = None
    q_25: float | None = None
    q_75: float | None = None
    number: int | None = None
    repeat: int | None = None


class Failed(NamedTuple):
    cause: str
    at: int | None = None
    was_run: bool = True  # False if the commit could not be installed


class Skipped(NamedTuple):
    reason: str


class Unpaired(NamedTuple):
    """A value as it was measured."""

    value: float
    statistics: Statistics = Statistics()
    samples: Sequence[float] | None = None
    reason: str | None = None  # why it is not paired
    reference: float | None = None  # seconds for the fixed workload, timed beside it
    remark: str | None = None
    at: int | None = None
    seeds: int | None = None  # if it takes the seed, the number that it was measured over
    thermal: str | None = None  # this and the next two are the worst `Conditions` while it was measured
    power: str | None = None
    low_power: bool | None = None
    inputs: str | None = None  # their digest, by which the file's `inputs` has their names
    copied_from: str | None = None  # the commit at which it was measured, if the case is unaffected here
    first: Sequence[float] | None = None  # if it had moved: the value and interval of the first measurement
    failure: Failed | None = None  # of a later run


class OutputChange(NamedTuple):
    """A step-by-step comparison with another measured commit. The older of the two was base."""

    commit: str
    verdict: str | None  # None if there was nothing to compare, or the older one is unrepeatable
    note: str


class Paired(NamedTuple):
    """A time that was measured as a ratio to a baseline."""

    value: float  # level * ratio
    statistics: Statistics
    samples: Sequence[float] | None  # level * each pair's ratio
    series: str
    baseline: str  # an id in the file's `builds`
    build: str  # the id of what was measured
    level: float  # the baseline's time in this series
    ratio: float
    at: int
    ratio_low: float | None = None
    ratio_high: float | None = None
    pairs: int | None = None
    measured: float | None = None  # its own time in turns
    alone: float | None = None  # the baseline's time in that run, measured alone with warm caches
    alone_error: float | None = None  # the standard error of its logarithm
    reference: float | None = None  # the fixed workload's best time in that run, at which `alone` is given
    sensitivity: float | None = None  # `alone` goes as `reference`, to this power; None if it was not seen
    promoted: bool | None = None  # this build is the baseline from now on
    follows: Sequence[str] | None = None  # earlier series, whose baselines could not be used
    quarantined: bool | None = None  # another clone's series was stored first, so this one is hidden from asv
    remark: str | None = None
    evidence: object = None  # what an earlier release stored for --append-samples; it is kept but not used
    output: str | None = None  # its fingerprint, or "unrepeatable"
    output_changes: Sequence[OutputChange] | None = None
    thermal: str | None = None  # this and the rest are as in `Unpaired`
    power: str | None = None
    low_power: bool | None = None
    inputs: str | None = None
    copied_from: str | None = None
    first: Sequence[float] | None = None
    failure: Failed | None = None  # of a later run


Measured = Paired | Unpaired
Result = Paired | Unpaired | Skipped | Failed


def is_measured(result: Result | None) -> TypeGuard[Measured]:
    """Whether it has a value that counts."""
    return isinstance(result, Unpaired) or (isinstance(result, Paired) and not result.quarantined)


def conditions_of(result: Measured) -> Conditions:
    return Conditions(result.thermal, result.power, result.low_power)


def failure_of(result: Result | None) -> Failed | None:
    """If its latest run failed."""
    return result if isinstance(result, Failed) else getattr(result, "failure", None)


def was_tried(result: Result | None) -> bool:
    """Whether the case itself was run: it gave a value, failed, or was skipped for a reason."""
    return (
        is_measured(result) or isinstance(result, Skipped) or (isinstance(result, Failed) and result.was_run)
    )


def updated(old: Result | None, new: Result) -> Result:
    """What is stored once `new` follows `old`. Only a value replaces one; a failure is noted beside it."""
    if is_measured(old) and not is_measured(new):
        return old._replace(failure=new) if isinstance(new, Failed) else old
    return old if old and was_tried(old) and not was_tried(new) else new


def confirming(first: Result, second: Result) -> Result:
    """The second measurement gives the value, since the first was singled out for being far off."""
    if not (is_measured(first) and is_measured(second)) or getattr(first, "series", 0) != getattr(
        second, "series", 0
    ):
        return second
    low, high = (
        end if end is not None and math.isfinite(end) else first.value for end in first.statistics[:2]
    )
    return second._replace(first=(first.value, low, high))
