"""Which file of a commit says what it needs."""

import re
import tomllib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from packaging.utils import canonicalize_name

LOCK, PYPROJECT, PYTHON_VERSION = "uv.lock", "pyproject.toml", ".python-version"
_REQUIREMENTS = ("requirements.txt", "requirements/requirements.txt", "requirements/base.txt")
_LOCKS = (LOCK, "poetry.lock", "pdm.lock", "pylock.toml")
_OTHERS = ("Pipfile", "Pipfile.lock", "environment.yml", "environment.yaml", PYTHON_VERSION)
_FURTHER = re.compile(r"/([^/]*(requirements|constraints)[^/]*|requirements/[^/]*)\.txt$")
_BLOCK = re.compile(r"^# /// script$(.*?)^# ///$", re.MULTILINE | re.DOTALL)

Reader = Callable[[Path], str | None]  # a file's text by its path from the top, or None if there is none


def in_folder(top: Path) -> Reader:
    return lambda name: (top / name).read_text("utf-8-sig", "replace") if (top / name).is_file() else None


def toml(read: Reader, name: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read(name) or "")
    except ValueError as error:
        raise ValueError(f"{name} cannot be read: {error}") from None


def name_of(top: Path) -> str:
    """The project's; empty if it declares none."""
    return str(toml(in_folder(top), Path(PYPROJECT)).get("project", {}).get("name", ""))


class Declaration(NamedTuple):
    """Paths are from the top of the repository."""

    folder: Path
    files: list[Path]  # the lock; or else pyproject.toml or setup.py, and a requirements file
    package: Path | None  # the nearest folder that can be installed
    requires_python: str | None
    uses_uv: bool = False  # or else pip
    names_python: bool = False  # in a way that is left to uv: by a file, or by a workspace's members
    script: Path | None = None  # if that has a block of its own, which then is all that counts

    @property
    def is_locked(self) -> bool:
        return self.folder / LOCK in self.files


def _of_folder(read: Reader, folder: Path) -> Declaration:
    def first(*names: str) -> list[Path]:
        return [folder / name for name in names if read(folder / name) is not None][:1]

    settings = toml(read, folder / PYPROJECT)
    project, tool = settings.get("project", {}), settings.get("tool", {})
    is_dynamic = "dependencies" in project.get("dynamic", ())  # only a build can tell them
    lists_them = (
        any(project.get(key) for key in ("dependencies", "optional-dependencies"))
        or is_dynamic
        or tool.get("poetry", {}).get("dependencies")
        or "dependency-groups" in settings
    )
    is_refused = False in (tool.get("poetry", {}).get("package-mode"), tool.get("uv", {}).get("package"))
    package = (
        folder if ("build-system" in settings or is_dynamic or first("setup.py")) and not is_refused else None
    )
    own = (
        [folder / PYPROJECT]
        if lists_them
        else first("setup.py", "setup.cfg")
        if package and not project
        else []
    )
    python = (toml(read, folder / LOCK) or project).get("requires-python")
    files = first(LOCK) or own + first(*_REQUIREMENTS)
    is_open_workspace = "workspace" in tool.get("uv", ()) and not first(LOCK)
    return Declaration(folder, files, package, python, bool(first(LOCK) or "uv" in tool), is_open_workspace)


def block_of(read: Reader, script: Path | None) -> str | None:
    """The script's own list of dependencies, as TOML."""
    found = _BLOCK.search(read(script) or "") if script else None
    return found and re.sub(r"^# ?", "", found[1], flags=re.MULTILINE)


def find(read: Reader, start: Path = Path(), script: Path | None = None) -> Declaration:
    """The script's own block; or from `start` upwards, the nearest lock, or else folder that lists any."""
    if script and (block := block_of(read, script)) is not None:
        python = toml(lambda _: block, Path(f"the `# /// script` block of {script}")).get("requires-python")
        nearest = Declaration(script.parent, [script], None, python, uses_uv=True, script=script)
    else:
        found = [_of_folder(read, folder) for folder in (start, *start.parents)]
        nearest = min(found, key=lambda one: (not one.is_locked, not one.files))
        package = next((one.package for one in found if one.package), None)
        nearest = (nearest if nearest.files else found[-1])._replace(package=package)
    has_file = any(read(folder / PYTHON_VERSION) for folder in (nearest.folder, *nearest.folder.parents))
    return nearest._replace(names_python=nearest.names_python or has_file)


def is_optional(file: Path) -> bool:
    """Whether it is a further list of requirements, such as those for training or for the docs."""
    return bool(_FURTHER.search(f"/{file}")) and not f"/{file}".endswith(
        tuple(f"/{one}" for one in _REQUIREMENTS)
    )


def changed_files(
    old: Reader, new: Reader, start: Path, scripts: Iterable[Path], differing: Iterable[str]
) -> list[Path]:
    """Those that may say what a command in `start` needs, and say something else in two commits."""

    def says(read: Reader, file: Path) -> object:
        if file.name == PYPROJECT:
            return toml(read, file).get("project", {}).get("dependencies") or None
        text = block_of(read, file) if file.suffix == ".py" else read(file)
        return re.sub(r"(?<!\S)#.*", "", text or "").split()

    names = (PYPROJECT, *_LOCKS, *_REQUIREMENTS, *_OTHERS)
    folders = start, *start.parents
    files = [*scripts, *(folder / name for folder in folders for name in names)]
    files += [
        file
        for file in filter(is_optional, map(Path, differing))
        if (file.parent.parent if file.parent.name == "requirements" else file.parent) in folders
    ]
    return [file for file in files if says(old, file) != says(new, file)]


def locked_versions(read: Reader, file: Path = Path(LOCK)) -> dict[str, set[str]]:
    """Empty if the file is no lock. A lock may hold several versions of a package, for different systems."""
    versions: dict[str, set[str]] = {}
    lock = toml(read, file) if file.name in _LOCKS else {}
    for package in lock.get("package", lock.get("packages", ())):
        if "version" in package and not {"editable", "virtual"} & {*package.get("source", ())}:
            versions.setdefault(canonicalize_name(package["name"]), set()).add(package["version"])
    return versions
