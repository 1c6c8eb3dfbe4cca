"""`rlperf init`: benchmarks, a config and workflows for somebody's own repository."""

import contextlib
import itertools
import os
import re
import sys
from dataclasses import dataclass, field
from importlib import metadata, resources
from pathlib import Path
from string import Template
from typing import Any, NamedTuple

from rlperf._files import write_atomically
from rlperf._git import git, top_of_tree
from rlperf._processes import Worker
from rlperf.builds.installing import OWN_DEPENDENCIES
from rlperf.check import envs
from rlperf.dependencies import declared
from rlperf.dependencies.installing import Extras, brought
from rlperf.measuring.suites import DISCOVERY_SECONDS
from rlperf.model.suite_files import constants
from rlperf.scaffold.config import REQUIREMENTS, missing_pins, new_config, wanted_pins, with_pins
from rlperf.scaffold.script_probe import imported_packages
from rlperf.scaffold.workflows import workflows
from rlperf.scripts.script import Script
from rlperf.sides.installed import source_url

_SECOND_CONFIG = "asv.conf.rlperf.json"
# If they shared a folder, the user's own asv suite would import rlperf's benchmarks, and fail without rlperf.
_SECOND_FOLDER = ".rlperf/benchmarks"
_IGNORE = ".asv/.gitignore"
_RELEASED_WORKFLOW = ".github/workflows/rlperf.yml"
_SUBJECTS = ("ENV", "KWARGS", "command")


@dataclass
class Scaffold:
    config: str | None  # None if it is the one that asv finds by itself
    written: list[str] = field(default_factory=list)
    updated: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class _Layout(NamedTuple):
    config: str
    folder: str  # of the benchmarks


class TrackedScript(NamedTuple):
    script: Script
    higher: list[str]
    lower: list[str]


def own_source() -> str:
    """Where this copy of rlperf came from. Its bare name would fetch nothing, or a stranger's package."""
    with contextlib.suppress(metadata.PackageNotFoundError):
        if recorded := metadata.distribution("rlperf").read_text("direct_url.json"):
            return source_url(recorded)
    raise ValueError(
        "pip did not record where rlperf came from; give its git URL, wheel or folder as --source"
    )


def _as_url(source: str) -> str:
    source = re.sub(r"^(\w+@[\w.-]+):/?", r"ssh://\1/", source)  # git's short form, which pip does not take
    if re.fullmatch(r"[a-z+]+://\S+", source):
        is_page = source.startswith(("http", "ssh", "git:")) and not source.endswith(
            (".whl", ".tar.gz", ".zip")
        )
        return f"git+{source}" if is_page else source
    if not Path(source).expanduser().exists():
        raise ValueError(f"--source must be a git URL, a wheel or a folder, not {source!r}")
    return Path(source).expanduser().resolve().as_uri()


def _probe(env: envs.Env) -> tuple[str, dict[str, Any]]:
    def describe(spelling: str) -> dict[str, Any]:
        with Worker("rlperf.scaffold.probe") as worker:
            return worker.call("probe", DISCOVERY_SECONDS, spelling, env.kwargs)

    try:
        return env.described(describe, "here")
    except ValueError as error:
        raise ValueError(f"nothing was written, since {error}") from None


def _template(name: str, **values: str) -> str:
    text = (resources.files(__package__) / "templates" / f"{name}.txt").read_text(encoding="utf-8")
    return Template(text).substitute(values)


def _repository_root() -> Path:
    if (root := top_of_tree()) != Path.cwd().resolve():
        raise ValueError(f"run this at the top of the repository, in {root}")
    return root


def _default_branch(root: Path) -> str:
    """`init` is often run on a branch for a pull request, which is not the one to track."""
    with contextlib.suppress(ValueError):
        return git(root, "symbolic-ref", "refs/remotes/origin/HEAD").removeprefix("refs/remotes/origin/")
    usual = git(root, "branch", "--list", "--format=%(refname:lstrip=2)", "main", "master").split()
    return usual[0] if usual else git(root, "branch", "--show-current") or "main"


