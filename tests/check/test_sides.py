"""Each side of `rlperf check` runs its own commit's code, or gets no verdict."""

import os
import sys

import pytest

from tests.support.repos import commit, git, run, wheel, write
from tests.support.toy_projects import SMALL_SUITE, check, small_repo, verdicts

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("toy_cache")]


def ratios(cases):
    return {name: case["ratio"] and round(case["ratio"], 6) for name, case in cases.items()}


LATER = {
    "benchmarks/by_file.py": """
import pathlib, sys
sys.path.insert(0, str(pathlib.Path(__file__).resolve().parents[1]))
import work
def track_it(): return work.COST
""",
    "benchmarks/by_name.py": """
import functools, pathlib, subprocess, sys, tempfile
def track_import():
    import work
    return work.COST
def track_child():
    return int(subprocess.check_output([sys.executable, "-c", "import work; print(work.COST)"]))
def track_temp():
    import work
    table = pathlib.Path(tempfile.gettempdir(), "table")
    table.exists() or table.write_text(str(work.COST))
    return int(table.read_text())
def track_params(_):
    import work
    return work.COST
track_params.params = [
    functools.partial(track_import), {"f": track_import}, frozenset("abcdef"), pathlib.Path(__file__)
]
""",
}


def test_a_later_benchmark_reaches_each_sides_own_project(tmp_path):
    commit(small_repo(tmp_path), {"work.py": "COST = 1"})
    commit(tmp_path, {"work.py": "COST = 3", "benchmarks/by_file.py": LATER["benchmarks/by_file.py"]})
    write(tmp_path, LATER)  # one of them is not even tracked
    found = ratios(check(tmp_path, "HEAD~1", "HEAD", "-b", "by_", status=1))
    assert list(found.values()) == [3] * 8, found
    assert not list(tmp_path.rglob("__pycache__"))


LEAKS = """
import os, pathlib, runpy, subprocess, sys
TREE = pathlib.Path(os.environ["ASV_CONF_DIR"])
def track_import():
    sys.path.insert(0, str(TREE))
    import work
    return work.COST
def track_run_path(): return runpy.run_path(str(TREE / "work.py"))["COST"]
def track_script(): return subprocess.run([sys.executable, TREE / "work.py"]).returncode + 1
def track_data(): return int((TREE / "size").read_text())
def track_other_side():
    sides = pathlib.Path(os.environ["ASV_ENV_DIR"]).parents[1]
    return runpy.run_path(str(next(sides.glob("head/*/project/work.py"))))["COST"]
def track_ignored_data(): return int((TREE / "ignored").read_text())
def track_equal_data(): return len((TREE / "asv.conf.json").read_text())
def track_environment(): return runpy.run_path(str(TREE / "venv/library.py"))["COST"]
"""


def test_a_side_that_loads_code_from_elsewhere_gets_no_verdict(tmp_path):
    files = {"benchmarks/b.py": LEAKS, "work.py": "COST = 1", "size": "1", ".gitignore": "ignored\nvenv"}
    commit(
        small_repo(tmp_path), files | {"ignored": "1", "venv/pyvenv.cfg": "", "venv/library.py": "COST = 1"}
    )
    write(tmp_path, {"work.py": "COST = 3", "size": "3"})
    cases = check(tmp_path, "HEAD", status=2)
    for name in "import", "run_path", "script", "data":
        assert "from the working tree" in cases.pop(f"b.track_{name}")["note"]
    assert "another commit's build" in cases.pop("b.track_other_side")["note"]
    assert list(verdicts(cases).values()) == ["same"] * 3


@pytest.mark.parametrize("how", ["--editable", "--force-reinstall"])
def test_the_working_tree_is_installed(tmp_path, how):
    install = f"python -m pip install --quiet --no-deps --no-build-isolation {how} {{conf_dir}}"
    files = {
        "lib/mine/__init__.py": "COST = 1",
        "benchmarks/b.py": "import mine\ndef track_it(): return mine.COST",
    }
    files["pyproject.toml"] = (
        '[project]\nname = "mine"\nversion = "1"\n[tool.setuptools]\npackage-dir = {mine = "lib/mine"}'
    )
    commit(small_repo(tmp_path, install_command=[install]), files | {".gitignore": "*.egg-info\nbuild"})
    write(tmp_path, {"lib/mine/__init__.py": "COST = 3"})
    if how == "--editable":
        assert ratios(check(tmp_path, "HEAD", status=1)) == {"b.track_it": 3}
    else:
        assert "installed from the working tree" in run("rlperf", "check", "HEAD", cwd=tmp_path, status=2)[1]


_COPY = "import shutil, sys, sysconfig; shutil.copytree(sys.argv[1], sysconfig.get_path('purelib') + '/mine')"


