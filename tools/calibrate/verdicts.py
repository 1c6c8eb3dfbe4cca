"""`rlperf check` and `rlperf bisect`. Each function gives rows of a table."""

import json
import random
import statistics
from collections.abc import Iterator
from typing import Any

from tools.calibrate.project import (
    GPU_CASES,
    KINDS,
    REAL_CASES,
    SIX_REAL_CASES,
    Repository,
    machine,
    planted_cases,
)

Rows = Iterator[tuple[str, str]]

_TWENTY_MORE = [r"^codec\.Decode\..*'(float32|uint8)', "]


def _checks(
    repo: Repository, head: str, cases: list[str], runs: int, *flags: str, quiet: bool = False
) -> list[Any]:
    reports = []
    for run in range(runs):
        with machine(0 if quiet else run):
            reports.append(
                json.loads(repo.run("rlperf", "check", repo.first, head, "--json", *flags, cases=cases))
            )
    return reports


def _count(reports: list[Any], *verdicts: str, name: str = "") -> int:
    return sum(
        row["verdict"] in verdicts and name in row["name"] for report in reports for row in report["cases"]
    )


def _caught(reports: list[Any], kind: str, params: str = "") -> str:
    name = f"planted.{kind.title()}.{params}"
    ratio = statistics.median(
        row["ratio"] for report in reports for row in report["cases"] if name in row["name"]
    )
    passed = _count(reports, "same", name=name)
    caught = _count(reports, "slower", name=name)
    return f"caught {caught} of {len(reports)}; `same` {passed} times; read as {ratio:.3f}"


def _alarms(reports: list[Any]) -> str:
    alarms = sum(report["exit_status"] != 0 or _count([report], "faster") > 0 for report in reports)
    verdicts, seconds = (
        sum(len(report["cases"]) for report in reports),
        statistics.median(r["seconds"] for r in reports),
    )
    undecided = f"{_count(reports, 'inconclusive')} of {verdicts} verdicts inconclusive"
    return f"an alarm in {alarms} of {len(reports)} runs; {undecided}; {seconds:.0f} s a run"


def identical(repo: Repository, runs: int) -> Rows:
    yield "identical code, six real cases", _alarms(_checks(repo, repo.commit(), SIX_REAL_CASES, 2 * runs))


def devices(repo: Repository, runs: int) -> Rows:
    """Whether turns of a millisecond hold for work that MLX hands to a device."""
    import mlx.core as mx

    has_gpu = mx.metal.is_available()
    reports = _checks(repo, repo.commit(device=10), planted_cases("device"), runs)
    for device in ["cpu", "gpu"] if has_gpu else ["cpu"]:
        title = f"10%, at a threshold of 5%: {KINDS['device']}, on the {device.upper()}"
        yield title, _caught(reports, "device", f"track_time('{device}')")
    if has_gpu:
        yield (
            "identical code, real cases on the GPU",
            _alarms(_checks(repo, repo.commit(), GPU_CASES, 2 * runs)),
        )
    else:
        yield "the GPU's cases", "not run, since there is no Metal GPU"


def slowdowns(repo: Repository, runs: int) -> Rows:
    kinds = [kind for kind in KINDS if kind not in ("threads", "device")]
    for percent, threshold in (10, "5%"), (5, "2%"):
        head = repo.commit(**dict.fromkeys(kinds, percent))
        reports = _checks(repo, head, planted_cases(*kinds), runs, "--threshold", threshold)
        for kind in kinds:
            yield f"{percent}%, at a threshold of {threshold}: {KINDS[kind]}", _caught(reports, kind)


def lost_threads(repo: Repository, runs: int) -> Rows:
    """Beside a busy process, two cores leave none for a second thread."""
    reports = _checks(repo, repo.commit(threads=10), planted_cases("threads"), runs, quiet=True)
    yield "10%, at a threshold of 5%: lost threads, quiet", _caught(reports, "threads")


def one_among_many(repo: Repository, runs: int) -> Rows:
    reports = _checks(repo, repo.commit(work=10), [*planted_cases("work"), *SIX_REAL_CASES[:4]], runs)
    others = _count(reports, "slower", "faster") - _count(reports, "slower", name="planted.")
    yield (
        f"10%: one case among {len(reports[0]['cases']) - 1} unchanged",
        f"{_caught(reports, 'work')}; {others} others flagged",
    )


def forty_cases(repo: Repository, runs: int) -> Rows:
    (report,) = _checks(repo, repo.commit(), REAL_CASES + _TWENTY_MORE, 1)
    yield f"{len(report['cases'])} cases, quiet, builds aside", f"{report['seconds']:.0f} s"


def bisections(repo: Repository, runs: int) -> Rows:
    rng, right, wrong, seconds = random.Random(0), 0, 0, []
    for run in range(runs):
        kind, place = ("work", "copy", "reset")[run % 3], rng.randrange(1, 33)
        commits = [repo.commit(**{kind: 10 * (index >= place)}) for index in range(33)]
        with machine(run):
            found = json.loads(
                repo.run("rlperf", "bisect", commits[0], commits[-1], "--json", cases=planted_cases(kind))
            )
        right += found["commit"] == commits[place]
        wrong += found["commit"] not in (None, commits[place])
        seconds.append(found["seconds"])
    outcome = f"right {right} of {runs} times, and wrong {wrong}; {statistics.median(seconds):.0f} s a run"
    yield "`rlperf bisect`: 10% at one of 32 commits", outcome
