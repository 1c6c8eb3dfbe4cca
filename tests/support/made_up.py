"""Made-up result files, for tests only."""

import dataclasses
import itertools
import json
import math
import subprocess

from rlperf import Measurement
from rlperf.history import columns, results
from rlperf.history.records import is_measured
from rlperf.history.results import BenchmarkResults, Header, ResultFile
from tests.support.repos import git
from tools.calibrate.changes import paired_error


def result_file(commit, values, machine="test-machine", date=0, version="1"):
    """`values`: benchmark -> {parameters: seconds, or a case's entries in the file}."""

    def benchmark_results(cases):
        rows = [
            value
            if isinstance(value, dict)
            else {
                "result": value,
                "stats_ci_99_a": value * 0.98,
                "stats_ci_99_b": value * 1.02,
                "reference": 1e-4,
            }
            for value in cases.values()
        ]
        entries = {key: [row.get(key) for row in rows] for key in set().union(*rows)}
        found = zip(cases, columns.to_results(entries, len(rows), was_run=True), strict=True)
        return BenchmarkResults(version, date, 1, cases={tuple(map(repr, p)): one for p, one in found if one})

    params = {
        "machine": machine,
        "os": "Linux",
        "cpu": "made up",
        "num_cpu": "2",
        "ram": "1GB",
        "arch": "none",
    }
    header = Header(commit, "env", date, params, "3.11", {"mlx": "0.0"})
    return ResultFile(header, {name: benchmark_results(cases) for name, cases in values.items()})


def store(folder, file):
    header = file.header
    file.write(folder / header.params["machine"] / f"{header.commit_hash[:8]}-{header.env_name}.json")
    (folder / header.params["machine"] / "machine.json").write_text(
        json.dumps(header.params | {"version": 1})
    )


def benchmark(name, grid, **attributes):
    params = [list(map(repr, values)) for values in grid.values()]
    fields = {"name": name, "params": params, "param_names": list(grid), "version": "1", "code": ""}
    return fields | {"unit": "seconds", "type": "time", "work_unit": "step"} | attributes


def cases(grid):
    return itertools.product(*grid.values())


def paired(value, width=0.02, level=1e-6, day=1.0, series="s1", baseline="b1", at=0):
    """A paired result: `value` as asv sees it, on a day when the machine took `day` times as long."""
    low, high = value / (1 + width), value * (1 + width)
    ratios = {"ratio": value / level, "ratio_low": low / level, "ratio_high": high / level, "pairs": 8}
    times = {"level": level, "measured": value * day, "alone": level * day, "at": at}
    names = {"series": series, "baseline": baseline, "build": "b2"}
    return {"result": value, "stats_ci_99_a": low, "stats_ci_99_b": high} | ratios | times | names


def measured_twice(value):
    """As `asv run` measures a case that has moved."""
    return paired(value) | {"first": [value, value / 1.02, value * 1.02]}


def noisy(rng, value, noise, **options):
    error, width = paired_error(rng, noise)
    return paired(value * math.exp(error), width, **options)


def day(rng):
    return min(rng.lognormvariate(0, 0.16), 2.2)


def pinned(file, **pins):
    """The file, as if measured in the environment with these pins."""
    name = "-".join(["env", *map("".join, pins.items())])
    file.header = dataclasses.replace(
        file.header, env_name=name, requirements=pins, params=file.header.params | pins
    )
    return file


def repository(folder, subjects):
    """A repository of empty commits, a day apart. Returns their hashes, the oldest first."""
    git(folder, "init", "--initial-branch=main")
    stream = "".join(
        f"commit refs/heads/main\ncommitter test <test@example.invalid> {date(number) // 1000} +0000\n"
        f"data {len(subject.encode())}\n{subject}\n"
        for number, subject in enumerate(subjects)
    )
    subprocess.run(["git", "fast-import", "--quiet"], cwd=folder, input=stream.encode(), check=True)
    return git(folder, "rev-list", "--reverse", "HEAD").split()


def date(number):
    return 1_700_000_000_000 + number * 86_400_000


def configure(folder, suite, plugins=(".rlperf.tracking.plugin", ".rlperf.dashboard.plugin"), **settings):
    config = {"version": 1, "project": "toy", "repo": ".", "branches": ["HEAD"], "plugins": plugins}
    (folder / "asv.conf.json").write_text(json.dumps(config | settings))
    (folder / "results/benchmarks.json").write_text(json.dumps(suite | {"version": 2}))


def measurement(samples, unit="call", **fields):
    return Measurement(unit, tuple(samples), (1,) * len(samples), 0.1, **fields)


def numbers(path):
    return {
        (name, params): one.value
        for name, _, params, one in results.read(path).all_results()
        if is_measured(one)
    }


def in_series(commit, series, seconds, at):
    cell = {"result": seconds, "series": series, "baseline": "x", "build": "x", "level": seconds, "ratio": 1}
    file = result_file(commit, {"b": {(): cell | {"at": at}}}, date=at)
    file.lineage, file.complete = "lineage", True
    return file


def history(folder, rows, subjects=None, attributes=None):
    """A repository with its results and config. Returns the commits.

    Each row is a commit's results, or None if it was not measured. It gives each benchmark's entries in the
    file, or a list of them, for the cases n=0, n=1 and so on.
    """
    hashes, suite = repository(folder, subjects or [f"Commit {n}" for n in range(len(rows))]), {}
    for number, row in enumerate(rows):
        values = {}
        for name, cells in (row or {}).items():
            grid = {"n": range(len(cells))} if isinstance(cells, list) else {}
            values[name] = dict(zip(cases(grid), cells if grid else [cells], strict=True))
            suite[name] = benchmark(name, grid, **(attributes or {}).get(name, {}))
        if row:
            store(folder / "results", result_file(hashes[number], values, date=date(number)))
    configure(folder, suite)
    return hashes
