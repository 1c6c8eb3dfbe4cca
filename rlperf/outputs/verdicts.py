"""What the parent process knows of an output: its checksums, and a verdict on two. It needs no NumPy."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from .stretches import Stretch

VERDICTS = IDENTICAL, CLOSE, ALIKE, DIFFERS, UNREPEATABLE = (
    "identical",
    "close",
    "alike",
    "differs",
    "unrepeatable",
)


@dataclass(frozen=True)
class Coverage:
    """What a long run has played."""

    episodes: int
    steps: int
    terminated: int  # of the episodes
    reward_varied: bool


class Output(NamedTuple):
    """How head's output compares with base's."""

    verdict: str | None = None  # None if nothing was compared
    count: int = 0  # type: ignore[assignment]  # of what was compared
    unit: str = ""  # "step", "reset" or "call"
    note: str = ""
    unrepeatable_sides: Sequence[str] = ()  # "base", "head" or both
    coverage: Coverage | None = None

    @property
    def amount(self) -> str:
        return f"{self.count:,} {self.unit}{'s' * (self.count != 1)}"

    def leaving_out(self, names: Sequence[str], reason: str) -> "Output":
        """With a note that these fields were not compared."""
        if not (names and self.verdict):
            return self
        more = f" (and {len(names) - 1} more)" * (len(names) > 1)
        remark = f"{names[0]} was not compared, since {reason}{more}"
        return self._replace(note="; ".join(filter(None, [self.note, remark])))


class Fingerprint(NamedTuple):
    """Checksums of the first so many rows of an output. How far a recording gets depends on the clock."""

    checkpoints: tuple[tuple[int, int], ...]  # the number of rows, and their CRC-32

    @property
    def rows(self) -> int:
        return self.checkpoints[-1][0]

    def matches(self, other: "Fingerprint") -> bool:
        """Whether all of the shorter one is in the longer one."""
        shorter, longer = sorted((self, other), key=lambda one: one.rows)
        return shorter.checkpoints[-1] in longer.checkpoints

    def __str__(self) -> str:
        return " ".join(f"{rows}:{checksum:08x}" for rows, checksum in self.checkpoints)

    @classmethod
    def parse(cls, text: str) -> "Fingerprint":
        parts = (part.partition(":") for part in text.split(" "))
        return cls(tuple((int(rows), int(checksum, 16)) for rows, _, checksum in parts))


class Recording(NamedTuple):
    """What a side gives back of an output."""

    stretches: Sequence[Stretch]
    fingerprint: Fingerprint
    unit: str
    source: str  # the class of an env's workload; "call", "compared_output", or none
    objects: list[str]  # the fields that hold an object which is not compared
    times: list[str]  # the fields whose value looks like a time
    reward_varied: bool
    error: str | None  # what ended it
    path: str | None  # of the values themselves, if they were kept
    reached: Mapping[str, Sequence[int]] = {}  # of the changed statements that were watched, by file

    @classmethod
    def of(cls, stretches: Sequence[Stretch], reply: dict[str, Any]) -> "Recording":
        return cls(stretches, Fingerprint(tuple(map(tuple, reply.pop("checkpoints")))), **reply)

    @property
    def total(self) -> Stretch:
        return self.stretches[-1]

    @property
    def count(self) -> int:  # type: ignore[override]
        """Of `unit`; 0 if the case has no output."""
        return self.total.steps or self.total.rows

    @property
    def coverage(self) -> Coverage:
        return Coverage(self.total.episodes, self.total.steps, self.total.terminated, self.reward_varied)
