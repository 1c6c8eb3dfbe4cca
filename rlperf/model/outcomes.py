"""What is asked of a case, and what measuring it has given so far."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rlperf._conditions import Conditions, worst
from rlperf.model.cases import Case
from rlperf.model.changed_lines import Changed
from rlperf.model.compared import Facts
from rlperf.model.errors import BenchmarkError
from rlperf.outputs.plans import Plan
from rlperf.outputs.verdicts import Recording
from rlperf.timing.turns import Batch

Pair = tuple[float, float]  # base's value and head's


class Turn(NamedTuple):
    batch: Batch  # all of its calls
    wall: float  # it includes what is off the clock
    cpu: float  # of all the process's threads
    reference: float  # the fixed workload's seconds just before and after; 0 if it was not timed


class Sample(NamedTuple):
    """What one process measured."""

    value: float  # seconds per unit of work, or a tracked value
    calls: int = 1
    readings: Sequence[float] = ()  # if a tracked benchmark returns several, of which `value` is the median
    turns: Sequence[Turn] = ()  # if they had warm caches and covered whole episodes, as a level needs
    seconds: float = 0  # that the measuring took, without the set-up and the warm-up
    reference: float = 0  # the fixed workload's seconds just after it, if that was asked for
    conditions: Conditions = Conditions()
    facts: Facts | None = None  # of an env that `rlperf compare` names


class Episode(NamedTuple):
    """What one pair's whole episode showed. Where the two sides differ, it is the worse one's."""

    gap: float  # the log of the sides' ratio over the whole, less that of its first turns
    drift: float  # the same, for a side's own time
    resets: float  # the share of the time that the ends of episodes added
    spikes: float  # the share of the time that any slow turns added


class Traits(NamedTuple):
    """What a case's processes have shown about it."""

    takes_seed: bool = False
    needs_own_process: bool = False
    fell_back: frozenset[int] = frozenset()  # the sides, by position, that run the newer benchmark
    cold_calls: int | None = None  # of a slow case: how many it takes to warm up, if that is under two
    has_busy_threads: bool = False  # that go on for a while after each call
    episodes: tuple[Episode, ...] = ()  # the whole ones that pairs have played
    endless_after: int | None = None  # the steps within which it ended no episode
    remarks: tuple[str, ...] = ()  # any others
    doubt: str = ""  # why head may not be doing the work at all

    @property
    def remark(self) -> str:
        remarks = list(self.remarks)
        if self.endless_after:
            remarks.append(f"no episode ended within {self.endless_after:,} steps, so resets are not counted")
        if self.has_busy_threads:
            remarks.append("its threads stay busy after a call, so it took long turns")
        return "; ".join(remarks)


@dataclass(frozen=True)
class Outcome:
    case: Case
    first_seed: int = 0  # each row of samples takes the next
    samples: tuple[tuple[Sample, ...], ...] = ()  # a row has one from each side
    traits: Traits = Traits()  # noqa: RUF009
    recordings: tuple[Recording, ...] = ()  # of each side's output, with the first seed
    visits: tuple[Sample, ...] = ()  # of base, with warm caches, for its level
    errors: tuple[BenchmarkError | None, ...] = ()  # each side's, if any could not run it
    unpairable: str | None = None  # why the sides cannot run it side by side
    warnings: tuple[str, ...] = ()
    seconds: float = 0.0  # spent on it in all
    cost: float = 0.0  # the seconds that its last row took
    is_final: bool = False

    @property
    def pairs(self) -> list[Pair]:
        return [(old.value, new.value) for old, new in self.samples]

    @property
    def alone(self) -> list[Sample]:
        """The samples, where there is one side."""
        return [sample for (sample,) in self.samples]

    @property
    def error(self) -> BenchmarkError | None:
        """Head's, or else base's."""
        return next(filter(None, reversed(self.errors)), None)

    @property
    def has_failed(self) -> bool:
        return bool(self.error or self.unpairable)

    @property
    def usual_recordings(self) -> tuple[Recording, ...]:
        """None unless they were made as in a new process with seed 0, and went well."""
        has_other_seed = self.first_seed and self.traits.takes_seed
        return () if has_other_seed or any(one.error for one in self.recordings) else self.recordings

    @property
    def next_seed(self) -> int:
        return self.first_seed + len(self.samples)

    @property
    def calls(self) -> int:
        """The most that one process made on the clock."""
        return max((min(sample.calls for sample in row) for row in self.samples), default=0)

    @property
    def conditions(self) -> Conditions:
        return worst(sample.conditions for row in self.samples for sample in row)


class Task(NamedTuple):
    case: Case
    is_done: Callable[[Outcome], bool] = lambda _: True  # a pure function; it is asked once there is a sample
    first_seed: int = 0
    recording: Plan | None = None  # of its output, as the case is first set up
    changed: Changed = ()  # the statements to watch until then
    wants_visit: bool = False  # of base, where there are two sides
    wants_reference: bool = False
