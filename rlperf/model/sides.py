"""One built commit, ready to run cases."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from rlperf.model.suite_files import SuiteFiles
from rlperf.scripts.sandbox import Place


class Location(NamedTuple):
    """Where a side holds one copy of the suite."""

    folder: Path
    variables: dict[str, str]  # for the processes that run it
    aliases: dict[str, str]  # by each of the side's own paths, what stands for it in the names of cases


class Setting(NamedTuple):
    """What counts among the inputs of each of a built side's cases."""

    description: object  # of its Python and its packages
    site_packages: Path
    variables: tuple[str, ...]  # the names of those that its build sets
    outputs: tuple[str, ...]  # asv's own folders in the repository, each with a slash


@dataclass(frozen=True, eq=False)
class Side:
    label: str
    commit: str
    python: str
    temp: Path  # its own temp folder
    locate: Callable[[SuiteFiles], Location]  # puts a copy of the suite inside the checkout
    own_files: SuiteFiles | None = None  # None if the commit has no benchmarks
    find_foreign: Callable[[Iterable[str]], str | None] = lambda _: None  # among the files that it has read
    default_timeout: float = 60
    may_fall_back: bool = True  # on the newer copy of a benchmark, when its own fails
    place: Place | None = None  # for scripts; None in an existing environment
    packages: Mapping[str, str] = field(default_factory=dict)  # the installed versions
    python_version: str = ""
    setting: Setting | None = None  # None in an existing environment
