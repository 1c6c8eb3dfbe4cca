"""Every patch to asv. It has no hooks for what rlperf needs, so its functions are wrapped."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from asv import util
from asv.benchmarks import Benchmarks
from asv.commands import Command, compare, find, run
from asv.commands.publish import Publish
from asv.console import Log
from asv.environment import Environment
from asv.machine import Machine
from asv.results import Results

from rlperf._git import leave_hook
from rlperf.builds import (
    commands,
    comparing,
    discovery,
    installing,
    machines,
    pristine,
    publishing,
    running,
    skipping,
    stored_files,
)

# Calls of `owner.name(...)` go to `wrapper(original, ...)`.
PATCHES: dict[str, list[tuple[Any, str, Any]]] = {
    "building": [
        (Environment, "create", pristine.create_and_remember),
        (Environment, "install_project", installing.install_project),
        (Log, "_message", commands.log_masked),
    ],
    "dashboard": [(Publish, "run", publishing.publish)],
    "tracking": [
        (Machine, "load", machines.load),
        (Machine, "get_unique_machine_name", machines.unique_name),
        (Benchmarks, "_disc_benchmarks", discovery.discover),
        (run, "iter_results_for_machine_and_hash", skipping.finished_benchmarks),
        (run, "run_benchmarks", running.run_benchmarks),
        (find, "run_benchmarks", running.run_benchmarks),
        (run, "skip_benchmarks", running.skip_benchmarks),
        (Results, "save", stored_files.save),
        (Results, "load", stored_files.load),
        (Results, "load_data", stored_files.load_data),
        (util, "write_json", stored_files.write_json),
        (compare.Compare, "print_table", comparing.print_table),
        (compare, "_is_result_better", comparing.is_better),
        (Publish, "iter_results", comparing.on_one_level),
        *(
            (command, "run_from_conf_args", commands.run_command)
            for command in util.iter_subclasses(Command)
            if "run_from_conf_args" in vars(command)
        ),
    ],
}


def _wrap(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    found = inspect.getattr_static(owner, name)
    kind = type(found) if isinstance(found, (classmethod, staticmethod)) else None
    original = found.__func__ if kind else found

    @functools.wraps(original)
    def replacement(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    setattr(owner, name, kind(replacement) if kind else replacement)


@functools.cache
def install(group: str) -> None:
    leave_hook()
    for patch in PATCHES[group]:
        _wrap(*patch)
