"""Each commit's own dependencies, from an index of toy packages that only pip's settings name."""

import json
import os
import shlex
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from rlperf.dependencies import declared, installing, mlx, tools
from rlperf.sides.sources import Source
from tests.support.repos import ROOT, commit, git, run, wheel, write
from tests.support.toy_projects import check

RATE = ("-b", "printed", "--higher", "SPS", "--script", "train.py")
TRAIN = "import toydep\nprint('SPS:', toydep.RATE)"
RATES = {"1.0": 1000, "1.1": 1000, "1.2": 1000, "1.3": 500, "1.4": 500}


@pytest.fixture(scope="module", autouse=True)
def packages(tmp_path_factory, toy_cache):
    folder = tmp_path_factory.mktemp("packages")
    for version, rate in RATES.items():
        wheel(folder, "toydep", version, f"RATE = {rate}", needs="absent" if version == "1.1" else None)
    wheel(folder, "toyextra", "1.0", "")
    for version in "0.30.0", "0.31.0":
        wheel(folder, "mlx", version, "from mlx_cpu import RATE")
        wheel(folder, "mlx_cpu", version, f"RATE = {version[2:4]}00")
    toy_cache.setenv("PIP_FIND_LINKS", str(folder))
    toy_cache.setenv("UV_CACHE_DIR", str(tmp_path_factory.mktemp("uv")))
    return folder


