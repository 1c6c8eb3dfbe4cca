"""`rlperf check` on an ordinary asv repository that knows nothing of rlperf."""

import json
import os
import signal
import sys

import psutil
import pytest

from tests.repos import commit, git, run, running, start, wait_until, wheel, write

pytestmark = pytest.mark.slow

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


def check(repo, *arguments, status):
    output = run("rlperf", "check", *arguments, "--json", cwd=repo, status=status)[0]
    return {
        case["name"].removeprefix("b.Work.time_work").strip("(')"): case
        for case in json.loads(output)["cases"]
    }


def verdicts(cases):
    return {name: case["verdict"] for name, case in cases.items()}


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


def test_two_versions_of_a_dependency(repo):
    (case,) = check(repo, "--dependency", "six", "1.15.0", "1.17.0", "-b", "six", status=1).values()
    assert (case["base"], case["head"]) == (15, 17)


SMALL_SUITE = """
import os, runpy
from . import myenv
code = runpy.run_path(os.path.join(os.environ["ASV_ENV_DIR"], "project", "toy.py"))
def track_cost():
    return code["cost"]() * myenv.COST
def track_other():
    return 1
"""


def small_repo(folder, **config):
    settings = {"version": 1, "project": "toy", "repo": ".", "environment_type": "virtualenv"}
    settings |= {"build_command": [], "install_command": [], "uninstall_command": []} | config
    files = {"benchmarks/__init__.py": "", "benchmarks/b.py": SMALL_SUITE, "benchmarks/myenv.py": "COST = 1"}
    folder.mkdir(exist_ok=True)
    commit(
        folder, files | {"asv.conf.json": json.dumps(settings), "toy.py": "cost = lambda: 1", "needs.txt": ""}
    )
    return folder


def test_a_pin_from_an_earlier_edit_does_not_stay(tmp_path, toy_cache, monkeypatch):
    wheel(tmp_path, "toydep", "1.0", "COST = 5")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    repo = small_repo(tmp_path / "repo", install_command=["python -m pip install --no-index -r needs.txt"])
    commit(
        repo, {"toy.py": "try: from toydep import COST\nexcept ImportError: COST = 1\ncost = lambda: COST"}
    )
    write(repo, {"needs.txt": "toydep==1.0"})
    assert "toydep none to 1.0" in run("rlperf", "check", "HEAD", "-b", "cost", cwd=repo, status=1)[0]
    git(repo, "checkout", ".")
    assert verdicts(check(repo, "HEAD", "-b", "cost", status=0)) == {"b.track_cost": "same"}


def test_code_among_the_benchmarks_is_each_sides_own(tmp_path, toy_cache):
    repo = small_repo(tmp_path)
    git(repo, "update-index", "--assume-unchanged", "toy.py")
    write(repo, {"benchmarks/myenv.py": "COST = 10", "toy.py": "cost = lambda: 2"})
    assert check(repo, "HEAD", "-b", "cost", status=1)["b.track_cost"]["ratio"] == pytest.approx(20)
    commit(repo, {})
    assert check(repo, "HEAD~1", "HEAD", "-b", "cost", status=1)["b.track_cost"]["ratio"] == pytest.approx(10)


@pytest.mark.parametrize(
    ("files", "broken"),
    [
        ({"benchmarks/b.py": SMALL_SUITE.replace("myenv.COST", "myenv.CSOT")}, ["b.track_cost"]),
        ({"benchmarks/new.py": "def time_new(:"}, ["benchmarks.new"]),
    ],
)
def test_a_benchmark_that_head_breaks(tmp_path, toy_cache, files, broken):
    write(small_repo(tmp_path), files)
    assert [name for name, case in check(tmp_path, "HEAD", status=2).items() if case["broke"]] == broken


def test_benchmarks_in_a_repository_of_their_own_and_a_report_into_a_pipe(tmp_path, toy_cache):
    project = tmp_path / "project"
    project.mkdir()
    commit(project, {"toy.py": "cost = lambda: 1"})
    git(project, "tag", "v1")
    commit(project, {"toy.py": "cost = lambda: 3"})
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    suite = small_repo(tmp_path / "suite", repo=project.as_uri(), dvcs="git")
    assert check(suite, "v1", "main", "--markdown", pipe, status=1)["b.track_cost"]["head"] == 3
    assert pipe.is_fifo() and b"there is a regression" in os.read(reader, 4096)
    os.close(reader)


def test_a_branch_that_is_not_checked_out_runs_its_own_benchmarks(tmp_path, toy_cache):
    git(small_repo(tmp_path), "checkout", "-b", "topic")
    commit(tmp_path, {"benchmarks/b.py": SMALL_SUITE.replace("myenv.COST", "myenv.CSOT")})
    git(tmp_path, "checkout", "main")
    assert check(tmp_path, "main", "topic", "-b", "cost", status=2)["b.track_cost"]["broke"]


def test_an_edited_benchmark_does_not_hide_the_code_beside_it(tmp_path, toy_cache):
    edited = SMALL_SUITE.replace("myenv.COST", "myenv.COST  # a comment")
    write(small_repo(tmp_path), {"benchmarks/b.py": edited, "benchmarks/myenv.py": "COST = 10"})
    assert (
        "one of the two at a time" in check(tmp_path, "HEAD", "-b", "cost", status=2)["b.track_cost"]["note"]
    )


def test_benchmarks_that_reach_out_of_their_folder_and_a_changed_build(tmp_path, toy_cache):
    reaching = """
import pathlib
here = pathlib.Path(__file__).parent
size, built = ((here.parent / name).read_text() for name in ("size", "built"))
COST = int((here / "ignored").read_text()) * int(size + built)
"""
    repo = small_repo(tmp_path, build_command=["python -c \"open('built', 'w').write('')\""])
    files = {"benchmarks/myenv.py": reaching, "benchmarks/ignored": "1", ".gitignore": "ignored", "size": "1"}
    commit(repo, files)
    commit(repo, {"size": "2", "asv.conf.json": (repo / "asv.conf.json").read_text().replace("''", "'0'")})
    assert check(repo, "HEAD~1", "HEAD", "-b", "cost", status=1)["b.track_cost"]["ratio"] == pytest.approx(20)


@pytest.mark.parametrize("command", ["rlperf check HEAD -b other", "asv run -b other"])
@pytest.mark.parametrize("linked", [False, True], ids=["commit -a", "a linked worktree"])
def test_a_hook_leaves_the_users_commit_alone(tmp_path, toy_cache, command, linked):
    settings = {"plugins": [".rlperf.tracking.plugin"], "branches": ["HEAD"]}
    repo = small_repo(tmp_path / "repo", **settings)
    write(repo, {".git/hooks/pre-commit": f'#!/bin/sh\nexec "{sys.executable}" -m {command}\n'})
    (repo / ".git/hooks/pre-commit").chmod(0o755)
    if linked:
        git(repo, "worktree", "add", "-b", "topic", repo := tmp_path / "linked")
    write(repo, {"toy.py": "cost = lambda: 2"})
    git(repo, "commit", "--all", "--message", "Double it")
    assert git(repo, "show", "HEAD:toy.py") == "cost = lambda: 2"
    assert git(repo, "symbolic-ref", "--short", "HEAD") == ("topic" if linked else "main")
    assert git(repo, "status", "--porcelain", "--untracked-files=no") == ""
