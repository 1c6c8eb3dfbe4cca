"""Installing what a checkout declares into an environment, with the tool that its user would run."""

import json
import platform
import re
import sys
from collections.abc import Iterator, Sequence
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from rlperf.dependencies import declared, tools
from rlperf.dependencies.declared import Declaration
from rlperf.dependencies.requirements import as_file, index_options, pins
from rlperf.dependencies.tools import InstallError, pip, uv

LOWEST_PYTHON = (3, 10)  # in a side; virtualenv makes no environment for an older one


class Extras(NamedTuple):
    """The optional dependencies that are wanted."""

    names: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    for_timers: tuple[str, ...] = ()  # packages to add where they are missing

    @property
    def flags(self) -> list[str]:
        return [*(f"--extra={name}" for name in self.names), *(f"--group={name}" for name in self.groups)]


def make_environment(
    environment: Path, checkout: Path, found: Declaration, python: str | None = None
) -> None:
    """With that Python; or the one that the commit names; or rlperf's own, if the commit allows it."""
    folder, command = checkout / found.folder, ["venv", "--allow-existing", str(environment)]
    allowed = SpecifierSet(found.requires_python or "") & f">={'.'.join(map(str, LOWEST_PYTHON))}"
    if found.script and not python and (found.names_python or platform.python_version() not in allowed):
        python = uv("python", "find", "--script", checkout / found.script, folder=folder).strip()
    elif found.names_python and not python:
        uv(*command, *["--no-project"] * (not found.uses_uv), folder=folder)
        return
    python = python or (sys.executable if platform.python_version() in allowed else str(allowed))
    uv(*command, "--no-project", "--no-config", f"--python={python}", folder=environment)


def add(python: Path, checkout: Path, found: Declaration, *arguments: str) -> str:
    """It keeps every installed version that it can. Returns pip's warnings."""
    folder, target = checkout / found.folder, f"--python={python}"
    if found.uses_uv:
        return uv("pip", "install", target, *arguments, folder=folder, installs=True)
    return pip(target, "install", "--no-user", "--no-compile", *arguments, folder=folder).stderr


def add_version(python: Path, checkout: Path, found: Declaration, requirement: str) -> None:
    """From where the commit's own packages come."""
    files = [f"--requirement={checkout / file}" for file in found.files if file.suffix == ".txt"]
    add(python, checkout, found, *index_options(files, checkout / found.folder), requirement)
    name, _, version = requirement.partition("==")
    own = _versions(python).get(canonicalize_name(name), "0")
    if not SpecifierSet(f"=={version}").contains(own, prereleases=True):
        raise InstallError(f"{requirement} was asked for, but the project's own settings gave {name} {own}")


def _packages(python: Path) -> list[metadata.Distribution]:
    return list(metadata.distributions(path=[*map(str, python.parents[1].glob("lib/*/site-packages"))]))


def _versions(python: Path) -> dict[str, str]:
    """Of the packages that came from an index."""
    published = (one for one in _packages(python) if not one.read_text("direct_url.json"))
    return {canonicalize_name(one.name): one.version for one in published}


def add_without_changes(python: Path, checkout: Path, found: Declaration, packages: Sequence[str]) -> None:
    """Those that are missing, in versions that suit all that is installed."""
    present = {canonicalize_name(one.name) for one in _packages(python)}
    if not (missing := [name for name in packages if name not in present]):
        return
    try:
        with as_file(pins(_versions(python))) as file:
            add(python, checkout, found, f"--constraint={file}", *missing)
    except InstallError as error:
        cause = f"rlperf's timers need {', '.join(missing)}, but the commit's own versions do not allow that"
        raise InstallError(f"{cause}: {error}") from None


def _exported(folder: Path, extras: Extras) -> str:
    return uv("export", "--frozen", "--all-packages", *extras.flags, folder=folder)


