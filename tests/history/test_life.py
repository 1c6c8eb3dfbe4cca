"""A repository's life with real asv: init, push, measure, store, a killed job, a second runner, publish."""

import json
import shutil
import signal

from rlperf.history import results
from tests.support.repos import ROOT, commit, git, run, start, wait_until
from tests.support.toy_projects import HISTORY_SUITE, MAZE_ENV, compared, config, file_of, result_of

FLAKY = """
def track_flaky():
    assert not os.environ.get("FAIL")
    return 1
"""


def test_from_init_to_a_dashboard_over_two_runners(home, tmp_path):
    (author := tmp_path / "author").mkdir()
    commit(author, {"maze.py": MAZE_ENV})
    run("rlperf", "init", "--env", "maze.py", "--source", ROOT, cwd=author)
    # Costs on a fake clock take the place of the env's, which the tests of `init` measure.
    (author / "benchmarks/rlperf_env.py").unlink()
    plugins = json.loads((author / "asv.conf.json").read_text())["plugins"]
    commit(
        author,
        config(home, plugins=plugins) | {"benchmarks/b.py": HISTORY_SUITE + FLAKY, "toy.py": "a = b = 1"},
    )
    git(tmp_path, "clone", "--bare", "author", "remote.git")
    runner = tmp_path / "runner"

    def rlperf(*arguments, **options):
        return run("rlperf", "results", *arguments, cwd=runner, **options)[0]

    def new_runner():
        shutil.rmtree(runner, ignore_errors=True)
        git(tmp_path, "clone", "remote.git", "runner")
        return rlperf("pull")

    assert "Nothing is stored yet" in new_runner()
    measure = ("measure", "--recent", "1", "--output")
    job = start("rlperf", "results", *measure, tmp_path / "1", cwd=runner, HANG=str(tmp_path / "hung"))
    wait_until((tmp_path / "hung").exists)
    job.send_signal(signal.SIGTERM)
    assert "interrupted" in job.communicate()[1] and job.returncode == 2
    rlperf("store", tmp_path / "1")
    new_runner()
    assert file_of(runner).benchmarks["b.track_size"].cases[()].value == 7 and not file_of(runner).is_complete

    rlperf("measure", "HEAD", "--budget", "1ms", status=2, HANG=str(tmp_path / "hung"))
    assert "Measured 1 commit " in rlperf(*measure, tmp_path / "2")
    assert "Nothing was left to measure" in rlperf("measure", "HEAD")
    rlperf("store", tmp_path / "2", tmp_path / "1")

    head = commit(author, {"toy.py": "a = 2; b = 1"})
    git(author, "push", tmp_path / "remote.git", "main")
    new_runner()
    measure = ("measure", "--recent", "2", "--output", tmp_path / "3")
    rlperf(*measure, SLOW="3", FAIL="1", status=2)
    rlperf(*measure, FAIL="1", status=2)  # a re-run does not pass by skipping the failure
    assert "Measured 1 commit " in rlperf(*measure)
    assert file_of(runner).benchmarks["b.track_flaky"].cases[()].value == 1
    assert len(results.paths(tmp_path / "3")) == 1
    rlperf("store", tmp_path / "3")

    new_runner()
    assert git(runner, "rev-parse", "HEAD") == head
    assert result_of(runner).series == result_of(runner, "HEAD~1").series
    table = run("asv", "compare", "HEAD~1", "HEAD", cwd=runner)[0]
    assert (compared(table), compared(table, "b")) == (("+", "2.00"), (" ", "1.00"))
    run("asv", "publish", "--html-dir", tmp_path / "site", cwd=runner)
    assert "b.Work.time_it" in (tmp_path / "site/rlperf/summary.js").read_text()
