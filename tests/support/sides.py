"""Two sides that run one suite in this Python, with nothing to build."""

import os
import sys

from rlperf.check import gate
from rlperf.check.selection import Filter
from rlperf.paired.sides import Location, Side
from rlperf.paired.suite_files import SuiteFiles
from tests.support.repos import ROOT, write

TODAYS = SuiteFiles(ROOT)  # each side is told where its suite is, so the files do not matter


def sides(folder, suite, base_path=ROOT):
    write(folder, {"benchmarks/__init__.py": "", "benchmarks/b.py": suite})

    def side(name, path):
        variables = os.environ | {"SIDE": name, "PYTHONPATH": str(path), "LOG": str(folder / "log")}
        location = Location(folder / "benchmarks", variables, {})
        (folder / name).mkdir()
        return Side(name, "0" * 40, sys.executable, folder / name, None, lambda _: location)

    return side("base", base_path), side("head", ROOT)


def check(pair, pattern, **options):
    report, _ = gate.run(*pair, TODAYS, gate.Options(Filter((pattern,)), **options))
    return report, {row.name.partition("(")[2].strip("')") or row.name: row for row in report.cases}
