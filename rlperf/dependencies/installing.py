"""Installing what a checkout declares into an environment, with uv."""

import re
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name

from rlperf._secrets import masked
from rlperf.dependencies import index
from rlperf.dependencies.declared import PYPROJECT, Declaration


class InstallError(ValueError):
    pass


class Extras(NamedTuple):
    """The optional dependencies that are wanted."""

    names: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    for_timers: tuple[str, ...] = ()  # packages to add where they are missing

    @property
    def flags(self) -> list[str]:
        return [*(f"--extra={name}" for name in self.names), *(f"--group={name}" for name in self.groups)]


def uv(*arguments: str | Path, folder: Path, given: str = "", **variables: str) -> str:
    from uv import find_uv_bin

    command = [find_uv_bin(), "--quiet", "--color=never", *map(str, arguments)]
    # With links to uv's cache, a write into one side's package would reach the other side's, and the user's.
    variables = index.uv_variables() | variables | {"UV_LINK_MODE": "copy"}
    variables.pop("VIRTUAL_ENV", None)
    done = subprocess.run(command, cwd=folder, env=variables, input=given, capture_output=True, text=True)
    if done.returncode:
        cause = re.sub(r"[\s×├│╰─▶]+", " ", masked(done.stderr))  # noqa: RUF001
        raise InstallError(cause.strip().removeprefix("error: ")[-1500:])
    return done.stdout


def add(python: Path, folder: Path, *arguments: str | Path, given: str = "") -> None:
    """`uv pip install`. It keeps every installed version that it can."""
    uv("pip", "install", f"--python={python}", *index.uv_options(), *arguments, folder=folder, given=given)


def _exported(folder: Path, extras: Extras) -> str:
    return uv("export", "--frozen", "--all-packages", *extras.flags, folder=folder)


def _install_lock(python: Path, folder: Path, extras: Extras) -> None:
    """From pip's index if that has the same files, and else from the addresses in the lock."""
    try:
        if index.has_own_index():
            return add(python, folder, "--no-deps", "--requirement=-", given=_exported(folder, extras))
    except InstallError:
        pass
    flags = ["--frozen", "--inexact", "--all-packages", f"--python={python}", *index.uv_options()]
    uv("sync", *flags, *extras.flags, folder=folder, UV_PROJECT_ENVIRONMENT=str(python.parents[1]))


def _sources(checkout: Path, declared: Declaration, extras: Extras) -> list[str]:
    """The files that list the dependencies of a project without a lock, and the flags that choose."""
    if extras.names and not any(file.name in (PYPROJECT, "setup.py") for file in declared.files):
        raise InstallError("--extra needs optional dependencies in a pyproject.toml or a setup.py")
    return [*(str(checkout / file) for file in declared.files), *extras.flags]


def install(python: Path, checkout: Path, declared: Declaration, extras: Extras) -> None:
    """A project that is a package is installed as an editable one, so that it runs from the checkout."""
    folder = checkout / declared.folder
    if declared.is_locked:
        return _install_lock(python, folder, extras)
    arguments = [
        word if word in extras.flags else f"--requirement={word}"
        for word in _sources(checkout, declared, extras)
    ]
    arguments += [f"--editable={checkout / declared.package}"] if declared.package else []
    if arguments:
        add(python, folder, *arguments)


def add_without_changes(python: Path, folder: Path, packages: Sequence[str]) -> None:
    """Those that are missing, in versions that suit all that is installed."""
    pins = uv("pip", "freeze", "--exclude-editable", f"--python={python}", folder=folder).splitlines()
    present = {canonicalize_name(re.split("[= ]", line)[0]) for line in pins}
    if missing := [name for name in packages if name not in present]:
        exact = "\n".join(line for line in pins if "==" in line)
        try:
            add(python, folder, "--constraint=-", *missing, given=exact)
        except InstallError as error:
            cause = (
                f"rlperf's timers need {', '.join(missing)}, but the commit's own versions do not allow that"
            )
            raise InstallError(f"{cause}: {error}") from None


def brought(checkout: Path, declared: Declaration, extras: Extras) -> set[str]:
    """The names of all packages that installing the declaration would bring."""
    folder = checkout / declared.folder
    if declared.is_locked:
        listing = _exported(folder, extras)
    else:
        listing = uv(
            "pip", "compile", *index.uv_options(), *_sources(checkout, declared, extras), folder=folder
        )
    return set(map(canonicalize_name, re.findall(r"^([A-Za-z0-9][\w.-]*)(?:==| @)", listing, re.MULTILINE)))
