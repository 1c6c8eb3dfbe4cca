"""Finding a case's inputs, by one run of it in a process of its own. The user's cache keeps them."""

import contextlib
import hashlib
import json
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from rlperf._files import cache_dir, write_atomically
from rlperf.measuring import outputs, runners, script_runs, suites, turns
from rlperf.measuring.contents import Contents, contents_of
from rlperf.measuring.launcher import SideProcess
from rlperf.measuring.watching import Watch
from rlperf.model.cases import Case
from rlperf.model.errors import BenchmarkError, BenchmarkSkipped, Unpairable
from rlperf.model.inputs import Inputs, InputTable
from rlperf.model.outcomes import Traits
from rlperf.model.sides import Side
from rlperf.outputs.plans import Plan

_REMEMBERED = 4  # for each case
_SHORT = Plan(0.02)
_BRIEF = _SHORT._replace(most_seconds=0.1)  # where the sample goes on to play whole episodes


class Found(NamedTuple):
    inputs: Inputs
    is_skipped: bool = False  # by its set-up, perhaps for a reason that does not last


def contents(side: Side, case: Case) -> Contents:
    """Of a built side."""
    return contents_of(side, None if case.quantity else suites.suite_for(side, case))


def inputs_on(side: Side, case: Case, names: Iterable[str]) -> Inputs:
    attributes = sorted(item for item in case.attributes.items() if item[0] != "timeout")
    return contents(side, case).inputs(names, (case.quantity and case.quantity.script, attributes))


def are_on(side: Side, case: Case, inputs: Inputs) -> bool:
    return inputs_on(side, case, inputs.names) == inputs


@suites.once_a_side
def _used_by_cache(side: Side, suite: suites.Suite, _key: str, *, case: Case) -> set[str] | None:
    watch = Watch(contents_of(side, suite))
    with SideProcess(side, suite.location, is_watched=True) as process:
        seconds = case.cache_timeout or suites.timeout(side, case)
        process.call("make_cache", seconds, case.benchmark, tempfile.mkdtemp(dir=side.temp))
        return watch.used(process.named(), False)


def _used(side: Side, case: Case, long_run: Plan, is_enough: Callable[[set[str]], bool]) -> Found | None:
    """It does all that a check would: the recording, a sample, and an env's long run."""
    suite, own = suites.runnable(side, case, fell_back=False)
    cached = _used_by_cache(side, suite, own.cache_key, case=own) if own.cache_key else set()
    watch, processes = Watch(contents_of(side, suite)), runners.Processes([side], is_watched=True)
    is_skipped = takes_seed = False
    try:
        with processes.opened(case, Traits(needs_own_process=True), 0) as (runner,):
            if is_enough(watch.used(runner.process.named(), False) or set()):
                return None
            if case.may_have_output:
                (first,) = runners.record([runner], _BRIEF if runner.steps_env else _SHORT)
                if outputs.has_long_run(case, first):
                    (first,) = runners.record([runner], long_run)
                if first.error or (outputs.has_long_run(case, first) and first.total.is_over):
                    return None
            turns.measure([runner], case, Traits())
        takes_seed = runner.took_seed
    except BenchmarkSkipped:
        is_skipped = True
    names = watch.used(processes.named(), takes_seed)
    return (
        None if names is None or cached is None else Found(inputs_on(side, case, names | cached), is_skipped)
    )


class Finder:
    """For the sides of one repository."""

    def __init__(self, repository: Path | None, long_run: Plan) -> None:
        self._long_run, self._has_news = long_run, False
        self._path = cache_dir("inputs") / hashlib.sha1(os.fsencode(repository or "")).hexdigest()[:12]
        self._table, self._cases = InputTable(), dict[str, list[tuple[str, bool]]]()
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError):  # it only saves time
            stored = json.loads(self._path.read_bytes())
            self._table, self._cases = InputTable(stored["inputs"]), dict(stored["cases"])

    def _key(self, case: Case) -> str:
        return hashlib.sha1(ascii([case.name, case.definition, self._long_run]).encode()).hexdigest()[:16]

    def remembered(self, side: Side, case: Case) -> Found | None:
        """Any that are the same on this side. A policy is no commit's, so nothing is known of it."""
        for digest, is_skipped in () if self._long_run.policy else self._cases.get(self._key(case), ()):
            if (inputs := self._table.get(digest)) and are_on(side, case, inputs):
                return Found(inputs, is_skipped)
        return None

    def find(
        self, side: Side, case: Case, is_enough: Callable[[set[str]], bool] = lambda _: False
    ) -> Found | None:
        """None if they cannot be known; or if what its set-up has used `is_enough` for the caller."""
        try:
            if case.quantity:
                names = script_runs.used_by(side, case)
                found = None if names is None else Found(inputs_on(side, case, names))
            else:
                found = _used(side, case, self._long_run, is_enough)
        except (BenchmarkError, Unpairable):
            return None
        if found:
            self.remember(case, found)
        return found

    def remember(self, case: Case, found: Found) -> None:
        earlier = [one for one in self._cases.get(self._key(case), ()) if one[0] != found.inputs.digest]
        self._cases[self._key(case)] = [(found.inputs.digest, found.is_skipped), *earlier][:_REMEMBERED]
        self._table.add(found.inputs)
        self._has_news = True

    @contextlib.contextmanager
    def saving(self) -> Iterator["Finder"]:
        try:
            yield self
        finally:
            if self._has_news:
                table = self._table.stored(digest for own in self._cases.values() for digest, _ in own)
                with contextlib.suppress(OSError):
                    write_atomically(self._path, json.dumps({"inputs": table, "cases": self._cases}))
