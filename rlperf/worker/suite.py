"""Finding the benchmarks of a suite, and the caches of their `setup_cache`, through asv's runner."""

from __future__ import annotations

import copy
import importlib
import json
import os
import pkgutil
import re
import sys
import traceback
from importlib.machinery import SourceFileLoader
from typing import Any

from . import runner
from .runner import ALIASES, SUITE, discovery

_COLD_START = f"{__name__.partition('.')[0]}.timing.cold_start"
_TOKEN = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"| at 0x[0-9a-fA-F]+|, |.""", re.DOTALL)


def _stable_repr(value: Any) -> str:
    """A parameter's repr, without what differs between processes: addresses, paths and the order of sets."""
    text = repr(value)
    for path, alias in ALIASES.items():
        text = text.replace(path, alias)
    stack = [[""]]  # the items so far, for each bracket that is open
    for token in _TOKEN.findall(text):
        if token in "([{":
            stack[-1][-1] += token
            stack.append([""])
        elif token in ")]}" and len(stack) > 1:
            items = stack.pop()
            if token == "}" and not any(": " in item for item in items):
                items.sort(key=lambda item: (len(item), item))
            stack[-1][-1] += ", ".join(items) + token
        elif token == ", ":
            stack[-1].append("")
        elif not token.startswith(" at 0x"):
            stack[-1][-1] += token
    return "".join(map(", ".join, stack))


def _write_bytecode(
    loader: Any, path: str, *more: Any, write: Any = SourceFileLoader.set_data, **options: Any
) -> None:
    """A suite that is not part of the project runs from the user's own folder, which is to stay as it is."""
    if not path.startswith(SUITE + os.sep):
        write(loader, path, *more, **options)


runner.base._repr_no_address = _stable_repr
SourceFileLoader.set_data = _write_bytecode  # type: ignore[method-assign, assignment]


def _import_errors(name: str) -> dict[str, str]:
    try:
        module = importlib.import_module(name)
    except BaseException as error:
        return {name: traceback.format_exception_only(type(error), error)[-1].strip()}
    children = pkgutil.iter_modules(getattr(module, "__path__", []), f"{name}.")
    return {key: text for child in children for key, text in _import_errors(child.name).items()}


def _described(benchmark: Any) -> dict[str, Any]:
    plain = (str, int, float, list, dict, bool)
    # rlperf's classes describe themselves on the function, which asv's runner reads only from 0.3.2 on.
    attributes = getattr(benchmark.func, "__dict__", {}) | vars(benchmark)
    found: dict[str, Any] = {
        key: value for key, value in attributes.items() if isinstance(value, plain) and key[0] != "_"
    }
    declared = runner.base._get_first_attr(benchmark._attr_sources, "higher_is_better", None)
    if declared not in (None, True, False):
        raise ValueError(f"{benchmark.name}: higher_is_better must be True or False, not {declared!r}")
    found.update({} if declared is None else {"higher_is_better": bool(declared)})
    # Unlike asv's own attributes, these are not taken from the module, where such names are common.
    sources = [source for source in benchmark._attr_sources if not isinstance(source, type(sys))]
    for key in "precision", "budget", "threshold", "gives_up_at":
        if (value := runner.base._get_first_attr(sources, key, None)) is not None:
            found[key] = value.item() if getattr(value, "shape", None) == () else value
    env, kwargs = (vars(benchmark._attr_sources[-1]).get(name) for name in ("ENV", "KWARGS"))
    if isinstance(env, str) and isinstance(kwargs, dict):  # as `init` writes them
        name = re.sub(r".*:(?=[A-Z]|.*-v\d+$)", "", env)  # an id or a class is known without its module
        found["rlperf_env"] = " ".join([name, *(f"{key}={value!r}" for key, value in kwargs.items())])
    if (script := found.get("rlperf_script", {})).get("kind") == "total time":
        # The running rlperf says what a cold start does, so a part of its version is rlperf's too.
        found["rlperf_script"] = script | {"command": ["-m", _COLD_START, *script["command"][2:]]}
        found["version"] += ", with first steps"
    return json.loads(json.dumps(found, skipkeys=True, default=repr))


def discover() -> list[Any]:
    """The benchmarks, as benchmarks.json describes them, and the modules that do not import."""
    discovery.update_sys_path(SUITE)
    errors = _import_errors(os.path.basename(SUITE))
    return [list(map(_described, discovery.disc_benchmarks(SUITE, ignore_import_errors=True))), errors]


def describe_env(text: str, kwargs: dict[str, Any]) -> dict[str, Any]:
    """As a benchmark of this side would make it."""
    from ..targets import Target
    from ..timing.env_workloads import describe

    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    checkout = os.path.join(os.environ["ASV_ENV_DIR"], "project")
    return describe(Target(text, kwargs, checkout, prefer_installed=True, any_kind=True))


def make_cache(name: str, folder: str) -> None:
    os.chdir(folder)
    runner.setup_cache._setup_cache((SUITE, name, "{}"))


def load_cache(case: Any) -> None:
    """The cache is asv's own file, so asv's runner reads it, for a stand-in that then skips itself."""
    stand_in = copy.copy(case)
    stand_in.set_cache = getattr(case, "set_cache", None)
    stand_in.insert_param = case.insert_param
    stand_in.do_setup, stand_in.do_teardown = lambda: True, lambda: None
    runner.run.get_benchmark_from_name = lambda *_, **__: stand_in
    runner.run._run(("", "", "{}", "None", os.devnull))
