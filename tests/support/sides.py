"""Two sides that run one suite in this Python, with nothing to build."""

import dataclasses
import os
import sys

from rlperf.check import checking
from rlperf.check.selection import Filter, Subjects, select
from rlperf.model.sides import Location, Side
from rlperf.model.suite_files import SuiteFiles
from rlperf.outputs.plans import Plan
from tests.support.repos import ROOT, write

TODAYS = SuiteFiles(ROOT)  # each side is told where its suite is, so the files do not matter


def sides(folder, suite, base_path=ROOT):
    write(folder, {"benchmarks/__init__.py": "", "benchmarks/b.py": suite})

    def side(name, path):
        variables = os.environ | {"SIDE": name, "PYTHONPATH": str(path), "LOG": str(folder / "log")}
        location = Location(folder / "benchmarks", variables, {})
        (folder / name).mkdir()
        return Side(name, "0" * 40, sys.executable, folder / name, lambda _: location)

    return side("base", base_path), side("head", ROOT)


def updates(pair, pattern, progress=print, **options):
    options.setdefault("long_run", Plan(0, episodes=3, most_seconds=0.2))
    subjects = Subjects(Filter((pattern,)))
    return checking.updates(
        *pair, select(*pair, TODAYS, subjects), checking.Options(subjects, **options), progress
    )


def check(pair, pattern, **options):
    *_, (report, *_) = updates(pair, pattern, lambda _: None, **options)
    report = dataclasses.replace(report, cases=sorted(report.cases, key=lambda row: row.name))
    return report, {row.name.partition("(")[2].strip("')") or row.name: row for row in report.cases}
