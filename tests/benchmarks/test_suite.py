"""The classes in benchmarks/."""

import importlib
import itertools
import json
import re
import shutil
import sys

import pytest

from rlperf.tracking import Benchmark, MemoryBenchmark
from rlperf.tracking.benchmark import MissingFeature, Skip
from tests.support.fingerprints import fingerprint
from tests.support.repos import ROOT
from tests.support.versions import TAXI
from tools import bench
from tools.calibrate import project as calibrate

FOLDER = ROOT / "benchmarks"
CLASSES = {
    f"{path.stem}.{name}": value
    for path in sorted(FOLDER.glob("[a-z]*.py"))
    for name, value in vars(importlib.import_module(f"benchmarks.{path.stem}")).items()
    if isinstance(value, type) and hasattr(value, "workload")
}


def track(case):
    return case.track_time if isinstance(case, Benchmark) else case.track_bytes


@pytest.mark.parametrize("name", CLASSES)
def test_a_changed_workload_has_a_new_version(name):
    ledger = json.loads((ROOT / "tests/benchmarks/workloads.json").read_text())
    key, found = f"{name}@{CLASSES[name].version}", fingerprint(FOLDER, *name.split("."))
    assert key in ledger, f'add "{key}": "{found}" to tests/benchmarks/workloads.json'
    assert ledger[key] == found, f"what {name} times has changed, so raise its version"


@pytest.mark.parametrize(
    ("file", "old", "new", "changes"),
    [
        ("inputs.py", "np.float32", "np.float64", True),
        ("agents.py", "order, 0.0", "order, 0.1", True),
        ("ppo.py", "form, batch), batch)", "form, batch), 1)", True),
        ("ppo.py", '"""One gradient step', '# A comment.\n    """A gradient step', False),
        ("ppo.py", "[32, 128, 512]", "[32, 64]", False),
    ],
)
def test_the_fingerprint_follows_helpers_and_not_words(tmp_path, file, old, new, changes):
    folder = shutil.copytree(FOLDER, tmp_path / "benchmarks")
    assert old in (folder / file).read_text()
    (folder / file).write_text((folder / file).read_text().replace(old, new))
    assert (fingerprint(folder, "ppo", "Update") != fingerprint(FOLDER, "ppo", "Update")) == changes


@pytest.mark.parametrize("name", CLASSES)
def test_runs_and_skips_only_for_what_the_machine_lacks(name, monkeypatch, uncompiled):
    """With each value of each parameter, but only the smallest of the sizes."""
    monkeypatch.setenv("MLX_DISABLE_COMPILE", "1")  # for child processes; the kernels' own tests compile
    monkeypatch.setattr(CLASSES[name], "duration", 0.0015, raising=False)
    grid, measured = CLASSES[name].grid, 0
    first = {key: values[0] for key, values in grid.items()}
    variants = [first | {key: v} for key, values in grid.items() for v in values[1:] if isinstance(v, str)]
    variants += [first | {"device": "gpu", "form": "portable"}] if {"device", "form"} <= grid.keys() else []
    for params in [first, *variants]:
        if params.get("env") == "Taxi-v4":  # the suite pins its Gymnasium, and the tests do not
            params["env"] = TAXI
        case = CLASSES[name]()
        try:
            case.setup(*params.values())
        except Skip as skip:
            assert str(skip).startswith("this machine"), params  # noqa: PT017
            case.teardown()  # as asv does after a skip
            continue
        result = track(case)()
        case.teardown()
        assert min(result["samples"]) > 0 if isinstance(case, Benchmark) else result > 0
        measured += 1
    assert measured


def test_each_filter_of_the_tools_matches_something():
    names = [
        f"{name}.{track(kind()).__name__}" + (f"({', '.join(map(repr, params))})" if params else "")
        for name, kind in CLASSES.items()
        for params in itertools.product(*kind.grid.values())
    ]
    for pattern in bench.CORE + calibrate.REAL_CASES:
        assert any(re.search(pattern, name) for name in names), pattern
    assert sum(any(re.search(pattern, name) for pattern in calibrate.REAL_CASES) for name in names) >= 20


def test_values_are_seconds_per_unit(clock, monkeypatch):
    class Slow(Benchmark):
        version, work_unit = "3", "byte"

        def workload(self):
            return self.call(lambda: clock.advance(0.002), 1000)

    monkeypatch.setattr("rlperf.tracking.benchmark.reference_work", lambda: clock.advance(1e-4))
    case = Slow()
    case.setup()
    result = case.track_time()
    assert (result["samples"], result["reference"]) == (pytest.approx([2e-6] * 5), pytest.approx(1e-4))
    assert (case.track_time.unit, case.track_time.version, case.track_time.work_unit) == (
        "seconds",
        "3",
        "byte",
    )


def test_only_a_missing_feature_skips(tmp_path, monkeypatch):
    (tmp_path / "broken_module.py").write_text("import not_installed")
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])

    class Unfinished(MemoryBenchmark):
        version = "1"

        def workload(self):
            raise NotImplementedError

    for feature in "rlperf.future.part:name", "rlperf.kernels:future":
        with pytest.raises(MissingFeature):
            Unfinished().require(feature)
    with pytest.raises(ModuleNotFoundError):
        Unfinished().require("broken_module:name")
    with pytest.raises(Skip, match="free memory"):
        Unfinished().require_memory(2**60)
    with pytest.raises(RuntimeError, match="broken") as raised:
        Unfinished().setup()
    assert not isinstance(raised.value, NotImplementedError)
    with pytest.raises(TypeError, match="needs a version"):
        type("Unversioned", (Benchmark,), {"workload": print})
