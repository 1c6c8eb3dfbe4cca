"""Where the time of a case that changed has gone."""

import dataclasses
import linecache
import os
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlperf import _harness
from rlperf._secrets import masked
from rlperf.measuring import scheduler, script_runs
from rlperf.measuring.runners import Processes
from rlperf.measuring.turns import Pace, Turns
from rlperf.model.cases import Case
from rlperf.model.errors import BenchmarkError, Unpairable
from rlperf.model.outcomes import Task, Traits
from rlperf.model.sides import Side
from rlperf.scripts.process import INSIDE
from rlperf.scripts.script import RUNNING_TIME, START_UP, Quantity, Run
from rlperf.stats.estimates import Estimate

_PACE = Pace(0.01, 60, 1.5)
_MOST_FUNCTIONS = 5
_LONGEST_LINE = 60
_TIMERS = re.compile(r"/_?rlperf/(timing|targets|tracking|worker)/|/asv_runner/|/timeit\.py|<timeit-src>")
# What the timers call with the clock stopped: asv's repeated set-up, drawing actions, and reading results.
_OFF_THE_CLOCK = re.compile(r"\b(redo_setup|_draw_ahead|_next_action|_read|read_step|read_reset)\b")


@dataclass(frozen=True)
class FunctionTime:
    """Seconds per unit in one of the project's functions, with the libraries that it calls."""

    function: str
    base: float
    head: float


def _file_name(path: str) -> str:
    return "/".join(re.split(r"/site-packages/|/project/", path)[-1].split("/")[-2:])


def _shares(sampled: dict[str, Any]) -> dict[str, float]:
    """Each function's share of the time on the clock, under a name that is the same on both sides."""
    seconds: Counter[str] = Counter()
    for stack, stack_seconds in sampled["stacks"]:
        if any(_TIMERS.search(path) and _OFF_THE_CLOCK.search(function) for path, function, _ in stack):
            continue
        own = [f for f in stack if f[0].startswith(tuple(sampled["project"])) and not _TIMERS.search(f[0])]
        path, function, _ = (own or stack)[-1]
        seconds[f"{_file_name(path)}: {function}"] += stack_seconds
    return {name: part / seconds.total() for name, part in seconds.items() if part}


def _script_shares(run: Run, checkout: Path, kind: str) -> dict[str, float]:
    """As `_shares`. A line outside any function stands for itself, since a script may have no functions."""
    seconds: Counter[str] = Counter()
    for stack, stack_seconds in run.stacks:
        stack = [frame for frame in stack if not frame[0].endswith(INSIDE)] or stack
        own = [n for n, (path, *_) in enumerate(stack) if os.path.realpath(path).startswith(f"{checkout}/")]
        is_import = any(path.startswith("<frozen importlib") for path, *_ in stack[max(own, default=0) :])
        if kind == (RUNNING_TIME if is_import else START_UP):
            continue
        path, function, line = stack[max(own, default=-1)]
        if function == "<module>":
            linecache.checkcache(path)
            function = masked(linecache.getline(path, line)).strip()[:_LONGEST_LINE] or function
        seconds[f"{_file_name(path)}: {function}"] += stack_seconds
    return {name: part / seconds.total() for name, part in seconds.items() if part}


def _of_calls(base: Side, head: Side, case: Case) -> list[dict[str, float]]:
    traits = Traits(needs_own_process=True)
    with Processes([base, head]).opened(case, traits, 0) as runners:
        Turns(runners, traits).take(_PACE, on_warm=lambda: [one.call("start_sampling") for one in runners])
        return [_shares(runner.call("sampled_stacks")) for runner in runners]


def _of_script(side: Side, case: Case) -> dict[str, float]:
    quantity = script_runs.quantity_of(case)
    run = script_runs.run_whole(side, case, sampler=_harness.file("profiling/sampler.py"))
    checkout = script_runs.sandbox(side, quantity.script).place.checkout.resolve()
    return _script_shares(run, checkout, quantity.kind)


def subject(case: Case) -> Case | Quantity:
    """What its profile is of. For a number that a script prints, that is the script's running time."""
    if case.quantity and case.is_printed:
        return Quantity(case.quantity.script, RUNNING_TIME)
    return case.quantity or case


def largest_changes(base: Side, head: Side, case: Case, found: Estimate) -> list[FunctionTime]:
    """The functions that moved most in the direction of `found`. Each side's times add up to its figure."""
    totals, is_loss = (found.base, found.head), (found.difference > 0) != case.higher_is_better
    try:
        if case.timed and isinstance(quantity := subject(case), Quantity):
            if quantity != case.quantity:
                case = dataclasses.replace(case, quantity=quantity)
                totals = next(iter(scheduler.finish([base, head], Task(case)).pairs), (0, 0))
            old, new = _of_script(base, case), _of_script(head, case)
        else:
            old, new = _of_calls(base, head, case) if case.takes_turns else ({}, {})
    except (BenchmarkError, Unpairable):
        return []

    def movement(time: FunctionTime) -> float:
        return time.head - time.base if is_loss else time.base - time.head

    times = [FunctionTime(f, old.get(f, 0) * totals[0], new.get(f, 0) * totals[1]) for f in old | new]
    times.sort(key=movement, reverse=True)
    return [time for time in times[:_MOST_FUNCTIONS] if movement(time) > max(movement(times[0]) / 5, 0)]
