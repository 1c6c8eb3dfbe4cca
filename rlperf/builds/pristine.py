"""Environments as asv makes them, before any project is installed.

Installing a commit can leave packages behind that the next commit never asked for. So a copy of each new
environment is kept in the user's cache, and every side starts from that.
"""

import contextlib
import hashlib
import json
import os
import re
import shlex
import shutil
from collections.abc import Collection
from pathlib import Path
from typing import Any

from rlperf._files import cache_dir, write_atomically
from rlperf.builds.environments import require_python
from rlperf.builds.locks import alone_in, remove_unused

_MOVABLE = ("virtualenv", "uv")  # only their scripts name their own path
_OF_THE_PROJECT = ("project", "asv-build-cache")
_MOST_KEPT = 20
# A script's first line; or its first three, in the form that pip uses for a Python whose path has a space.
_SHEBANG = re.compile(rb"#!/bin/sh\n'''exec' .*\n' '''\n|#!.*\n")


def _home(env: Any) -> Path:
    executable = os.path.realpath(getattr(env, "_executable", "/"))
    place = env.tool_name in _MOVABLE or env._path
    key = json.dumps([env.dir_name, env._base_requirements, executable, os.stat(executable).st_mtime, place])
    return cache_dir() / "environments" / hashlib.sha1(key.encode()).hexdigest()[:12]


def _remember(env: Any) -> None:
    home = _home(env)
    with alone_in(home, "another copy of this environment"):
        (home / "origin").unlink(missing_ok=True)
        shutil.rmtree(home / "files", ignore_errors=True)
        shutil.copytree(env._path, home / "files", symlinks=True)
        write_atomically(home / "origin", os.fsencode(env._path))
    remove_unused(home.parent, _MOST_KEPT)


def create_and_remember(original: Any, env: Any) -> None:
    require_python(env.python)
    is_new = not env._is_setup and not env.check_presence()
    original(env)
    if is_new and env.tool_name in _MOVABLE:
        with contextlib.suppress(OSError):  # it only saves time
            _remember(env)


def _remove(entry: os.DirEntry[str]) -> None:
    shutil.rmtree(entry) if entry.is_dir(follow_symlinks=False) else os.unlink(entry)


def _signature(entry: os.DirEntry[str]) -> tuple[int, ...]:
    found = entry.stat(follow_symlinks=False)
    return () if entry.is_dir(follow_symlinks=False) else (found.st_mode, found.st_size, found.st_mtime_ns)


def _mirror(source: Path, target: Path, kept: Collection[str] = ()) -> None:
    """Make `target` equal to `source`, touching only what differs."""
    target.mkdir(parents=True, exist_ok=True)
    wanted = {entry.name: entry for entry in os.scandir(source)} if source.is_dir() else {}
    present = {entry.name: entry for entry in os.scandir(target) if entry.name not in kept}
    stale = {
        name
        for name in present
        if name not in wanted or _signature(wanted[name]) != _signature(present[name])
    }
    if stale == {"__pycache__"}:  # compiled from these very files
        stale = set()
    for name in stale:
        _remove(present.pop(name))
    for name, entry in wanted.items():
        if entry.is_dir(follow_symlinks=False):
            _mirror(source / name, target / name)
        elif name not in present:
            shutil.copy2(entry, target / name, follow_symlinks=False)


def _move_scripts(folder: Path, origin: bytes) -> None:
    """Point the scripts at this copy's Python, in a way that works whatever its path holds."""
    shebang = os.fsencode(f"#!/bin/sh\n'''exec' {shlex.quote(str(folder / 'python'))} \"$0\" \"$@\"\n' '''\n")
    for script in folder.iterdir():
        if script.is_file() and not script.is_symlink():
            old = _SHEBANG.match(text := script.read_bytes())
            if old and origin in old[0] and b"python" in old[0].partition(origin)[2]:
                script.write_bytes(shebang + text[old.end() :])


def restore(env: Any) -> None:
    """Make `env` new again. Its checkout and built wheels stay, if they came from today's commands."""
    home, path = _home(env), Path(env._path)
    kept = _OF_THE_PROJECT if env.installed_commit_hash else ()
    with alone_in(home, "another copy of this environment"):
        is_known = (home / "origin").exists()
        _mirror(home / "files" if is_known else Path(os.devnull), path, kept)
        if is_known:
            _move_scripts(path / "bin", (home / "origin").read_bytes())
    is_new, env._is_setup = not env.check_presence(), False
    env.create()
    if is_new and not (env.tool_name in _MOVABLE and (home / "origin").exists()):
        _remember(env)
