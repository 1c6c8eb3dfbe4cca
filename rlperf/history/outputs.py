"""Outputs in the history. Each paired result holds a fingerprint of its output.

Where that is not the fingerprint of the nearest measured commit, the two are compared step by step.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rlperf._heartbeat import Progress
from rlperf.history.ledger import Key, Ledger
from rlperf.history.records import OutputChange, Paired
from rlperf.history.results import Build
from rlperf.measuring import outputs
from rlperf.model.cases import Case
from rlperf.model.errors import BenchmarkError
from rlperf.model.sides import Side
from rlperf.outputs.plans import Plan
from rlperf.outputs.verdicts import UNREPEATABLE, Fingerprint, Recording

_KEPT_CHECKPOINTS = 5


def fingerprint_of(text: str | None) -> Fingerprint | None:
    return Fingerprint.parse(text) if text and text != UNREPEATABLE else None


def is_unchanged(old: str | None, new: str | None) -> bool:
    """Whether two stored outputs show no change. One that is missing or unrepeatable shows none."""
    if old == new:
        return True
    first, second = fingerprint_of(old), fingerprint_of(new)
    return not (first and second) or first.matches(second)


@dataclass
class Neighbours:
    """Compares one build's outputs with those of the nearest measured commits, before it and after it."""

    head: Side
    ledger: Ledger
    lineage: str
    earlier: Sequence[str]  # the commits on each side of it along its branch, the nearest first
    later: Sequence[str]
    rebuild: Callable[[Build], Side | None]
    plan: Plan

    def __post_init__(self) -> None:
        self._nearest = functools.cache(
            lambda case: self.ledger.nearest(Key.of(self.lineage, case), self.earlier, self.later)
        )

    def plan_for(self, case: Case) -> Plan:
        """It goes as far as its neighbours did, or a change beyond the end of a short one would be lost."""
        known = filter(None, (fingerprint_of(result.output) for result in self._nearest(case) if result))
        return self.plan._replace(least_rows=max((one.rows for one in known), default=0))

    def with_fingerprint(self, found: Recording | None, result: Paired) -> Paired:
        if not found or not found.source or (found.error and not found.count):
            return result
        return result._replace(output=str(Fingerprint(found.fingerprint.checkpoints[-_KEPT_CHECKPOINTS:])))

    def is_settled(self, case: Case, result: Paired) -> bool:
        """Whether `compared` would add nothing."""
        known = [one.output for one in self._nearest(case) if one]
        return not result.output or all(
            one != UNREPEATABLE and is_unchanged(one, result.output) for one in known
        )

    def compared(self, case: Case, first: Recording | None, result: Paired, progress: Progress) -> Paired:
        progress(f"comparing the output of {case.name}")
        try:
            first = first or outputs.record(self.head, case, self.plan_for(case))
            result, nearest = self.with_fingerprint(first, result), self._nearest(case)
            if any(one and one.output == UNREPEATABLE for one in nearest):  # a second run spares a build
                again = outputs.record(self.head, case, self.plan_for(case))
                if not again.fingerprint.matches(first.fingerprint):
                    result = result._replace(output=UNREPEATABLE)
        except BenchmarkError:
            return result
        changes, mark = [], result.output
        for is_later, other in enumerate(nearest):
            if not (other and fingerprint_of(other.output)):
                continue
            is_new = result.output == UNREPEATABLE or not is_unchanged(other.output, result.output)
            build = is_new and self.ledger.builds.get(other.build)
            if build and (side := self.rebuild(build)):
                sides, known = (
                    ((self.head, side), (first, None)) if is_later else ((side, self.head), (None, first))
                )
                found = outputs.compare(*sides, case, known)
                if found.verdict or not found.note:
                    # An output that was unrepeatable before has not changed here.
                    verdict = None if "base" in found.unrepeatable_sides else found.verdict
                    changes.append(OutputChange(build.commit, verdict, found.note))
                if ("base" if is_later else "head") in found.unrepeatable_sides:
                    mark = UNREPEATABLE
        return result._replace(output=mark, output_changes=changes or None)
