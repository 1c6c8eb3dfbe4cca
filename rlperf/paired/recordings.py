"""What a side's recording of an output gives back, and the code that makes it there."""

import re
from pathlib import Path
from typing import Any, NamedTuple

from rlperf.outputs.verdicts import Fingerprint

PACKAGE = "_rlperf_recorder"
_SOURCES = ("_git.py", "_secrets.py", "_stack.py", "outputs/*.py", "targets/*.py", "timing/*.py")


class Recording(NamedTuple):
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


def install_recorder(folder: Path) -> Path:
    """Copy this release's recorder into `folder`, under another name than rlperf.

    A side may hold another release or none, and both sides have to play their episodes in the same way.
    """
    source, target = Path(__file__).parents[1], folder / PACKAGE
    for path in () if target.exists() else (path for pattern in _SOURCES for path in source.glob(pattern)):
        copy = target / path.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        text = "" if path.name == "__init__.py" else path.read_text(encoding="utf-8")
        copy.write_text(re.sub(r"\bfrom rlperf\b", f"from {PACKAGE}", text), encoding="utf-8")
    (target / "__init__.py").touch()
    return target
