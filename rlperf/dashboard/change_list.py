"""The list of changes, as the front page, `rlperf results changes` and the GitHub issue give it.

Its fields are the keys of `rlperf results changes --json`.
"""

import math
import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median

from rlperf.dashboard.history import Loaded, Shown
from rlperf.history import acceptances, changes
from rlperf.history.output_changes import ChangedOutput
from rlperf.history.records import Failed
from rlperf.history.series import CaseKey, Run, by_series, changed_versions
from rlperf.model.cases import case_name
from rlperf.stats.estimates import Estimate

FORMAT = {"format": "rlperf.changes", "version": 1}


@dataclass(frozen=True)
class Change:
    case: str  # as asv's -b sees it
    benchmark: str
    verdict: str  # "slower" means worse, whichever way the value runs; or "faster"
    higher_is_better: bool
    ratio: float | None  # new / old; None if a value is zero or negative
    interval: tuple[float, float] | None
    difference: float | None  # new - old, where there is no ratio
    difference_interval: tuple[float, float] | None
    paired: bool
    runs_before: int  # those that show the old value
    runs_after: int
    accepted: str | None  # the reason
    undone: str | None  # by later changes: "fully" or "partly"
    confirmed: bool  # it rests on no single measurement
    track: int  # the number of the results among which it was found
    levels: tuple[int, int]  # before and after; one that the track comes back to keeps its number


@dataclass(frozen=True)
class Output:
    case: str
    verdict: str
    note: str


@dataclass(frozen=True)
class Package:
    name: str
    old: str | None
    new: str | None


@dataclass(frozen=True)
class Entry:
    kind: str  # "commit"; "range", if those between `since` and `commit` were not measured; or "creep"
    since: str  # the last commit before the change
    commit: str
    subject: str
    commits: int | None  # after `since`, up to `commit`; None beyond the edge of a shallow clone
    sure: bool  # False if the noise allows a neighbouring commit too
    backfill: bool
    packages: list[Package]
    changes: list[Change]  # the largest first
    measured: dict[str, int]  # for each of their benchmarks, its cases with a result at `commit`
    outputs: list[Output]
    commands: list[str]  # they find the commit of a range


@dataclass(frozen=True)
class Failure:
    case: str
    commit: str
    cause: str


@dataclass(frozen=True)
class Unlisted:
    """How large a change at a case's newest commit could go unlisted, as a factor."""

    typical: float
    largest: float
    largest_in: str


@dataclass(frozen=True)
class ChangeList:
    machine: str
    environment: str
    branch: str
    commits: int  # that were measured
    newest_commit: str
    compared: int  # the cases with results that can be compared
    not_compared: int
    stale: int  # the cases that were not tried at the newest commit
    series_starts: dict[str, int]  # by commit, the cases that are not compared with their earlier results
    unlisted: Unlisted | None
    failures: list[Failure]  # of a case's last try
    entries: list[Entry]  # the newest first


def _rounded(value: float) -> float:
    return float(f"{value:.5g}")


def as_factor(relative: float) -> float:
    return _rounded(math.exp(min(relative, 100)))


def _bisect_command(found: changes.Change | ChangedOutput) -> str:
    pattern = re.escape(case_name(*found.case)).replace("\\ ", " ")
    # Most names hold single quotes, which double ones keep readable.
    quoted = shlex.quote(pattern) if re.search(r'[$`"!\n]|\\\\', pattern) else f'"{pattern}"'
    flag = " --output" if isinstance(found, ChangedOutput) else ""
    return f"rlperf bisect{flag} {found.before.commit[:8]} {found.after.commit[:8]} -b {quoted}"


