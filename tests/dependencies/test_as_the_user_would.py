"""Each side has what its user's own pip or uv would install, or there is no verdict."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from rlperf.check.gate import build_sides
from rlperf.check.opening import open_project
from rlperf.dependencies import tools
from rlperf.dependencies.installing import Extras
from rlperf.model.errors import BuildFailed
from rlperf.sides.project import Start, Wanted
from tests.support.repos import commit, find_python, git, run, wheel, write
from tests.support.toy_projects import small_repo

RATE = ("-b", "printed", "--higher", "SPS", "--script", "train.py")
PROJECT = '[project]\nname = "toy"\nversion = "1"\ndependencies = ["toydep"]\n'
POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize 9\n"
# It needs nothing installed, and makes no editable wheel.
BACKEND = """
import zipfile
INFO = {"METADATA": "Metadata-Version: 2.1\\nName: toy\\nVersion: 1\\nRequires-Dist: toydep", "RECORD": ""}
INFO["WHEEL"] = "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any"
def build_wheel(folder, *_, **__):
    with zipfile.ZipFile(f"{folder}/toy-1-py3-none-any.whl", "w") as wheel:
        for name, text in INFO.items():
            wheel.writestr(f"toy-1.dist-info/{name}", text)
    return "toy-1-py3-none-any.whl"
"""
BUILT = {"backend.py": BACKEND}
BUILD_SYSTEM = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'


def index(folder, *versions, name="toydep", code=""):
    (folder / name).mkdir(parents=True, exist_ok=True)
    for version in versions:
        wheel(folder / name, name, version, code)
    links = (f'<a href="{path.name}">{path.name}</a>' for path in (folder / name).glob("*.whl"))
    (folder / name / "index.html").write_text("".join(links))
    return folder.as_uri()


@pytest.fixture
def repo(tmp_path, monkeypatch, toy_cache):
    """pip's only setting is the default index, which has toydep 1.0 and 2.0."""
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
        monkeypatch.delenv(name)
    settings = {"XDG_CONFIG_DIRS": tmp_path / "system", "XDG_CONFIG_HOME": tmp_path / "user"}
    for name, value in (settings | {"UV_CACHE_DIR": tmp_path / "uv", "UV_PYTHON_DOWNLOADS": "never"}).items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_INDEX_URL", index(tmp_path / "default", "1.0", "2.0"))
    commit(tmp_path / "repo", {"train.py": ""})
    monkeypatch.chdir(tmp_path / "repo")
    return tmp_path / "repo"


def opened():
    return open_project(None, Start(Path(), Path("train.py")))


def built(repo, files):
    commit(repo, files)
    with opened() as project:
        return project.build("head", Wanted(None, "it"))


def versions(*dependency):
    """Of toydep, at HEAD and in the working tree."""
    with opened() as project:
        return [side.packages.get("toydep") for side in build_sides(project, "HEAD", None, dependency)]


@pytest.mark.parametrize(
    "files",
    [
        BUILT
        | {"pyproject.toml": f"{BUILD_SYSTEM}{PROJECT}[project.optional-dependencies]\na-b = []\na_b = []"},
        {"pyproject.toml": PROJECT.replace("\n", "\r\n")},
        {"pyproject.toml": f'{BUILD_SYSTEM}[tool.poetry]\npackage-mode = false\ndependencies.toydep = "^2"'},
        {"pyproject.toml": f"{BUILD_SYSTEM}{PROJECT}[tool.poetry]\npackage-mode = false"},
    ],
    ids=["two extras of one name", "CRLF", "Poetry's own list", "Poetry and no package"],
)
def test_it_builds(repo, files):
    head = commit(repo, files)
    with opened() as project:
        assert project.build("head", Wanted(head, "it")).packages["toydep"] == "2.0"


def test_an_extra_that_is_absent_fails_the_build_only_if_the_command_asks_for_it(repo):
    files = BUILT | {"pyproject.toml": BUILD_SYSTEM + PROJECT, "requirements.txt": "toydep[gone]"}
    assert built(repo, files).packages["toydep"] == "2.0"
    with (
        open_project(None, Start(), Extras(("fsat",))) as project,
        pytest.raises(BuildFailed, match="no extra fsat"),
    ):
        project.build("head", Wanted(None, "it"))


def test_each_side_gets_the_pin_in_its_scripts_block(repo):
    block = '# /// script\n# dependencies = ["toydep=={}"]\n# ///\n'
    commit(repo, {"train.py": block.format("1.0"), "requirements.txt": "absent"})
    write(repo, {"train.py": block.format("2.0")})
    assert versions() == ["1.0", "2.0"]


def test_a_version_that_an_override_replaces_is_refused(repo):
    commit(repo, {"pyproject.toml": f'{PROJECT}[tool.uv]\noverride-dependencies = ["toydep<2"]'})
    with pytest.raises(BuildFailed, match=r"toydep==2.0 was asked for, but .* gave toydep 1.0"):
        versions("toydep", "1.0", "2.0")


