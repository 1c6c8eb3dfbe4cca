"""One built commit, ready to run cases."""

import json
import os
import re
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from rlperf import _processes
from rlperf._processes import Worker, WorkerError
from rlperf._secrets import masked
from rlperf.outputs.plans import Plan
from rlperf.paired import errors
from rlperf.paired.cases import Case, cases_of
from rlperf.paired.recordings import Recording
from rlperf.paired.suite_files import SuiteFiles
from rlperf.scripts.sandbox import Place, Sandbox
from rlperf.scripts.script import SEED_VARIABLE, Run, Script

_WORKER = Path(__file__).with_name("worker")
SAMPLER = str(Path(__file__).parents[1] / "profiling" / "sampler.py")
_REFERENCE = str(Path(__file__).parents[1] / "tracking" / "reference.py")
_BYTECODE = re.compile(r"/__pycache__/([^/.]+)\.[^/]*pyc$")  # reading it counts as reading its source
_DISCOVERY_SECONDS = 300
_MADE_AT_IMPORT = ("params", "pretty_source", "rlperf_script")


class Location(NamedTuple):
    """Where a side holds one copy of the suite."""

    folder: Path
    variables: dict[str, str]  # for the processes that run it
    aliases: dict[str, str]  # by each of the side's own paths, what stands for it in the names of cases


@dataclass(frozen=True, eq=False)
class Suite:
    """One copy of the suite, as one side imports it."""

    location: Location
    benchmarks: list[dict[str, Any]]  # as benchmarks.json describes them
    cases: dict[str, Case]  # by name
    import_errors: dict[str, str]  # by module

    def import_error(self, case: Case) -> str | None:
        return next((error for module, error in self.import_errors.items() if case.is_in(module)), None)


