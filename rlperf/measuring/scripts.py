"""The probe for a script's cases. All of them read their values from the same runs."""

import random
import statistics
from collections.abc import Callable, Sequence
from dataclasses import replace

from rlperf.measuring import script_runs
from rlperf.measuring.script_runs import blaming, quantity_of
from rlperf.model import errors
from rlperf.model.cases import Case
from rlperf.model.outcomes import Outcome, Sample, Task
from rlperf.model.sides import Side
from rlperf.scripts import soundness
from rlperf.scripts.process import NO_SPINNING, WAIT_FOR_SPINNING
from rlperf.scripts.script import START_UP, Quantity, Run, Script

_MOST_COMPARISONS = 3  # of turns with whole runs; a disagreement in one may be noise
_PATIENCE = 5  # times a whole run, and as many seconds: after that, a side is waiting for the other
_COARSE = 0.02  # a step of a printed number's last digit, as a share of it, that is worth a remark


class _Runs:
    """One script's, in rows. On two sides a case gets those in turns, unless turns would distort it."""

    def __init__(self, sides: Sequence[Side], first_seed: int) -> None:
        self._sides, self._first_seed = sides, first_seed
        self._whole: list[list[Run]] = []
        self._in_turns: list[list[Run]] = []
        self._first_side = random.randrange(2)
        self._objection: str | None = None  # to turns, for all of the cases
        self._objections: dict[Case, str | None] = {}
        self._variables: dict[str, str] = {}  # for the runs in turns
        self.deadline = float("inf")

    def _add_whole(self, case: Case) -> None:
        step = 1 if (len(self._whole) + self._first_side) % 2 else -1
        seed = self._first_seed + len(self._whole)
        runs = [script_runs.run_whole(s, case, self.deadline, seed=seed) for s in self._sides[::step]]
        self._whole.append(runs[::step])

    def _add_in_turns(self, case: Case) -> None:
        seconds = _PATIENCE * (1 + max(run.seconds for run in self._whole[0]))
        ratio = statistics.median([new.running / old.running for old, new in self._in_turns] or [1])
        lengths, seed = (
            dict(zip(self._sides, (1, ratio), strict=True)),
            self._first_seed + len(self._in_turns),
        )
        self._in_turns.append(
            script_runs.run_in_turns(lengths, case, seconds, seed, self._variables, self.deadline)
        )

    def _disagree(self, case: Case, test: Callable[[Side, Sequence[Run], Sequence[Run]], bool]) -> bool:
        """Whether `test` holds for a side's whole runs and its runs in turns, also once there are more."""
        for count in range(1, _MOST_COMPARISONS + 1):
            if len(self._whole) < count:
                self._add_whole(case)
            if len(self._in_turns) < count:
                self._add_in_turns(case)
            whole, in_turns = (zip(*rows[:count], strict=True) for rows in (self._whole, self._in_turns))
            if not any(map(test, self._sides, whole, in_turns)):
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
        def is_distorted(side: Side, whole: Sequence[Run], in_turns: Sequence[Run]) -> bool:
            with blaming(side):
                return soundness.is_distorted(quantity_of(case), case.higher_is_better, whole, in_turns)

        if not self._whole:
            self._objection = self._objection_for_all(case)
        if not self._objection and case.is_printed and case not in self._objections:
            cause = "it differs in turns, as a number from `datetime.now` or a native clock does"
            self._objections[case] = cause if self._disagree(case, is_distorted) else None
        return self._objection or self._objections.get(case)

    def rows(self, case: Case, count: int) -> tuple[list[list[Run]], str | None]:
        """At most `count`, with a new one if need be; and why two sides ran whole, if they did."""
        objection = None
        if len(self._sides) > 1:
            try:
                if not (objection := self._objection_for(case)):
                    if len(self._in_turns) < count:
                        self._add_in_turns(case)
                    return self._in_turns[:count], None
            except errors.Unpairable as error:
                objection = self._objection = str(error)
        if len(self._whole) < count:
            self._add_whole(case)
        return self._whole[:count], objection


def _about_printed(quantity: Quantity, runs: Sequence[Run]) -> list[str]:
    numbers = [quantity.printed(run) for run in runs]
    if len(units := {number.unit or "no unit" for number in numbers}) > 1:
        raise errors.Unpairable(f"it is printed now in {' and now in '.join(sorted(units))}")
    step = min((number.step / abs(number.value) for number in numbers if number.value), default=0)
    return [f"it is printed in steps of {step:.0%}, so a smaller change may not show"] * (step > _COARSE)


class ScriptProbe:
    def __init__(self, sides: Sequence[Side]) -> None:
        self._sides, self._runs = sides, dict[Script, _Runs]()

    def step(self, task: Task, so_far: Outcome, deadline: float) -> Outcome:
        """A case's first step only tries the script. Each later one adds a row of samples."""
        if not so_far.seconds:
            return self._tried(so_far)
        case, quantity = task.case, quantity_of(task.case)
        runs = self._runs.setdefault(quantity.script, _Runs(self._sides, task.first_seed))
        runs.deadline = deadline

        def sample(side: Side, run: Run) -> Sample:
            with blaming(side):
                return Sample(quantity.of(run), seconds=run.seconds, conditions=so_far.conditions)

        try:
            rows, objection = runs.rows(case, len(so_far.samples) + 1)
            samples = tuple(tuple(map(sample, self._sides, row)) for row in rows)
            remarks = [f"the sides ran whole, one after the other, because {objection}"] if objection else []
            if case.is_printed and len(self._sides) > 1:
                remarks += _about_printed(quantity, [run for row in rows for run in row])
        except errors.Unpairable as error:
            return replace(so_far, unpairable=str(error))
        except errors.BenchmarkError as error:
            return replace(
                so_far, errors=tuple(error if error.side is side else None for side in self._sides)
            )
        is_one_script = not any(side.place and side.place.script for side in self._sides)
        doubt = soundness.doubt(rows[-1][0], rows[-1][1], is_one_script) if self._sides[1:] else ""
        traits = so_far.traits._replace(remarks=tuple(remarks), doubt=doubt)
        return replace(so_far, samples=samples, visits=tuple(row[0] for row in samples), traits=traits)

    def _tried(self, so_far: Outcome) -> Outcome:
        case, quantity = so_far.case, quantity_of(so_far.case)
        found: dict[Side, errors.BenchmarkError] = {}
        warnings, takes_seed = list[str](), False
        for side in reversed(self._sides):
            try:
                script_runs.first_run(side, case)
            except errors.BenchmarkError as error:
                found[side] = error
            if side.place:
                sandbox = script_runs.sandbox(side, quantity.script)
                warnings, takes_seed = (
                    warnings + sandbox.warnings(side.label),
                    takes_seed or sandbox.takes_seed,
                )
            if found and not case.is_in_suite:  # the command has to be typed again in any case
                break
        # The imports are the same for every seed.
        traits = so_far.traits._replace(takes_seed=takes_seed and quantity.kind != START_UP)
        return replace(
            so_far, errors=tuple(map(found.get, self._sides)), warnings=tuple(warnings), traits=traits
        )
