"""A script's cases on one side or two. All of them read their values from the same runs."""

import contextlib
import math
import random
import statistics
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from rlperf.paired import errors
from rlperf.paired.cases import Case
from rlperf.paired.estimates import Pair
from rlperf.paired.sides import Side
from rlperf.scripts import soundness
from rlperf.scripts.process import NO_SPINNING, WAIT_FOR_SPINNING, ScriptProcess, take_turns
from rlperf.scripts.script import PRINTED, START_UP, Quantity, Run, ScriptError, ScriptHung

_MOST_COMPARISONS = 3  # of turns with whole runs; a disagreement in one may be noise
_PATIENCE = 5  # times a whole run, and as many seconds: after that, a side is waiting for the other
_COLD_FACTOR, _COLD_SECONDS = 3, 0.2  # cold caches and noise rarely slow a first run by more than both
_COARSE = 0.02  # a step of a printed number's last digit, as a share of it, that is worth a remark


def quantity_of(case: Case) -> Quantity:
    assert case.quantity
    return case.quantity


@contextlib.contextmanager
def _blaming(side: Side) -> Iterator[None]:
    try:
        yield
    except ScriptHung as error:
        cause, _, output = str(error).partition("; ")
        advice = "give it arguments that end it sooner, or raise --timeout"
        raise errors.BenchmarkHung(side, f"{cause}; {advice}; {output}") from None
    except ScriptError as error:
        raise errors.BenchmarkFailed(side, str(error)) from None


def _result(side: Side, process: ScriptProcess) -> Run:
    with _blaming(side):
        run = process.result()
    side.check_isolation(process.read)
    return run


def run_whole(
    side: Side,
    case: Case,
    deadline: float = math.inf,
    *,
    watch: bool = False,
    sampler: str = "",
    seed: int = 0,
) -> Run:
    """Alone, with real clocks. A side's first run fills the caches, so it is not timed."""
    script = quantity_of(case).script
    sandbox, first = side.sandbox(script), side.first_runs.get(script)
    with _blaming(side), ScriptProcess(sandbox, side.timeout(case), seed, sampler=sampler) as process:
        process.watches_children = watch
        process.take_turn(deadline)
        run = _result(side, process)
        if not isinstance(first, Run):
            sandbox.remember(process.read)
            return run
        used: Sequence[object] = sandbox.kept_state(process.read)
    if run.running < (first.running - _COLD_SECONDS) / _COLD_FACTOR:
        used = used or script.writable  # it may only look whether its output exists
    if used:
        raise errors.NotIsolated(
            side,
            f"{side.label} goes on from {used[0]}, which an earlier run wrote; let the script keep "
            "that under a relative path, or in $TMPDIR",
        )
    return run


def first_run(side: Side, case: Case) -> Run:
    """Raises if the side cannot give the case a value."""
    script = quantity_of(case).script
    if script not in side.first_runs:
        try:
            side.first_runs[script] = run_whole(side, case)
        except errors.BenchmarkError as error:
            side.first_runs[script] = error
    if isinstance(found := side.first_runs[script], errors.BenchmarkError):
        raise found
    value(side, case, found)
    return found


def first_error(side: Side, case: Case) -> errors.BenchmarkError | None:
    try:
        first_run(side, case)
    except errors.BenchmarkError as error:
        return error
    return None


def takes_seed(side: Side, case: Case) -> bool:
    """Once the side has run it. The imports are the same for every seed."""
    quantity = quantity_of(case)
    return quantity.kind != START_UP and side.sandbox(quantity.script).takes_seed


def value(side: Side, case: Case, run: Run) -> float:
    with _blaming(side):
        return quantity_of(case).of(run)


class Values(NamedTuple):
    pairs: list[Pair]
    seconds: list[float]  # that each pair took
    remarks: list[str]


