"""A paired history through real asv. Costs go to a fake clock; SLOW is how slow the machine is that day."""

import json
import os
import re
import shutil
import signal
from pathlib import Path

import psutil
import pytest

from rlperf.history import merging, results
from tests.support.repos import ROOT, commit, git, release, run, running, start, wait_until, wheel, write
from tests.support.toy_projects import (
    DIRECTED_SUITE,
    HISTORY_SUITE,
    asv,
    compared,
    config,
    file_of,
    result_of,
)

pytestmark = pytest.mark.slow

A = ("-b", r"time_it\('a'")


@pytest.fixture
def repo(home, tmp_path):
    files = {
        "benchmarks/__init__.py": "",
        "benchmarks/b.py": HISTORY_SUITE,
        ".gitignore": "results\nhtml\n__pycache__",
    }
    (repo := tmp_path / "repo").mkdir()
    commit(repo, files | config(home) | {"toy.py": "a = b = 1"}, str(tmp_path))
    return repo


def test_a_slow_day_a_raised_pin_and_a_fresh_clone_make_one_history(repo, home):
    asv(repo, "run")
    first = result_of(repo)
    assert first.value == first.statistics.ci_99_a == first.statistics.ci_99_b == 1e-3 and first.pairs == 0
    assert file_of(repo).benchmarks["b.track_size"].cases[()].reason and file_of(repo).complete

    commit(repo, {"toy.py": "a = 1; b = 1.1"})
    asv(repo, "run", "-b", "Work", "--interleave-rounds", "--record-samples", SLOW="2")
    asv(repo, "run", "-b", "Work", "--append-samples", SLOW="2")
    table = asv(repo, "compare", "--factor", "1.05", "HEAD~1", "HEAD")
    assert (compared(table), compared(table, "b")) == ((" ", "1.00"), ("+", "1.10"))
    point = result_of(repo, case="b")
    assert [getattr(point, key) for key in ("value", "level", "ratio", "measured", "alone")] == pytest.approx(
        [1.1e-3, 1e-3, 1.1, 2.2e-3, 2e-3]
    )
    assert len(point.samples) == point.pairs == 10 and point.baseline == first.build

    commit(repo, config(home, "2.0"))
    shutil.rmtree(home / "env/baselines")
    asv(repo, "run", *A, SLOW="3")
    table = asv(repo, "compare", "HEAD~1", "HEAD")
    assert compared(table) == ("+", "1.50") and "toydep 1.0 to 2.0" in table
    assert file_of(repo).builds[first.build].packages["toydep"] == "1.0" and not file_of(repo).backfill

    asv(repo, "run", *A, "HEAD~1^!")
    assert file_of(repo, "HEAD~1").backfill
    assert compared(asv(repo, "compare", "HEAD~1", "HEAD")) == ("+", "1.50")


OWN_CLASSES = """
import sys
sys.path.insert(0, code["RLPERF"])
from rlperf.tracking import Benchmark

class Timed(Benchmark):
    version = "1"
    def workload(self):
        return self.call(lambda: now.__setitem__(0, now[0] + 1e-3 * code["a"]))
"""


def test_a_released_series_goes_on_against_a_baseline_that_holds_the_older_rlperf(repo, home, tmp_path):
    older = release("94d8baf", tmp_path / "older")
    suite = HISTORY_SUITE + OWN_CLASSES
    pins = config(home, matrix={"req": {"toydep": ["1.0"], "numpy": [""]}})
    commit(repo, pins | {"benchmarks/b.py": suite, "toy.py": f"a = b = 1; RLPERF = {str(older)!r}"})
    asv(repo, "run", *A, "-b", "Timed|size", PYTHONPATH=str(older))
    (path,) = (repo / "results/box").glob(f"{git(repo, 'rev-parse', 'HEAD')[:8]}-*.json")
    stored, first = path.read_bytes(), result_of(repo)
    assert b'"units"' not in stored

    commit(repo, {"toy.py": f"a = b = 2; RLPERF = {str(ROOT)!r}"})
    asv(repo, "run", *A, "-b", "Timed|size", SLOW="3")
    assert (result_of(repo).series, result_of(repo).baseline) == (first.series, first.build)
    assert marks(asv(repo, "compare", "HEAD~1", "HEAD")) == {
        "b.Work.time_it('a')": ("+", "2"),
        "b.Timed.track_time": ("+", "2"),
        "b.track_size": (" ", "1"),
    }
    assert path.read_bytes() == stored


