"""Comparing a case's output on two sides. Checksums settle most cases; the rest play again, for values."""

import contextlib
import importlib.util
import os
import re
import sys
from collections.abc import Sequence

from rlperf import _harness
from rlperf._processes import Worker, WorkerError
from rlperf._secrets import masked
from rlperf.measuring.runners import record_apart
from rlperf.measuring.scheduler import run_once
from rlperf.model.cases import Case
from rlperf.model.errors import BenchmarkError, BenchmarkSkipped
from rlperf.model.sides import Side
from rlperf.outputs.fields import INFO
from rlperf.outputs.plans import SHORT, Plan
from rlperf.outputs.stretches import Stretch
from rlperf.outputs.verdicts import CLOSE, DIFFERS, IDENTICAL, Output, Recording

_COMPARING_SECONDS = 300
_NAME_OF_A_TIME = re.compile(
    r"elapsed|duration|latency|throughput|timestamp|time(?![a-z])|'t'"
    "|(?<![a-z])(times|timings?|sec(ond)?s?|[mnu]s|[fs]ps|hz|per.s)(?![a-z])",
    re.IGNORECASE,
)


def has_long_run(case: Case, short: Recording) -> bool:
    """An env's step has. A vector env's has only if that is the env itself, and not copies of it."""
    return short.source == "Step" or (short.source == "VectorStep" and case.is_env_step)


def _differing(old: Stretch, new: Stretch) -> set[str]:
    return {
        name
        for name in {*old.checksums, *new.checksums}
        if old.checksums.get(name) != new.checksums.get(name)
    }


def _stops(found: Sequence[Recording]) -> list[int]:
    return [max(one.rows for one in both) for both in zip(*(own.stretches for own in found), strict=True)]


def _left_out(
    firsts: Sequence[Recording], agains: Sequence[Recording], varying: Sequence[set[str]]
) -> set[str]:
    """What differs from run to run, and is no result then: a time, or any info that base does not repeat."""
    clocks = {
        name for pair in zip(firsts, agains, strict=True) for name in {*pair[0].times} & {*pair[1].times}
    }
    may_be_time = {name for name in varying[0] | varying[1] if name.startswith((INFO, "result"))}
    times = {name for name in may_be_time if name in clocks or _NAME_OF_A_TIME.search(name)}
    return times | {name for name in varying[0] if name.startswith(INFO)}


def _verdict(head: Side, paths: Sequence[Sequence[str | None]], unit: str, left_out: set[str]) -> Output:
    # asv's own Python may have no NumPy, but then the sides hold rlperf, which brings it.
    python = sys.executable if importlib.util.find_spec("numpy") else head.python
    with Worker(f"{_harness.PACKAGE}.outputs.comparing", python, _harness.folder()) as worker:
        return Output(*masked(worker.call("verdict", _COMPARING_SECONDS, *paths, unit, sorted(left_out))))


def _by_value(
    sides: Sequence[Side], case: Case, plan: Plan, firsts: Sequence[Recording], new: set[str]
) -> Output:
    """`plan` repeats the start of `firsts`. A side that then disagrees with itself plays a third time."""
    unit, differing = firsts[0].unit, _differing(firsts[0].total, firsts[1].total) - new
    with contextlib.ExitStack() as stack:

        def played(chosen: Sequence[Side], how: Plan) -> list[Recording]:
            found = record_apart(chosen, case, how)
            for one in found:
                stack.callback(os.unlink, str(one.path))
            return found

        agains = played(sides, plan)
        shared = min(len(plan.stops), len(agains[0].stretches)) - 1
        varying = [
            _differing(a.stretches[shared], b.stretches[shared]) for a, b in zip(firsts, agains, strict=True)
        ]
        left_out = _left_out(firsts, agains, varying)
        if not (firsts[0].total.checksums.keys() | firsts[1].total.checksums.keys()) - left_out:
            return Output()
        if differing <= left_out:
            found = Output(IDENTICAL, firsts[1].count, unit, coverage=firsts[1].coverage)
        else:
            repeat = plan._replace(seconds=0, episodes=0, most_seconds=0, stops=_stops(agains))
            paths = [
                [again.path, *(one.path for one in (played([side], repeat) if own - left_out else ()))]
                for side, again, own in zip(sides, agains, varying, strict=True)
            ]
            found = _verdict(sides[1], paths, unit, left_out | new)._replace(coverage=agains[1].coverage)
    return found.leaving_out(sorted(left_out), "it changes from run to run")


def _after_difference(
    sides: Sequence[Side], case: Case, plan: Plan, firsts: Sequence[Recording], new: set[str]
) -> Output:
    """The values are compared from the episode in which the checksums part; and if need be, to the end."""
    stretches, stops = zip(*(one.stretches for one in firsts), strict=True), _stops(firsts)
    agreed = [Stretch(), *(old for old, own in stretches if not _differing(old, own) - new)][-1]
    near = stops[: 1 + sum(stop <= agreed.rows for stop in stops)]
    again = SHORT._replace(policy=plan.policy, keeps_from=agreed.seed)
    found = _by_value(sides, case, again._replace(stops=near), firsts, new)
    if (
        found.verdict in (CLOSE, IDENTICAL)
        and found.coverage
        and found.coverage.steps < firsts[1].total.steps
    ):
        return _by_value(sides, case, again._replace(stops=stops), firsts, new)
    return found


def of_recordings(base: Side, head: Side, case: Case, plan: Plan, firsts: Sequence[Recording]) -> Output:
    """They were played together, by `plan`. Raises BenchmarkError or WorkerError."""
    old, new = firsts
    if failure := next((one.error for one in firsts if one.error and not one.count), None):
        return Output(note=f"its output could not be compared: {failure}")
    if not (old.count or new.count):
        return Output()
    if old.source != new.source:
        return Output(note="its output could not be compared, since the two sides give it in different ways")
    if not (old.count and new.count):
        empty = "head" if old.count else "base"
        return Output(DIFFERS, 1, new.unit, f"the call returns a value on one side, and none at {empty}")
    new_info = {
        name for name in new.total.checksums.keys() - old.total.checksums.keys() if name.startswith(INFO)
    }
    if _differing(old.total, new.total) - new_info:
        found = _after_difference((base, head), case, plan, firsts, new_info)
    else:
        note = f"then both sides raised {new.error}" if old.error and new.error else ""
        found = Output(IDENTICAL, new.count, new.unit, note, coverage=new.coverage)
    coverage = found.coverage if found.verdict == CLOSE else new.coverage
    found = found._replace(coverage=coverage if has_long_run(case, new) else None)
    return found.leaving_out(
        [one for one in new.objects if one not in new_info], "it is an object of an unknown kind"
    )


def compare(
    base: Side,
    head: Side,
    case: Case,
    plan: Plan,
    known: Sequence[Recording] = (),
    *,
    long_run: Plan | None = None,
) -> Output:
    """`known` has both sides' recordings, if measuring made them. On a failure, the note says why."""
    if not case.may_have_output:
        return Output()
    try:
        firsts = known or record_apart([base, head], case, plan)
        found = of_recordings(base, head, case, plan, firsts)
        if long_run and has_long_run(case, firsts[1]) and (found.verdict != DIFFERS or long_run.policy):
            return compare(base, head, case, long_run)
        return found
    except (BenchmarkError, WorkerError) as error:
        base_skips = isinstance(error, BenchmarkSkipped) and error.side is base
        if base_skips and isinstance(run_once(head, case).error, BenchmarkSkipped):
            return Output()
        return Output(note=f"its output could not be compared: {error}")