class ScriptPairs:
    """One script's runs on base and head. A case gets those in turns, unless turns would distort it."""

    def __init__(self, base: Side, head: Side, first_seed: int = 0) -> None:
        self.sides, self._first_seed = (base, head), first_seed
        self._whole: list[list[Run]] = []
        self._in_turns: list[list[Run]] = []
        self._first_side = random.randrange(2)
        self._objection: str | None = None  # to turns, for all of the cases
        self._objections: dict[Case, str | None] = {}
        self._variables: dict[str, str] = {}  # for the runs in turns
        self._deadline = math.inf

    def _add_whole(self, case: Case) -> None:
        step = 1 if (len(self._whole) + self._first_side) % 2 else -1
        seed = self._first_seed + len(self._whole)
        runs = [
            run_whole(side, case, self._deadline, watch=not self._whole, seed=seed)
            for side in self.sides[::step]
        ]
        self._whole.append(runs[::step])

    def _add_in_turns(self, case: Case) -> None:
        """Raises Unpairable if a side fails, since each has just run alone."""
        script, processes = quantity_of(case).script, {}
        seed = self._first_seed + len(self._in_turns)
        timeout = _PATIENCE * (1 + max(run.seconds for run in self._whole[0]))
        ratio = statistics.median([new.seconds / old.seconds for old, new in self._in_turns] or [1])
        try:
            with contextlib.ExitStack() as stack:
                for side in random.sample(self.sides, 2):
                    process = ScriptProcess(
                        side.sandbox(script), timeout, seed, in_turns=True, variables=self._variables
                    )
                    processes[side] = stack.enter_context(process)
                take_turns({processes[self.sides[0]]: 1, processes[self.sides[1]]: ratio}, self._deadline)
                self._in_turns.append([_result(side, processes[side]) for side in self.sides])
        except (ScriptError, errors.BenchmarkFailed) as error:
            cause = str(error).strip().rpartition("\n")[2]
            raise errors.Unpairable(f"it failed beside the other side ({cause})") from None

    def _disagree(self, case: Case, test: Callable[[Side, Sequence[Run], Sequence[Run]], bool]) -> bool:
        """Whether `test` holds for a side's whole runs and its runs in turns, also once there are more."""
        for count in range(1, _MOST_COMPARISONS + 1):
            if len(self._whole) < count:
                self._add_whole(case)
            if len(self._in_turns) < count:
                self._add_in_turns(case)
            whole, in_turns = (zip(*pairs[:count], strict=True) for pairs in (self._whole, self._in_turns))
            if not any(map(test, self.sides, whole, in_turns)):
                return False
        return True

    def _is_busy(self, case: Case, variables: dict[str, str]) -> bool:
        """Begin the runs in turns anew, with these variables, and see whether a waiting side uses the CPU."""
        self._variables, self._in_turns = variables, []
        self._add_in_turns(case)
        return any(map(soundness.has_busy_threads, self._in_turns[0]))

    def _objection_for_all(self, case: Case) -> str | None:
        self._add_whole(case)
        if objection := soundness.objection(self._whole[0]):
            return objection
        # Threads that are idle once they may not spin do no work, so a side only has to wait for them.
        if self._is_busy(case, {}) and (
            self._is_busy(case, NO_SPINNING) or self._is_busy(case, WAIT_FOR_SPINNING)
        ):
            return "its threads work on while it waits"
        if self._disagree(case, lambda _, whole, in_turns: soundness.loses_sleep(whole, in_turns)):
            return "what it waits for goes on between its turns"
        return None

    def _objection_for(self, case: Case) -> str | None:
        quantity = quantity_of(case)

        def is_distorted(side: Side, whole: Sequence[Run], in_turns: Sequence[Run]) -> bool:
            with _blaming(side):
                return soundness.is_distorted(quantity, case.higher_is_better, whole, in_turns)

        if not self._whole:
            self._objection = self._objection_for_all(case)
        if not self._objection and quantity.kind == PRINTED and case not in self._objections:
            cause = "it differs in turns, as a number from `datetime.now` or a native clock does"
            self._objections[case] = cause if self._disagree(case, is_distorted) else None
        return self._objection or self._objections.get(case)

    def values(self, case: Case, count: int, deadline: float = math.inf) -> Values:
        """At most `count` pairs, with a new one if need be. Raises TimeoutError at `deadline`."""
        self._deadline = deadline
        try:
            objection = self._objection_for(case)
            if not objection and len(self._in_turns) < count:
                self._add_in_turns(case)
        except errors.Unpairable as error:
            objection = self._objection = str(error)
        if objection and len(self._whole) < count:
            self._add_whole(case)
        (base, head), runs = self.sides, (self._whole if objection else self._in_turns)[:count]
        pairs = [(value(base, case, old), value(head, case, new)) for old, new in runs]
        remarks = [f"the sides ran whole, one after the other, because {objection}"] if objection else []
        if case.is_printed:
            remarks += _about_printed(quantity_of(case), [run for pair in runs for run in pair])
        return Values(pairs, [old.seconds + new.seconds for old, new in runs], remarks)


def _about_printed(quantity: Quantity, runs: Sequence[Run]) -> list[str]:
    numbers = [quantity.printed(run) for run in runs]
    if len(units := {number.unit or "no unit" for number in numbers}) > 1:
        raise errors.Unpairable(f"it is printed now in {' and now in '.join(sorted(units))}")
    step = min((number.step / abs(number.value) for number in numbers if number.value), default=0)
    return [f"it is printed in steps of {step:.0%}, so a smaller change may not show"] * (step > _COARSE)
