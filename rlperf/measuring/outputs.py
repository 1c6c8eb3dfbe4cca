"""Comparing a case's output on two sides. Checksums settle most cases; the rest are recorded whole."""

import importlib.util
import os
import sys
import tempfile
from collections.abc import Sequence

from rlperf import _harness
from rlperf._processes import Worker, WorkerError
from rlperf._secrets import masked
from rlperf.measuring import runners
from rlperf.measuring.scheduler import run_once
from rlperf.model.cases import Case
from rlperf.model.errors import BenchmarkError, BenchmarkSkipped
from rlperf.model.sides import Side
from rlperf.outputs.plans import Plan
from rlperf.outputs.verdicts import DIFFERS, IDENTICAL, Output, Recording

_WHOLE = Plan(0.5)  # with more episodes, from which the spread of their lengths and returns is known
_COMPARING_SECONDS = 300


def record(side: Side, case: Case, plan: Plan = _WHOLE) -> Recording:
    """In a new process, with seed 0. Raises BenchmarkError."""
    with runners.opened_apart(side, case) as runner:
        (found,) = runners.record([runner], [plan])
    assert found
    return found


def _record_whole(
    side: Side, case: Case, first: Recording, rows: int, folder: str
) -> tuple[list[str], set[str]]:
    """A file; a second if the side disagrees with its first recording; the fields that look like times."""
    paths, times = list[str](), []
    while len(paths) < 2:
        paths.append(os.path.join(tempfile.mkdtemp(dir=folder), "output"))
        found = record(side, case, _WHOLE._replace(least_rows=rows, path=paths[-1]))
        times.append(found.times)
        if found.fingerprint.matches(first.fingerprint):
            break
    return paths, set(first.times).intersection(*times)


def _compare_whole(base: Side, head: Side, case: Case, firsts: Sequence[Recording]) -> Output:
    rows = max(first.fingerprint.rows for first in firsts)
    with tempfile.TemporaryDirectory(dir=head.temp.parent) as folder:
        (old, old_times), (new, new_times) = (
            _record_whole(side, case, first, rows, folder)
            for side, first in zip((base, head), firsts, strict=True)
        )
        # asv's own Python may have no NumPy, but then the sides hold rlperf, which brings it.
        python = sys.executable if importlib.util.find_spec("numpy") else head.python
        with Worker(f"{_harness.PACKAGE}.outputs.comparing", python, _harness.folder()) as worker:
            times = sorted(old_times | new_times)
            return Output(
                *masked(worker.call("verdict", _COMPARING_SECONDS, old, new, firsts[0].unit, times))
            )


def _from_recordings(base: Side, head: Side, case: Case, old: Recording, new: Recording) -> Output:
    if failure := next((one.error for one in (old, new) if one.error and not one.count), None):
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
        found = _compare_whole(base, head, case, (old, new))
    return found.leaving_out(new.objects, "it is an object of an unknown kind")


def compare(base: Side, head: Side, case: Case, known: Sequence[Recording | None] = ()) -> Output:
    """`known` has each side's recording, where measuring made one. On a failure, the note says why."""
    if not case.may_have_output:
        return Output()
    old, new = known or (None, None)
    try:
        return _from_recordings(base, head, case, old or record(base, case), new or record(head, case))
    except (BenchmarkError, WorkerError) as error:
        base_skips = isinstance(error, BenchmarkSkipped) and error.side is base
        if base_skips and isinstance(run_once(head, case).error, BenchmarkSkipped):
            return Output()
        return Output(note=f"its output could not be compared: {error}")
