"""How `rlperf check` builds its sides: the cache, wheels, Pythons, pins and shared libraries."""

import os
import shutil
from pathlib import Path

import pytest

from rlperf.dependencies.installing import LOWEST_PYTHON
from tests.support.repos import commit, find_python, git, run, wheel, write
from tests.support.toy_projects import check, small_repo, verdicts

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("toy_cache")]


def test_a_cache_that_another_project_filled_and_a_clone_that_is_gone(tmp_path):
    check(small_repo(tmp_path / "first"), "HEAD", "-b", "other", status=0)
    cache = Path(os.environ["RLPERF_CACHE_DIR"])
    (first,) = (
        path.parent
        for path in cache.glob("check/*/clone")
        if path.read_text() == str((tmp_path / "first").resolve())
    )
    shutil.rmtree(tmp_path / "first")
    settings = {
        "install_command": ["pip --version"],
        "plugins": [".rlperf.tracking.plugin"],
        "branches": ["HEAD"],
    }
    second = small_repo(tmp_path / "it's the second", **settings)
    commit(second, {".gitignore": "env\nresults"})
    run("asv", "run", "-b", "other", "ALL", cwd=second)
    check(second, "HEAD", "-b", "other", status=0)
    assert not first.exists()


def test_a_build_that_leaves_several_wheels(tmp_path):
    build = [
        f"python -c \"import sys; open(sys.argv[1] + '/{name}.whl', 'w')\" {{build_cache_dir}}"
        for name in "ab"
    ]
    small_repo(tmp_path, build_command=build, install_command=["python -m pip install {wheel_file}"])
    assert "--no-deps" in run("rlperf", "check", "HEAD", cwd=tmp_path, status=2)[1]


def test_an_older_python_is_refused(tmp_path):
    write(tmp_path, {"bin/python3.8": "#!/bin/sh\nexit 1"})  # it is never run
    (tmp_path / "bin/python3.8").chmod(0o755)
    path = f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}"
    errors = run(
        "rlperf", "check", "HEAD", cwd=small_repo(tmp_path / "repo", pythons=["3.8"]), status=2, PATH=path
    )[1]
    assert "has Python 3.8, and rlperf needs 3.10 or newer" in errors


def test_the_lowest_python(tmp_path):
    version = ".".join(map(str, LOWEST_PYTHON))
    path = f"{find_python(version)}{os.pathsep}{os.environ['PATH']}"
    suite = (
        f"import sys, toy\nassert sys.version.startswith('{version}.')\n"
        "now = [0.0]\ntimer = lambda: now[0]\ndef time_it(): now[0] += toy.cost()"
    )
    commit(small_repo(tmp_path, pythons=[version]), {"benchmarks/b.py": suite})
    write(tmp_path, {"toy.py": "cost = lambda: 2"})
    (case,) = check(tmp_path, "HEAD", "--profile", status=1, PATH=path).values()
    assert case["ratio"] == pytest.approx(2) and case["profile"]


def test_a_pin_from_an_earlier_edit_does_not_stay(tmp_path, monkeypatch):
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


LIBRARY = """
import pathlib, sysconfig
library = pathlib.Path(sysconfig.get_path("purelib"), "fast.so")
def track_cost(): return int(library.read_text())
def track_names(): return library.stat().st_nlink
"""
PATCH = """
import os, shutil, sysconfig
if os.path.exists("patch"): shutil.copyfile("patch", sysconfig.get_path("purelib") + "/fast.so")
"""


def test_the_sides_share_a_library_until_an_install_writes_into_it(tmp_path):
    wheel(tmp_path, "fast", "1.0", "1", module="fast.so")
    install = ["in-dir={build_dir} python patch.py"]
    repo = small_repo(tmp_path / "repo", install_command=install, matrix={"req": {"fast": ["1.0"]}})
    commit(repo, {"benchmarks/b.py": LIBRARY, "patch.py": PATCH})
    for edits, cost, names, status in ({}, 1, 2, 0), ({"patch": "3"}, 3, 1, 1):
        write(repo, edits)
        cases = check(repo, "HEAD", status=status, PIP_FIND_LINKS=str(tmp_path))
        found = {name: (case["base"], case["head"]) for name, case in cases.items()}
        assert found == {"b.track_cost": (1, cost), "b.track_names": (names, names)}
