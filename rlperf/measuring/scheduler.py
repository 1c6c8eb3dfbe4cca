"""The one measuring loop: round after round of fresh processes, for the cases that need more samples."""

import itertools
import math
import random
import time
from collections.abc import Generator, Sequence
from dataclasses import replace

from rlperf import _conditions
from rlperf.measuring.calls import CallProbe
from rlperf.measuring.scripts import ScriptProbe
from rlperf.model.cases import Case
from rlperf.model.outcomes import Outcome, Task
from rlperf.model.sides import Side
from rlperf.stats.estimates import MIN_PAIRS

_ROUND = 64  # the most cases in one; more would spare little start-up, and lose more to a kill
_ALIKE = 3  # a round has the cases whose time left is within this factor of the least, or of 2 s


def _seconds_left(so_far: Outcome) -> float:
    """A guess, which only orders the cases. One that has needed many samples will need more."""
    case, count = so_far.case, len(so_far.samples)
    cost = so_far.cost or (2 if case.quantity else 0.2 if case.shares_process else 0.5)
    return cost * max(MIN_PAIRS - count, count / 2)


def leads(so_far: Outcome) -> bool:
    """People wait for the env's step, so its first pairs come before any other case's."""
    return so_far.case.is_env_step and len(so_far.samples) < 2 * MIN_PAIRS


def _next_pairs(waiting: Sequence[Outcome]) -> list[list[Outcome]]:
    """Those that lead; or else the cases that are nearest to their end."""
    if leading := list(filter(leads, waiting)):
        return [leading]
    nearest = sorted(waiting, key=_seconds_left)[:_ROUND]
    chosen = [one for one in nearest if _seconds_left(one) <= _ALIKE * max(_seconds_left(nearest[0]), 2)]
    return [sorted(random.sample(chosen, len(chosen)), key=lambda one: one.case.shares_process)]


def _next_visits(waiting: Sequence[Outcome]) -> list[list[Outcome]]:
    """No other side cancels the machine's speed, so each case's samples are spread over the whole time.

    Only one benchmark's cases share a process, so that no other's leftovers count.
    """
    return [list(group) for _, group in itertools.groupby(waiting, lambda one: one.case.benchmark)]


def run(
    sides: Sequence[Side], tasks: Sequence[Task], deadline: float = math.inf
) -> Generator[Outcome, None, None]:
    """Gives a case's outcome just before each of its steps, and after. Each case ends with a final one.

    `sides` are base and head, or one side alone. It stops early at `deadline`, on the monotonic clock.
    """
    by_case = {task.case: task for task in tasks}
    waiting = {task.case: Outcome(task.case, task.first_seed) for task in tasks}
    calls, scripts = CallProbe(sides), ScriptProbe(sides)
    try:
        while waiting:
            for group in (_next_pairs if len(sides) > 1 else _next_visits)(list(waiting.values())):
                for so_far in group:
                    yield so_far
                    task, before, start = by_case[so_far.case], _conditions.current(), time.monotonic()
                    if start > deadline:
                        return
                    if task.case.quantity:
                        calls.close()
                    found = (scripts if task.case.quantity else calls).step(task, so_far, deadline)
                    found = _accounted(found, so_far, time.monotonic() - start, before)
                    if found.has_failed or (found.samples and task.is_done(found)):
                        del waiting[task.case]
                        yield replace(found, is_final=True)
                    else:
                        waiting[task.case] = found
                        yield found
                calls.close()
    except TimeoutError:
        pass
    finally:
        calls.close()


def _accounted(found: Outcome, earlier: Outcome, seconds: float, before: _conditions.Conditions) -> Outcome:
    """With the time of its step, and the machine's conditions in that."""
    if len(found.samples) == len(earlier.samples):
        return replace(found, seconds=found.seconds + seconds)
    now = _conditions.current()
    row = tuple(
        one._replace(conditions=_conditions.worst([one.conditions, before, now])) for one in found.samples[-1]
    )
    # A script's cases share its runs, so a step may only read one.
    cost = sum(one.seconds for one in row) if found.case.quantity else seconds
    return replace(found, samples=(*found.samples[:-1], row), seconds=found.seconds + cost, cost=cost)


def finish(sides: Sequence[Side], task: Task) -> Outcome:
    *_, last = run(sides, [task])
    return last


def run_once(side: Side, case: Case) -> Outcome:
    """One call, which shows whether the case runs."""
    return finish([side], Task(replace(case, takes_turns=False)))