def test_links_to_another_baseline(repo):
    asv(repo, "run", *A)
    commit(repo, {"toy.py": "a = 2"})
    asv(repo, "run", *A, SLOW="3", RLPERF_PAIRING="new-baseline")
    commit(repo, {"toy.py": "a = 3"})
    asv(repo, "run", *A, SLOW="5")
    assert (result_of(repo).baseline, result_of(repo).value) == (
        result_of(repo, "HEAD~1").build,
        pytest.approx(3e-3),
    )

    # History is rewritten, and the baseline's commit goes with it.
    kept = result_of(repo)
    git(repo, "reset", "--hard", "HEAD~2")
    commit(repo, {"toy.py": "a = 4"})
    git(repo, "reflog", "expire", "--expire=now", "--all")
    git(repo, "gc", "--prune=now")
    assert "cannot be built" in asv(repo, "run", *A, SLOW="7")
    assert (result_of(repo).series, result_of(repo).value) == (kept.series, pytest.approx(4e-3))


def test_a_shallow_clone_fetches_the_baseline_or_stores_nothing(repo):
    asv(repo, "run", *A)
    first = result_of(repo)
    commit(repo, {"toy.py": "a = 4"})
    shallow = repo.with_name("shallow")
    git(repo, "clone", "--depth=1", repo.as_uri(), str(shallow))
    shutil.copytree(repo / "results", shallow / "results")
    git(shallow, "remote", "set-url", "origin", str(repo.with_name("absent")))
    assert "This clone is shallow" in asv(shallow, "run", *A, status=2)
    assert results.paths(shallow / "results") == [
        shallow / path.relative_to(repo) for path in results.paths(repo / "results")
    ]
    git(shallow, "remote", "set-url", "origin", repo.as_uri())
    asv(shallow, "run", *A, SLOW="7")
    assert (result_of(shallow).baseline, result_of(shallow).value) == (first.build, pytest.approx(4e-3))


@pytest.mark.parametrize("named_in", ["the command", "a requirements file"])
def test_a_baseline_gets_a_private_package_from_where_it_came(repo, home, tmp_path, named_in):
    (private := tmp_path / "private index").mkdir()
    options = f"--no-index --find-links '{private}'"
    is_inline = named_in == "the command"
    command = f"python -m pip install {options * is_inline} -r {{conf_dir}}/needs.txt"
    for version in 1, 2:
        wheel(private, "private", f"{version}.0", f"a = {version}")
        needs = f"{options * (not is_inline)}\nprivate=={version}.0"
        files = {"toy.py": "from private import a", "needs.txt": needs}
        commit(repo, config(home, install_command=[command]) | files)
        asv(repo, "run", *A)
    assert compared(asv(repo, "compare", "HEAD~1", "HEAD")) == ("+", "2.00")


def test_a_new_series_where_no_link_can_be_made(repo):
    # It is not committed, so the baseline has no copy of it.
    write(repo, {"benchmarks/b.py": HISTORY_SUITE + "Work.version = '1'"})
    asv(repo, "run", *A)
    write(repo, {"benchmarks/b.py": HISTORY_SUITE + "Work.version = '1'; code['new']"})
    commit(repo, {"toy.py": "a = new = 1"})
    assert "a new series starts here" in asv(repo, "run", *A, SLOW="2")
    table = asv(repo, "compare", "HEAD~1", "HEAD")
    assert compared(table) == ("x", "n/a") and "different levels" in table
    asv(repo, "publish")
    (graph,) = (
        path for path in (repo / "html/graphs").rglob("b.Work.time_it.json") if "summary" not in path.parts
    )
    assert [values[0] for _, values in json.loads(graph.read_text()) if values and values[0]] == [2e-3]

    # Dropping the new series, as docs/history.md describes, brings the old one back.
    (path,) = (repo / "results/box").glob(f"{git(repo, 'rev-parse', 'HEAD')[:8]}-*.json")
    path.unlink()
    write(repo, {"benchmarks/b.py": HISTORY_SUITE + "Work.version = '1'"})
    commit(repo, {})
    asv(repo, "run", *A, SLOW="2")
    assert compared(asv(repo, "compare", "HEAD~2", "HEAD")) == (" ", "1.00")


