"""The asv config that `rlperf init` writes."""

import contextlib
import json
import re
import tomllib
from pathlib import Path
from typing import Any

import json5

REQUIREMENTS = "benchmarks/rlperf-requirements.txt"


def canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _pyproject(root: Path) -> dict[str, Any]:
    path = root / "pyproject.toml"
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig")) if path.exists() else {}
    except ValueError as error:
        raise ValueError(f"pyproject.toml cannot be read: {error}") from None


def without_the_project(root: Path, pins: dict[str, str]) -> dict[str, str]:
    own = canonical(_pyproject(root).get("project", {}).get("name", ""))
    return {name: version for name, version in pins.items() if canonical(name) != own}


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


def new_config(root: Path, pins: dict[str, str]) -> str:
    pip = "in-dir={env_dir} python -m pip install"
    # Of rlperf's dependencies, the timers need only these; MLX would take most of the room.
    installs = [f"{pip} --no-deps --requirement {{conf_dir}}/{REQUIREMENTS}"]
    needed = "gymnasium numpy psutil"
    if "build-system" in _pyproject(root) or (root / "setup.py").exists():
        build = ["python -m pip wheel --no-deps -w {build_cache_dir} {build_dir}"]
        installs += [f"{pip} --force-reinstall --no-deps {{wheel_file}}", f"{pip} {{wheel_file}} {needed}"]
    else:
        build = []  # the benchmarks import the env from asv's checkout of each commit
        installs += [f"{pip} {needed}"]
    config = {
        "version": 1,
        "project": root.name,
        "repo": ".",
        "branches": ["HEAD"],
        "environment_type": "virtualenv",
        "plugins": [".rlperf.tracking.plugin", ".rlperf.dashboard.plugin"],
        "matrix": {"req": {name: [version] for name, version in pins.items()}},
        "build_command": build,
        "install_command": installs,
        "uninstall_command": [],
        "benchmark_dir": "benchmarks",
        # Not at the top, where setuptools would take it for a second package.
        "results_dir": "benchmarks/results",
        "env_dir": ".asv/env",
        "html_dir": ".asv/html",
    }
    return json.dumps(config, indent=4) + "\n"
