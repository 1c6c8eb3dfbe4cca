"""One history as the pages read it. Cases and commits are named by their numbers.

Figures are many, so each of their fields is written once, with a list of its values.
"""

import bisect
import json
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, pairwise
from typing import Any

from rlperf._blas import VARIABLE
from rlperf.dashboard import change_list, headlines
from rlperf.dashboard.figures import CaseFigures, Figure, Figures
from rlperf.dashboard.history import Loaded, Shown
from rlperf.history.records import Failed, Skipped
from rlperf.history.series import CaseKey, Run, by_series, changed_versions

_PLACE = "case", "commit", "measured_at", "backfill", "track"
_FIELDS = *_PLACE, *Figure._fields[2:]
_IN_A_SPARKLINE = 40  # the most points


def _columns(numbers: Sequence[float]) -> str:
    """JSON for figures whose fields follow each other in `numbers`. This is far quicker than `json`."""
    template = ",".join(["%.6g"] * (len(numbers) // len(_FIELDS)))
    columns = (f'"{name}":[{template % tuple(numbers[n :: len(_FIELDS)])}]' for n, name in enumerate(_FIELDS))
    return f"{{{','.join(columns)}}}"


def _file(fields: dict[str, Any], **figures: Sequence[float]) -> str:
    parts = {name: json.dumps(value) for name, value in fields.items()}
    parts |= {name: _columns(numbers) for name, numbers in figures.items()}
    return "{" + ",".join(f'"{name}":{text}' for name, text in parts.items()) + "}"


class HistoryData:
    def __init__(self, shown: Shown, loaded: Loaded, numbers: dict[CaseKey, int]) -> None:
        self._shown, self._loaded, self._numbers = shown, loaded, numbers
        self._history, self._commits, self._figures = shown.history, shown.commits, Figures(shown.history)
        self._tracks: dict[CaseKey, dict[Run, int]] = defaultdict(dict)
        for number, track in enumerate(shown.findings.tracks, 1):
            self._tracks[track.case] |= dict.fromkeys(track.runs, number)

    def _of(self, case: CaseKey) -> CaseFigures:
        return self._figures.of(case, self._loaded.suite[case[0]])

    def _row(self, case: CaseKey, figure: Figure) -> tuple[float, ...]:
        run, commits = figure.run, self._commits
        place = commits[run.commit], commits.get(figure.measured_at, -1), run.backfill
        return self._numbers[case], *place, self._tracks[case].get(run, 0), *figure[2:]

    def _table(self, figures: Iterable[tuple[CaseKey, Figure]]) -> Any:
        return json.loads(_columns([number for one in figures for number in self._row(*one)]))

    def _missing(self, found: Iterable[tuple[CaseKey, Failed | Skipped]]) -> list[dict[str, Any]]:
        cases = defaultdict(list)
        for case, why in found:
            key = (True, why.cause) if isinstance(why, Failed) else (False, why.reason)
            cases[key].append(self._numbers[case])
        return [{"failed": failed, "reason": reason, "cases": own} for (failed, reason), own in cases.items()]

    def _about_case(self, case: CaseKey, figures: CaseFigures) -> dict[str, Any]:
        tracks, runs = by_series(self._history.points[case]).values(), self._history.runs
        pairs = (pair for track in tracks for pair in pairwise(track))
        return {
            "current_series": figures.current_series,
            "new_baselines": [self._commits[b.run.commit] for a, b in pairs if a.baseline != b.baseline],
            "drawbacks": {
                self._commits[run.commit]: run.conditions[case].drawbacks
                for run in runs
                if case in run.conditions
            },
            "failures": [
                {"commit": self._commits[run.commit], "cause": why.cause}
                for run in runs
                if isinstance(why := run.missing.get(case), Failed)
            ],
        }

    def _about_commit(self, runs: list[Run]) -> dict[str, Any]:
        first = runs[0]
        return {
            "versions": first.versions,
            "lists_all": first.lists_all,
            "system": first.system,
            "os": first.header.params.get("os"),
            "missing": self._missing(one for run in reversed(runs) for one in run.missing.items()),
        }

    def publish(self, write: Callable[[str, str], None]) -> dict[str, Any]:
        """Write JSON for each case and each commit, so that a page loads only what it shows.

        Returns what every page needs.
        """
        shown, links = ({commit: array("d") for commit in self._commits} for _ in range(2))
        latest, comparable = {}, Counter[int]()
        for case in self._history.points:
            figures = self._of(case)
            latest[case], rows = figures.latest, [self._row(case, one) for one in figures.shown]
            for figure, row in zip(figures.shown, rows, strict=True):
                shown[figure.run.commit].extend(row)
            for figure in figures.links:
                links[figure.run.commit].extend(self._row(case, figure))
            comparable.update(self._comparable_with_newest([*figures.shown, *figures.links]))
            about = self._about_case(case, figures)
            write(f"case-{self._numbers[case]}", _file(about, figures=list(chain.from_iterable(rows))))
        runs = defaultdict(list)
        for run in self._history.runs:
            runs[run.commit].append(run)
        for commit, number in self._commits.items():
            about = self._about_commit(runs[commit])
            write(f"commit-{number}", _file(about, figures=shown[commit], links=links[commit]))
        # A trial run, or one from before the suite was rewritten, would leave most cases out of the answer.
        most = max(comparable.values(), default=0)
        first = min((commit for commit, cases in comparable.items() if cases >= most / 2), default=0)
        return self._summary(latest, first_comparable=first)

    def _comparable_with_newest(self, figures: Sequence[Figure]) -> set[int]:
        """The earlier commits at which one case has a figure in the same series as at the newest."""
        newest, points = len(self._commits) - 1, [(self._commits[f.run.commit], f.series) for f in figures]
        current = {series for commit, series in points if commit == newest}
        return {commit for commit, series in points if commit < newest and series in current}

    def _tags(self) -> list[dict[str, Any]]:
        """Each with the last measured commit at or before it, and how many commits lie between the two."""
        positions = [self._shown.positions[commit] for commit in self._commits]
        tags = self._loaded.log.tags(self._shown.branch)
        has_versions = any(any(map(str.isdigit, tag.name)) for tag in tags)
        return [
            {
                "name": name,
                "commit": number,
                "behind": position - positions[number],
                "is_release": any(map(str.isdigit, name)) or not has_versions,
            }
            for name, position in tags
            if (number := bisect.bisect(positions, position) - 1) >= 0
        ]

    def _trend(self, case: CaseKey, base: int) -> dict[str, Any]:
        """A sparkline, and the figure that the latest is compared with: that at `base`, or the nearest."""
        if case not in self._history.points:
            return {"case": self._numbers[case]}
        shown, links, latest, _ = self._of(case)

        def number(figure: Figure) -> int:
            return self._commits[figure.run.commit]

        own = sorted((one for one in (*shown, *links) if one.series == latest.series), key=number)
        since = next((one for one in reversed(own) if number(one) <= base), own[0])
        drawn = [one for one in shown if one.series == latest.series]
        return {
            "case": self._numbers[case],
            "since": self._table([(case, since)]),
            "sparkline": self._table((case, one) for one in drawn[-_IN_A_SPARKLINE:]),
        }

    def _events(self) -> list[dict[str, Any]]:
        """Where a package or the system changed. A backfill's pins are not its commit's."""
        firsts: dict[str, Run] = {}
        for run in self._history.runs:
            if not run.backfill:
                firsts.setdefault(run.commit, run)
        return [
            {"commit": self._commits[new.commit], "packages": [change_list.Package(*one) for one in found]}
            for old, new in pairwise(firsts.values())
            if (found := changed_versions(old, new))
        ]

    def _drawbacks(self) -> dict[int, Counter[str]]:
        """By commit, what may have slowed the machine, and during how many cases."""
        found: dict[int, Counter[str]] = defaultdict(Counter)
        for run in self._history.runs:
            for conditions in run.conditions.values():
                found[self._commits[run.commit]][conditions.drawbacks] += 1
        return found

    def _summary(self, latest: dict[CaseKey, Figure], first_comparable: int) -> dict[str, Any]:
        history, suite, last, tags = self._history, self._loaded.suite, self._history.runs[-1], self._tags()
        params, subjects = last.header.params, self._loaded.log.subjects
        dates = {run.commit: run.header.date for run in history.runs}
        # The front page compares with the last release before the newest commit, if there is one.
        earlier = [tag for tag in tags if tag["is_release"] and tag["commit"] < len(dates) - 1]
        base = earlier[-1]["commit"] if earlier else first_comparable
        times = {case: figure.value for case, figure in latest.items()}
        in_table = headlines.env_cases(suite, times, history.missing)
        return {
            "name": params["machine"],
            "hardware": {key: params.get(key) for key in ("cpu", "num_cpu", "ram")},
            "branch": self._shown.branch,
            # Longer addresses of this history, the released kind among them.
            "aliases": list(
                dict.fromkeys(
                    f"{params['machine']}/{run.environment}{tail}"
                    for run in history.runs
                    for tail in (f"@{self._shown.branch}", f"/{run.header.params.get('os')}")
                )
            ),
            "system": last.system,
            "versions": {"python": last.header.python, **last.header.requirements},
            "variables": {
                "BLAS" if name == VARIABLE else name: value for name, value in last.header.env_vars.items()
            },
            "commits": [
                {"hash": commit, "date": dates[commit], "subject": subjects.get(commit, "")}
                for commit in self._commits
            ],
            "drawbacks": self._drawbacks(),
            "tags": tags,
            "last_release": earlier[-1]["name"] if earlier else None,
            "first_comparable": first_comparable,
            "latest": self._table(latest.items()),
            "remarks": {
                self._numbers[case]: figure.run.remarks[case]
                for case, figure in latest.items()
                if case in figure.run.remarks
            },
            "missing": self._missing((case, run.missing[case]) for case, run in history.missing.items()),
            "envs": [one._asdict() | self._trend(one.case, base) for one in in_table],
            "headlines": [self._trend(one, base) for one in headlines.other_cases(suite, times, in_table)],
            "events": self._events(),
            "unlisted": [change_list.as_factor(track.unlisted) for track in self._shown.findings.tracks],
            "change_list": change_list.of(self._shown, self._loaded),
        }