def _layout(root: Path) -> _Layout:
    """Where rlperf's config and benchmarks are, or are to go."""
    usual = "asv.conf.jsonc" if (root / "asv.conf.jsonc").exists() else "asv.conf.json"
    for name, folder in itertools.product((usual, _SECOND_CONFIG), (_SECOND_FOLDER, "benchmarks")):
        text = (root / name).read_text("utf-8", "replace") if (root / name).is_file() else ""
        if (root / folder / REQUIREMENTS).is_file() and f'"{folder}"' in text and "rlperf.tracking" in text:
            return _Layout(name, folder)
    return (
        _Layout(_SECOND_CONFIG, _SECOND_FOLDER) if (root / usual).exists() else _Layout(usual, "benchmarks")
    )


def _tracked(folder: Path) -> dict[str, dict[str, Any]]:
    """What each benchmark file that is there measures: an env and its keywords, or a command."""
    return {path.name: constants(path, _SUBJECTS) for path in sorted(folder.glob("rlperf_*.py"))}


def _file_for(subject: dict[str, Any], title: str, tracked: dict[str, dict[str, Any]]) -> str:
    """The file that measures `subject`, or a new one that is named after `title` and joins `tracked`."""
    if same := [name for name, own in tracked.items() if own == subject]:
        return same[0]
    tracked[name := envs.file_name(title, tracked)] = subject
    return name


def _add_pins(path: Path, pins: dict[str, str], result: Scaffold) -> None:
    try:
        text = path.read_bytes().decode()
        missing = missing_pins(text, pins)
    except (ValueError, AttributeError) as error:
        raise ValueError(f"{path.name} cannot be read, so nothing was written: {error}") from None
    if missing and (extended := with_pins(text, missing)):
        write_atomically(path, extended)
        result.updated.append(path.name)
        result.notes.append(f"{path.name} now also pins {', '.join(missing)}.")
        return
    result.kept.append(path.name)
    if missing:
        listed = ", ".join(f"{name} {version}" for name, version in missing.items())
        result.notes.append(f"The benchmarks also need {listed}: add that to the matrix in {path.name}.")


def _place_config(
    root: Path,
    layout: _Layout,
    found: dict[str, str],
    start: Path,
    extras: Extras,
    has_envs: bool,
    result: Scaffold,
) -> dict[str, str]:
    """The config to write. If rlperf's is there already, it only gains the pins that it lacks.

    `found` are the packages in use, and the project's declaration is looked for from `start` upwards.
    """
    existing = path if (path := root / layout.config).is_file() else None
    declaration = declared.find(declared.in_folder(root), start)
    present = existing.read_text("utf-8", "replace") if existing else ""
    follows = declaration.files and (not existing or OWN_DEPENDENCIES in present)
    if any(not follows or (existing and flag not in present) for flag in extras.flags):
        raise ValueError("--extra and --group work only for a new config, in a project that declares them")
    if existing and has_envs and "psutil" not in present:  # it was made for a script
        found = found | {"psutil": metadata.version("psutil")}
    pins = wanted_pins(root, found, brought(root, declaration, extras) if follows else set())
    if existing:
        _add_pins(existing, pins, result)
        return {}
    if names := " and ".join(map(str, declaration.files)):
        result.notes.append(f"Each commit gets the dependencies in its own {names}.")
    if result.config:
        result.notes.append(
            f"You have an asv suite already, so rlperf's is apart from it: give asv and rlperf "
            f"`--config {result.config}`, as the workflows do."
        )
    return {layout.config: new_config(root, layout.folder, pins, declaration, extras, has_envs)}


def _was_deleted(root: Path, name: str) -> bool:
    with contextlib.suppress(ValueError):  # there may be no commit yet
        return git(root, "log", "-1", "--format=", "--name-status", "--", name).startswith("D")
    return False


