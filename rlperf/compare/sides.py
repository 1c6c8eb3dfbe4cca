"""A side that is one argument, in the user's active environment. Nothing is built."""

import dataclasses
import functools
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from rlperf import _harness
from rlperf.dependencies import installing
from rlperf.dependencies.declared import Declaration
from rlperf.model.compared import EnvArgument
from rlperf.model.sides import Location, Side
from rlperf.scripts import ignored
from rlperf.scripts.sandbox import Place
from rlperf.scripts.script import Script
from rlperf.sides import isolation
from rlperf.sides.borrowing import borrow_packages, users_python
from rlperf.sides.installed import installed
from rlperf.sides.workspace import share_compiled_kernels

_SUITE = """
import json

from {harness}.worker.compared import Compared
from rlperf.tracking import Benchmark

ARGUMENT, COUNTS, COMPARED = json.loads({settings!r})
ENV, KWARGS = "", {{}}


class Step(Benchmark):
    version = "1"
    work_unit = "step"
    masks = Compared(ARGUMENT).argument.masks
    grid = {{"num_envs": COUNTS}} if COUNTS else {{}}

    def workload(self, num_envs=None):
        self.compared = Compared(ARGUMENT)
        self.compared_output = num_envs in COMPARED or None
        return self.compared.workload(self, num_envs)


Step.track_time.own_process = len(COUNTS) > 1  # so that each has a cold start
"""


class ScriptArgument(NamedTuple):
    label: str  # as it was typed
    script: Script
    variables: Mapping[str, str]


_active = functools.cache(lambda: installed(users_python()))


def _side(label: str, python: str, temp: Path, location: Location | None = None) -> Side:
    temp.mkdir()
    share_compiled_kernels(found := _active(), temp)
    location = location or Location(temp, {}, {})
    return Side(
        label,
        "",
        python,
        temp,
        lambda _: location,
        packages=found.versions,
        python_version=found.python_version,
    )


def env_side(
    argument: EnvArgument, folder: Path, counts: Sequence[int], compared: Sequence[int | None]
) -> Side:
    """Its output is recorded at the counts that are `compared`; None stands for the env as it is."""
    (suite := folder.with_suffix(".suite") / "rlperf_suite").mkdir(parents=True)
    (suite / "__init__.py").touch()
    text = _SUITE.format(harness=_harness.PACKAGE, settings=json.dumps([argument, counts, compared]))
    (suite / "rlperf_env.py").write_text(text, encoding="utf-8")
    variables = {"SDL_VIDEODRIVER": "dummy", **os.environ}
    return _side(argument.label, users_python(), folder, Location(suite, variables, {}))


def script_side(argument: ScriptArgument, folder: Path) -> tuple[Side, list[str]]:
    """With what was too large for its copy of the current folder."""
    environment, tree = folder.with_suffix(".env"), Path.cwd().resolve()
    (checkout := environment / "project").mkdir(parents=True)
    left_out = ignored.copy_all(checkout, tree, argument.script.data, argument.script.path)
    installing.make_environment(environment, checkout, Declaration(Path(), [], None, None), users_python())
    (site,) = environment.glob("lib/*/site-packages")
    borrow_packages(site, checkout, tree)
    isolation.add_start_up(site)
    side = _side(argument.label, python := str(environment / "bin/python"), folder)
    variables = {**os.environ, **argument.variables}
    variables.pop("PYTHONDONTWRITEBYTECODE", None)  # or every run would compile all anew
    variables["PATH"] = os.pathsep.join([str(environment / "bin"), variables.get("PATH", "")])
    return dataclasses.replace(
        side, place=Place(python, checkout, tree, folder, variables, argument.script)
    ), left_out
