"""What rlperf asks of an asv environment."""

import ast
import functools
import json
import types

import pytest

from rlperf.builds import environments
from rlperf.dependencies.installing import LOWEST_PYTHON
from tests.support.repos import ROOT


@pytest.fixture
def environment(monkeypatch):
    return functools.partial(_environment, monkeypatch)


def _environment(patch, folder, packages, python="3.11.0", tool="virtualenv", requirements=None):
    listing = [python, str(folder), [[name, version, None, "pip", ""] for name, version in packages.items()]]
    done = types.SimpleNamespace(returncode=0, stdout=json.dumps(listing))
    patch.setattr("subprocess.run", lambda *_, **__: done)
    settings = {
        "tool_name": tool,
        "requirements": requirements or {},
        "_base_requirements": {},
        "_path": folder,
    }
    return types.SimpleNamespace(
        can_install_project=lambda: True, find_executable=str, _install_command=None, **settings
    )


@pytest.mark.parametrize(
    ("tool", "key", "accepted"),
    [
        ("conda", "numpy", True),
        ("rattler", "numpy", True),
        ("conda", "pip+numpy", False),
        ("virtualenv", "numpy", False),
    ],
)
def test_a_pin_means_what_its_installer_takes_it_to(environment, tmp_path, tool, key, accepted):
    env = environment(tmp_path, {"NumPy": "1.26.4"}, tool=tool, requirements={key: "1.26"})
    if accepted:
        assert environments.check_pins(env, "asv.conf.json").versions == {"numpy": "1.26.4"}
    else:
        with pytest.raises(Exception, match=r"pinned to 1\.26, but"):
            environments.check_pins(env, "asv.conf.json")


@pytest.mark.parametrize(
    ("python", "runner", "message"),
    [
        ("3.8.18", "0.3.2", r"has Python 3.8.18, and rlperf needs 3\.10"),
        ("3.10.0", "0.4.0", r"pip\+asv_runner"),
    ],
)
def test_an_environment_that_rlperf_cannot_measure_in(environment, tmp_path, python, runner, message):
    with pytest.raises(Exception, match=message):
        environments.installed_in(environment(tmp_path, {"asv_runner": runner}, python))


@pytest.mark.parametrize(
    "name",
    [
        *("_processes.py", "__init__.py", "_blas.py", "profiling/sampler.py", "timing/reference.py"),
        *(f"worker/{path.name}" for path in sorted((ROOT / "rlperf/worker").glob("*.py"))),
    ],
)
def test_what_runs_in_a_side_has_the_lowest_pythons_syntax(name):
    assert ast.parse((ROOT / "rlperf" / name).read_text(), feature_version=LOWEST_PYTHON).body
