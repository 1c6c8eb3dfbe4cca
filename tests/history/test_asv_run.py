"""What real asv's commands measure, store and say, also when a run fails or is interrupted."""

import os
import re
import signal

import psutil
import pytest

from tests.support.repos import commit, run, running, start, wait_until, write
from tests.support.toy_projects import (
    DIRECTED_SUITE,
    HISTORY_SUITE,
    A,
    asv,
    compared,
    file_of,
    marks,
    result_of,
)

pytestmark = [pytest.mark.long]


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
        assert "b.Noisy.time_it" in text and "raise its `budget`" in text and "Steady" not in text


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


LATE_HANG = """
def time_zzz():
    sign = pathlib.Path(os.environ["SIGN"])
    sign.with_suffix(f".{os.getpid()}").touch()
    if len(list(sign.parent.glob("sign.*"))) == int(os.environ["VISITS"]):
        sign.touch()
        time.sleep(1000)
    now[0] += 1e-3
"""


@pytest.mark.parametrize("visits", [1, 3])
def test_a_second_run_waits_and_an_interrupted_one_keeps_only_good_levels(repo, tmp_path, visits):
    commit(repo, {"benchmarks/b.py": HISTORY_SUITE + LATE_HANG})
    first = start("asv", "run", cwd=repo, SIGN=str(tmp_path / "sign"), VISITS=str(visits))
    wait_until((tmp_path / "sign").exists)
    second = start("asv", "run", "-b", "track_size", cwd=repo)
    assert "Waiting for another asv command" in second.stderr.readline()
    first.send_signal(signal.SIGINT)
    assert "Interrupted" in first.communicate()[0] and first.returncode == 1
    second.communicate()
    file = file_of(repo)
    assert second.returncode == 0 and not file.complete
    assert result_of(repo).value == 1e-3 if visits == 3 else "b.Work.time_it" not in file.benchmarks


def test_a_stored_profile_and_an_entry_of_asv_machine(repo, tmp_path):
    asv(repo, "run", "--profile", "-b", "zzz")
    assert "Running profiler" not in asv(repo, "profile", "b.time_zzz", "HEAD")
    hint, naming = "RLPERF_MACHINE=mybox", ("machine", "--machine", "mybox")
    assert hint in asv(repo, *naming, HOME=str(tmp_path), RLPERF_MACHINE="")
    assert hint not in asv(repo, *naming, HOME=str(tmp_path), RLPERF_MACHINE="box")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_results_folder_that_cannot_be_written(repo):
    (repo / "results/box").mkdir(parents=True)
    (repo / "results/benchmarks.json").symlink_to("/dev/full")
    output, errors = run("asv", "run", cwd=repo, status=1)
    assert "No space left on device" in output and "Traceback" not in errors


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
