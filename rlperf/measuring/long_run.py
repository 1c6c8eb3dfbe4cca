"""The long run of an env's step, on two sides: does it do the same, and stay as fast and as small?

What looks like a loss in it is played again, in new processes, since a busy machine can fake one.
"""

from collections.abc import Sequence
from typing import NamedTuple

from rlperf._processes import WorkerError
from rlperf.measuring import outputs, runners
from rlperf.model.cases import Case
from rlperf.model.changed_lines import Changed
from rlperf.model.errors import BenchmarkError, BenchmarkFailed
from rlperf.model.outcomes import Pair
from rlperf.model.sides import Side
from rlperf.outputs import wear
from rlperf.outputs.plans import LONG_RUN, Plan
from rlperf.outputs.verdicts import Output, Recording

_REPEATS = 2  # in turns, each of which has to show the loss in speed
_LONGER = 4  # times its steps, in which a cache may fill


class Leak(NamedTuple):
    bytes_per_step: float
    bytes_per_reset: float | None  # if resets without steps leak as much
    steps: int


class LongRun(NamedTuple):
    output: Output = Output()
    again: Plan | None = None  # it plays the same steps, with no output
    pairs: Sequence[Pair] = ()  # the seconds a step in each repeat, if all of them showed a loss
    leak: Leak | None = None
    error: str = ""  # then it has no other answer
    broke: bool = False  # head is to blame for that
    memory: tuple[int, int] | None = None  # the bytes that each side held at most


def _pair(found: Sequence[Recording]) -> Pair:
    old, new = (wear.seconds_per_step(one.stretches) for one in found)
    return old, new


def _held(found: Recording) -> int:
    return max(one.memory or 0 for one in found.stretches)


def _losses(sides: Sequence[Side], case: Case, first: Pair, again: Plan, limit: float) -> list[Pair]:
    pairs = [first]
    while pairs[-1][1] > limit * pairs[-1][0] > 0:
        if len(pairs) > _REPEATS:
            return pairs[1:]
        pairs.append(_pair(runners.record_apart(sides, case, again._replace(in_turns=True))))
    return []


def _check_memory(found: Sequence[Recording]) -> None:
    """An env's episodes never run out, so only an exception or the machine's memory ends them early."""
    if any(one.total.is_over for one in found) and not any(one.error for one in found):
        raise BenchmarkError(None, "the long run ended early, since the machine had almost no memory left")


def _leak(sides: Sequence[Side], case: Case, again: Plan, spent: float) -> Leak | None:
    longer = again._replace(
        seconds=min(spent, LONG_RUN.seconds),
        least_rows=_LONGER * again.least_rows,
        most_seconds=max(spent, LONG_RUN.most_seconds),
        watches_memory=True,
    )
    with runners.opened_apart(sides, case) as both:
        _check_memory(found := runners.record(both, longer))
        old, new = (one.stretches for one in found)
        if not (per_step := wear.new_leak(old, new)):
            return None
        before, resets = both[1].memory(), max(new[-1].episodes // new[-1].sub_envs, 1)
        both[1].call("reset_env", resets)
        per_reset = ((both[1].memory() or 0) - (before or 0)) / resets
    # The run has reset twice for each episode: at its end, and with the next seed.
    is_tied = 2 * per_reset * new[-1].episodes / new[-1].sub_envs > per_step * new[-1].steps / 2
    return Leak(per_step, per_reset if is_tied else None, new[-1].steps)


def traced(sides: Sequence[Side], case: Case, again: Plan, left: Changed) -> list[Recording]:
    """Until the statements that are `left` have all run."""
    return runners.record_apart(sides, case, again._replace(ends_when_reached=True), left)


def _check_errors(sides: Sequence[Side], firsts: Sequence[Recording], plan: Plan) -> None:
    old, new = firsts
    if new.error and (plan.policy or not old.error):
        where = f"after {new.total.steps:,} steps of the long run" + " with the policy" * bool(plan.policy)
        raise BenchmarkFailed(sides[0] if old.error else sides[1], f"{new.error}, {where}")


def play(base: Side, head: Side, case: Case, plan: Plan, limit: float) -> LongRun:
    """`limit` is the ratio of head's time to base's, beyond which it has found a loss."""
    sides = base, head
    try:
        old, new = firsts = runners.record_apart(sides, case, plan._replace(watches_memory=True))
        _check_errors(sides, firsts, plan)
        _check_memory(firsts)
        again = Plan(0, 0, float("inf"), new.total.rows, plan.policy, has_output=False)
        may_leak = wear.new_leak(old.stretches, new.stretches)
        return LongRun(
            outputs.of_recordings(base, head, case, plan, firsts),
            again,
            _losses(sides, case, _pair(firsts), again, limit),
            _leak(sides, case, again, new.total.spent) if may_leak else None,
            memory=(_held(old), _held(new)),
        )
    except BenchmarkError as error:
        return LongRun(error=str(error), broke=error.side is head)
    except WorkerError as error:
        return LongRun(error=str(error))
