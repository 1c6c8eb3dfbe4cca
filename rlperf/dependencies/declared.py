"""Which file of a commit says what it needs."""

import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from packaging.utils import canonicalize_name

LOCK, PYPROJECT = "uv.lock", "pyproject.toml"
_REQUIREMENTS = ("requirements.txt", "requirements/requirements.txt", "requirements/base.txt")
_NOT_READ = ("poetry.lock", "pdm.lock", "Pipfile.lock", "pylock.toml", "environment.yml", ".python-version")

Reader = Callable[[Path], str | None]  # a file's text by its path from the top, or None if there is none


def in_folder(top: Path) -> Reader:
    return lambda name: (top / name).read_text("utf-8-sig", "replace") if (top / name).is_file() else None


def toml(read: Reader, name: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read(name) or "")
    except ValueError as error:
        raise ValueError(f"{name} cannot be read: {error}") from None


class Declaration(NamedTuple):
    """Paths are from the top of the repository."""

    folder: Path
    files: list[Path]  # the lock; or else pyproject.toml or setup.py, and a requirements file
    package: Path | None  # the nearest folder that can be installed
    requires_python: str | None

    @property
    def is_locked(self) -> bool:
        return self.folder / LOCK in self.files


def _of_folder(read: Reader, folder: Path) -> Declaration:
    def first(*names: str) -> list[Path]:
        return [folder / name for name in names if read(folder / name) is not None][:1]

    settings = toml(read, folder / PYPROJECT)
    project = settings.get("project", {})
    lists_them = (
        any(project.get(key) for key in ("dependencies", "optional-dependencies"))
        or "dependencies" in project.get("dynamic", ())
        or settings.get("tool", {}).get("poetry", {}).get("dependencies")
        or "dependency-groups" in settings
    )
    own = [folder / PYPROJECT] if lists_them else [] if project else first("setup.py")
    package = folder if "build-system" in settings or first("setup.py") else None
    return Declaration(
        folder, first(LOCK) or own + first(*_REQUIREMENTS), package, project.get("requires-python")
    )


def find(read: Reader, start: Path = Path()) -> Declaration:
    """From `start` upwards: the nearest lock, or else the nearest folder that lists dependencies."""
    found = [_of_folder(read, folder) for folder in (start, *start.parents)]
    nearest = min(found, key=lambda one: (not one.is_locked, not one.files))
    package = next((one.package for one in found if one.package), None)
    return (nearest if nearest.files else found[-1])._replace(package=package)


def unused_changes(old: Reader, new: Reader, start: Path) -> list[Path]:
    """Files about dependencies that differ between two commits, and that neither is installed from."""
    used = {file for read in (old, new) for file in find(read, start).files}
    # A new lock has taken in the changes to its project.
    used |= {file.with_name(PYPROJECT) for file in used if file.name == LOCK and old(file) != new(file)}
    names = (LOCK, PYPROJECT, *_REQUIREMENTS, *_NOT_READ)
    files = [folder / name for folder in (start, *start.parents) for name in names]

    def says(read: Reader, file: Path) -> object:
        if file.name == PYPROJECT:
            return toml(read, file).get("project", {}).get("dependencies") or None
        return (read(file) or "").split()

    return [file for file in files if file not in used and says(old, file) != says(new, file)]


def locked_versions(read: Reader) -> dict[str, set[str]]:
    """A lock may hold several versions of a package, for different systems."""
    versions: dict[str, set[str]] = {}
    for package in toml(read, Path(LOCK)).get("package", ()):
        if "registry" in package.get("source", ()):
            versions.setdefault(canonicalize_name(package["name"]), set()).add(package["version"])
    return versions
