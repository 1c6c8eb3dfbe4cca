"""The commits of a history at which an output changed."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from rlperf.history.outputs import is_unchanged
from rlperf.history.records import Paired
from rlperf.history.series import CaseKey, Point, Run
from rlperf.outputs.verdicts import DIFFERS, UNREPEATABLE

NOT_COMPARED = "not identical"  # the checksums differ, and it is not known whether by more than rounding


class ChangedOutput(NamedTuple):
    case: CaseKey
    before: Run
    after: Run
    verdict: str
    note: str


def between(
    old_commit: str, old: Point | Paired, new_commit: str, new: Point | Paired
) -> tuple[str, str] | None:
    """The verdict and its note, if the output changed."""
    if old.output == new.output:
        return None
    known = [one for one in new.output_changes or () if one.commit == (old.copied_from or old_commit)]
    known += [one for one in old.output_changes or () if one.commit == (new.copied_from or new_commit)]
    if known:
        return (known[0].verdict, known[0].note) if known[0].verdict in (DIFFERS, UNREPEATABLE) else None
    if old.output and new.output == UNREPEATABLE:
        return UNREPEATABLE, "it disagrees with itself from run to run"
    if is_unchanged(old.output, new.output):
        return None
    return NOT_COMPARED, f"rlperf check {old_commit[:8]} {new_commit[:8]} shows whether by more than rounding"


def find(case: CaseKey, points: Iterable[Point]) -> Iterator[ChangedOutput]:
    for old, new in pairwise(point for point in points if point.output):
        if found := between(old.run.commit, old, new.run.commit, new):
            yield ChangedOutput(case, old.run, new.run, *found)