def test_of_two_clones_series_the_stored_one_wins(repo):
    commit(repo, {})
    other = Path(shutil.copytree(repo, repo.with_name("other")))
    asv(other, "run", *A, SLOW="2")
    asv(repo, "run", *A, "HEAD~1^!")
    warnings = []
    merging.merge(other / "results", repo / "results", warnings.append)
    assert "quarantined" in warnings[0] and result_of(repo).level == 2e-3
    assert compared(asv(repo, "compare", "HEAD~1", "HEAD"))[1] == "n/a"
    asv(repo, "run", *A, "--skip-existing", SLOW="3")
    assert compared(asv(repo, "compare", "HEAD~1", "HEAD")) == (" ", "1.00")


def test_a_package_that_one_commit_installs_does_not_stay(repo, home):
    wheel(home, "slowdep", "1.0", "")
    code = "import importlib.util; a = 5 if importlib.util.find_spec('slowdep') else 1"
    install = config(home, install_command=["python -m pip install --no-index -r needs.txt"])
    for needs in "slowdep", "":
        commit(repo, install | {"toy.py": code, "needs.txt": needs})
        asv(repo, "run", *A)
    table = asv(repo, "compare", "HEAD~1", "HEAD")
    assert compared(table) == ("-", "0.20") and "slowdep 1.0 to none" in table


NOISY = """
import os, random
now, speed = [0.0], random.lognormvariate(3, 1)
timer = lambda: now[0]
class Noisy:
    budget = "0.1ms"
    def time_it(self):
        now[0] += speed
class Steady:
    precision = "float32"
    def time_it(self):
        now[0] += 1
"""


def test_a_point_that_is_too_wide_is_named_with_the_setting_to_raise(repo):
    commit(repo, {"benchmarks/b.py": NOISY})
    assert "RLPERF_BUDGET: expected a number" in asv(repo, "run", status=1, RLPERF_BUDGET="long")
    assert "The precision of b.Steady.time_it is not used" in asv(repo, "run", RLPERF_BUDGET="0.1ms")
    commit(repo, {})
    named = asv(repo, "run").partition("too wide to use")[2]
    for text in named, asv(repo, "compare", "HEAD~1", "HEAD").partition("Too wide to use")[2]:
        assert (
            "b.Noisy.time_it" in text and "raise its `budget` from 0.0001 s" in text and "Steady" not in text
        )


def test_pairing_can_be_turned_off(repo):
    assert "must be on, off" in asv(repo, "run", status=1, RLPERF_PAIRING="of")
    asv(repo, "run", *A, SLOW="2", RLPERF_PAIRING="off")
    commit(repo, {})
    asv(repo, "run", *A)
    assert result_of(repo, "HEAD~1").reason and result_of(repo).level == 1e-3
    assert "Unpaired on one side" in asv(repo, "compare", "HEAD~1", "HEAD")


def test_what_is_missing_is_measured(repo, home, tmp_path):
    asv(repo, "run", *A)
    commit(repo, {"toy.py": "import os; a = b = 1; assert 'BROKEN' not in os.environ"})
    commit(repo, {"toy.py": "a = b = 1"})
    asv(repo, "run", "HEAD~1^!", BROKEN="1", status=2)
    assert not file_of(repo, "HEAD~1").is_complete
    asv(repo, "run", *A, "--skip-existing-failed", "HEAD~1^!")
    before = result_of(repo, "HEAD~1")
    assert before.value == 1e-3
    asv(repo, "run", "--skip-existing-commits", "HEAD~1^!")
    assert result_of(repo, "HEAD~1").at == before.at and file_of(repo, "HEAD~1").complete
    assert "1 commits" in asv(repo, "run", *A, "NEW")
    assert "Benchmarking" not in asv(repo, "run", "--skip-existing", "HEAD~1^!")


