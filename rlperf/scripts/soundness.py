"""Whether turns measure a script truly. docs/scripts.md explains each test."""

import math
from collections.abc import Sequence
from statistics import median

from rlperf.scripts.script import Quantity, Run

_WORK_BESIDE = 0.03  # of the running time: the most CPU time that other threads or processes may use
_LOST_SLEEP = 0.05  # of a whole run's time
_DISTORTION = 1.25  # a clock that counts the other side's turns gives about 2
_ROOM = 0.8  # the share of the free memory that both sides together may take

Runs = Sequence[Run]  # of one side


def objection(runs: Runs) -> str | None:
    """Why the sides cannot take turns, from a whole run of each."""
    import psutil

    if any(run.queues_work for run in runs):
        return "it queues work that goes on while it waits"
    if any(run.children > _WORK_BESIDE * run.seconds for run in runs):
        return "its child processes would work on while it waits"
    if sum(run.peak_memory for run in runs) > _ROOM * psutil.virtual_memory().available:
        return "the free memory has no room for both sides at once"
    return None


def has_busy_threads(in_turns: Run) -> bool:
    return in_turns.background > _WORK_BESIDE * in_turns.seconds


def loses_sleep(whole: Runs, in_turns: Runs) -> bool:
    """Whether something that it waits for, such as a device or a native timer, goes on between its turns."""
    lost = [
        (alone.asleep - turns.asleep) / alone.seconds for alone, turns in zip(whole, in_turns, strict=True)
    ]
    return median(lost) > _LOST_SLEEP


def is_distorted(quantity: Quantity, higher_is_better: bool, whole: Runs, in_turns: Runs) -> bool:
    """Whether a printed number differs in turns by more than the machine's speed explains."""
    gaps = []
    for alone, turns in zip(whole, in_turns, strict=True):
        first, second = quantity.of(alone), quantity.of(turns)
        if first == second or min(first, second) <= 0:  # it comes from no clock
            gaps.append(0.0)
            continue
        loss = math.log(first / second if higher_is_better else second / first)
        gaps.append(loss - math.log(turns.running / alone.running))
    return abs(median(gaps)) > math.log(_DISTORTION)
