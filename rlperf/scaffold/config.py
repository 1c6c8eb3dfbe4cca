"""The asv config that `rlperf init` writes."""

import contextlib
import json
import re
import shlex
from pathlib import Path
from typing import Any

import json5
from packaging.utils import canonicalize_name as canonical

from rlperf._machine import command_output
from rlperf.builds.installing import OWN_DEPENDENCIES
from rlperf.check.envs import FOR_TIMERS
from rlperf.dependencies import declared
from rlperf.dependencies.installing import Extras
from rlperf.dependencies.mlx import is_backend

REQUIREMENTS = "rlperf-requirements.txt"  # in the folder of benchmarks


def project_name(root: Path) -> str:
    """As the project declares it, or else as its remote is called. A folder may be called anything."""
    remote = command_output("git", "-C", str(root), "remote", "get-url", "origin")
    return declared.name_of(root) or re.split("[/:]", re.sub(r"/?(\.git)?/*$", "", remote))[-1] or root.name


def wanted_pins(root: Path, found: dict[str, str], supplied: set[str]) -> dict[str, str]:
    """Without the project itself, what its own declaration supplies, and what exists for one system only."""
    left_out = {*supplied, canonical(declared.name_of(root)), "rlperf"}
    return {
        name: version
        for name, version in found.items()
        if canonical(name) not in left_out and not is_backend(canonical(name))
    }


def _required(text: str) -> dict[str, Any]:
    matrix = json5.loads(text.lstrip("\ufeff")).get("matrix", {})
    return matrix.get("req", matrix)  # asv also takes a flat one


def missing_pins(text: str, pins: dict[str, str]) -> dict[str, str]:
    pinned = {canonical(name.removeprefix("pip+")) for name in _required(text)}
    return {name: version for name, version in pins.items() if canonical(name) not in pinned}


def with_pins(text: str, pins: dict[str, str]) -> str | None:
    """Inserted as text, so that the user's comments and layout stay. None if it has no "req" to take them."""
    required = _required(text)
    wanted = required | {name: [version] for name, version in pins.items()}
    for match in re.finditer(r'"req"\s*:\s*\{(?=(\s*))', text):
        entries = ",".join(f"{match[1]}{json.dumps(name)}: {json.dumps([pins[name]])}" for name in pins)
        extended = text[: match.end()] + entries + ("," if required else "") + text[match.end() :]
        with contextlib.suppress(ValueError):
            if _required(extended) == wanted:  # or the match was in a comment, or under "include"
                return extended
    return None


def _commands(
    declaration: declared.Declaration, extras: Extras, has_envs: bool
) -> tuple[list[str], list[str]]:
    """Those that build a commit, and those that install it. A side borrows the running rlperf."""
    pip, needed = "in-dir={env_dir} python -m pip install", [*FOR_TIMERS, "psutil"] if has_envs else []
    if declaration.files:
        flags = [f"--folder={declaration.folder}"] * (declaration.folder != Path()) + extras.flags
        flags += [f"--with={name}" for name in needed]
        return [], [
            f"in-dir={{env_dir}} {OWN_DEPENDENCIES} {{env_dir}} {{build_dir}} {shlex.join(flags)}".strip()
        ]
    if not declaration.package:  # the benchmarks import the code from asv's checkout of each commit
        return [], [" ".join([pip, *needed])] * has_envs
    build = "python -m pip wheel --no-deps -w {build_cache_dir} {build_dir}"
    return [build], [
        f"{pip} --force-reinstall --no-deps {{wheel_file}}",
        " ".join([pip, "{wheel_file}", *needed]),
    ]


def new_config(
    root: Path,
    folder: str,
    pins: dict[str, str],
    declaration: declared.Declaration,
    extras: Extras,
    has_envs: bool,
) -> str:
    build, installs = _commands(declaration, extras, has_envs)
    config = {
        "version": 1,
        "project": project_name(root),
        "repo": ".",
        "branches": ["HEAD"],
        "environment_type": "virtualenv",
        "plugins": [".rlperf.tracking.plugin", ".rlperf.dashboard.plugin"],
        "matrix": {"req": {name: [version] for name, version in pins.items()}},
        "build_command": build,
        "install_command": installs,
        "uninstall_command": [],
        "benchmark_dir": folder,
        # Not at the top, where setuptools would take it for a second package.
        "results_dir": f"{folder}/results",
        "env_dir": ".asv/env",
        "html_dir": ".asv/html",
    }
    return json.dumps(config, indent=4) + "\n"
