"""A script's part in a check: its cases, and what its first runs show before any is measured."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence

from rlperf._heartbeat import Progress
from rlperf._text import seconds_text
from rlperf.paired import scripts
from rlperf.paired.cases import Case, script_case
from rlperf.paired.errors import BenchmarkSkipped
from rlperf.paired.estimates import MIN_PAIRS
from rlperf.paired.sides import Side
from rlperf.paired.stopping import LOOKS
from rlperf.paired.trials import Trial
from rlperf.scripts import confinement
from rlperf.scripts.script import PEAK_MEMORY, PRINTED, RUNNING_TIME, START_UP, Quantity, Script

# A start-up that is below both on each side is too short for turns to measure, and too short to matter.
_SHORT_SECONDS, _SMALL_SHARE = 0.1, 0.05
_MOST_NAMED = 5


def cases(script: Script, higher: Sequence[str], lower: Sequence[str]) -> list[Case]:
    found = [
        script_case(f"{script.name}: {kind}", Quantity(script, kind))
        for kind in (RUNNING_TIME, START_UP, PEAK_MEMORY)
    ]
    for name in dict.fromkeys([*higher, *lower]):
        found.append(
            script_case(f"{script.name}: printed {name}", Quantity(script, PRINTED, name), name in higher)
        )
    return found


def _warnings(side: Side, script: Script) -> list[str]:
    sandbox, found = side.sandbox(script), []
    if sandbox.is_borrowed:
        found.append(
            f"{side.label} has no {script.name}, so it ran your copy; only what that uses is compared"
        )
    about_files: dict[str, Sequence[str]] = {
        "these ignored files are too large to copy, and only --data links them": sandbox.ignored.left_out,
        "both sides read these ignored files, so what makes them is not compared": sandbox.read_copies,
        "what it writes here outlasts a run, and any work that this saves is not compared": script.writable,
    }
    for text, names in about_files.items():
        listing = ", ".join(names[:_MOST_NAMED]) + " and more" * (len(names) > _MOST_NAMED)
        found += [f"{text}: {listing}"] if names else []
    return found


def _duration(seconds: float) -> str:
    return f"{seconds / 60:,.0f} min" if seconds > 150 else f"{max(seconds, 1):.0f} s"


def _try(base: Side, head: Side, trials: list[Trial], progress: Progress) -> float:
    """Returns the seconds that both sides' runs took, or 0 if nothing is left to measure."""
    case = trials[0].case
    script = scripts.quantity_of(case).script
    for side, attribute in (head, "head_error"), (base, "base_error"):
        if script not in side.first_runs:
            limit = _duration(side.timeout(case))
            progress(
                f"running {script.name} once at {side.label}; it counts as hung after {limit} (--timeout)"
            )
        for trial in trials:
            setattr(trial, attribute, scripts.first_error(side, trial.case))
        if not case.is_in_suite and any(trial.has_failed for trial in trials):
            for trial in trials:  # the command has to be typed again in any case
                trial.is_dropped = not trial.has_failed
            return 0
    if not (usable := [trial for trial in trials if not trial.has_failed]):
        return 0
    runs = [scripts.first_run(side, usable[0].case) for side in (base, head)]
    if all(run.start_up < min(_SHORT_SECONDS, _SMALL_SHARE * run.seconds) for run in runs):
        reason = f"the start-up is too short to compare: under {seconds_text(_SHORT_SECONDS)} on both sides"
        for trial in usable:
            if scripts.quantity_of(trial.case).kind == START_UP:
                trial.base_error, trial.head_error = (BenchmarkSkipped(side, reason) for side in (base, head))
    return sum(run.seconds for run in runs)


def _forecast(pair: float, seconds: float) -> str:
    """From the time of one pair, and the seconds after which measuring stops."""
    least, most = (MIN_PAIRS + 1) * pair, min(seconds + 2 * pair, (LOOKS[-1] + 1) * pair)
    span = f"{_duration(least)} to {_duration(most)}" if most > least + 1 else f"about {_duration(least)}"
    return f"A first run took {seconds_text(pair / 2)}, so the comparison should take {span}."


def try_first(
    base: Side,
    head: Side,
    trials: Sequence[Trial],
    budget: float,
    say: Callable[[str], object],
    progress: Progress,
) -> list[str]:
    """Run each script once on each side, and end the trials that cannot be measured. Returns warnings."""
    by_script, warnings = defaultdict(list), []
    for trial in trials:
        if trial.case.quantity:
            by_script[trial.case.quantity.script].append(trial)
    for script, own in by_script.items():
        confinement.require()
        if pair := _try(base, head, own, progress):
            caveat = (
                " It may take longer if noise leaves a large loss in doubt." if math.isinf(budget) else ""
            )
            say(_forecast(pair, min(own[0].rule.seconds, budget)) + caveat)
        warnings += [
            text for side in (base, head) if script in side.first_runs for text in _warnings(side, script)
        ]
    return list(dict.fromkeys(warnings))
