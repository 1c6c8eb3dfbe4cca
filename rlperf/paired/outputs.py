"""Comparing a case's output on two sides. Checksums settle most cases; the rest are recorded whole."""

import importlib.util
import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from rlperf._processes import Worker, WorkerError
from rlperf._secrets import masked
from rlperf.outputs.plans import Plan
from rlperf.outputs.verdicts import DIFFERS, IDENTICAL, Output
from rlperf.paired.cases import Case
from rlperf.paired.errors import BenchmarkError, BenchmarkSkipped
from rlperf.paired.recordings import PACKAGE, Recording, install_recorder
from rlperf.paired.runner import CaseState, Runner, visit
from rlperf.paired.sides import Side
from rlperf.paired.unpaired import run_once

_WHOLE_SECONDS = 0.5  # for more episodes, from which the spread of their lengths and returns is known
_COMPARING_SECONDS = 300


def record(side: Side, case: Case, plan: Plan) -> Recording:
    """In a new process, with seed 0. Raises BenchmarkError."""
    runner, state = Runner(side), CaseState(needs_own_process=True, skips_recording=True)
    return visit([runner], case, state, lambda: runner.record(plan))


def first_recording(side: Side, case: Case) -> Recording:
    """The one that the case's measuring made, if it made one with seed 0."""
    if case.name not in side.recordings:
        side.recordings[case.name] = record(side, case, side.output_plan(case) or Plan(_WHOLE_SECONDS))
    return side.recordings[case.name]


def _record_whole(side: Side, case: Case, least_rows: int, folder: str) -> tuple[list[str], set[str]]:
    """A file; a second if the side disagrees with its first recording; the fields that look like times."""
    paths, times, first = list[str](), [], first_recording(side, case)
    while len(paths) < 2:
        paths.append(os.path.join(tempfile.mkdtemp(dir=folder), "output"))
        found = record(side, case, Plan(_WHOLE_SECONDS, least_rows, paths[-1]))
        times.append(found.times)
        if found.fingerprint.matches(first.fingerprint):
            break
    return paths, set(first.times).intersection(*times)


def _compare_whole(base: Side, head: Side, case: Case, firsts: Sequence[Recording]) -> Output:
    rows = max(first.fingerprint.rows for first in firsts)
    with tempfile.TemporaryDirectory(dir=head.temp.parent) as folder:
        (old, old_times), (new, new_times) = (
            _record_whole(side, case, rows, folder) for side in (base, head)
        )
        # asv's own Python may have no NumPy, but then the sides hold rlperf, which brings it.
        python = sys.executable if importlib.util.find_spec("numpy") else head.python
        variables = os.environ | {"PYTHONPATH": str(install_recorder(Path(folder)).parent)}
        with Worker(f"{PACKAGE}.outputs.comparing", python, env=variables) as worker:
            times = sorted(old_times | new_times)
            return Output(
                *masked(worker.call("verdict", _COMPARING_SECONDS, old, new, firsts[0].unit, times))
            )


def _from_recordings(base: Side, head: Side, case: Case) -> Output:
    firsts = old, new = first_recording(base, case), first_recording(head, case)
    if failure := next((one.error for one in firsts if one.error and not one.count), None):
        return Output(note=f"its output could not be compared: {failure}")
    if not (old.count or new.count):
        return Output()
    if old.source != new.source:
        return Output(note="its output could not be compared, since the two sides give it in different ways")
    if not (old.count and new.count):
        empty = "head" if old.count else "base"
        return Output(DIFFERS, 1, new.unit, f"the call returns a value on one side, and none at {empty}")
    if old.fingerprint.matches(new.fingerprint):
        note = f"then both sides raised {new.error}" if old.error and new.error else ""
        found = Output(IDENTICAL, min(old.count, new.count), new.unit, note)
    else:
        found = _compare_whole(base, head, case, firsts)
    return found.leaving_out(new.objects, "it is an object of an unknown kind")


def compare(base: Side, head: Side, case: Case) -> Output:
    """Where it fails, there is no verdict, and the note says why."""
    try:
        return _from_recordings(base, head, case) if case.may_have_output else Output()
    except (BenchmarkError, WorkerError) as error:
        base_skips = isinstance(error, BenchmarkSkipped) and error.side is base
        if base_skips and isinstance(run_once(head, case).error, BenchmarkSkipped):
            return Output()
        return Output(note=f"its output could not be compared: {error}")
