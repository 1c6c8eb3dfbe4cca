"""The losses that the GitHub issue has reported. It keeps them in a hidden comment."""

import hashlib
import json
from collections.abc import Mapping
from typing import NamedTuple

from rlperf.dashboard.change_list import Change, Entry

MARKER = "<!-- rlperf losses "
_VERSION = 1
_ANY_CASE = "*"
_ROOM_TO_GROW = 1.1  # a loss that is clearly beyond this multiple of the reported one is a new loss

# By range of commits, as "since..commit", the largest loss that each case's interval allowed.
Losses = dict[str, dict[str, float]]


class Record(NamedTuple):
    closed: Losses  # somebody closed the issue with these in it
    open: Losses  # reported since then


def _key(change: Change) -> str:
    return hashlib.sha1(change.case.encode(errors="replace")).hexdigest()[:8]


def _sizes(change: Change) -> list[float]:
    """The least and the most that the loss can be: a factor, or else a difference."""
    if change.interval:
        return sorted(1 / end if change.higher_is_better else end for end in change.interval)
    return sorted(-end if change.higher_is_better else end for end in change.difference_interval or ())


def of_entry(entry: Entry) -> Losses:
    sizes = {_key(change): float(f"{_sizes(change)[1]:.3g}") for change in entry.changes}
    return {f"{entry.since[:8]}..{entry.commit[:8]}": sizes}


def merged(*parts: Losses) -> Losses:
    found: Losses = {}
    for span, sizes in (item for part in parts for item in part.items()):
        own = found.setdefault(span, {})
        own |= {key: max(size, own.get(key, size)) for key, size in sizes.items()}
    return found


class Known:
    """Finds reported losses in one history. Later results can narrow a range, or move it by a commit."""

    def __init__(self, losses: Losses, entries: list[Entry], positions: Mapping[str, int]) -> None:
        self._positions = {commit[:8]: position for commit, position in positions.items()}
        self._reported = [
            (span, sizes) for text, sizes in losses.items() if (span := self._span(*text.split("..")))
        ]
        self._listed: dict[str, list[range]] = {}
        for entry in entries:
            for change in (change for change in entry.changes if change.verdict == "slower"):
                self._listed.setdefault(change.case, []).append(self._span(entry.since, entry.commit))

    def _span(self, since: str, commit: str) -> range:
        """It is empty if the branch no longer has these commits."""
        ends = [self._positions.get(one[:8]) for one in (since, commit)]
        return range(0) if ends[0] is None or ends[1] is None else range(ends[0], ends[1])

    def has(self, entry: Entry, change: Change) -> bool:
        def overlap(a: range, b: range) -> int:
            return min(a.stop, b.stop) - max(a.start, b.start)

        own, key = self._span(entry.since, entry.commit), _key(change)
        for span, sizes in self._reported:
            if _sizes(change)[0] <= _ROOM_TO_GROW * sizes.get(key, sizes.get(_ANY_CASE, -1)):
                has_moved = not any(overlap(span, other) > 0 for other in self._listed[change.case])
                if overlap(span, own) > 0 or (has_moved and overlap(span, own) == 0):
                    return True
        return False


def read(body: str) -> Record:
    try:
        found = json.loads(body.removeprefix(MARKER).partition(" -->")[0])
        if found["version"] == _VERSION:
            return Record(merged(found["closed"]), merged(found["open"]))
    except (ValueError, KeyError, TypeError, AttributeError):
        return Record({}, {})  # somebody has edited it, so its losses are reported again
    raise ValueError("a newer rlperf wrote the issue; upgrade this one")


def written(record: Record, room: int) -> str:
    """To fit in `room`, the earliest ranges stand for all cases, or at the worst are dropped."""
    parts = {name: dict(losses) for name, losses in record._asdict().items()}
    spans = [(losses, span) for losses in parts.values() for span in losses]
    steps = ((losses, span, goes) for goes in (False, True) for losses, span in spans)
    while len(text := json.dumps({"version": _VERSION, **parts}, separators=(",", ":"))) > room:
        losses, span, goes = next(steps)
        sizes = losses.pop(span)
        losses |= {} if goes else {span: {_ANY_CASE: max(sizes.values())}}
    return f"{MARKER}{text} -->\n"
