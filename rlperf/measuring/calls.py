"""The probe for cases of calls: a fresh process of each side gives one sample."""

from collections.abc import Sequence
from dataclasses import replace

from rlperf.measuring import suites, turns
from rlperf.measuring.runners import Processes, Runner, record
from rlperf.model import errors
from rlperf.model.outcomes import Outcome, Task
from rlperf.model.sides import Side
from rlperf.stats.estimates import MIN_PAIRS

_REFERENCE_CALLS = 150
_LONGEST_SAMPLE = 0.5  # seconds on each side, unless a call or an episode takes longer


def _least_seconds(so_far: Outcome) -> float:
    """For each side. A case that needs more than the fewest samples is noisy, so it gets longer ones.

    They grow with their number, and are longer where the start-up and the set-up cost much.
    """
    if (count := len(so_far.samples)) < MIN_PAIRS:
        return 0
    overhead = so_far.cost - so_far.samples[-1][0].seconds
    return min(max(turns.SHORT_TURNS.seconds * count / MIN_PAIRS, overhead / 4), _LONGEST_SAMPLE)


def _is_to_record(task: Task, so_far: Outcome) -> bool:
    return bool(task.recording) and task.case.may_have_output and not so_far.recordings


def _measured(runners: Sequence[Runner], task: Task, so_far: Outcome, deadline: float) -> Outcome:
    if task.recording and _is_to_record(task, so_far):
        so_far = replace(so_far, recordings=tuple(record(runners, task.recording)))  # while the case is fresh
        if any(one.error for one in so_far.recordings):  # it may be broken now, so it starts again
            return replace(so_far, traits=so_far.traits._replace(needs_own_process=True))
    is_first, seconds = not so_far.samples, _least_seconds(so_far)
    row, traits = turns.measure(
        runners, task.case, so_far.traits, deadline, is_first=is_first, seconds=seconds
    )
    row = [sample._replace(facts=runner.facts) for sample, runner in zip(row, runners, strict=True)]
    if task.wants_reference:
        row = [row[0]._replace(reference=runners[0].call("reference_seconds", _REFERENCE_CALLS))]
    visits = []
    if task.wants_visit and (row[0].turns or not task.case.takes_turns):
        visits = row[:1]  # such slow calls are as warm in turns as alone
    elif task.wants_visit and not so_far.visits:
        visits = turns.measure(runners[:1], task.case, traits)[0]
    return replace(
        so_far, samples=(*so_far.samples, tuple(row)), traits=traits, visits=(*so_far.visits, *visits)
    )


class CallProbe:
    def __init__(self, sides: Sequence[Side]) -> None:
        self._sides, self._processes = sides, Processes(sides)
        self.close = self._processes.close

    def step(self, task: Task, so_far: Outcome, deadline: float) -> Outcome:
        """With one more row of samples, with why there can be none, or with a trait for the next try."""
        case, traits, seed = task.case, so_far.traits, so_far.next_seed
        is_reused = self._processes.would_reuse(case, traits)
        changed = task.changed if _is_to_record(task, so_far) else ()
        try:
            with self._processes.opened(
                case, traits, seed, has_run=bool(so_far.samples), changed=changed
            ) as runners:
                found = _measured(runners, task, so_far, deadline)
        except errors.AllSkipped as skipped:
            return replace(so_far, errors=tuple(map(skipped.reasons.get, self._sides)))
        except (errors.BenchmarkError, errors.Unpairable) as error:
            return self._after(error, so_far, is_reused)
        if not any(runner.took_seed for runner in runners):
            return found
        return replace(found, traits=found.traits._replace(takes_seed=True, needs_own_process=True))

    def _after(self, error: Exception, so_far: Outcome, is_reused: bool) -> Outcome:
        case, traits = so_far.case, so_far.traits
        if is_reused and isinstance(error, errors.BenchmarkFailed | errors.NotIsolated | errors.Unpairable):
            # Another case in the process may be to blame.
            return replace(so_far, traits=traits._replace(needs_own_process=True))
        if not isinstance(error, errors.BenchmarkError):
            if len(self._sides) > 1:
                return replace(so_far, unpairable=str(error))
            return replace(so_far, errors=(errors.BenchmarkFailed(self._sides[0], str(error)),))
        position, is_failure = self._sides.index(error.side), isinstance(error, errors.BenchmarkFailed)
        if (
            is_failure
            and position not in traits.fell_back
            and suites.can_fall_back(self._sides[position], case)
        ):
            return replace(so_far, traits=traits._replace(fell_back=traits.fell_back | {position}))
        if len(self._sides) == 1:
            return replace(so_far, errors=(error,))
        # The other side may have caused a failure, so each shows what it does by itself.
        found = tuple(
            error if side is error.side and not is_failure else _error_alone(side, so_far)
            for side in self._sides
        )
        beside = None if any(found) else f"each side runs it alone, but it failed beside the other ({error})"
        return replace(so_far, errors=found, unpairable=beside)


def _error_alone(side: Side, so_far: Outcome) -> errors.BenchmarkError | None:
    probe, task, found = CallProbe([side]), Task(so_far.case), Outcome(so_far.case, so_far.next_seed)
    try:
        while not (found.samples or found.error):
            found = probe.step(task, found, float("inf"))
    finally:
        probe.close()
    return found.error