def test_a_second_run_waits_and_an_interrupted_one_keeps_what_it_finished(repo, tmp_path):
    first = start("asv", "run", cwd=repo, HANG=str(tmp_path / "sign"))
    wait_until((tmp_path / "sign").exists)
    second = start("asv", "run", "-b", "track_size", cwd=repo)
    assert "Waiting for another asv command" in second.stderr.readline()
    first.send_signal(signal.SIGINT)
    assert "Interrupted" in first.communicate()[0] and first.returncode == 1
    second.communicate()
    assert second.returncode == 0 and result_of(repo).value == 1e-3 and not file_of(repo).complete


def test_a_stored_profile_and_an_entry_of_asv_machine(repo, tmp_path):
    asv(repo, "run", "--profile", "-b", "zzz")
    assert "Running profiler" not in asv(repo, "profile", "b.time_zzz", "HEAD")
    assert "RLPERF_MACHINE=mybox" in asv(repo, "machine", "--machine", "mybox", HOME=str(tmp_path))


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_results_folder_that_cannot_be_written(repo):
    (repo / "results/box").mkdir(parents=True)
    (repo / "results/benchmarks.json").symlink_to("/dev/full")
    output, errors = run("asv", "run", cwd=repo, status=1)
    assert "No space left on device" in output and "Traceback" not in errors


def marks(table):
    """By case, its mark and its ratio."""
    return {
        name: (mark, ratio)
        for mark, ratio, name in re.findall(r"^\| (.) +\|.*\| +(\S+) +\| (b\..*?) +\|$", table, re.MULTILINE)
    }


TRACKED = """
import functools, toy
from . import sim
VALUES = {"a": 900, "b": 2, "c": 50}
def track_value(name): return VALUES[name]
track_value.params = list(VALUES)
def track_sim(): return sim.SIZE
def mem_sim(): return [0] * sim.SIZE
def track_odd(_): return toy.a
track_odd.params = [functools.partial(track_sim), frozenset("abcdef")]
"""


def test_tracked_and_memory_cases_are_each_commits_own_and_go_by_value(repo):
    commit(repo, {"benchmarks/b.py": TRACKED, "benchmarks/sim.py": "SIZE = 100_000"})
    commit(
        repo,
        {
            "benchmarks/b.py": TRACKED.replace('"a": 900, "b": 2', '"b": 6'),
            "benchmarks/sim.py": "SIZE = 300_000",
            "toy.py": "a = 2",
        },
    )
    asv(repo, "run", "HEAD~2..HEAD")
    found = {
        name[2:].partition("(func")[0][:19]: float(ratio)
        for name, (_, ratio) in marks(asv(repo, "compare", "HEAD~1", "HEAD")).items()
    }
    assert found == {
        "track_value('b')": 3,
        "track_value('c')": 1,
        "track_sim": 3,
        "mem_sim": 3,
        "track_odd": 2,
        "track_odd(frozenset": 2,
    }


def test_asv_compare_follows_each_values_direction(repo):
    for cost in 1, 2:
        commit(repo, {"benchmarks/b.py": DIRECTED_SUITE, "toy.py": f"cost = {cost}"})
    assert "it returned NaN" in asv(repo, "run", "HEAD~2..HEAD", status=2)
    table = asv(repo, "compare", "HEAD~1", "HEAD")
    assert {name[2:]: mark for name, (mark, _) in marks(table).items()} == {
        **dict.fromkeys(["track_rate", "Returns.track_negative", "track_errors"], "+"),
        **dict.fromkeys(["Returns.track_positive", "track_drops"], "-"),
        **dict.fromkeys(["Returns.track_steady", "Skips.track_it"], " "),
        "track_nan": "!",
    }
    stored = file_of(repo).benchmarks["b.track_rate"]
    assert (stored.unit, stored.higher_is_better, stored.cases[()].value) == ("steps/s", True, 500)


