"""The cases that a side finds in a copy of the suite, and which copy it runs for a case.

It runs its own commit's copy if that has the wanted definition, and else the wanted copy. Its own comes
first, because the measured code may live among the benchmarks.
"""

import functools
import tempfile
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from rlperf._secrets import masked
from rlperf.measuring.launcher import SideProcess
from rlperf.model.cases import Case, cases_of
from rlperf.model.errors import BenchmarkError, BenchmarkFailed, BenchmarkSkipped
from rlperf.model.sides import Location, Side
from rlperf.model.suite_files import SuiteFiles

T = TypeVar("T")

DISCOVERY_SECONDS = 300
_MADE_AT_IMPORT = ("params", "pretty_source", "rlperf_script")  # and so perhaps from a secret


@dataclass(frozen=True, eq=False)
class Suite:
    """One copy of the suite, as one side imports it."""

    location: Location
    benchmarks: list[dict[str, Any]]  # as benchmarks.json describes them
    cases: dict[str, Case]  # by name
    import_errors: dict[str, str]  # by module

    def import_error(self, case: Case) -> str | None:
        return next((error for module, error in self.import_errors.items() if case.is_in(module)), None)


def once_a_side(function: Callable[..., T]) -> Callable[..., T]:
    """As `functools.cache`, for as long as the side lives. It also remembers a BenchmarkError."""
    known: weakref.WeakKeyDictionary[Side, dict[Any, Any]] = weakref.WeakKeyDictionary()

    @functools.wraps(function)
    def remembering(side: Side, *key: Any, **details: Any) -> T:
        if key not in (own := known.setdefault(side, {})):
            try:
                own[key] = function(side, *key, **details)
            except BenchmarkError as error:
                own[key] = error
        if isinstance(own[key], BenchmarkError):
            raise own[key]
        return own[key]

    return remembering


def timeout(side: Side, case: Case) -> float:
    return float(case.attributes.get("timeout") or case.timeout or side.default_timeout)


@once_a_side
def discover(side: Side, files: SuiteFiles) -> Suite:
    location = side.locate(files)
    try:
        with SideProcess(side, location) as process:
            benchmarks, import_errors = process.call("discover", DISCOVERY_SECONDS)
    except BenchmarkError as error:
        benchmarks, import_errors = [], {location.folder.name: str(error)}
    for benchmark in benchmarks:
        benchmark.update(
            masked({key: benchmark[key] for key in _MADE_AT_IMPORT & benchmark.keys()}, urls=False)
        )
    cases = {case.name: case for benchmark in benchmarks for case in cases_of(benchmark, files)}
    return Suite(location, benchmarks, cases, masked(import_errors))


def own_cases(side: Side) -> dict[str, Case]:
    return discover(side, side.own_files).cases if side.own_files else {}


def suite_for(side: Side, case: Case) -> Suite:
    if side.own_files:
        suite = discover(side, side.own_files)
        own = suite.cases.get(case.name)
        if suite.import_error(case) or (own and own.definition == case.definition):
            return suite
    return discover(side, case.files)


def runnable(side: Side, case: Case, *, fell_back: bool) -> tuple[Suite, Case]:
    """The copy that the side runs, and the case as that has it."""
    suite = discover(side, case.files) if fell_back else suite_for(side, case)
    if cause := suite.import_error(case):
        raise BenchmarkFailed(side, f"its module does not import: {cause}")
    if not (own := suite.cases.get(case.name)):
        raise BenchmarkSkipped(side, "the suite has no such case at this commit")
    if own.unit != case.unit:
        raise BenchmarkFailed(side, f"its unit is {own.unit}, and not {case.unit}")
    return suite, own


def has_other_version(side: Side, case: Case) -> bool:
    """Whether the case's `version` says that its work is meant to differ from this side's own."""
    own = own_cases(side).get(case.name) if case.is_in_suite else None
    return bool(own and case.declares_version and own.version != case.version)


def _changed_helper(side: Side, case: Case) -> str | None:
    benchmarks = {own.benchmark for own in own_cases(side).values()} | {case.benchmark}
    return side.own_files.changed_helper(case.files, benchmarks) if side.own_files else None


def replaced_helper(side: Side, case: Case) -> str | None:
    """A file of its own that the side does not run for `case`, and in which more than benchmarks differ.

    A change to the measured code can hide there.
    """
    is_own = case.quantity or (side.own_files and suite_for(side, case) is discover(side, side.own_files))
    return None if is_own else _changed_helper(side, case)


def can_fall_back(side: Side, case: Case) -> bool:
    """Whether the wanted copy differs only in benchmarks, and so may have fixed this one."""
    if not (side.may_fall_back and side.own_files) or _changed_helper(side, case):
        return False
    return suite_for(side, case) is not discover(side, case.files)


@once_a_side
def cache_folder(side: Side, suite: Suite, _key: str, *, case: Case) -> str:
    """As in asv, `setup_cache` runs once, in its own process, and the cases work in its folder."""
    folder = tempfile.mkdtemp(dir=side.temp)
    with SideProcess(side, suite.location) as process:
        try:
            process.call("make_cache", case.cache_timeout or timeout(side, case), case.benchmark, folder)
        except BenchmarkError as error:
            error.args = (f"setup_cache: {error}",)
            raise
        process.check_isolation()
    return folder