def _obstacles(root: Path, result: Scaffold) -> list[str]:
    """What would otherwise show only when a runner fails."""
    notes = []
    with contextlib.suppress(ValueError):  # git fails if it ignores none
        ignored = git(root, "check-ignore", "--", *(name for name in result.written if name != _IGNORE))
        notes.append(f"git ignores {', '.join(ignored.split())}, which runners need: use `git add --force`.")
    others = [path for path in sorted(root.glob("benchmarks/*.py")) if not path.name.startswith("rlperf_")]
    if "benchmarks/__init__.py" in result.written and len(others) > 1:
        example = next(path.name for path in others if path.name != "__init__.py")
        notes.append(
            f"asv imports every module in benchmarks/, such as benchmarks/{example}. "
            "Move away any that runs when imported, or that needs other packages."
        )
    return notes


def scaffold(
    texts: list[str], kwargs: dict[str, Any], source: str | None, script: TrackedScript | None, extras: Extras
) -> Scaffold:
    root = _repository_root()
    layout = _layout(root)
    result = Scaffold(layout.config if layout.config == _SECOND_CONFIG else None)
    url = _as_url(source.strip()) if source else own_source()
    tracked = _tracked(root / layout.folder)
    pins: dict[str, str] = {}
    files = {"__init__.py": ""}
    for text in texts:
        target, found = _probe(envs.Env.named(root, text, kwargs))
        title = target if envs.FIRST_FILE in tracked else "env"
        name = _file_for({"ENV": target, "KWARGS": kwargs}, title, tracked)
        files[name] = envs.benchmarks(name, target, kwargs, found)
        pins |= found["packages"]
        if "no_render" in found:
            result.notes.append(
                f"{target} has no render benchmark, since it does not render here ({found['no_render']})."
            )
    if script:
        pins |= imported_packages(script.script, [*script.higher, *script.lower], extras)
        command = list(script.script.command)
        lists = {
            "command": command,
            "higher": script.higher,
            "lower": script.lower,
            "data": list(script.script.data),
            "writable": list(script.script.writable),
        }
        name = _file_for({"command": command}, script.script.name, tracked)
        files[name] = _template("script.py", **{key: repr(value) for key, value in lists.items()})
    python, requirement = f"{sys.version_info.major}.{sys.version_info.minor}", f"rlperf[dashboard] @ {url}"
    start, requirements = script.script.home if script else Path(), f"{layout.folder}/{REQUIREMENTS}"
    config = _place_config(root, layout, pins, start, extras, bool(texts), result)
    files = config | {f"{layout.folder}/{name}": content for name, content in files.items()}
    files[requirements] = requirement + "\n"
    files |= workflows(
        branch=_default_branch(root),
        python=python,
        packages=f"--requirement {requirements}",
        config=result.config,
        shards=1,
    )
    if (root / _RELEASED_WORKFLOW).exists():
        result.notes.append(f"rlperf-check.yml does the work of {_RELEASED_WORKFLOW}, so delete that one.")
    files[_IGNORE] = "*\n!.gitignore\n"
    for name, content in files.items():
        if name == _IGNORE and (root / name).is_file() and (root / name).read_bytes() == b"*\n":
            write_atomically(root / name, content)  # it ignored itself, so no clone had it
            result.updated.append(name)
        elif os.path.lexists(root / name):
            result.kept.append(name)
        elif not config and name.startswith(".github/") and _was_deleted(root, name):
            result.notes.append(f"{name} is left out, since a commit deleted it.")
        else:
            write_atomically(root / name, content)
            result.written.append(name)
    result.notes += _obstacles(root, result)
    if requirement not in (root / requirements).read_text("utf-8-sig", "replace"):
        result.notes.append(
            f"The new files may need this copy of rlperf: put `{requirement}` in {requirements}."
        )
    elif "file:" in url:
        result.notes.append(
            f"{requirements} points to a path on this machine; GitHub will need a git URL there."
        )
    return result
