"""Opening a case of calls in a process of each side."""

import contextlib
import functools
import random
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from rlperf._machine import memory_with_children
from rlperf._secrets import expanded, masked
from rlperf.measuring import suites
from rlperf.measuring.launcher import SideProcess
from rlperf.model.cases import Case
from rlperf.model.changed_lines import Changed
from rlperf.model.compared import Facts
from rlperf.model.errors import AllSkipped, BenchmarkSkipped
from rlperf.model.outcomes import Sample, Traits, Turn
from rlperf.model.sides import Side
from rlperf.outputs import stretches
from rlperf.outputs.plans import Plan
from rlperf.outputs.stretches import Stretch
from rlperf.outputs.verdicts import Recording
from rlperf.timing.episodes import EpisodeCounter
from rlperf.timing.turns import Batch


class Runner:
    """One case in one process."""

    def __init__(self, process: SideProcess, case: Case) -> None:
        self.process, self.side, self.case = process, process.side, case
        self.counter = EpisodeCounter()  # it knows how far into an episode the case is
        self.timeout = suites.timeout(self.side, case)
        self.steps_env = self.took_seed = False
        self.episode_limit: int | None = None  # the env's own, in steps
        self.facts: Facts | None = None

    def call(self, function: str, *arguments: Any) -> Any:
        return self.process.call(function, self.timeout, *arguments)

    def receive(self) -> Any:
        return self.process.receive(self.timeout)

    def run(self, sizes: Sequence[int], with_reference: bool = False, core: int | None = None) -> Turn:
        """A batch of calls for each size. It begins on `core`, if one is given."""
        rows, *times = self.call("run", sizes, with_reference, core)
        batches = [Batch(*row) for row in rows]
        for calls, batch in zip(sizes, batches, strict=True):
            self.counter.add(calls, batch)
        return Turn(functools.reduce(Batch.plus, batches), *times)

    def run_once(self) -> Sample:
        if self.case.timed:
            batch = self.run([1]).batch
            return Sample(batch.seconds / max(batch.units, 1))
        reply = self.call("tracked_value")
        return Sample(reply["value"], readings=reply["samples"])

    def start(self, rows: int, core: int, collects: bool) -> Callable[[], Stretch]:
        self.process.send("record_stretch", rows, core, collects)
        return lambda: Stretch(*self.receive())

    def memory(self) -> int | None:
        return memory_with_children(self.process.pid)


def record(runners: Sequence[Runner], plan: Plan) -> list[Recording]:
    for runner in runners:
        with runner.process.reading_anywhere() if plan.policy else contextlib.nullcontext():
            runner.call("start_recording", *plan)
    return [
        Recording.of(played, masked(runner.call("end_recording")))
        for runner, played in zip(runners, stretches.play(runners, plan), strict=True)
    ]


def _set_up(runners: Sequence[Runner], at_once: bool) -> None:
    """Each is left to finish, since one that is cut short could keep a lock."""
    skipped: dict[object, BenchmarkSkipped] = {}
    for runner in runners if at_once else ():
        runner.process.send("set_up")
    for runner in runners:
        try:
            reply = runner.receive() if at_once else runner.call("set_up")
            runner.steps_env, runner.episode_limit = reply["steps_env"], reply["episode_limit"]
            runner.facts = Facts(*reply["facts"]) if reply.get("facts") else None
        except BenchmarkSkipped as error:
            skipped[runner.side] = error
    if skipped:
        for runner in runners:
            runner.call("close_case")
        raise AllSkipped(skipped) if len(skipped) == len(runners) else next(iter(skipped.values()))


class Processes:
    """Those of some sides. They are kept from case to case, for the cases that allow it, until `close`."""

    def __init__(self, sides: Sequence[Side], *, is_watched: bool = False) -> None:
        self.sides, self._is_watched = sides, is_watched
        self._watched: list[SideProcess] = []
        self._running: dict[
            tuple[int, suites.Suite], SideProcess
        ] = {}  # one imports only one copy of the suite

    def close(self) -> None:
        with contextlib.ExitStack() as stack:
            while self._running:
                stack.enter_context(self._running.popitem()[1]).ask_to_exit()  # so that all end at once

    def named(self) -> list[str]:
        """As `SideProcess.named`, for all that were watched."""
        return [path for process in self._watched for path in process.named()]

    def would_reuse(self, case: Case, traits: Traits) -> bool:
        return bool(self._running) and case.shares_process and not traits.needs_own_process

    def _load(self, position: int, case: Case, traits: Traits, seed: int, changed: Changed) -> Runner:
        side = self.sides[position]
        suite, own = suites.runnable(side, case, fell_back=position in traits.fell_back)
        own = own.with_attributes(case.attributes)
        cache = own.cache_key and suites.cache_folder(side, suite, own.cache_key, case=own)
        if (position, suite) not in self._running:
            # Unless it is lean, asv's runner reads each package's version, which is no input of the case.
            is_lean = case.timed or (
                self._is_watched and not re.search(r"\.(mem_|Mem[A-Z_])\w*$", case.benchmark)
            )
            self._running[position, suite] = SideProcess(
                side, suite.location, is_lean=is_lean, is_watched=self._is_watched
            )
            self._watched += [self._running[position, suite]] * self._is_watched
        runner, params = Runner(self._running[position, suite], own), list(map(expanded, own.params))
        runner.process.send(
            "load_case",
            own.benchmark,
            params,
            own.timed,
            cache,
            own.attributes,
            seed,
            changed[position] if changed else (),
        )
        return runner

    @contextlib.contextmanager
    def opened(
        self, case: Case, traits: Traits, seed: int, *, has_run: bool = False, changed: Changed = ()
    ) -> Iterator[list[Runner]]:
        """A runner for each side. Unless the case shares processes, it gets new ones, as asv promises.

        The sides import at once. They set up at once only if the case is of rlperf's classes and `has_run`,
        since a first set-up may fill a cache that both read. The `changed` statements are watched until the
        case has been recorded, so nothing may be timed before that.
        """
        if not self.would_reuse(case, traits):
            self.close()
        keeps = False  # a process that has failed or hangs is not asked to tear down
        try:
            order = random.sample(range(len(self.sides)), len(self.sides))
            runners = {position: self._load(position, case, traits, seed, changed) for position in order}
            for runner in runners.values():
                runner.receive()
            _set_up(list(runners.values()), at_once=has_run and case.shares_process)
            try:
                yield [runners[position] for position in sorted(runners)]
            except BenchmarkSkipped:
                for runner in runners.values():
                    runner.call("close_case")
                raise
            for runner in runners.values():
                runner.process.check_isolation()
                runner.took_seed = runner.call("close_case")
            keeps = not any(one.took_seed for one in runners.values())  # a module may keep its seed
        except AllSkipped:
            keeps = True
            raise
        finally:
            if not (keeps and self.would_reuse(case, traits)):
                self.close()


def opened_apart(
    sides: Sequence[Side], case: Case, changed: Changed = ()
) -> contextlib.AbstractContextManager[list[Runner]]:
    """With seed 0, in processes of its own."""
    return Processes(sides).opened(case, Traits(needs_own_process=True), 0, changed=changed)


def record_apart(sides: Sequence[Side], case: Case, plan: Plan, changed: Changed = ()) -> list[Recording]:
    with opened_apart(sides, case, changed) as runners:
        return record(runners, plan)
