"""What the parent process knows of an output: its checksums, and a verdict on two. It needs no NumPy."""

from collections.abc import Sequence
from typing import Any, NamedTuple

IDENTICAL, CLOSE, DIFFERS, UNREPEATABLE = VERDICTS = ("identical", "close", "differs", "unrepeatable")


class Output(NamedTuple):
    """How head's output compares with base's."""

    verdict: str | None = None  # None if nothing was compared
    count: int = 0  # type: ignore[assignment]  # of what was compared
    unit: str = ""  # "step", "reset" or "call"
    note: str = ""
    unrepeatable_sides: Sequence[str] = ()  # "base", "head" or both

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

    fingerprint: Fingerprint
    count: int  # type: ignore[assignment]  # of `unit`; 0 if the case has no output
    unit: str
    source: str  # "env", "call", "compared_output" or none
    objects: list[str]  # the fields that hold an object which is not compared
    times: list[str]  # the fields that look like a time
    error: str | None  # what ended it

    @classmethod
    def of(cls, reply: dict[str, Any]) -> "Recording":
        fingerprint = Fingerprint(tuple(map(tuple, reply.pop("checkpoints"))))
        return cls(fingerprint, **reply)
