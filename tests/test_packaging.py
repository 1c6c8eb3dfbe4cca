"""The version, and whether every pin can be installed on a Mac."""

import json
import re
import runpy
import shutil
import tomllib
from importlib import metadata

import pytest
from packaging.version import Version

from rlperf.dependencies import tools
from rlperf.dependencies.requirements import as_file
from rlperf.scaffold.config import wanted_pins
from tests.support.repos import ROOT, commit, git, write

PYTHONS = ["3.11", "3.12", "3.13", "3.14"]


def test_each_commit_has_a_version_of_its_own(tmp_path):
    def version(folder):
        return runpy.run_path(folder / "rlperf/_version.py")["for_build"]()

    files = {name: (ROOT / name).read_text() for name in ("rlperf/_version.py", ".gitattributes")}
    first = commit(repo := tmp_path / "clone", files)
    versions = [version(repo)]
    assert re.fullmatch(rf"0\.2\.20\d{{6}}\+g{first[:8]}", versions[0])
    git(repo, "archive", "HEAD", "--output", tmp_path / "archive.zip")
    shutil.unpack_archive(tmp_path / "archive.zip", tmp_path / "unpacked")
    assert version(tmp_path / "unpacked") == versions[0]
    commit(repo, {})
    versions.append(version(repo))
    write(repo, {"rlperf/new.py": ""} | {f"vendored/{name}": text for name, text in files.items()})
    versions += [version(repo), version(repo / "vendored")]
    assert len(set(versions)) == 4 and all(Version(one) > Version("0.1.0") for one in versions)


def resolve_for_a_mac(folder, python, requirements):
    """Unlike pip's --platform, uv also evaluates the markers for that system."""
    target = ["--python-platform=aarch64-apple-darwin", f"--python-version={python}", "--only-binary=:all:"]
    with as_file("\n".join(requirements)) as file:
        return tools.uv(
            "pip", "compile", *target, file, folder=folder, installs=True, MACOSX_DEPLOYMENT_TARGET="14.0"
        )


def suites_pins():
    matrix = json.loads((ROOT / "asv.conf.json").read_text())["matrix"]["req"]
    return [f"{name.removeprefix('pip+')}=={version}" for name, (version,) in matrix.items()]


@pytest.mark.long
@pytest.mark.parametrize("python", PYTHONS)
def test_every_dependency_and_pin_has_a_wheel_for_apple_silicon(tmp_path, python):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    declared = [
        *project["dependencies"],
        *(one for own in project["optional-dependencies"].values() for one in own),
    ]
    resolved = resolve_for_a_mac(tmp_path, python, [*declared, *suites_pins()])
    assert "mlx-metal==" in resolved and "mlx-cpu" not in resolved


@pytest.mark.long
def test_so_have_the_pins_that_init_writes_on_this_system(tmp_path):
    in_use = {
        one.name: one.version
        for one in metadata.distributions()
        if re.match("mlx|numpy|gymn|pygame", one.name)
    }
    pins = wanted_pins(tmp_path, in_use, set())
    assert "mlx-metal==" in resolve_for_a_mac(tmp_path, "3.12", map("==".join, pins.items()))


@pytest.mark.long
def test_a_pin_without_one_is_caught_and_make_takes_only_these_pythons(tmp_path):
    for python, pins in ("3.12", ["mlx-cpu==0.32.5"]), ("3.15", ["numpy==2.4.6"]):
        with pytest.raises(tools.InstallError, match="wheels"):
            resolve_for_a_mac(tmp_path, python, pins)
    assert "(3, 11) <= sys.version_info < (3, 15)" in (ROOT / "Makefile").read_text()