@pytest.mark.parametrize(("option", "version"), [("--index-url", "1.5"), ("--extra-index-url", "2.0")])
def test_a_requirements_file_names_an_index(repo, tmp_path, option, version):
    files = {"requirements.txt": f"{option} {index(tmp_path / 'own', '1.5')}\ntoydep"}
    assert built(repo, files).packages["toydep"] == version


def test_another_version_of_a_private_package_comes_from_its_own_index(repo, tmp_path):
    commit(repo, {"requirements.txt": f"--index-url {index(tmp_path / 'own', '1.5')}\ntoydep"})
    with pytest.raises(BuildFailed, match=r"toydep 2.0: .*No matching distribution"):
        versions("toydep", "1.5", "2.0")


@pytest.mark.parametrize(("more", "version"), [("", "1.5"), ("[tool.uv]", "1.7")])
def test_pips_settings_hold_as_pip_merges_them(repo, tmp_path, monkeypatch, more, version):
    """uv is told the index, and no more."""
    for name in "PIP_CONFIG_FILE", "PIP_INDEX_URL":
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_QUIET", "2")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "last.conf"))
    own, limit = index(tmp_path / "own", "1.5", "1.7"), tmp_path / "limit.txt"
    write(
        tmp_path,
        {"limit.txt": "toydep<1.7", "last.conf": f"[global]\nindex-url = {own}\nconstraint = {limit}"},
    )
    write(tmp_path, {"system/pip/pip.conf": f"[global]\nindex-url = {(tmp_path / 'default').as_uri()}"})
    assert built(repo, {"pyproject.toml": PROJECT + more}).packages["toydep"] == version


def test_a_file_that_another_includes_is_followed(repo):
    commit(repo, {"requirements.txt": "-r requirements/base.txt", "requirements/base.txt": "toydep<2"})
    write(repo, {"requirements/base.txt": "toydep"})
    assert versions() == ["1.0", "2.0"]


def test_a_dependency_file_that_is_not_followed_leaves_no_verdict(repo):
    lock = '[[package]]\nname = "toydep"\nversion = "{}"\n[[package]]\nname = "linter"\nversion = "{}"'
    commit(repo, {"pyproject.toml": PROJECT, "poetry.lock": lock.format("1.0", "1")})
    for name, text in {
        "poetry.lock": lock.format("2.0", "1"),
        "environment.yml": "dependencies: [a]",
        "requirements-train.txt": "toydep==1.0",
    }.items():
        write(repo, {name: text})
        with pytest.raises(BuildFailed, match=rf"no verdict, since {name} changed.*--python same"):
            versions()
        git(repo, "stash", "--include-untracked")
    write(repo, {"poetry.lock": lock.format("1.0", "2"), "requirements/docs.txt": "sphinx"})
    assert versions() == ["2.0", "2.0"]


def test_a_lock_that_is_behind_its_project_leaves_no_verdict(repo):
    write(repo, {"pyproject.toml": PROJECT})
    tools.uv("lock", f"--python={sys.executable}", folder=repo, installs=True)
    commit(repo, {})
    write(repo, {"pyproject.toml": PROJECT.replace('"toydep"', '"toydep<2"')})
    with pytest.raises(BuildFailed, match=r"no verdict, since pyproject\.toml changed"):
        versions()


def python_of(side):
    return (
        subprocess.run([side.python, "-V"], capture_output=True, text=True)
        .stdout.split()[1]
        .rpartition(".")[0]
    )


@pytest.mark.parametrize(
    ("files", "version"),
    [
        ({"pyproject.toml": f'{PROJECT}requires-python = ">=3.8,<3.11"'}, "3.10"),
        ({"pyproject.toml": PROJECT, ".python-version": "3.12"}, "3.12"),
        (
            {
                "pyproject.toml": f'{PROJECT}[tool.uv.workspace]\nmembers = ["part"]',
                "part/pyproject.toml": '[project]\nname = "part"\nversion = "1"\n'
                'requires-python = "==3.12.*"',
            },
            "3.12",
        ),
    ],
)
def test_the_python_is_one_that_works(repo, monkeypatch, files, version):
    monkeypatch.setenv("PATH", os.pathsep.join([*map(find_python, ("3.9", version)), os.environ["PATH"]]))
    assert python_of(built(repo, files)) == version


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"pyproject.toml": f'{PROJECT}[tool.uv]\nrequired-version = "<0.1"'}, "Required uv version"),
        ({"pyproject.toml": f'{PROJECT}[tool.uv.sources]\ntoydep.path = "../dep"'}, "may lead outside it"),
        ({"requirements.txt": "-e ../dep"}, "may lead outside it"),
    ],
)
def test_a_failed_build_names_its_cause_and_a_way_out_and_not_the_cache(repo, files, cause):
    with pytest.raises(BuildFailed, match=f"{cause}.*--python same") as failure:
        built(repo, files)
    assert os.environ["RLPERF_CACHE_DIR"] not in str(failure.value)


def test_a_committed_link_that_leads_outside(repo, tmp_path):
    write(tmp_path, {"common/needs.txt": "toydep<2"})
    (repo / "common").symlink_to("../common")
    assert built(repo, {"requirements.txt": "-r common/needs.txt"}).packages["toydep"] == "1.0"


