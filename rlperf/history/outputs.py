"""Outputs in the history. Each paired result holds a fingerprint of its output.

Where that is not the fingerprint of the nearest measured commit, the two are compared step by step.
"""

from collections.abc import Sequence

from rlperf.history.records import OutputChange, Paired
from rlperf.outputs.verdicts import UNREPEATABLE, Fingerprint, Output, Recording

_KEPT_CHECKPOINTS = 5


def fingerprint_of(text: str | None) -> Fingerprint | None:
    return Fingerprint.parse(text) if text and text != UNREPEATABLE else None


def is_unchanged(old: str | None, new: str | None) -> bool:
    """Whether two stored outputs show no change. One that is missing or unrepeatable shows none."""
    if old == new:
        return True
    first, second = fingerprint_of(old), fingerprint_of(new)
    return not (first and second) or first.matches(second)


def rows_to_record(nearest: Sequence[Paired | None]) -> int:
    """As many as its neighbours did, or a change beyond the end of a short recording would be lost."""
    known = filter(None, (fingerprint_of(result.output) for result in nearest if result))
    return max((one.rows for one in known), default=0)


def with_fingerprint(result: Paired, found: Recording | None) -> Paired:
    if not found or not found.source or (found.error and not found.count):
        return result
    return result._replace(output=str(Fingerprint(found.fingerprint.checkpoints[-_KEPT_CHECKPOINTS:])))


def needs_comparing(result: Paired, other: Paired | None) -> bool:
    if not (other and fingerprint_of(other.output)):
        return False
    return result.output == UNREPEATABLE or not is_unchanged(other.output, result.output)


def with_comparison(result: Paired, commit: str, found: Output, own_side: str) -> Paired:
    """`found` compares it with that neighbour's output. `own_side` is "base" if the neighbour is later."""
    if own_side in found.unrepeatable_sides:
        result = result._replace(output=UNREPEATABLE)
    if found.note and not found.verdict:
        return result
    # An output that was unrepeatable before has not changed here.
    change = OutputChange(commit, None if "base" in found.unrepeatable_sides else found.verdict, found.note)
    return result._replace(output_changes=[*(result.output_changes or ()), change])
