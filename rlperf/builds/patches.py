"""Every patch to asv. It has no hooks for what rlperf needs, so its functions are wrapped."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from asv import runner, util
from asv.benchmarks import Benchmarks
from asv.commands import Command, find, run
from asv.commands.compare import Compare
from asv.commands.publish import Publish
from asv.environment import Environment
from asv.machine import Machine
from asv.results import Results

from rlperf._git import leave_hook
from rlperf.builds import commands, comparing, machines, paired_run, pristine, publishing, recording, skipping
from rlperf.builds.recording import recorder

Patch = tuple[Any, str, Callable[..., Any]]

# Calls of `owner.name(...)` go to `wrapper(original, ...)`.
_DASHBOARD: list[Patch] = [(Publish, "run", publishing.publish)]
_TRACKING: list[Patch] = [
    (Machine, "load", machines.load),
    (Machine, "get_unique_machine_name", machines.unique_name),
    (Environment, "create", pristine.create_and_remember),
    (Environment, "install_project", recorder.install_project),
    (Benchmarks, "discover", recorder.discover),
    (run, "iter_results_for_machine_and_hash", skipping.finished_benchmarks),
    (run, "run_benchmarks", paired_run.run_benchmarks),
    (find, "run_benchmarks", paired_run.run_benchmarks),
    (run, "skip_benchmarks", recorder.skip_benchmarks),
    (runner.Spawner, "run", recorder.run_case),
    (runner.ForkServer, "run", recorder.run_case),
    (Results, "add_result", recorder.add_result),
    (Results, "save", recorder.save),
    (Results, "load", recording.load),
    (Results, "load_data", recording.load_data),
    (util, "write_json", recording.write_json),
    (Compare, "print_table", comparing.print_table),
    (Publish, "iter_results", comparing.on_one_level),
]
_TRACKING += [
    (command, "run_from_conf_args", commands.run_command)
    for command in util.iter_subclasses(Command)
    if "run_from_conf_args" in vars(command)
]


def _wrap(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    found = inspect.getattr_static(owner, name)
    kind = type(found) if isinstance(found, (classmethod, staticmethod)) else None
    original = found.__func__ if kind else found

    @functools.wraps(original)
    def replacement(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    setattr(owner, name, kind(replacement) if kind else replacement)


@functools.cache
def install(plugin: str = "dashboard") -> None:
    leave_hook()
    for patch in {"dashboard": _DASHBOARD, "tracking": _TRACKING}[plugin]:
        _wrap(*patch)