@pytest.fixture
def offline(monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")


def project(*needs, more=""):
    head = '[project]\nname = "toy"\nversion = "1"\nrequires-python = ">=3.11"\n'
    return {"pyproject.toml": f"{head}dependencies = {list(needs)}\n{more}", "train.py": TRAIN}


def lock(repo, version):
    """A lock holds its index's address, so it is made here."""
    upgrade = f"--upgrade-package=toydep=={version}"
    tools.uv(
        "lock",
        "--no-index",
        f"--python={sys.executable}",
        upgrade,
        folder=repo,
        UV_FIND_LINKS=os.environ["PIP_FIND_LINKS"],
    )
    return commit(repo, {})


@pytest.mark.long
def test_a_lock_bump_shows_at_its_commit_and_bisect_finds_the_release(tmp_path):
    commit(tmp_path, project("toydep"))
    commits = [lock(tmp_path, version) for version in ("1.0", "1.4", "1.4")]
    limits = ["--threshold", "0.07", "--budget", "2m", "--timeout", "90"]
    output = run("rlperf", "bisect", commits[0], *limits, *RATE, cwd=tmp_path, status=1)[0]
    assert f"{commits[1][:8]} (Change) made it slower" in output and "toydep 1.0 to 1.4" in output
    _, command, *arguments = shlex.split(output.strip().rpartition("\n")[2])
    assert {"--threshold=7%", "--budget=120.0", "--timeout=90.0"} <= set(arguments)
    found = json.loads(
        run("rlperf", command, "--json", *arguments, cwd=tmp_path, status=1, PIP_NO_INDEX="1")[0]
    )
    assert (found["version"], found["commit"], found["range"]) == ("1.3", None, ["1.2", "1.3"])


@pytest.mark.long
def test_a_release_that_does_not_install_is_stepped_around(tmp_path, offline):
    commit(tmp_path, {"train.py": TRAIN, "requirements.txt": "toydep"})
    output = run("rlperf", "bisect", "--dependency", "toydep", "1.0", "1.3", *RATE, cwd=tmp_path, status=1)[0]
    assert "absent" in output and "toydep 1.3 made it slower, 0.500x (0.500 to 0.500) against 1.2" in output


@pytest.mark.parametrize(
    "files",
    [lambda pin: project(pin), lambda pin: {"train.py": TRAIN, "requirements.txt": f"\ufeff{pin}\r\n"}],
)
def test_without_a_lock(tmp_path, offline, files):
    commit(tmp_path, files("toydep<1.3"))
    write(tmp_path, files("toydep"))
    assert "toydep 1.2 to 1.4" in run("rlperf", "check", "HEAD", *RATE, cwd=tmp_path, status=1)[0]


@pytest.mark.parametrize("is_locked", [False, True])
def test_extras_and_groups(tmp_path, offline, is_locked):
    more = (
        '[project.optional-dependencies]\nfast = ["toydep==1.0"]\n[dependency-groups]\nplots = ["toyextra"]'
    )
    commit(tmp_path, project(more=more) | {"train.py": "import toyextra\n" + TRAIN})
    if is_locked:
        lock(tmp_path, "1.0")
    assert (
        "1 same"
        in run("rlperf", "check", "HEAD", "--extra", "fast", "--group", "plots", *RATE, cwd=tmp_path)[0]
    )


@pytest.mark.skipif(sys.platform != "linux", reason="on a Mac, mlx brings its own backend")
def test_mlx_gets_its_backend_on_linux(tmp_path, offline):
    commit(tmp_path, {"train.py": TRAIN.replace("toydep", "mlx"), "requirements.txt": "mlx"})
    (case,) = check(tmp_path, "--dependency", "mlx", "0.30.0", "0.31.0", after=RATE, status=0).values()
    assert (case["base"], case["head"]) == (3000, 3100)
    assert mlx.missing_backend({"mlx": "0.31.0", "mlx-cuda-12": "0.31.0"}) is None


def test_an_editable_install_among_the_users_packages_is_redirected(tmp_path):
    repo, venv = tmp_path / "repo", tmp_path / "repo/.venv"
    repo.mkdir()
    commit(repo, {"train.py": TRAIN, "code/toydep.py": "RATE = 1000", ".gitignore": ".venv"})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    write(Path(sysconfig.get_path("purelib", vars={"base": venv})), {"toy.pth": str(repo / "code")})
    write(repo, {"code/toydep.py": "RATE = 500"})
    assert "1 slower" in run("rlperf", "check", "HEAD", *RATE, cwd=repo, status=1, VIRTUAL_ENV=str(venv))[0]


@pytest.mark.parametrize(
    ("files", "chosen"),
    [
        ({"uv.lock": "", "a/requirements.txt": ""}, "uv.lock"),
        ({"requirements.txt": "", "a/requirements.txt": ""}, "a/requirements.txt"),
        ({"pyproject.toml": "[tool.ruff]", "requirements.txt": ""}, "requirements.txt"),
        (project("toydep") | {"requirements.txt": ""}, "pyproject.toml requirements.txt"),
        ({"setup.py": ""}, "setup.py"),
        (project(), ""),
    ],
)
def test_which_file_counts(tmp_path, files, chosen):
    head = commit(tmp_path, files)
    for read in declared.in_folder(tmp_path), Source(tmp_path, head).read:
        assert " ".join(map(str, declared.find(read, Path("a")).files)) == chosen


def test_a_locked_version_is_never_changed_for_rlperfs_sake(tmp_path, packages, offline):
    wheel(packages, "toytimer", "1.0", "", needs="toydep>1.2")
    where = tmp_path / "bin/python", tmp_path, declared.find(declared.in_folder(tmp_path))
    installing.make_environment(tmp_path, *where[1:])
    installing.add(*where, "toydep==1.0")
    with pytest.raises(tools.InstallError, match="the commit's own versions do not allow"):
        installing.add_without_changes(*where, ["toydep", "toytimer"])


@pytest.mark.long
def test_from_init_to_a_history_with_a_lock_bump(tmp_path):
    commit(tmp_path, project("toydep"))
    lock(tmp_path, "1.0")
    run("rlperf", "init", "--source", ROOT, *RATE[2:], cwd=tmp_path)
    assert json.loads((tmp_path / "asv.conf.json").read_text())["matrix"]["req"] == {}
    commit(tmp_path, {})
    lock(tmp_path, "1.3")
    run("asv", "run", "HEAD~2..HEAD", cwd=tmp_path, RLPERF_BUDGET="1ms")
    table = run("asv", "compare", "HEAD~1", "HEAD", cwd=tmp_path)[0]
    (row,) = (line for line in table.splitlines() if "track_higher('SPS') " in line and line.startswith("|"))
    assert row.startswith("| + ") and "toydep 1.0 to 1.3" in table and "track_peak_memory" in table
    run("asv", "publish", cwd=tmp_path)
    assert "rlperf_train.Script" in (tmp_path / ".asv/html/rlperf/summary.js").read_text()
    assert (
        "Script.track_higher"
        in run("rlperf", "check", "HEAD~1", "HEAD", "-b", "SPS", cwd=tmp_path, status=1)[0]
    )


@pytest.mark.long
def test_a_config_with_pins_keeps_them_and_says_what_they_hide(tmp_path):
    config = {"version": 1, "project": "toy", "repo": ".", "environment_type": "virtualenv"}
    config |= {
        "build_command": [],
        "uninstall_command": [],
        "matrix": {"req": {"toydep": ["1.0"], "mlx": ["0.30.0"]}},
    }
    config["install_command"] = ["python -m pip install --requirement needs.txt"]
    files = {"asv.conf.json": json.dumps(config), "benchmarks/__init__.py": "", "needs.txt": "toydep"}
    commit(
        tmp_path, project("toydep") | files | {"train.py": "import mlx\n" * (sys.platform == "linux") + TRAIN}
    )
    for version in "1.0", "1.4":
        lock(tmp_path, version)
    errors = run("rlperf", "check", "HEAD~1", "HEAD", *RATE, cwd=tmp_path, status=2)[1]
    assert "there is no verdict, since uv.lock changed" in errors
    output = run("rlperf", "check", "HEAD", *RATE, cwd=tmp_path)[0]
    assert "at HEAD, the config does not follow uv.lock" in output and "toydep 1.0 for 1.4" in output
    write(tmp_path, {"needs.txt": "toydep>=1.4"})
    errors = run("rlperf", "check", "HEAD", *RATE, cwd=tmp_path, status=2)[1]
    assert 'In asv.conf.json, pin a version that the project allows, as in "toydep": ["1.4"]' in errors
    assert "force-reinstall" not in errors and git(tmp_path, "status", "--porcelain") == "M needs.txt"
