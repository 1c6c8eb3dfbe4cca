"""Where the time of a case that changed has gone."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

from rlperf.paired.cases import Case
from rlperf.paired.errors import BenchmarkError, Unpairable
from rlperf.paired.estimates import Estimate
from rlperf.paired.runner import CaseState, Runner, visit
from rlperf.paired.sides import SAMPLER, Side
from rlperf.paired.turns import Plan, Turns

_PLAN = Plan(0.01, 100, 1.5)
_MOST_FUNCTIONS = 5
_TIMERS = re.compile(r"/rlperf/(timing|targets|tracking|paired)/|/asv_runner/|/timeit\.py|<timeit-src>")
# What the timers call with the clock stopped: asv's repeated set-up, drawing actions, and reading results.
_OFF_THE_CLOCK = re.compile(r"\b(redo_setup|_draw_ahead|_next_action|_read|read_step|read_reset)\b")


@dataclass(frozen=True)
class FunctionTime:
    """Seconds per unit in one of the project's functions, with the libraries that it calls."""

    function: str
    base: float
    head: float


def _shares(sampled: dict[str, Any]) -> dict[str, float]:
    """Each function's share of the time on the clock, under a name that is the same on both sides."""
    seconds: Counter[str] = Counter()
    for stack, stack_seconds in sampled["stacks"]:
        if any(_TIMERS.search(path) and _OFF_THE_CLOCK.search(function) for path, function, _ in stack):
            continue
        own = [f for f in stack if f[0].startswith(tuple(sampled["project"])) and not _TIMERS.search(f[0])]
        path, function, _ = (own or stack)[-1]
        file = "/".join(re.split(r"/site-packages/|/project/", path)[-1].split("/")[-2:])
        seconds[f"{file}: {function}"] += stack_seconds
    return {name: part / seconds.total() for name, part in seconds.items() if part}


def largest_changes(base: Side, head: Side, case: Case, found: Estimate) -> list[FunctionTime]:
    """The functions that moved most in the direction of `found`. Each side's times add up to its figure."""
    runners, state = [Runner(base), Runner(head)], CaseState(needs_own_process=True)

    def start() -> None:
        for runner in runners:
            runner.call("start_sampling", SAMPLER)

    def measure() -> list[dict[str, float]]:
        Turns(runners, state).take(_PLAN, on_warm=start)
        return [_shares(runner.call("sampled_stacks")) for runner in runners]

    def movement(time: FunctionTime) -> float:
        return time.head - time.base if found.difference > 0 else time.base - time.head

    try:
        old, new = visit(runners, case, state, measure) if case.takes_turns else ({}, {})
    except (BenchmarkError, Unpairable):
        return []
    times = [FunctionTime(f, old.get(f, 0) * found.base, new.get(f, 0) * found.head) for f in old | new]
    times.sort(key=movement, reverse=True)
    return [time for time in times[:_MOST_FUNCTIONS] if movement(time) > max(movement(times[0]) / 5, 0)]
