"""Which file of a commit says what it needs."""

import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from packaging.utils import canonicalize_name

from rlperf._git import git

LOCK, PYPROJECT = "uv.lock", "pyproject.toml"
_REQUIREMENTS = ("requirements.txt", "requirements/requirements.txt", "requirements/base.txt")

Reader = Callable[[Path], str | None]  # a file's text by its path from the top, or None if there is none


def in_folder(top: Path) -> Reader:
    return lambda name: (top / name).read_text("utf-8-sig", "replace") if (top / name).is_file() else None


def in_commit(repository: Path, commit: str) -> Reader:
    def read(name: Path) -> str | None:
        try:
            return git(repository, "cat-file", "blob", f"{commit}:{name}").lstrip("\ufeff")
        except ValueError:
            return None

    return read


def toml(read: Reader, name: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read(name) or "")
    except ValueError as error:
        raise ValueError(f"{name} cannot be read: {error}") from None


class Declaration(NamedTuple):
    """Paths are from the top of the repository."""

    folder: Path
    file: Path | None  # the lock, the project's own description, or a requirements file; None if it has none
    is_package: bool  # the folder can be installed
    requires_python: str | None

    @property
    def is_locked(self) -> bool:
        return bool(self.file and self.file.name == LOCK)


def _of_folder(read: Reader, folder: Path) -> Declaration:
    settings = toml(read, folder / PYPROJECT)
    project, has_setup = settings.get("project", {}), read(folder / "setup.py") is not None
    is_package = has_setup or "build-system" in settings
    lists_them = (
        any(project.get(key) for key in ("dependencies", "optional-dependencies"))
        or "dependencies" in project.get("dynamic", ())
        or settings.get("tool", {}).get("poetry", {}).get("dependencies")
    )
    names = [LOCK, *[PYPROJECT] * bool(lists_them), *_REQUIREMENTS, *["setup.py"] * (not project)]
    names += [PYPROJECT] * ("dependency-groups" in settings)
    file = next((folder / name for name in names if read(folder / name) is not None), None)
    return Declaration(folder, file, is_package, project.get("requires-python"))


def find(read: Reader, start: Path = Path()) -> Declaration:
    """From `start` upwards: the nearest lock, or else the nearest other file that lists dependencies."""
    found = [_of_folder(read, folder) for folder in (start, *start.parents)]
    return min(found, key=lambda one: (not one.is_locked, not one.file, not one.is_package))


def locked_versions(read: Reader) -> dict[str, set[str]]:
    """A lock may hold several versions of a package, for different systems."""
    versions: dict[str, set[str]] = {}
    for package in toml(read, Path(LOCK)).get("package", ()):
        if "registry" in package.get("source", ()):
            versions.setdefault(canonicalize_name(package["name"]), set()).add(package["version"])
    return versions