def test_uv_prints_no_password(repo, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", "http://me:hunter2hunter2@127.0.0.1:1/simple")
    monkeypatch.setenv("UV_OFFLINE", "1")
    with pytest.raises(BuildFailed) as failure:
        built(repo, {"pyproject.toml": f"{PROJECT}[tool.uv]"})
    assert "hunter2" not in str(failure.value)


@pytest.mark.parametrize("name", ["build/sim", "fast.so"])
def test_an_ignored_build_of_a_changed_source_leaves_no_verdict(repo, name):
    commit(repo, {"sim.c": "int a;", ".gitignore": "build\n*.so\n.venv"})
    write(repo, {".venv/pyvenv.cfg": "", ".venv/other.so": "", "train.py": "# edited", "build/notes": ""})
    shutil.copy(shutil.which("true"), repo / name)
    assert versions() == [None, None]
    write(repo, {"sim.c": "int b;"})
    with pytest.raises(BuildFailed, match=rf"sim\.c changed, and no side builds the ignored {name}, so"):
        versions()


def test_a_library_that_each_side_builds_is_no_stale_build(repo):
    backend = BACKEND.replace("    return", "    open('fast.abi3.so', 'w')\n    return")
    files = {"backend.py": backend, "pyproject.toml": BUILD_SYSTEM + PROJECT}
    commit(repo, files | {"sim.c": "int a;", ".gitignore": "*.so", "fast.so": ""})
    write(repo, {"sim.c": "int b;"})
    assert versions() == ["2.0", "2.0"]


def test_a_git_lfs_pointer_leaves_no_verdict(repo):
    commit(repo, {"level.bin": POINTER.format(1), "train.py": "print('SPS:', len(open('level.bin').read()))"})
    assert "level.bin, which is a Git LFS pointer" in run("rlperf", "check", "HEAD", *RATE, status=2)[0]
    write(repo, {"level.bin": POINTER.format(2)})
    with pytest.raises(BuildFailed, match=r"level\.bin changed, but a side has a Git LFS pointer"):
        versions()


def test_an_ignored_file_that_is_read_natively_is_named(repo):
    train = "import os\nos.system('cat last.ckpt')\nopen('log.ckpt', 'w')\nprint('SPS: 1')"
    commit(
        repo, {"train.py": train, ".gitignore": "*.ckpt", "last.ckpt": ".", "log.ckpt": ".", "old.ckpt": "."}
    )
    assert "what makes them is not compared: last.ckpt\n" in run("rlperf", "check", "HEAD", *RATE)[0]


@pytest.fixture
def active(repo, tmp_path, monkeypatch):
    """The site-packages of the user's environment. It has toydep, and a copy of the project."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    site = Path(sysconfig.get_path("purelib", vars={"base": tmp_path / "venv"}))
    write(site, {"toydep.py": "RATE = 10", "toy/__init__.py": "FACTOR = 7"})
    write(site / "toy-1.dist-info", {"METADATA": "Name: toy\nVersion: 1", "RECORD": "toy/__init__.py,,"})
    write(site / "toy-1.dist-info", {"direct_url.json": f'{{"url": "{repo.as_uri()}", "dir_info": {{}}}}'})
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "venv"))
    return site


def test_python_same_is_offered_and_gives_each_side_its_own_code(repo, tmp_path, active):
    train = "import toydep, toy\nprint('SPS:', toydep.RATE * toy.FACTOR)"
    commit(repo, {"train.py": train, "python/toy/__init__.py": "FACTOR = 2", "requirements.txt": ""})
    assert "--python same" in run("rlperf", "check", "HEAD", *RATE, status=2)[0]
    write(repo, {"python/toy/__init__.py": "FACTOR = 1", "requirements.txt": "absent", "poetry.lock": "."})
    shutil.rmtree(tmp_path / "default")
    assert "0.500" in run("rlperf", "check", "HEAD", "--python", "same", *RATE, status=1)[0]


def test_python_same_with_a_suite(repo, active):
    small_repo(repo, install_command=["false"])
    write(repo, {"toy.py": "import toydep\ncost = lambda: toydep.RATE"})
    assert "10.000" in run("rlperf", "check", "HEAD", "--python=same", "-b", "cost", status=1)[0]


def test_a_number_in_quotes_in_the_config(repo):
    small_repo(repo, default_benchmark_timeout="60")
    with pytest.raises(ValueError, match='"default_benchmark_timeout" must be a number'), open_project(None):
        pass


def test_a_disk_that_fills_during_the_clone(repo, tmp_path, monkeypatch):
    full = "echo 'Cloning into' >&2; echo 'fatal: write error: No space left on device' >&2; exit 128"
    write(
        tmp_path,
        {"bin/git": f'#!/bin/sh\ncase "$*" in *clone*) {full};; esac\nexec {shutil.which("git")} "$@"'},
    )
    (tmp_path / "bin/git").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    with pytest.raises(ValueError, match="No space left on device"):
        versions()