def _change(found: changes.Change, loaded: Loaded) -> Change:
    name, is_higher = case_name(*found.case), loaded.suite[found.case[0]].higher_is_better
    is_loss, accepted = (found.relative > 0) != is_higher, None
    size, ends = _rounded(found.size), (_rounded(found.low), _rounded(found.high))
    ratio = None if found.is_difference else size
    lines = loaded.log.acceptances(found.before.commit, found.after.commit) if is_loss else []
    if line := acceptances.largest_for(name, lines):
        loss, *_ = Estimate(found.before.points[found.case].value, size, None, ratio).times_worse(is_higher)
        accepted = line.reason if line.covers(loss) else None
    return Change(
        name,
        found.case[0],
        "slower" if is_loss else "faster",
        is_higher,
        ratio,
        ends if ratio else None,
        None if ratio else size,
        None if ratio else ends,
        found.paired,
        found.runs_before,
        found.runs_after,
        accepted,
        found.undone,
        found.confirmed,
        found.track,
        found.levels,
    )


def _entries(found: changes.Entry, shown: Shown, loaded: Loaded) -> Iterator[Entry]:
    """One for each range of commits, since the cases need not have been measured at the same ones."""
    by_start: dict[str, list[changes.Change | ChangedOutput]] = defaultdict(list)
    every: Sequence[changes.Change | ChangedOutput] = [*found.changes, *found.outputs]
    for one in every:
        by_start[(found.since or one.before).commit].append(one)
    commit, positions = found.run.commit, shown.positions
    for since in sorted(by_start, key=positions.__getitem__, reverse=True):
        own, count = by_start[since], positions[commit] - positions[since]
        speeds = [one for one in own if isinstance(one, changes.Change)]
        outputs = [one for one in own if isinstance(one, ChangedOutput)]
        spans: list[tuple[Run, Run]] = [(one.before, one.after) for one in own]
        spans = [(found.since, found.run)] if found.since else list(dict.fromkeys(spans))
        kind = "creep" if found.since else "range" if count > 1 else "commit"
        measured = Counter(name for name, _ in {case for _, run in spans for case in run.points})
        yield Entry(
            kind,
            since,
            commit,
            loaded.log.subjects.get(commit, ""),
            count if positions[since] >= 0 else None,
            found.sure or not speeds,
            found.run.backfill,
            list(dict.fromkeys(Package(*one) for span in spans for one in changed_versions(*span))),
            [_change(one, loaded) for one in speeds],
            {one.case[0]: measured[one.case[0]] for one in speeds},
            [Output(case_name(*one.case), one.verdict, one.note) for one in outputs],
            [_bisect_command(group[0]) for group in (speeds, outputs) if group and kind == "range"],
        )


def _series_starts(shown: Shown) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for points in shown.history.points.values():
        tracks = by_series(points).values()
        if starts := {track[0].run.commit for track in tracks} - {points[0].run.commit}:
            counts.update(starts - {point.run.commit for track in tracks for point in track[1:]})
    return {commit: counts[commit] for commit in reversed(shown.commits) if commit in counts}


def _unlisted(sizes: dict[CaseKey, float]) -> Unlisted:
    noisiest = max(sizes, key=sizes.__getitem__)
    return Unlisted(as_factor(median(sizes.values())), as_factor(sizes[noisiest]), case_name(*noisiest))


def of(shown: Shown, loaded: Loaded) -> ChangeList:
    history, last = shown.history, shown.history.runs[-1]
    entries, unlisted = shown.findings.entries, shown.findings.unlisted
    tried = (case for case, points in history.points.items() if points[-1].run.commit == last.commit)
    tried_in_vain = (case for case, run in history.missing.items() if run.commit == last.commit)
    return ChangeList(
        last.header.params["machine"],
        last.environment,
        shown.branch,
        len(shown.commits),
        last.commit,
        len(unlisted),
        len(history.points) - len(unlisted),
        len(history.points.keys() - {*tried, *tried_in_vain}),
        _series_starts(shown),
        _unlisted(unlisted) if unlisted else None,
        [
            Failure(case_name(*case), run.commit, why.cause)
            for case, run in history.missing.items()
            if isinstance(why := run.missing[case], Failed)
        ],
        [entry for found in entries for entry in _entries(found, shown, loaded)],
    )
