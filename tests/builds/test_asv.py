"""Real asv, with this project's config, over a copy of it that has a planted slowdown."""

import json
import math
import re
import shutil

import pytest

from rlperf._machine import hardware
from rlperf.history import results
from tests.support.repos import commit, copy_project, git, run, write

pytestmark = [pytest.mark.long]

# The workload reports its own time, so that no verdict here depends on the machine.
SUITE = """
from rlperf.timing.workloads import Batch, Workload
from rlperf.tracking import Benchmark

class Scripted(Workload):
    def __init__(self, seconds):
        self.seconds = seconds
    def run(self, calls):
        return Batch(calls * self.seconds, calls)

class Work(Benchmark):
    version = "1"
    grid = {"name": NAMES}
    def workload(self, name):
        return Scripted(self.require("rlperf.planted:" + name))
"""


@pytest.fixture(scope="module")
def measured(tmp_path_factory, toy_cache):
    repo = tmp_path_factory.mktemp("project with a space")
    copy_project(repo, "rlperf", "tools", "pyproject.toml", "README.md", "asv.conf.json", ".gitignore")
    suite = {
        "benchmarks/__init__.py": "",
        "benchmarks/b.py": SUITE.replace("NAMES", "['steady', 'slowed', 'late']"),
    }
    commit(repo, suite | {"rlperf/planted.py": "steady = slowed = 0.001"})
    commit(repo, {"rlperf/planted.py": "steady = late = 0.001; slowed = 0.002"})
    git(repo, "checkout", "--detach")
    home = tmp_path_factory.mktemp("home")
    run("asv", "run", "--show-stderr", "--", "--max-count=2 HEAD", cwd=repo, HOME=str(home))
    shutil.copytree(repo / "results", home / "results")
    assert not (home / ".asv-machine.json").exists()
    return repo, home


@pytest.fixture
def repo(measured):
    repo, home = measured
    git(repo, "checkout", ".")
    shutil.rmtree(repo / "results")
    shutil.copytree(home / "results", repo / "results")
    return repo


def head_file(repo):
    (path,) = (repo / "results" / hardware().name).glob(git(repo, "rev-parse", "HEAD")[:8] + "-*.json")
    return path


def values(path):
    return {
        params[0].strip("'"): getattr(cell, "value", None)
        for params, cell in results.read(path).benchmarks["b.Work.track_time"].cases.items()
    }


def test_the_slowdown_is_reported_beside_another_machines_results(repo):
    shutil.copytree(repo / "results" / hardware().name, repo / "results" / "other")
    for path in (repo / "results" / "other").iterdir():
        path.write_text(path.read_text().replace(hardware().name, "other"))
    table = run("asv", "compare", "HEAD~1", "HEAD", cwd=repo)[0]
    assert re.search(r"\| \+ +\| 1\.00±0ms +\| 2\.00±0ms +\| 2\.00 .*slowed", table), table
    assert re.search(r"\| +\| 1\.00±0ms +\| 1\.00±0ms .*steady", table)
    assert re.search(r"\| n/a +\| 1\.00±0ms .*late", table)
    run("asv", "publish", cwd=repo)
    assert "other" in (repo / ".asv/html/rlperf/summary.js").read_text()


def test_a_filtered_asv_continuous_beside_a_fuller_result(repo):
    head_file(repo).unlink()
    output = run("asv", "continuous", "--no-only-changed", "-b", "steady", "HEAD~1", "HEAD", cwd=repo)[0]
    assert re.search(r"\| +\| 1\.00±0ms +\| 1\.00±0ms .*steady", output), output
    assert "failed" not in output


def test_what_is_recorded(repo):
    old, new = (
        results.read(path)
        for path in sorted(results.paths(repo / "results"), key=lambda p: p == head_file(repo))
    )
    pins = json.loads((repo / "asv.conf.json").read_text())["matrix"]["req"]
    assert [new.packages[name] for name in ("mlx", "asv-runner")] == pins["mlx"] + pins["pip+asv_runner"]
    assert "RLPERF_BLAS" in new.header.env_name
    point = old.benchmarks["b.Work.track_time"].cases["'slowed'",]
    assert (point.level, point.ratio) == (0.002, 0.5)
    assert old.builds[point.baseline].packages["mlx"] == pins["mlx"][0]
    assert (
        old.benchmarks["b.Work.track_time"].cases["'late'",].reason
        == "this commit has no rlperf.planted:late"
    )


def test_quick_filtered_and_failed_runs_erase_nothing(repo):
    before, untouched = values(head_file(repo)), head_file(repo).read_bytes()
    run("asv", "run", "--quick", cwd=repo)
    assert head_file(repo).read_bytes() == untouched
    write(repo, {"benchmarks/b.py": SUITE.replace("NAMES", "['steady', '__name__', 'unselected']")})
    output = run("asv", "run", "-b", "steady|__name__", cwd=repo, status=2)[0]
    assert values(head_file(repo)) == pytest.approx(before | {"__name__": None})
    assert re.search(r"__name__ +failed", output) and re.search(r"unselected +n/a", output)


def test_an_unpaired_result_has_the_reference_time(repo):
    run("asv", "run", "-b", "steady", cwd=repo, RLPERF_PAIRING="off")
    point = results.read(head_file(repo)).benchmarks["b.Work.track_time"].cases["'steady'",]
    assert point.reference > 0 and point.reason and point.value == pytest.approx(0.001)


def test_damaged_and_foreign_files(repo):
    path = head_file(repo)
    path.write_bytes(path.read_bytes()[:300])
    (path.parent / "notes.json").write_text("[1, 2]")
    (path.parent / "machine.json").write_text("{")
    output = run("asv", "publish", cwd=repo)[0]
    assert all(f"{name} is damaged or is not an asv result" in output for name in (path.name, "notes.json"))
    run("asv", "run", "-b", "steady", cwd=repo)
    assert values(path) == pytest.approx({"steady": 0.001})
    assert len(list(path.parent.glob("*.damaged"))) == 2


def test_pipeline_measures_only_what_is_missing(repo, tmp_path):
    name = head_file(repo).name
    head_file(repo).unlink()
    assert "Measured 1 commit " in run("rlperf", "results", "measure", "--output", tmp_path, cwd=repo)[0]
    assert [path.name for path in results.paths(tmp_path)] == [name]
    assert math.isclose(values(results.paths(tmp_path)[0])["slowed"], 0.002)
    assert (
        "Nothing was left to measure"
        in run("rlperf", "results", "measure", "--output", tmp_path, cwd=repo)[0]
    )


def test_an_overridden_pin_stops_the_run(repo):
    # Last, because it spoils the environment.
    config = json.loads((repo / "asv.conf.json").read_text())
    config["install_command"].append("python -m pip install asv_runner==0.2.5")
    write(repo, {"asv.conf.json": json.dumps(config)})
    assert "asv-runner is pinned to 0.3.2, but" in run("asv", "run", cwd=repo, status=1)[0]
