"""Whether a script's runs measure it truly. docs/scripts.md explains each test."""

import math
import re
from collections.abc import Sequence
from statistics import median

from rlperf._text import seconds_text
from rlperf.scripts.script import Quantity, Run

_WORK_BESIDE = 0.03  # of the running time: the most CPU time that other threads or processes may use
_LOST_SLEEP = 0.05  # of a whole run's time
_DISTORTION = 1.25  # a clock that counts the other side's turns gives about 2
_ROOM = 0.8  # the share of the free memory that both sides together may take

_TOO_QUICK = 0.01  # of base's running time
_TRACEBACK = re.compile(r"Traceback \(most recent call last\):.*\n(?:[ \t].*\n)*(.*)")

Runs = Sequence[Run]  # of one side


def doubt(old: Run, new: Run, is_one_script: bool = True) -> str:
    """Why head may not be doing the work, although it exits 0."""
    known = {error.partition(":")[0] for error in _TRACEBACK.findall(old.output)}
    if errors := [error for error in _TRACEBACK.findall(new.output) if error.partition(":")[0] not in known]:
        return f"it logs a traceback only at head, which ends in: {errors[0].strip()[:300]}"
    if is_one_script and new.running < _TOO_QUICK * old.running:
        return (
            f"it ends in {seconds_text(new.running)} at head and in {seconds_text(old.running)} at base, "
            "so it may no longer do its work"
        )
    return ""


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
