"""`rlperf check` on an ordinary asv repository that knows nothing of rlperf."""

import json
import re
import signal

import psutil
import pytest

from tests.support.repos import commit, git, run, running, start, wait_until, write
from tests.support.toy_projects import DIRECTED_SUITE, check, small_repo, verdicts

CONFIG = """{
    // As asv reads it: with comments and trailing commas.
    "version": 1, "project": "toy", "repo": "https://example.invalid/toy.git",
    "environment_type": "virtualenv",
    "build_command": [], "install_command": [], "uninstall_command": [],
}"""

# The benchmarks run on a clock that only the code moves, so no verdict depends on the machine.
SUITE = """
import os, runpy, time
code = runpy.run_path(os.path.join(os.environ["ASV_ENV_DIR"], "project", "toy.py"))
now = [0.0]
def timer():
    return now[0]

class Work:
    params = ["steady", "slowed", "sped", "fresh", "broken", "crash", "hang", "dropped", "hiccups"]
    def setup(self, name):
        self.once = [name]
        if name not in code:
            raise NotImplementedError("no such function")
    def time_work(self, name):
        now[0] += code[self.once.pop()]()

class Cached:
    def setup_cache(self):
        return 1000
    def mem_list(self, length):
        return [0] * length * code["SIZE"]

def track_six():
    import six
    return int(six.__version__.split(".")[1])
"""
OLD = """
import ctypes, os, time
SIZE = 1
def steady(): return 1
slowed = sped = broken = crash = hang = dropped = steady
def hiccups(): time.sleep(0.001); return 1
"""
NEW = """
import itertools, os, pathlib, time
SIZE = 2
def steady(): return 1
def sped(): return 0.5
def extra_work(): time.sleep(0.002)
def slowed(): extra_work(); return 2
def broken(): raise KeyError("<oops>")
def crash(): os.kill(os.getpid(), 11)
def hang(): pathlib.Path(os.environ["HANGING"]).touch(); time.sleep(1000)
fresh = steady
calls = itertools.count(1)
def hiccups(): time.sleep(0.001); return 1 if next(calls) % 4 else 5
"""


@pytest.fixture(scope="module")
def repo(tmp_path_factory, toy_cache):
    repo = tmp_path_factory.mktemp("toy")
    files = {"asv.conf.json": CONFIG, "benchmarks/__init__.py": "", "benchmarks/b.py": SUITE, "toy.py": OLD}
    commit(repo, files | {"benchmarks/gone.py": "def time_gone(): pass"})
    (repo / "benchmarks/gone.py").unlink()
    commit(repo, {"toy.py": NEW})
    git(repo, "remote", "add", "origin", "git@example.invalid:toy.git")
    toy_cache.setenv("HANGING", str(tmp_path_factory.mktemp("signs") / "hanging"))
    return repo


def test_every_verdict_and_an_untouched_checkout(repo):
    cases = check(repo, "HEAD~1", "HEAD", "--timeout", "3", "-b", "Work|Cached|gone", "--profile", status=2)
    assert verdicts(cases) == {
        "steady": "same",
        "slowed": "slower",
        "hiccups": "slower",
        "sped": "faster",
        "fresh": "new",
        "dropped": "removed",
        "gone.time_gone": "removed",
        "b.Cached.mem_list": "slower",
        **dict.fromkeys(["broken", "crash", "hang"], "failed"),
    }
    assert (cases["slowed"]["ratio"], *cases["slowed"]["interval"]) == pytest.approx((2, 2, 2))
    assert cases["slowed"]["profile"][0]["function"] == "toy.py: extra_work"
    assert all(
        word in cases[n]["note"] for n, word in [("broken", "<oops>"), ("crash", "Segm"), ("hang", "hung")]
    )
    assert git(repo, "status", "--porcelain", "--ignored") == ""


@pytest.mark.parametrize(("pattern", "status"), [("steady|fresh", 0), ("slowed", 1), ("steady|crash", 2)])
@pytest.mark.long
def test_exit_status(repo, pattern, status):
    assert (
        pattern.rpartition("|")[2]
        in run("rlperf", "check", "HEAD~1..HEAD", "-b", pattern, cwd=repo, status=status)[0]
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["HEAD~1", "-b", "nothing"], "matches none"),
        (["HEAD~1", "-b", "("], "regular expression"),
        (["mian"], "no commit 'mian'"),
        (["--markdown", "main", "HEAD"], "put --markdown last"),
        (["HEAD~1..HEAD", "--dependency", "six", "1", "2"], "one commit or none"),
        (["HEAD", "--config", "absent.json"], "no file"),
    ],
)
def test_cannot_do_the_job(repo, arguments, message):
    output, errors = run("rlperf", "check", *arguments, cwd=repo, status=2)
    assert message in errors and "Traceback" not in errors and not output