@dataclass(eq=False)
class Side:
    """It runs its own commit's copy of a case if that has the wanted definition, and else the wanted copy.

    Its own comes first, because the measured code may live among the benchmarks.
    """

    label: str
    commit: str
    python: str
    temp: Path  # its own temp folder
    own_files: SuiteFiles | None = None  # None if the commit has no benchmarks
    locate: Callable[[SuiteFiles], Location] | None = None  # puts a copy of the suite inside the checkout
    find_foreign: Callable[[Iterable[str]], str | None] = lambda _: None  # among the files that it has read
    default_timeout: float = 60
    attributes: dict[str, Any] = field(default_factory=dict)  # override each benchmark's, as asv's -a does
    may_fall_back: bool = True  # on the wanted copy, when its own fails
    place: Place | None = None  # for scripts; None in an existing environment
    packages: dict[str, str] = field(default_factory=dict)  # the installed versions
    site_packages: Path | None = None  # None in an existing environment
    first_runs: dict[Script, Run | errors.BenchmarkError] = field(default_factory=dict)
    output_plan: Callable[[Case], Plan | None] = lambda _: (
        None
    )  # for a recording as each case is first set up
    recordings: dict[str, Recording] = field(default_factory=dict)  # by the case's name; all with seed 0
    _sandboxes: dict[Script, Sandbox] = field(default_factory=dict)
    _suites: dict[object, Suite] = field(default_factory=dict)
    _caches: dict[tuple[Suite, str], str | errors.BenchmarkError] = field(default_factory=dict)
    _fell_back: set[str] = field(default_factory=set)

    def start(self, location: Location) -> "SideProcess":
        return SideProcess(self, location)

    def sandbox(self, script: Script) -> Sandbox:
        if not self.place:
            raise errors.BenchmarkFailed(self, "a script cannot be measured in an existing environment")
        if script not in self._sandboxes:
            self._sandboxes[script] = Sandbox(self.place, script)
        return self._sandboxes[script]

    def check_isolation(self, paths: Iterable[str]) -> None:
        """`paths` are the files that one of its processes has read."""
        read = {_BYTECODE.sub(r"/\1.py", path) for path in paths}
        own = {"", *map(str, _WORKER.glob("*.py")), SAMPLER, _REFERENCE, _processes.__file__}
        if cause := self.find_foreign(sorted(read - own)):
            raise errors.NotIsolated(self, f"{self.label} {cause}")

    def suite(self, files: SuiteFiles) -> Suite:
        if files.digests not in self._suites:
            assert self.locate
            location = self.locate(files)
            try:
                with self.start(location) as process:
                    benchmarks, import_errors = process.call("discover", _DISCOVERY_SECONDS)
            except WorkerError as error:
                benchmarks, import_errors = [], {location.folder.name: str(error)}
            for benchmark in benchmarks:  # these may be made from variables
                made = {key: benchmark[key] for key in _MADE_AT_IMPORT if key in benchmark}
                benchmark.update(masked(made, urls=False))
            cases = {case.name: case for benchmark in benchmarks for case in cases_of(benchmark, files)}
            self._suites[files.digests] = Suite(location, benchmarks, cases, masked(import_errors))
        return self._suites[files.digests]

    @property
    def own_cases(self) -> dict[str, Case]:
        return self.suite(self.own_files).cases if self.own_files else {}

    def suite_for(self, case: Case) -> Suite:
        if self.own_files and case.name not in self._fell_back:
            suite = self.suite(self.own_files)
            own = suite.cases.get(case.name)
            if suite.import_error(case) or (own and own.definition == case.definition):
                return suite
        return self.suite(case.files)

    def has_other_version(self, case: Case) -> bool:
        """Whether the case's `version` says that its work is meant to differ from this side's own."""
        own = self.own_cases.get(case.name)
        return bool(own and case.declares_version and own.version != case.version)

    def _changed_helper(self, case: Case) -> str | None:
        benchmarks = {own.benchmark for own in self.own_cases.values()} | {case.benchmark}
        return self.own_files.changed_helper(case.files, benchmarks) if self.own_files else None

    def replaced_helper(self, case: Case) -> str | None:
        """A file of its own that this side does not run for `case`, and in which more than benchmarks differ.

        A change to the measured code can hide there.
        """
        is_own = case.quantity or (self.own_files and self.suite_for(case) is self.suite(self.own_files))
        return None if is_own else self._changed_helper(case)

    def fall_back(self, case: Case) -> bool:
        """Switch to the wanted copy, if that differs only in benchmarks and so may have fixed this one."""
        if not (self.may_fall_back and self.own_files) or self._changed_helper(case):
            return False
        failed = self.suite_for(case)
        self._fell_back.add(case.name)
        return self.suite_for(case) is not failed

    def timeout(self, case: Case) -> float:
        return float(self.attributes.get("timeout") or case.timeout or self.default_timeout)

    def cache_folder(self, suite: Suite, case: Case) -> str | None:
        """As in asv, `setup_cache` runs once, in its own process, and the cases work in its folder."""
        if case.cache_key is None:
            return None
        key = suite, case.cache_key
        if key not in self._caches:
            folder = tempfile.mkdtemp(dir=self.temp)
            try:
                with self.start(suite.location) as process:
                    process.call(
                        "make_cache", case.cache_timeout or self.timeout(case), case.benchmark, folder
                    )
                    process.check_isolation()
                self._caches[key] = folder
            except WorkerError as error:
                self._caches[key] = errors.from_worker(self, error, "setup_cache: ")
        if isinstance(found := self._caches[key], errors.BenchmarkError):
            raise found
        return found


class SideProcess(Worker):
    """A worker in a side's environment, with one copy of the suite."""

    def __init__(self, side: Side, location: Location) -> None:
        self._side = side
        descriptor, self._log = tempfile.mkstemp(dir=side.temp, prefix=".")
        os.close(descriptor)
        variables = {
            "TMPDIR": str(side.temp),
            SEED_VARIABLE: "0",  # until a case is opened
            "RLPERF_SIDE_LOG": self._log,  # startup.py lists there what the process and its children read
            "RLPERF_SIDE_REFERENCE": _REFERENCE,
            "RLPERF_SIDE_SUITE": json.dumps([str(location.folder), location.aliases]),
        }
        folder = tempfile.mkdtemp(dir=side.temp)
        super().__init__(
            str(_WORKER / "__init__.py"), side.python, env=location.variables | variables, cwd=folder
        )

    def __enter__(self) -> "SideProcess":
        return self

    def check_isolation(self) -> None:
        self._side.check_isolation(os.fsdecode(Path(self._log).read_bytes()).split("\0"))
