"""rlperf installed outside the checkout, and `rlperf init` in somebody's own repository."""

import json
import math
import os
import re
import runpy
import shutil
import subprocess
import sys
import types

import json5
import pytest
from playwright.sync_api import expect

from rlperf.dependencies.installing import Extras
from rlperf.scaffold import init as scaffold
from rlperf.scaffold.config import project_name
from tests.support.browser import chromium, opened, visit
from tests.support.repos import ROOT, commit, git, run, write
from tests.support.toy_projects import MAZE_ENV

PACKAGE = {
    "pyproject.toml": '[build-system]\nrequires = ["setuptools"]\n[project]\nname = "mazes"\nversion = "1"\n',
    "src/mazes/__init__.py": (
        'import gymnasium\ngymnasium.register("Maze-v0", "mazes.maze:Maze", max_episode_steps=20)\n'
    ),
    "src/mazes/maze.py": MAZE_ENV,
}


@pytest.mark.long
def test_from_a_wheel_to_a_dashboard(tmp_path):
    # The wheel gets an environment of its own, which borrows only the dependencies of this one.
    run("pip", "wheel", "--no-deps", "--wheel-dir", tmp_path / "wheels", ROOT)
    run("venv", tmp_path / "venv")
    (site,) = tmp_path.glob("venv/lib/*/site-packages")
    (site / "borrowed.pth").write_text(os.path.dirname(os.path.dirname(pytest.__file__)))
    repo = tmp_path / "my mazes"
    repo.mkdir()

    def installed(module, *arguments, status=0):
        command = [tmp_path / "venv/bin/python", "-m", module, *arguments]
        variables = os.environ | {"RLPERF_CACHE_DIR": str(tmp_path / "cache"), "RLPERF_BUDGET": "1ms"}
        done = subprocess.run(command, cwd=repo, env=variables, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    installed("pip", "install", "--no-deps", "--ignore-installed", *(tmp_path / "wheels").iterdir())
    assert "MLX, fused" in installed("rlperf", "train", "CartPole-v1", "--steps", "1")
    commit(repo, PACKAGE)
    installed("rlperf", "init", "--env", "Maze-v0")
    assert (repo / "benchmarks/rlperf-requirements.txt").read_text().endswith(".whl\n")
    commit(repo, {})
    assert "failed" not in installed("rlperf", "results", "measure", "--recent", "1")
    git(tmp_path, "clone", "--bare", repo, "remote.git")
    git(repo, "remote", "add", "origin", tmp_path / "remote.git")
    installed("rlperf", "results", "store")
    shutil.rmtree(repo / "benchmarks/results")
    installed("rlperf", "results", "pull")
    installed("asv", "publish")
    with chromium() as browser, opened(browser, (repo / ".asv/html/index.html").as_uri()) as page:
        expect(page.locator("h1")).to_have_text("mazes")
        cells = ["Maze-v0", "steps/s", "resets/s", "inits/s", "frames/s", "steps/s"]
        expect(page.locator(".envs td")).to_contain_text(cells)
        expect(visit(page, "history?case=rlperf_env.ColdStart")).to_contain_text("Maze-v0")

    write(repo, {"src/mazes/maze.py": MAZE_ENV.replace("return 0, 0.0", "return 1 / 0, 0.0")})
    report = json.loads(
        installed("rlperf", "check", "HEAD", "-b", "Step|Reset", "--threshold", "50%", "--json", status=2)
    )
    reset, step = report["cases"]
    assert reset["pairs"] > 0 and reset["unit"] == "seconds/reset"
    assert step["broke"] and "ZeroDivisionError" in step["note"]


@pytest.mark.parametrize(
    "remote", ["git@host.test:a/mazes.git", "https://host.test/a/mazes/", "/srv/mazes/.git", None]
)
def test_a_project_that_declares_no_name_is_named_after_its_remote(tmp_path, remote):
    git(tmp_path, "init")
    if remote:
        git(tmp_path, "remote", "add", "origin", remote)
    assert project_name(tmp_path) == ("mazes" if remote else tmp_path.name)


def test_a_plain_file_and_nothing_overwritten(tmp_path):
    mine = {
        "maze.py": MAZE_ENV.replace('["rgb_array"]', "[]"),
        "asv.conf.json": "{}",
        "benchmarks/__init__.py": "# mine",
    }
    commit(tmp_path, mine)
    output = run(
        "rlperf", "init", "--env", tmp_path / "maze.py", "-k", "size=3", "--source", ROOT, cwd=tmp_path
    )[0]
    assert git(tmp_path, "diff") == ""
    assert "no render benchmark" in output and "asv run --config asv.conf.rlperf.json" in output
    assert os.listdir(tmp_path / "benchmarks") == ["__init__.py"], "the user's suite must not import rlperf"
    assert json.loads((tmp_path / "asv.conf.rlperf.json").read_text())["build_command"] == []
    assert (
        "ENV = 'maze.py'\nKWARGS = {'size': 3}" in (tmp_path / ".rlperf/benchmarks/rlperf_env.py").read_text()
    )
    workflow = (tmp_path / ".github/workflows/rlperf-benchmark.yml").read_text()
    assert "measure --config asv.conf.rlperf.json" in workflow and 'branches: ["main"]' in workflow
    zizmor = os.path.join(os.path.dirname(sys.executable), "zizmor")
    if os.path.exists(zizmor):
        assert subprocess.run([zizmor, "--offline", ".github"], cwd=tmp_path).returncode == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--env", "Maze-v9"], "does not run"), (["--env", "x", "--source", "rlperf2"], "--source")],
)
def test_nothing_is_written_on_failure(tmp_path, arguments, message):
    commit(tmp_path, {})
    assert message in run("rlperf", "init", *arguments, cwd=tmp_path, status=2)[1]
    assert os.listdir(tmp_path) == [".git"]


