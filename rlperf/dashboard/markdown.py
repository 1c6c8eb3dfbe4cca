"""The list of changes in Markdown."""

import dataclasses
import math
from collections.abc import Iterable

from rlperf._markdown import block, code, table
from rlperf._text import counted, one_line
from rlperf.dashboard.change_list import Change, ChangeList, Entry, Package
from rlperf.dashboard.suite import Suite


def _share(factor: float) -> str:
    if factor < 1.5:
        return f"{math.ceil(round(1000 * (factor - 1), 6)) / 10:.1f}%"
    return f"{factor:.2f}x" if factor < 10 else "10x or more"


def _row(change: Change, suite: Suite) -> list[str]:
    words = {"slower": "worse", "faster": "better"}
    is_speed = suite[change.benchmark].is_speed
    verdict = change.verdict if is_speed else words[change.verdict]
    spelled = "{:#.4g}x" if change.ratio else "{:+.4g}"
    size, ends = change.ratio or change.difference, change.interval or change.difference_interval or ()
    notes = [
        "higher is better" * change.higher_is_better,
        "unpaired" * (is_speed and not change.paired),
        f"{change.undone} undone later" * bool(change.undone),
        f"accepted: {change.accepted}" * bool(change.accepted),
    ]
    return [
        verdict,
        change.case,
        spelled.format(size),
        " to ".join(map(spelled.format, ends)),
        "; ".join(filter(None, notes)),
    ]


def _package(one: Package) -> str:
    if one.old and one.new:
        return code(f"{one.name} {one.old} to {one.new}")
    return code(f"{one.name} {one.new} added" if one.new else f"{one.name} {one.old} removed")


def _title(entry: Entry) -> str:
    if entry.kind == "commit":
        return f"{entry.commit[:8]} {code(entry.subject)}"
    span = f"{entry.since[:8]}..{entry.commit[:8]}" + f", {entry.commits} commits" * bool(entry.commits)
    return f"A slow creep, over about {span}" if entry.kind == "creep" else f"Somewhere in {span}"


def entry_lines(entry: Entry, suite: Suite, room: float = math.inf) -> list[str]:
    lines = [f"### {_title(entry)}", ""]
    if entry.changes:
        rows = [_row(change, suite) for change in entry.changes]
        what = "time" if all(suite[change.benchmark].is_time for change in entry.changes) else "value"
        lines += table(["verdict", "case", f"{what}, new against old", "99% interval", "note"], rows, room)
    if entry.outputs:
        rows = [[output.verdict, output.case, output.note] for output in entry.outputs]
        lines += table(["output", "case", "note"], rows, room)
    if entry.packages:
        lines += [f"Changed with it: {', '.join(map(_package, entry.packages))}.", ""]
    if not entry.sure:
        lines += ["The noise leaves the commit in doubt: it may be one just before or after.", ""]
    if entry.commands:
        lines += ["To find the commit:", "", *block("\n".join(map(one_line, entry.commands)))]
    return lines


def heading(found: ChangeList, every: Iterable[ChangeList]) -> list[str]:
    has_twin = sum(other.machine == found.machine for other in every) > 1
    which = f" ({code(found.environment)}, on {code(found.branch)})" if has_twin else ""
    return [f"## Changes on {code(found.machine)}{which}", ""]


def _coverage(found: ChangeList) -> list[str]:
    """What the list can speak for."""
    measured = f"There are results of {counted(found.commits, 'commit')}, up to {found.newest_commit[:8]}."
    if not found.unlisted:
        return [f"{measured} No case has two results that can be compared yet.", ""]
    starts = (f"{commit[:8]} ({counted(cases, 'case')})" for commit, cases in found.series_starts.items())
    sentences = [
        f"{measured} {counted(found.compared, 'case')} compared.",
        f"At its newest commit, a typical case could hide a change of {_share(found.unlisted.typical)}, and "
        f"the noisiest one, {code(found.unlisted.largest_in)}, a change of {_share(found.unlisted.largest)}.",
        f"With no two results to compare: {counted(found.not_compared, 'case')}." * bool(found.not_compared),
        f"Not measured at the latest commit: {counted(found.stale, 'case')}." * bool(found.stale),
        f"Not compared with earlier results, since a new series starts there: {', '.join(starts)}."
        * bool(found.series_starts),
        "No change stands out from that noise." * (not found.entries),
    ]
    return [" ".join(filter(None, sentences)), ""]


def _part(entries: list[Entry], suite: Suite, confirmed: bool) -> list[str]:
    lines = []
    for entry in entries:
        changes = [change for change in entry.changes if change.confirmed == confirmed]
        own = dataclasses.replace(entry, changes=changes, outputs=entry.outputs * confirmed)
        lines += entry_lines(own, suite) if own.changes or own.outputs else []
    return lines


def report(lists: list[ChangeList], suite: Suite) -> str:
    lines = []
    for found in lists:
        lines += [*heading(found, lists), *_coverage(found)]
        if rows := [[one.case, one.commit[:8], one.cause] for one in found.failures]:
            lines += ["### Failed at the last try", "", *table(["case", "commit", "cause"], rows)]
        lines += _part(found.entries, suite, confirmed=True)
        if doubtful := _part(found.entries, suite, confirmed=False):
            lines += ["## Unconfirmed", "", "Each of these rests on one measurement.", "", *doubtful]
    return "\n".join(lines)
