"""The machine's entry in `results/`, made from its hardware and without a prompt."""

import contextlib
import json
import os
import re
from pathlib import Path
from typing import Any

from asv import util
from asv.console import log
from asv.machine import Machine, MachineCollection, _get_unique_machine_name

from rlperf._machine import hardware
from rlperf.history import results

_FIELDS = ("machine", "os", "arch", "cpu", "num_cpu", "ram")


def own_name() -> str:
    """`RLPERF_MACHINE` tells apart two computers of the same build."""
    return os.environ.get("RLPERF_MACHINE", "").strip() or hardware().name


def unique_name(original: Any, cls: Any) -> str:
    """Where `asv profile` looks for stored profiles."""
    return own_name()


def hint_at_entries() -> None:
    """An entry of `asv machine` names the host by default, so it is used only when asked for."""
    with contextlib.suppress(OSError, util.UserError):
        entries = util.load_json(MachineCollection.get_machine_file_path(), MachineCollection.api_version)
        if entries and own_name() not in entries and own_name() == hardware().name:
            log.info(
                f"Results go under {own_name()}. To store them under the name that you gave "
                f"`asv machine`, set RLPERF_MACHINE={list(entries)[-1]}."
            )


def load(original: Any, cls: Any, machine_name: str | None = None, **options: Any) -> Any:
    if "force_interactive" in options:  # `asv machine`
        return original(cls, machine_name=machine_name or _get_unique_machine_name(), **options)
    name = machine_name or own_name()
    if machine_name or name != hardware().name:
        with contextlib.suppress(util.UserError):
            MachineCollection.load(name)  # the user's own `asv machine` entry wins
            return original(cls, machine_name=name, **options)
    if not re.fullmatch(r"\w[\w. -]{0,99}", name):
        raise util.UserError(f"the machine name {name!r} names a folder: use letters, digits, '-' and '_'")
    found, machine = hardware(), Machine()
    cpu = found.cpu + (f", {found.gpu_cores}-core GPU" if found.gpu_cores else "")
    # Each field is part of a series' identity, so none may change with a minor update of the system.
    values = name, found.system, found.arch, cpu, str(found.cores), f"{found.memory_gb}GB"
    vars(machine).update(zip(_FIELDS, values, strict=True))
    return machine


def repair_machine_files(results_dir: Path) -> None:
    """One bad machine.json stops `asv compare` and `asv publish`; each result holds a copy of it."""
    for folder in (path for path in results_dir.glob("*") if path.is_dir()):
        path = folder / "machine.json"
        with contextlib.suppress(OSError, ValueError, TypeError, KeyError):
            entry = json.loads(path.read_bytes())
            if isinstance(entry["machine"], str) and entry["version"]:
                continue
        if path.exists():
            log.warning(f"{path} was damaged. It is kept as {results.set_aside(path).name}.")
        for result_path in folder.glob("*.json"):
            with contextlib.suppress(ValueError):
                params = results.read(result_path).header.params
                util.write_json(path, {k: params[k] for k in _FIELDS if k in params}, Machine.api_version)
                log.warning(f"{path} was rebuilt from {result_path.name}.")
                break
