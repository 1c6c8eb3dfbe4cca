"""The parent's end of a side's processes. Every case of every command is opened here."""

import contextlib
import functools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from packaging.version import Version

from rlperf._conditions import Conditions
from rlperf._processes import WorkerError
from rlperf._secrets import expanded, masked
from rlperf.outputs.plans import Plan
from rlperf.paired import errors
from rlperf.paired.cases import Case
from rlperf.paired.recordings import Recording, install_recorder
from rlperf.paired.sides import Side, SideProcess, Suite
from rlperf.paired.uniformity import Episode
from rlperf.timing.episodes import EpisodeCounter
from rlperf.timing.turns import Batch

T = TypeVar("T")

_LOWEST_GYMNASIUM = "1.1"
# A traceback that ends in rlperf's own code, or in Gymnasium's.
_TIMERS = re.compile(r'File "[^"]*/rlperf/[^"]*"(?:(?!File ").|File "[^"]*/gymnasium/)*\Z', re.DOTALL)


@dataclass
class CaseState:
    """What a case's earlier processes have shown."""

    needs_own_process: bool = False
    has_run: bool = False
    takes_seed: bool = False
    skips_recording: bool = False  # of its output, as it is first set up
    needs_separate_set_ups: bool = False
    is_warm_after_one_call: bool = False
    episodes: list[Episode] = field(default_factory=list)  # the whole ones that pairs have played
    has_busy_threads: bool = False  # that go on for a while after each call
    endless_after: int | None = None  # the steps within which it ended no episode
    remarks: list[str] = field(default_factory=list)  # any others
    conditions: Conditions = field(default_factory=Conditions)  # the worst in which a pair was taken

    @property
    def sets_up_at_once(self) -> bool:
        """Whether both sides may. The first set-ups may fill a cache that both read."""
        return self.has_run and not self.needs_separate_set_ups

    @property
    def remark(self) -> str:
        remarks = list(self.remarks)
        if self.endless_after:
            remarks.append(f"no episode ended within {self.endless_after:,} steps, so resets are not counted")
        if self.has_busy_threads:
            remarks.append("its threads stay busy after a call, so it took long turns")
        return "; ".join(remarks)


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
    conditions: Conditions = Conditions()  # if it was taken alone


class Runner:
    """Keeps its processes from case to case, for the cases that allow it."""

    def __init__(self, side: Side) -> None:
        self.side = side
        self.steps_env = False
        self.episode_limit: int | None = None  # the env's own, in steps
        self._processes: dict[Suite, SideProcess] = {}  # a process can import only one copy of the suite

    @property
    def is_running(self) -> bool:
        return bool(self._processes)

    @property
    def process(self) -> SideProcess:
        return self._processes[self._suite]

    def call(self, function: str, *arguments: Any) -> Any:
        self.process.send(function, *arguments)
        return self.receive()

    def receive(self) -> Any:
        try:
            reply = self.process.receive(self.side.timeout(self._case))
        except WorkerError as error:
            raise self._unsupported(error) or errors.from_worker(self.side, error) from None
        if isinstance(reply, dict) and "skipped" in reply:
            raise errors.BenchmarkSkipped(self.side, masked(reply["skipped"]))
        return reply

    def _unsupported(self, error: WorkerError) -> errors.Unsupported | None:
        found = self.side.packages.get("gymnasium")
        if not found or Version(found) >= Version(_LOWEST_GYMNASIUM) or not _TIMERS.search(error.traceback):
            return None
        return errors.Unsupported(
            self.side,
            f"{self.side.label} has Gymnasium {found}, and rlperf's env timers need {_LOWEST_GYMNASIUM} or "
            f"newer ({error}); a script can be measured with any version",
        )

    def start(self, case: Case) -> None:
        suite = self._suite = self.side.suite_for(case)
        if cause := suite.import_error(case):
            raise errors.BenchmarkFailed(self.side, f"its module does not import: {cause}")
        if case.name not in suite.cases:
            raise errors.BenchmarkSkipped(self.side, "the suite has no such case at this commit")
        self._case = suite.cases[case.name]
        if self._case.unit != case.unit:
            raise errors.BenchmarkFailed(self.side, f"its unit is {self._case.unit}, and not {case.unit}")
        if suite not in self._processes:
            self._processes[suite] = self.side.start(suite.location)

    def begin_set_up(self, seed: int) -> None:
        case, attributes = self._case, self.side.attributes
        params = list(map(expanded, case.params))
        cache = self.side.cache_folder(self._suite, case)
        self.process.send("open_case", case.benchmark, params, case.timed, cache, attributes, seed)

    def finish_set_up(self) -> None:
        opened = self.receive()
        self.steps_env, self.episode_limit = opened["steps_env"], opened["episode_limit"]
        self.counter = EpisodeCounter()  # it knows how far into an episode the open case is

    def tear_down(self, state: CaseState) -> None:
        if self.call("close_case"):
            state.takes_seed = state.needs_own_process = True  # a module may keep the seed that it first read

    def record(self, plan: Plan) -> Recording:
        """The open case's output. That can take twice its most seconds, and must not look like a hang."""
        plan = plan._replace(most_seconds=min(plan.most_seconds, self.side.timeout(self._case) / 4))
        return Recording.of(masked(self.call("record_output", str(install_recorder(self.side.temp)), *plan)))

    def run(self, sizes: Sequence[int], with_reference: bool = False) -> Turn:
        """A batch of calls for each size."""
        rows, *times = self.call("run", sizes, with_reference)
        batches = [Batch(*row) for row in rows]
        for calls, batch in zip(sizes, batches, strict=True):
            self.counter.add(calls, batch)
        return Turn(functools.reduce(Batch.plus, batches), *times)

    def run_once(self) -> Sample:
        if self._case.timed:
            batch = self.run([1]).batch
            return Sample(batch.seconds / max(batch.units, 1))
        reply = self.call("tracked_value")
        return Sample(reply["value"], readings=reply["samples"])


