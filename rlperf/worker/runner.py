"""Loading asv's runner, which finds benchmarks and sets them up.

Loaded as it is, it reads every package's metadata in search of plugins, and imports Pympler, and through that
NumPy. That would triple a worker's start, so a lean worker leaves both out where nothing needs them.
"""

from __future__ import annotations

import importlib
import json
import os
import re
import sys
import types
from typing import Any

SUITE, ALIASES, _IS_LEAN = json.loads(os.environ["RLPERF_SIDE_SUITE"])


def _stand_in(name: str, **contents: Any) -> tuple[str, types.ModuleType]:
    vars(module := types.ModuleType(name)).update(contents)
    return name, module


def _load_lean() -> None:
    stand_ins = [_stand_in("pympler.asizeof", asizeof=None)]  # with it, benchmarks of memory are still found
    folders = [folder for folder in sys.path if os.path.isdir(folder) and os.access(folder, os.R_OK)]
    if not [name for folder in folders for name in os.listdir(folder) if re.match("asv.bench.*-info$", name)]:
        stand_ins.append(_stand_in("importlib.metadata", distributions=list))
    absent = {name: module for name, module in stand_ins if name not in sys.modules}
    sys.modules.update(absent)
    try:
        importlib.import_module("asv_runner.benchmarks")
    finally:
        for name in absent:
            del sys.modules[name]


if _IS_LEAN:
    _load_lean()
_modules: list[Any] = [
    importlib.import_module(f"asv_runner.{name}")
    for name in ("_aux", "discovery", "run", "setup_cache", "benchmarks._base", "benchmarks.mark")
]
_aux, discovery, run, setup_cache, base, mark = _modules
