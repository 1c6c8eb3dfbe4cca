"""Keep one GitHub issue up to date with the losses that nobody has accepted."""

import dataclasses
from urllib.parse import quote

from rlperf._github import AUTHOR, gh, listing, ours
from rlperf._markdown import MAX_LENGTH
from rlperf._text import counted
from rlperf.dashboard import change_list, markdown, reported
from rlperf.dashboard.change_list import ChangeList
from rlperf.dashboard.history import Loaded
from rlperf.dashboard.reported import Record
from rlperf.history.changes import FULLY

_TITLE = "Performance got worse, and nobody has accepted it"
_ADVICE = (
    "This issue closes by itself once the losses are undone. Close it to accept them: it then reopens only "
    "for a new one. The repository variable `RLPERF_ISSUE=off` turns it off."
)
_GONE = (
    "The losses that this issue reported are no longer listed. They were undone, or later runs did not bear "
    "them out, or their benchmarks have changed and cannot be compared with those results."
)


def _losses(found: ChangeList, positions: dict[str, int], but: reported.Losses) -> ChangeList:
    """With only the confirmed losses that still stand, and that nobody accepted."""
    entries, known = [], reported.Known(but, found.entries, positions)
    for entry in found.entries:
        if own := [
            change
            for change in entry.changes
            if change.verdict == "slower"
            and change.confirmed
            and not (change.accepted or change.undone == FULLY or known.has(entry, change))
        ]:
            commands = entry.commands[:1] if own[0] is entry.changes[0] else []
            entries.append(dataclasses.replace(entry, changes=own, outputs=[], commands=commands))
    return dataclasses.replace(found, entries=entries)


def _body(record: Record, lists: list[ChangeList], loaded: Loaded) -> str:
    text = f"{reported.written(record, MAX_LENGTH // 2)}{_ADVICE}\n\n"
    for found in lists:
        for number, entry in enumerate(found.entries):
            lines = markdown.heading(found, lists) if not number else []
            part = "\n".join([*lines, *markdown.entry_lines(entry, loaded.suite, MAX_LENGTH / 5), ""])
            if len(text + part) > MAX_LENGTH:
                return f"{text}There are more, which `rlperf results changes` lists."
            text += part
    return text


def update(repository: str, loaded: Loaded) -> str:
    """It says what it did."""
    histories = [(change_list.of(shown, loaded), shown.positions) for shown in loaded.histories]
    if not any(found.compared for found, _ in histories):
        return "No case has two results that can be compared yet, so the issue is left as it is."
    issues = f"repos/{repository}/issues"
    issue = ours(listing(f"{issues}?state=all&creator={quote(AUTHOR)}&per_page=100"), reported.MARKER)
    record, is_open = reported.read(issue["body"] if issue else ""), bool(issue) and issue["state"] == "open"
    closed, shown = record if is_open else (reported.merged(*record), {})

    lists = [_losses(*history, but=closed) for history in histories]
    if not any(found.entries for found in lists):
        if not is_open:
            return "No new loss stands out from the noise, so there is nothing to report."
        # Nobody accepted these, so they are forgotten, and reopen the issue if they come back.
        body = reported.written(Record(closed, {}), MAX_LENGTH // 2) + _GONE
        gh("--method", "PATCH", f"{issues}/{issue['number']}", body=body, state="closed")
        return f"Closed {issue['html_url']}, since none of its losses is listed any more."

    new = (
        entry for history in histories for entry in _losses(*history, reported.merged(closed, shown)).entries
    )
    cases = {change.case for entry in new for change in entry.changes}
    shown = reported.merged(shown, *(reported.of_entry(entry) for found in lists for entry in found.entries))
    body = _body(Record(closed, shown), lists, loaded)
    if not issue:
        return f"Opened {gh(issues, title=_TITLE, body=body)['html_url']}."
    news = f"There is a new loss in {counted(len(cases), 'case')}." if cases else "There is no new loss."
    if cases:  # an edit notifies nobody
        gh(f"{issues}/{issue['number']}/comments", body=news)
    if body != issue["body"] or not is_open:
        gh("--method", "PATCH", f"{issues}/{issue['number']}", body=body, state="open")
    return f"{issue['html_url']} is up to date. {news}"
