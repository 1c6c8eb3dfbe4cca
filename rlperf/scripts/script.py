"""A script, what one run of it shows, and the quantities that are read from that."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from rlperf.scripts import numbers

RUNNING_TIME, START_UP, TOTAL_TIME = "running time", "start-up", "total time"
PEAK_MEMORY, PRINTED = "peak memory", "printed"
SEED_VARIABLE, SEED_ARGUMENT = "RLPERF_SEED", "{seed}"

_LAST_LINES = 12
_LONGEST_LINE = 300


class ScriptError(RuntimeError):
    """A run that gave no measurement."""

    has_lines = True  # its message may

    def __init__(self, cause: str, output: str | None = None) -> None:
        lines = [line[-_LONGEST_LINE:] for line in (output or "").strip().splitlines()[-_LAST_LINES:]]
        ending = "" if output is None else "; its output ends:" if lines else "; it printed nothing"
        super().__init__("\n".join([cause + ending, *lines]))


class ScriptHung(ScriptError):
    pass


@dataclass(frozen=True)
class Script:
    command: tuple[str, ...]  # Python's arguments: a file, or -m and a module, and then the script's own
    folder: str = "."  # in which it runs; this and `data` are relative to the top of the repository
    data: tuple[
        str, ...
    ] = ()  # ignored files and folders that are linked, and not copied; or "~/" and a name
    writable: tuple[str, ...] = ()  # fixed places outside its side where it may write

    @property
    def file(self) -> str | None:
        return None if self.command[0] == "-m" else self.command[0]

    @property
    def name(self) -> str:
        return self.file or self.command[1]

    @property
    def path(self) -> Path | None:
        """From the top of the repository, if it is a file there."""
        found = Path(os.path.normpath(Path(self.folder, self.file))) if self.file else None
        return None if not found or found.is_absolute() or ".." in found.parts else found

    @property
    def home(self) -> Path:
        """The folder of the repository that holds it, or else the one in which it runs."""
        found = Path(os.path.normpath(Path(self.folder, self.file or self.name.replace(".", "/")))).parent
        return Path(self.folder) if found.is_absolute() or ".." in found.parts else found


class Run(NamedTuple):
    """Times are in seconds, and leave out the waiting for turns."""

    running: float
    start_up: float
    peak_memory: int  # in bytes, with that of its children
    asleep: float  # the time in which it neither computed nor waited for a core
    background: float  # the CPU time that its threads used while it waited for turns
    children: float  # the CPU time of the processes that it started
    queues_work: bool  # for a device, which goes on with that while the script waits
    imported: list[str]  # the top-level modules that it loaded other than as a part of another import
    stacks: list[Any]  # the sampler's, if it was profiled
    output: str
    has_children: bool = False

    @property
    def seconds(self) -> float:
        return self.start_up + self.running


class Quantity(NamedTuple):
    """What one case reads from each run."""

    script: Script
    kind: str
    name: str = ""  # of a printed number

    @property
    def unit(self) -> str:
        return {PEAK_MEMORY: "bytes", PRINTED: ""}.get(self.kind, "seconds")

    def printed(self, run: Run) -> numbers.Number:
        try:
            return numbers.read(self.name, run.output)
        except ValueError as error:
            raise ScriptError(str(error), run.output) from None

    def of(self, run: Run) -> float:
        if self.kind == PRINTED:
            return self.printed(run).value
        values = {RUNNING_TIME: run.running, START_UP: run.start_up, TOTAL_TIME: run.seconds}
        return run.peak_memory if self.kind == PEAK_MEMORY else values[self.kind]