def test_a_failed_rerun_keeps_the_number_shows_and_is_tried_again(repo):
    commit(repo, {"notes": ""})
    asv(repo, "run", "HEAD~1^!", *A)
    asv(repo, "run")
    asv(repo, "run", *A, SLOW="broken", status=2)
    table = asv(repo, "compare", "HEAD~1", "HEAD")
    assert compared(table) == (" ", "1.00") and re.search(
        r"The latest run failed.*time_it\('a'\).*broken", table
    )
    assert "Measured 1 commit " in run("rlperf", "results", "measure", "--recent", "1", cwd=repo)[0]
    assert result_of(repo).failure is None


def test_a_benchmark_that_is_edited_and_then_fails_erases_no_number(repo):
    asv(repo, "run", *A)
    write(repo, {"benchmarks/b.py": HISTORY_SUITE.replace("code[name]", "cdoe[name]")})
    asv(repo, "run", *A, status=2)
    assert result_of(repo).value == 1e-3 and "cdoe" in result_of(repo).failure.cause


RATES = """
import os, toy
def track_rate():
    return toy.rate
def setup():
    if toy.rate is None or "SKIP" in os.environ:
        raise NotImplementedError
track_rate.unit = "steps/s"
"""


def test_asv_find_and_continuous_follow_the_direction_and_only_what_they_measured(repo):
    rates = 100, 100, None, 100, 0, 40
    hashes = [commit(repo, {"benchmarks/b.py": RATES, "toy.py": f"rate = {rate}"}) for rate in rates]
    assert f"regression found: {hashes[4][:8]}" in asv(repo, "find", f"{hashes[0]}~1..HEAD", "track_rate")
    assert "DECREASED" in asv(repo, "continuous", "--factor", "2", *hashes[3:5], status=1)
    assert "Did not find results" in asv(repo, "continuous", *hashes[3:5], SKIP="1", status=1)
    commit(repo, {"benchmarks/b.py": RATES.replace("steps/s", "s/step")})
    asv(repo, "run")
    table = asv(repo, "compare", "HEAD~1", "HEAD")
    assert marks(table)["b.track_rate"][0] == "x" and "steps/s to s/step" in table


def test_ctrl_c_early_in_append_samples_loses_nothing(repo, tmp_path):
    asv(repo, "run", "-b", "zzz|size")
    commit(repo, {})
    asv(repo, "run", "-b", "zzz|size", "--record-samples")
    before = file_of(repo).benchmarks
    process = start("asv", "run", "-b", "zzz|size", "--append-samples", cwd=repo, HANG=str(tmp_path / "sign"))
    wait_until((tmp_path / "sign").exists)
    process.send_signal(signal.SIGINT)
    output, errors = process.communicate()
    assert "Interrupted" in output and "Traceback" not in errors
    after = file_of(repo).benchmarks
    assert (
        after["b.time_zzz"] == before["b.time_zzz"]
        and after["b.track_size"].started_at > before["b.track_size"].started_at
    )


@pytest.mark.parametrize("command", ["asv run", "rlperf results measure HEAD"])
def test_no_process_outlives_a_run_that_is_killed_in_a_tracked_case(repo, tmp_path, command):
    commit(repo, {"benchmarks/b.py": HISTORY_SUITE.replace("time_zzz", "track_zzz")})
    process = start(*command.split(), "-b", "zzz", cwd=repo, HANG=str(tmp_path / "sign"))
    wait_until((tmp_path / "sign").exists)
    children = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    process.communicate()
    assert len(children) >= 2
    wait_until(lambda: not running(children), 10)


def test_asv_rm_takes_out_one_benchmark_and_keeps_the_notes_of_the_others(repo):
    asv(repo, "run")
    before = result_of(repo)
    asv(repo, "rm", "-y", "benchmark=b.track_size")
    assert "b.track_size" not in file_of(repo).benchmarks and not file_of(repo).is_complete
    assert result_of(repo) == before
