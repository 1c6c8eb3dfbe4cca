"""Two sides that run one suite in this Python, with nothing to build."""

import atexit
import functools
import os
import shutil
import sysconfig
import tempfile
import venv
from pathlib import Path

from rlperf.check import gate
from rlperf.check.selection import Filter
from rlperf.paired.sides import Location, Side
from rlperf.paired.suite_files import SuiteFiles
from tests.support.repos import ROOT, write

TODAYS = SuiteFiles(ROOT)  # each side is told where its suite is, so the files do not matter


@functools.cache
def quick_python():
    """One with this Python's packages, in which asv's runner starts three times as fast.

    The runner reads every package's metadata, and imports NumPy through Pympler, so both are left out.
    """
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)
    venv.create(folder, symlinks=True)
    (site,) = folder.glob("lib/*/site-packages")
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if not entry.name.endswith((".dist-info", ".pth", "pympler")):
            (site / entry.name).symlink_to(entry)
    return str(folder / "bin/python")


def sides(folder, suite, base_path=ROOT):
    write(folder, {"benchmarks/__init__.py": "", "benchmarks/b.py": suite})

    def side(name, path):
        variables = os.environ | {"SIDE": name, "PYTHONPATH": str(path), "LOG": str(folder / "log")}
        location = Location(folder / "benchmarks", variables, {})
        (folder / name).mkdir()
        return Side(name, "0" * 40, quick_python(), folder / name, None, lambda _: location)

    return side("base", base_path), side("head", ROOT)


def check(pair, pattern, **options):
    report, _ = gate.run(*pair, TODAYS, gate.Options(Filter((pattern,)), **options))
    return report, {row.name.partition("(")[2].strip("')") or row.name: row for row in report.cases}