def test_every_env_is_tracked_with_only_the_pins_that_matter(tmp_path):
    many = "from tests.support.odd_envs import Batched\ndef make_env(num_envs): return Batched(num_envs)"
    commit(tmp_path, {"a.py": MAZE_ENV, "many.py": many, "plots.py": "import matplotlib.figure\n" + MAZE_ENV})

    def init(*arguments):
        run("rlperf", "init", *arguments, "--source", ROOT, cwd=tmp_path, PYTHONPATH=str(ROOT))
        return json.loads((tmp_path / "asv.conf.json").read_text())

    assert set(init("--env", "a.py", "--env", "many.py")["matrix"]["req"]) == {"gymnasium", "numpy"}
    edited = {".github/workflows/rlperf-check.yml": "# mine"}
    edited["benchmarks/rlperf_env.py"] = (tmp_path / "benchmarks/rlperf_env.py").read_text() + "# mine"
    write(tmp_path, edited)
    config = init("--env", "plots.py", "a.py")
    assert {name: (tmp_path / name).read_text() for name in edited} == edited
    assert set(config["matrix"]["req"]) == {"gymnasium", "numpy", "matplotlib"}
    assert "rlperf" not in str(config["install_command"])
    files = sorted(path.name for path in tmp_path.glob("benchmarks/rlperf_*.py"))
    assert files == ["rlperf_env.py", "rlperf_many.py", "rlperf_plots.py"]
    program = (
        "from benchmarks.rlperf_many import *; c = Vector(); c.setup(4); assert c.prepared.run(1).units == 4"
    )
    assert (
        subprocess.run(
            [sys.executable, "-c", program], cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(ROOT)}
        ).returncode
        == 0
    )
    commit(tmp_path, {})
    assert git(tmp_path, "ls-files", ".asv") == ".asv/.gitignore"


@pytest.fixture
def init_here(tmp_path, monkeypatch):
    """`init` without its trial of the env."""
    commit(tmp_path, {})
    monkeypatch.chdir(tmp_path)

    def init(pins=(), kwargs=(), source=str(ROOT)):
        found = {"has_sub_envs": False, "packages": {"numpy": "2"} | dict(pins)}
        monkeypatch.setattr(scaffold, "_probe", lambda env: (env.spellings[0], found))
        return scaffold.scaffold(["Maze-v0"], dict(kwargs), source, None, Extras())

    return init


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: "// mine\n" + text,
        lambda text: json.dumps(json.loads(text) | {"project": "é"}, indent=2, ensure_ascii=False),
        lambda text: text.replace('"numpy":', '"pip+numpy":'),
        lambda text: text.replace('"req": {', '/* "req": { */ "req": {'),
        lambda text: text.replace("\n", "\r\n"),
    ],
)
def test_a_later_init_only_adds_to_an_edited_config(tmp_path, init_here, edit):
    init_here()
    path = tmp_path / "asv.conf.json"
    path.write_bytes(edited := edit(path.read_text()).encode())
    assert init_here({"scipy": "1"}).written == []
    assert re.sub(rb'\s*"scipy": \["1"\],', b"", path.read_bytes()) == edited
    assert json5.loads(path.read_text())["matrix"]["req"]["scipy"] == ["1"]


