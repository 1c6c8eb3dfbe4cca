"""Keep one GitHub issue up to date with the losses that nobody has accepted.

The issue remembers what it has reported, in a hidden comment. A loss is known by its case and by how far
the branch had been measured, since later results can move it to a neighbouring commit or narrow its range.
"""

import dataclasses
import hashlib
import json
from typing import NamedTuple
from urllib.parse import quote

from rlperf._github import AUTHOR, gh, listing, ours
from rlperf._markdown import MAX_LENGTH
from rlperf._text import counted
from rlperf.dashboard import change_list, markdown
from rlperf.dashboard.change_list import ChangeList
from rlperf.dashboard.history import Loaded
from rlperf.history.changes import FULLY

_MARKER = "<!-- rlperf losses "
_VERSION = 1
_TITLE = "Performance got worse, and nobody has accepted it"
_MOST_REMEMBERED = 1500  # cases; the record takes up to half of the room in an issue
_ADVICE = (
    "This issue closes by itself once the losses are undone. Close it to accept them: it then reopens only "
    "for a new one. The repository variable `RLPERF_ISSUE=off` turns it off."
)

# By a case's hash, the position on the branch up to which its losses have been reported.
Reported = dict[str, int]


class _Record(NamedTuple):
    closed: Reported  # before the issue was last closed
    open: Reported  # since then


def _key(case: str) -> str:
    return hashlib.sha1(case.encode(errors="replace")).hexdigest()[:10]


def _read(body: str) -> _Record:
    try:
        found = json.loads(body.removeprefix(_MARKER).partition(" -->")[0])
        version, record = found["version"], _Record(dict(found["closed"]), dict(found["open"]))
    except (ValueError, KeyError, TypeError):
        return _Record({}, {})  # somebody has edited it, so its losses are reported again
    if version != _VERSION:
        raise ValueError("a newer rlperf wrote the issue; upgrade this one")
    return record


def _written(record: _Record) -> str:
    newest = sorted(record.closed.items(), key=lambda one: -one[1])
    own = dict(list(record.open.items())[:_MOST_REMEMBERED])
    fields = {"version": _VERSION, "closed": dict(newest[: _MOST_REMEMBERED - len(own)]), "open": own}
    return f"{_MARKER}{json.dumps(fields, separators=(',', ':'))} -->\n"


def _losses(found: ChangeList, positions: dict[str, int], reported: Reported) -> ChangeList:
    """With only the losses that still stand, that nobody accepted, and that are not in `reported`."""
    entries = []
    for entry in found.entries:
        if own := [
            change
            for change in entry.changes
            if change.verdict == "slower"
            and not (change.accepted or change.undone == FULLY)
            and positions[entry.since] >= reported.get(_key(change.case), 0)
        ]:
            commands = entry.commands[:1] if own[0] is entry.changes[0] else []
            entries.append(dataclasses.replace(entry, changes=own, outputs=[], commands=commands))
    return dataclasses.replace(found, entries=entries)


def _text(lists: list[ChangeList], loaded: Loaded, room: int) -> str:
    text = f"{_ADVICE}\n\n"
    for found in lists:
        for number, entry in enumerate(found.entries):
            lines = markdown.heading(found, lists) if not number else []
            part = "\n".join([*lines, *markdown.entry_lines(entry, loaded.suite, room / 3), ""])
            if len(text + part) > room:
                return f"{text}There are more, which `rlperf results changes` lists."
            text += part
    return text


def update(repository: str, loaded: Loaded) -> str:
    """It says what it did."""
    histories = [(change_list.of(shown, loaded), shown.positions) for shown in loaded.histories]
    if not any(found.compared for found, _ in histories):
        return "No case has two results that can be compared yet, so the issue is left as it is."
    issues = f"repos/{repository}/issues"
    issue = ours(listing(f"{issues}?state=all&creator={quote(AUTHOR)}&per_page=100"), _MARKER)
    record, is_open = _read(issue["body"] if issue else ""), bool(issue) and issue["state"] == "open"
    if not is_open:
        record = _Record(record.closed | record.open, {})

    lists = [_losses(*history, record.closed) for history in histories]
    new = [_losses(*history, record.closed | record.open) for history in histories]
    reported = dict(record.open)
    for found, (_, positions) in zip(new, histories, strict=True):
        for entry in found.entries:
            for key in (_key(change.case) for change in entry.changes):
                reported[key] = max(reported.get(key, 0), positions[found.newest_commit])
    hidden = _written(_Record(record.closed, reported))
    stands, count = (
        any(found.entries for found in lists),
        sum(reported[key] != record.open.get(key) for key in reported),
    )

    if not stands and not is_open:
        return "No new loss stands out from the noise, so there is nothing to report."
    if not stands:
        body = f"{hidden}The losses that this issue reported are undone, or later runs did not bear them out."
        gh("--method", "PATCH", f"{issues}/{issue['number']}", body=body, state="closed")
        return f"Closed {issue['html_url']}, since none of its losses stands."
    body = hidden + _text(lists, loaded, MAX_LENGTH - len(hidden))
    if not issue:
        return f"Opened {gh(issues, title=_TITLE, body=body)['html_url']}."
    if count:  # an edit notifies nobody
        gh(f"{issues}/{issue['number']}/comments", body=f"There is a new loss in {counted(count, 'case')}.")
    if body != issue["body"] or not is_open:
        gh("--method", "PATCH", f"{issues}/{issue['number']}", body=body, state="open")
    return f"{issue['html_url']} is up to date, with a new loss in {counted(count, 'case')}."
