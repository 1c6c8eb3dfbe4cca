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

from rlperf._files import cache_dir, mirror, write_atomically
from rlperf.sides.installed import require_python
from rlperf.sides.locks import alone_in, remove_unused

_MOVABLE = ("virtualenv", "uv")  # only their scripts name their own path
OF_THE_PROJECT = ("project", "asv-build-cache")
_MOST_KEPT = 20
# A script's first line; or its first three, in the form that pip uses for a Python whose path has a space.
_SHEBANG = re.compile(rb"#!/bin/sh\n'''exec' .*\n' '''\n|#!.*\n")


def _home(env: Any) -> Path:
    executable = os.path.realpath(getattr(env, "_executable", "/"))
    place = env.tool_name in _MOVABLE or env._path
    key = json.dumps([env.dir_name, env._base_requirements, executable, os.stat(executable).st_mtime, place])
    return cache_dir("environments") / hashlib.sha1(key.encode()).hexdigest()[:12]


def _remember(env: Any) -> None:
    home = _home(env)
    with alone_in(home, "another copy of this environment"):
        (home / "origin").unlink(missing_ok=True)
        shutil.rmtree(home / "files", ignore_errors=True)
        shutil.copytree(env._path, home / "files", symlinks=True)
        write_atomically(home / "origin", os.fsencode(env._path))
    remove_unused(home.parent, _MOST_KEPT)


def create_and_remember(original: Any, env: Any) -> None:
    """One that another clone or a check has made before is copied."""
    require_python(env.python)
    is_wanted = not env._is_setup and env.tool_name in _MOVABLE and not env.check_presence()
    if is_wanted:
        _copy_back(env, ())
    is_new = is_wanted and not env.check_presence()
    original(env)
    if is_new:
        with contextlib.suppress(OSError):  # it only saves time
            _remember(env)


def _move_scripts(folder: Path, origin: bytes) -> None:
    """Point the scripts at this copy's Python, in a way that works whatever its path holds."""
    shebang = os.fsencode(f"#!/bin/sh\n'''exec' {shlex.quote(str(folder / 'python'))} \"$0\" \"$@\"\n' '''\n")
    for script in folder.iterdir():
        if script.is_file() and not script.is_symlink():
            old = _SHEBANG.match(text := script.read_bytes())
            if old and origin in old[0] and b"python" in old[0].partition(origin)[2]:
                script.write_bytes(shebang + text[old.end() :])


def _copy_back(env: Any, kept: Collection[str]) -> None:
    home, path = _home(env), Path(env._path)
    with alone_in(home, "another copy of this environment"):
        is_known = (home / "origin").exists()
        mirror(home / "files" if is_known else Path(os.devnull), path, kept)
        if is_known:
            _move_scripts(path / "bin", (home / "origin").read_bytes())


def restore(env: Any) -> None:
    """Make `env` new again. Its checkout and built wheels stay, if they came from today's commands."""
    _copy_back(env, OF_THE_PROJECT if env.installed_commit_hash else ())
    is_new, env._is_setup = not env.check_presence(), False
    env.create()
    if is_new and not (env.tool_name in _MOVABLE and (_home(env) / "origin").exists()):
        _remember(env)