def test_a_workflow_that_a_commit_deleted_stays_deleted(tmp_path, init_here):
    init_here()
    commit(tmp_path, {})
    (tmp_path / ".github/workflows/rlperf-benchmark.yml").unlink()
    commit(tmp_path, {})
    (tmp_path / ".github/workflows/rlperf-check.yml").unlink()
    result = init_here()
    assert result.written == [".github/workflows/rlperf-check.yml"]
    assert any("rlperf-benchmark.yml" in note for note in result.notes)


def test_an_infinite_keyword_argument(tmp_path, init_here):
    kwargs = {"limits": [-math.inf, math.inf], "name": "inf"}
    init_here(kwargs=kwargs)
    assert runpy.run_path(str(tmp_path / "benchmarks/rlperf_env.py"))["KWARGS"] == kwargs
    assert init_here(kwargs=kwargs).written == []


@pytest.mark.parametrize(
    ("source", "url"),
    [
        ("git@example.invalid:o/rlperf.git", "git+ssh://git@example.invalid/o/rlperf.git"),
        ("git://example.invalid/rlperf", "git+git://example.invalid/rlperf"),
    ],
)
def test_a_source_as_git_spells_it(tmp_path, init_here, source, url):
    init_here(source=source)
    assert (tmp_path / "benchmarks/rlperf-requirements.txt").read_text().endswith(f" @ {url}\n")


def test_what_would_stop_a_runner_is_said(tmp_path, init_here):
    write(tmp_path, {".gitignore": "*.txt\n.asv", "benchmarks/train.py": ""})
    notes = "\n".join(init_here().notes)
    assert "git ignores benchmarks/rlperf-requirements.txt," in notes and "benchmarks/train.py" in notes


def test_a_broken_pyproject_is_named(tmp_path, init_here):
    write(tmp_path, {"pyproject.toml": "[project"})
    with pytest.raises(ValueError, match=r"pyproject\.toml cannot be read"):
        init_here()


def test_the_project_itself_is_never_pinned(tmp_path):
    commit(tmp_path, {"pyproject.toml": '[build-system]\n[project]\nname = "Gymnasium"\n'})
    run("rlperf", "init", "--env", "CartPole-v1", "--source", ROOT, cwd=tmp_path)
    assert set(json.loads((tmp_path / "asv.conf.json").read_text())["matrix"]["req"]) == {
        "numpy",
        "pygame-ce",
    }


def test_a_git_install_is_pinned_to_its_commit(monkeypatch):
    origin = {"url": "https://example.invalid/rlperf.git", "vcs_info": {"vcs": "git", "commit_id": "abc"}}
    distribution = types.SimpleNamespace(read_text=lambda _: json.dumps(origin))
    monkeypatch.setattr(scaffold.metadata, "distribution", lambda _: distribution)
    assert scaffold.own_source() == "git+https://example.invalid/rlperf.git@abc"


def test_what_the_project_declares_or_one_system_lacks_is_not_pinned(tmp_path, init_here):
    write(
        tmp_path, {"pyproject.toml": '[project]\nname = "a"\nversion = "1"\ndependencies = ["gymnasium<1.3"]'}
    )
    init_here({"gymnasium": "1.4.0", "mlx": "0.32.5", "mlx-cpu": "0.32.5"})
    config = json.loads((tmp_path / "asv.conf.json").read_text())
    assert (
        config["matrix"]["req"] == {"mlx": ["0.32.5"]}
        and "rlperf.dependencies" in config["install_command"][0]
    )


def test_a_script_is_tried_and_what_it_imports_is_pinned(tmp_path, toy_cache):
    commit(tmp_path, {"train.py": "import tabulate\nopen('out', 'w')\nprint('SPS: 3')"})
    init = ["rlperf", "init", "--source", ROOT, "--higher"]
    assert "\n    SPS: 3" in run(*init, "FPS", "--script", "train.py", cwd=tmp_path, status=2)[1]
    assert git(tmp_path, "status", "--porcelain") == ""
    run(*init, "SPS", "--script", "train.py", "it's", cwd=tmp_path)
    assert list(json.loads((tmp_path / "asv.conf.json").read_text())["matrix"]["req"]) == ["tabulate"]
    script = runpy.run_path(str(tmp_path / "benchmarks/rlperf_train.py"))["Script"]
    assert (script.command, script.higher) == (["train.py", "it's"], ["SPS"]) and not (
        tmp_path / "out"
    ).exists()