def close(runners: Sequence[Runner]) -> None:
    with contextlib.ExitStack() as stack:
        for runner in runners:
            while runner._processes:
                stack.enter_context(runner._processes.popitem()[1]).ask_to_exit()  # so that all end at once


class _FailedAtOnce(Exception):
    """A set-up failed while the other side's was running, which may be the cause."""


class _RecordingFailed(Exception):
    """The case raised as its output was recorded, and may be left broken."""


def _record_output(runners: Sequence[Runner], case: Case, state: CaseState) -> dict[Side, Recording]:
    """This is done while the case is fresh, and saves a set-up of its own."""
    found = {}
    for runner in runners if case.may_have_output and not (state.has_run or state.skips_recording) else ():
        if case.name not in runner.side.recordings and (plan := runner.side.output_plan(case)):
            found[runner.side] = runner.record(plan)
            if found[runner.side].error:
                raise _RecordingFailed
    return found


def _set_up_at_once(runners: Sequence[Runner], seed: int) -> None:
    for runner in runners:
        runner.begin_set_up(seed)
    ready = []
    for runner in runners:  # each is left to finish, since one that is cut short could keep a lock
        with contextlib.suppress(errors.BenchmarkFailed, errors.BenchmarkSkipped):
            runner.finish_set_up()
            ready.append(runner)
    if len(ready) < len(runners):
        for runner in ready:
            runner.call("close_case")
        raise _FailedAtOnce


@contextlib.contextmanager
def _opened(runners: Sequence[Runner], case: Case, state: CaseState, seed: int) -> Iterator[None]:
    for runner in runners:
        runner.start(case)
    at_once = len(runners) > 1 and state.sets_up_at_once and case.takes_turns  # a tracked set-up may measure
    with contextlib.ExitStack() as stack:
        try:
            if at_once:
                _set_up_at_once(runners, seed)
            for runner in runners:
                stack.callback(runner.tear_down, state)
                if not at_once:
                    runner.begin_set_up(seed)
                    runner.finish_set_up()
            recordings = _record_output(runners, case, state)
            yield
        except errors.BenchmarkSkipped:
            raise
        except BaseException:
            stack.pop_all()  # a process that has failed or hangs is not asked to tear down
            raise
        for runner in runners:
            runner.process.check_isolation()
    state.has_run = True
    for side, recording in recordings.items():
        if not (recording.count and seed and state.takes_seed):
            side.recordings[case.name] = recording


def visit(
    runners: Sequence[Runner], case: Case, state: CaseState, measure: Callable[[], T], seed: int = 0
) -> T:
    """Set `case` up on each runner, call `measure`, and tear it down. Raises BenchmarkError or Unpairable.

    Unless the case shares processes, it gets new ones, as asv promises.
    """
    shares = case.shares_process and not state.needs_own_process
    if not shares:
        close(runners)
    is_reused = any(runner.is_running for runner in runners)
    try:
        with _opened(runners, case, state, seed):
            return measure()
    except errors.BenchmarkSkipped:
        raise
    except BaseException as error:
        shares = False
        if isinstance(error, _FailedAtOnce):
            state.needs_separate_set_ups = True
        elif isinstance(error, _RecordingFailed):
            state.skips_recording = True
        elif is_reused and isinstance(error, errors.BenchmarkFailed | errors.NotIsolated | errors.Unpairable):
            state.needs_own_process = True  # an earlier case in the process may be to blame
        elif not isinstance(error, errors.BenchmarkFailed) or not any(
            runner.side is error.side and runner.side.fall_back(case) for runner in runners
        ):
            raise
    finally:
        if not shares:
            close(runners)
    return visit(runners, case, state, measure, seed)