def _install_lock(python: Path, checkout: Path, found: Declaration, extras: Extras) -> None:
    """From the addresses in the lock; or, if those cannot be reached, the same files from pip's own index."""
    folder, flags = checkout / found.folder, ["--frozen", "--inexact", "--all-packages", f"--python={python}"]
    target = str(python.parents[1])
    try:
        uv("sync", *flags, *extras.flags, folder=folder, installs=True, UV_PROJECT_ENVIRONMENT=target)
    except InstallError:
        if not tools.has_own_index():
            raise
        with as_file(_exported(folder, extras)) as file:
            add(python, checkout, found, "--no-deps", f"--requirement={file}")


def _listed(file: Path, extras: Sequence[str]) -> Iterator[str]:
    """The requirements in the pyproject.toml of a project that is no package, and so has no build to ask."""
    settings = declared.toml(declared.in_folder(file.parent), Path(file.name))
    project = settings.get("project", {})
    if "poetry" in settings.get("tool", {}) and "dependencies" not in project:
        from poetry.core.factory import Factory

        own = Factory().create_poetry(file.parent).package.requires
        yield from (
            one.to_pep_508(False) for one in own if not one.is_optional() or {*extras} & {*one.in_extras}
        )
        return
    yield from project.get("dependencies", ())
    wanted = list(extras)
    for name in wanted:
        if name not in project.get("optional-dependencies", ()):
            raise InstallError(f"{file.name} has no extra {name}")
        for one in map(Requirement, project["optional-dependencies"][name]):
            if canonicalize_name(one.name) == canonicalize_name(project.get("name", "")):
                wanted += one.extras.difference(wanted)
            else:
                yield str(one)


def _arguments(checkout: Path, found: Declaration, extras: Extras) -> list[str]:
    """For `pip install`, or uv's. A package is editable, so that it runs from the checkout."""
    own = next((file for file in found.files if file.suffix != ".txt"), None)
    if extras.names and not own:
        raise InstallError("--extra needs optional dependencies in a pyproject.toml or a setup.py")
    words = [f"--requirement={checkout / file}" for file in found.files if found.uses_uv or file != own]
    chosen = ""
    if found.uses_uv:
        words += extras.flags
    elif own and own.parent == found.package:
        chosen = f"[{','.join(extras.names)}]" * bool(extras.names)
    elif own:
        words += _listed(checkout / own, extras.names)
    words += [f"--group={name}" for name in extras.groups if not found.uses_uv]
    return [*words, f"--editable={checkout / found.package}{chosen}"] if found.package else words


def install(python: Path, checkout: Path, found: Declaration, extras: Extras) -> None:
    if found.script:
        if extras.flags:
            raise InstallError(f"{found.script} lists its own dependencies, so it has no --extra or --group")
        command = "sync", "--script", checkout / found.script, "--active", f"--python={python}"
        uv(*command, folder=checkout / found.folder, installs=True, VIRTUAL_ENV=str(python.parents[1]))
    elif found.is_locked:
        _install_lock(python, checkout, found, extras)
    elif arguments := _arguments(checkout, found, extras):
        try:
            said = add(python, checkout, found, *arguments)
        except InstallError as error:
            if "build_editable" not in str(error):
                raise
            said = add(python, checkout, found, *(word.removeprefix("--editable=") for word in arguments))
        absent = set(map(canonicalize_name, re.findall(r"does not provide the extra '(.*)'", said)))
        if names := [name for name in extras.names if canonicalize_name(name) in absent]:
            raise InstallError(f"the project has no extra {names[0]}")


def brought(checkout: Path, found: Declaration, extras: Extras) -> set[str]:
    """The names of all packages that installing the declaration would bring."""
    folder = checkout / found.folder
    if not found.uses_uv:
        if not (arguments := _arguments(checkout, found, extras)):
            return set()
        flags = "--dry-run", "--ignore-installed", "--quiet", "--report=-"
        report = json.loads(pip("install", *flags, *arguments, folder=folder).stdout)
        return {canonicalize_name(one["metadata"]["name"]) for one in report["install"]}
    if found.is_locked:
        listing = _exported(folder, extras)
    else:
        files = map(checkout.joinpath, found.files)
        listing = uv("pip", "compile", *files, *extras.flags, folder=folder, installs=True)
    return set(map(canonicalize_name, re.findall(r"^([A-Za-z0-9][\w.-]*)(?:==| @)", listing, re.MULTILINE)))
