"""Keeps asv from losing or spoiling history as it reads and writes files."""

import json
from pathlib import Path
from typing import Any

from asv import util
from asv.console import log

from rlperf._files import write_atomically
from rlperf.builds import invocation
from rlperf.history import results


def read_or_set_aside(path: Path) -> results.ResultFile | None:
    try:
        return results.read_or_set_aside(path, log.warning)
    except results.NewerResultFile as error:
        raise util.UserError(str(error)) from None


def load_data(original: Any, stored: Any, result_dir: str) -> None:
    """asv would load earlier results to merge them. rlperf does that itself, case by case."""
    if not invocation.current:
        original(stored, result_dir)


def save(original: Any, stored: Any, result_dir: str) -> None:
    """A command that measures has written its file already. `asv rm` takes benchmarks out of one."""
    if not invocation.current:
        original(stored, result_dir)
    elif invocation.current.command == "Rm":
        file = results.read(path := Path(result_dir, stored._filename))
        file.benchmarks = {name: file.benchmarks[name] for name in stored.get_all_result_keys()}
        file.complete = False
        file.write(path)


def load(original: Any, cls: Any, path: str, machine_name: str | None = None) -> Any:
    """asv warns about a UserError and goes on to the next file; anything else would stop it."""
    try:
        loaded = original(cls, path, machine_name)
        # These fail for the kinds of damage on which asv would crash later.
        hash((loaded.commit_hash, loaded.date + 0, *loaded.params.values(), *loaded.env_vars.values()))
        for values in loaded._results.values():
            sum(value for value in values or () if value is not None)
        return loaded
    except (util.UserError, ValueError, TypeError, AttributeError, IndexError) as error:
        try:
            results.read(Path(path))
        except ValueError as explained:
            raise util.UserError(str(explained)) from None
        raise util.UserError(str(results.BadResultFile(path, error))) from None


def write_json(original: Any, path: str, data: Any, api_version: Any = None, compact: bool = False) -> None:
    if Path(path).name not in results.NOT_RESULTS:
        return original(path, data, api_version, compact)
    write_atomically(path, json.dumps({**data, "version": api_version}, indent=1, sort_keys=True) + "\n")