@pytest.mark.parametrize(
    ("install", "words"),
    [
        ("python -m pip install --no-index toyuser", "another package brought mine in from an index"),
        (f'python -c "{_COPY}" {{conf_dir}}/mine', "mine/__init__.py was installed from the working tree"),
    ],
    ids=["from an index", "from the working tree"],
)
def test_the_environment_holds_another_copy_of_the_project(tmp_path, install, words):
    wheel(tmp_path, "mine", "1.0", "COST = 1", module="mine/__init__.py")
    wheel(tmp_path, "toyuser", "1.0", "", needs="mine")
    repo = small_repo(tmp_path / "repo", install_command=[install])
    commit(repo, {"mine/__init__.py": "COST = 1"})
    write(repo, {"mine/__init__.py": "COST = 3"})
    assert words in run("rlperf", "check", "HEAD", cwd=repo, status=2, PIP_FIND_LINKS=str(tmp_path))[1]


def test_a_benchmark_that_base_can_no_longer_run_is_not_new(tmp_path):
    old = "import toy\ndef track_it(): return toy.cost()\ndef track_raised(): return toy.cost()\n"
    commit(small_repo(tmp_path), {"benchmarks/b.py": old, "benchmarks/bad.py": "import nothing"})
    new = old.replace("cost", "renamed") + "track_raised.version = '2'"
    commit(tmp_path, {"benchmarks/b.py": new, "toy.py": "renamed = lambda: 3"})
    assert verdicts(check(tmp_path, "HEAD~1...", status=2)) == {
        "b.track_it": "inconclusive",
        "b.track_raised": "new",
        "benchmarks.bad": "failed",
    }


EDITED = """
import json, pathlib
def helper(): return 1
def track_documented():
    return helper() * json.loads(pathlib.Path(__file__).with_name("map.json").read_text())
def track_rewritten():
    return helper()
"""


def test_an_edited_benchmark_does_not_hide_the_code_beside_it(tmp_path):
    commit(small_repo(tmp_path), {"benchmarks/b.py": EDITED, "benchmarks/map.json": "1"})
    edited = EDITED.replace("documented():", 'documented():\n    "Words."').replace(
        "return helper()\n", "return 2 * helper()\n"
    )
    write(tmp_path, {"benchmarks/b.py": edited})
    assert set(verdicts(check(tmp_path, "HEAD", status=0)).values()) == {"same"}
    edited = edited.replace("return 1", "return 3") + "def track_new(): return helper()"
    write(tmp_path, {"benchmarks/b.py": edited, "benchmarks/map.json": "2"})
    documented, new, rewritten = check(tmp_path, "HEAD", status=1).values()
    assert (documented["ratio"], new["verdict"], rewritten["verdict"]) == (
        pytest.approx(6),
        "new",
        "inconclusive",
    )
    assert "a change to b.py was not measured" in rewritten["note"]


def test_the_whole_repository_is_the_suite(tmp_path):
    repo = small_repo(
        tmp_path / "repo",
        benchmark_dir=".",
        env_dir=".asv/env",
        plugins=[".rlperf.tracking.plugin"],
        branches=["HEAD"],
    )
    git(repo, "rm", "-r", "benchmarks")
    suite = "import pathlib\nfrom .toy import cost\ndef track_old(): return cost()\n"
    commit(repo, {"__init__.py": "", "b.py": suite, ".gitignore": ".asv\nresults\ndata", "data/big": "2"})
    run("asv", "run", cwd=repo)
    new = (
        "def track_new():\n    assert (big := pathlib.Path(__file__).parent / 'data/big').is_symlink()\n"
        "    (cache := big.with_name('cache')).exists() or cache.write_text(str(cost()))\n"
        "    return int(cache.read_text()) * int(big.read_text())"
    )
    commit(repo, {"b.py": suite + new, "toy.py": "cost = lambda: 3"})
    assert ratios(check(repo, "HEAD~1", "HEAD", status=1)) == {"b.track_new": 3, "b.track_old": 3}
    assert not (repo / "data/cache").exists()


def test_code_among_the_benchmarks_is_each_sides_own(tmp_path):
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
def test_a_benchmark_that_head_breaks(tmp_path, files, broken):
    write(small_repo(tmp_path), files)
    assert [name for name, case in check(tmp_path, "HEAD", status=2).items() if case["broke"]] == broken


def test_benchmarks_in_a_repository_of_their_own_and_a_report_into_a_pipe(tmp_path):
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


def test_a_branch_that_is_not_checked_out_runs_its_own_benchmarks(tmp_path):
    git(small_repo(tmp_path), "checkout", "-b", "topic")
    commit(tmp_path, {"benchmarks/b.py": SMALL_SUITE.replace("myenv.COST", "myenv.CSOT")})
    git(tmp_path, "checkout", "main")
    assert check(tmp_path, "main", "topic", "-b", "cost", status=2)["b.track_cost"]["broke"]


def test_benchmarks_that_reach_out_of_their_folder_and_a_changed_build(tmp_path):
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
def test_a_hook_leaves_the_users_commit_alone(tmp_path, command, linked):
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