@pytest.mark.long
def test_uncommitted_edits(repo):
    assert verdicts(check(repo, "HEAD", "-b", "steady", status=0)) == {"steady": "same"}
    write(
        repo, {"toy.py": NEW + "exec(open(os.path.join(os.path.dirname(__file__), 'untracked.py')).read())"}
    )
    try:
        for cost, status in (3, 1), (1, 0):
            write(repo, {"untracked.py": f"def steady(): return {cost}"})
            assert check(repo, "HEAD", "-b", "steady", status=status)["steady"]["ratio"] == pytest.approx(
                cost
            )
        assert git(repo, "status", "--porcelain").split() == ["M", "toy.py", "??", "untracked.py"]
    finally:
        git(repo, "stash", "--include-untracked")


@pytest.mark.long
def test_shards_merge_into_one_verdict(repo, tmp_path):
    for shard, status in (1, 1), (2, 0), (3, 0):
        arguments = ["HEAD~1", "HEAD", "-b", "steady|slowed", "--shard", f"{shard}/3", "--json"]
        (tmp_path / f"{shard}.json").write_text(
            run("rlperf", "check", *arguments, cwd=repo, status=status)[0]
        )
    assert (
        "1 slower, 1 same"
        in run("rlperf", "check", "--merge", *tmp_path.iterdir(), "--markdown", status=1)[0]
    )
    merge = ["rlperf", "check", "--merge", *tmp_path.iterdir()]
    assert "have no effect" in run(*merge, "--threshold", "50%", status=1)[0]
    assert "would overwrite" in run(*merge, "--markdown", tmp_path / "1.json", status=2)[1]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_no_worker_outlives_the_check(repo, tmp_path, stop):
    process = start(
        "rlperf", "check", "HEAD~1", "HEAD", "-b", "hang", cwd=repo, HANGING=str(tmp_path / "sign")
    )
    wait_until((tmp_path / "sign").exists)
    workers = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(stop)
    output = process.communicate()[0]
    assert len(workers) >= 2
    wait_until(lambda: not running(workers), 10)
    assert stop == signal.SIGKILL or (process.returncode == 2 and "1 inconclusive" in output)


@pytest.mark.long
def test_two_versions_of_a_dependency(repo):
    (case,) = check(repo, "--dependency", "six", "1.15.0", "1.17.0", "-b", "six", status=1).values()
    assert (case["base"], case["head"]) == (15, 17)


@pytest.mark.long
def test_a_range_with_three_dots_and_a_hint_without(tmp_path, toy_cache):
    git(small_repo(tmp_path), "branch", "topic")
    commit(tmp_path, {"toy.py": "cost = lambda: 0.5"})
    git(tmp_path, "checkout", "topic")
    commit(tmp_path, {"notes": ""})
    assert "BASE...HEAD" in run("rlperf", "check", "main", "-b", "cost", cwd=tmp_path, status=1)[0]
    output = run("rlperf", "check", "main...HEAD", "-b", "cost", cwd=tmp_path)[0]
    assert "1 same" in output and "warning" not in output


@pytest.mark.long
def test_direction_and_values_that_are_no_numbers(tmp_path, toy_cache):
    commit(small_repo(tmp_path), {"benchmarks/b.py": DIRECTED_SUITE, "toy.py": "cost = 1"})
    write(tmp_path, {"toy.py": "cost = 2"})
    cases = check(tmp_path, "HEAD", "--markdown", f"../{tmp_path.name}/.git/comment.md", status=2)
    assert verdicts(cases) == {
        **dict.fromkeys(["b.track_rate", "b.Returns.track_negative", "b.track_errors"], "slower"),
        **dict.fromkeys(["b.Returns.track_positive", "b.track_drops"], "faster"),
        "b.Returns.track_steady": "same",
        "b.track_nan": "failed",
        "b.Skips.track_it": "removed",
    }
    rate, negative = cases["b.track_rate"], cases["b.Returns.track_negative"]
    assert (rate["ratio"], rate["difference"], rate["higher_is_better"]) == (0.5, -500, True)
    assert (negative["ratio"], negative["difference"], negative["difference_interval"]) == (
        None,
        -100,
        [-100, -100],
    )
    assert cases["b.track_nan"]["broke"] and "NaN" in cases["b.track_nan"]["note"]
    assert re.search(r"\| slower .*track_rate.*higher is better", (tmp_path / ".git/comment.md").read_text())
    output = run("rlperf", "check", "HEAD", "-b", "Skips|steady", "--strict", cwd=tmp_path, status=2)[0]
    assert "is skipped at head: not any more" in output and "skipped at head" in output.splitlines()[-1]


@pytest.mark.long
def test_the_deadline_ends_a_hung_case_with_a_report(repo):
    arguments = ["HEAD~1", "HEAD", "-b", "hang", "--timeout", "600", "--json", "--deadline"]
    report = json.loads(run("rlperf", "check", *arguments, "12", cwd=repo, status=2)[0])
    assert report["warnings"] == ["the deadline passed; raise --deadline, or use more shards"]
    assert [case["verdict"] for case in report["cases"]] == ["inconclusive"]
    assert "before anything was measured" in run("rlperf", "check", *arguments, "0.05", cwd=repo, status=2)[1]
