"""The working tree's ignored files, which no commit holds, but which a script may need."""

import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from rlperf._git import listed

MAX_FILE_BYTES = 10 * 2**20
_MAX_FOLDER_BYTES, _MAX_FOLDER_FILES = 100 * 2**20, 2000  # of the small files in one ignored folder
# Built from the working tree's source, such a file would be the same code on both sides.
_BUILT = (".pyc", ".so", ".dylib", ".metallib", ".egg-info", "__pycache__")
_MARKS_OF_TOOLS = {"pyvenv.cfg", "conda-meta", "CACHEDIR.TAG", "asv-env-info.json"}


class Added(NamedTuple):
    linked: list[Path]  # the working tree's files
    copied: set[str]  # these and the next are named from the top
    left_out: list[str]  # too large to copy


def data_path(tree: Path, given: str) -> str:
    """What --data names, relative to the top of the working tree."""
    path = Path(os.path.abspath(os.path.expanduser(given)))
    path = path.parent.resolve() / path.name
    if not path.exists():
        raise ValueError(f"--data names {given}, which does not exist")
    if not path.is_relative_to(tree):
        raise ValueError(f"{given} is outside the repository, so it needs no --data; use its full path")
    name = str(path.relative_to(tree))
    if not any(map(Path(name).is_relative_to, entries := _entries(tree))) and not any(
        Path(entry).is_relative_to(name) for entry in entries
    ):
        raise ValueError(f"--data is for files that git ignores, and git does not ignore {given}")
    return name


def _entries(tree: Path) -> list[str]:
    """Ignored files, and folders that are ignored whole. git also lists some folders that only hold such."""
    names = listed(tree, "ls-files", "--others", "--ignored", "--exclude-standard", "--directory")
    folders = {name for name in names if (tree / name).is_dir()}
    return [name for name in names if not folders.intersection(map(str, Path(name).parents))]


def _is_plain_folder(path: Path) -> bool:
    is_readable = path.is_dir() and os.access(path, os.R_OK)
    return is_readable and not path.name.endswith(_BUILT) and not _MARKS_OF_TOOLS & set(os.listdir(path))


def _files(top: Path) -> Iterator[Path]:
    if top.is_file() and not top.name.endswith(_BUILT):
        yield top
    elif _is_plain_folder(top):
        for path in sorted(set(top.iterdir()) - {top / ".git"}):
            if not (path.is_symlink() and top.resolve().is_relative_to(path.resolve())):  # that is a circle
                yield from _files(path)


def _small_files(top: Path) -> tuple[list[Path], list[Path]]:
    """Those to copy, and what is left out."""
    small: list[Path] = []
    large: list[Path] = []
    total = 0
    for file in _files(top):
        size = file.stat().st_size
        (large if size > MAX_FILE_BYTES else small).append(file)
        total += size if size <= MAX_FILE_BYTES else 0
        if total > _MAX_FOLDER_BYTES or len(small) + len(large) > _MAX_FOLDER_FILES:
            return [], [top]
    return small, large


def add_to(checkout: Path, tree: Path, data: Sequence[str]) -> Added:
    """Link `data` file by file, and copy the small ones."""
    added, entries = Added([], set(), []), _entries(tree)

    def free_place(file: Path) -> Path | None:
        """None if the commit has something of its own there."""
        target = checkout / file.relative_to(tree)
        if os.path.lexists(target) or any(p.is_symlink() or p.is_file() for p in target.parents):
            return None
        target.parent.mkdir(parents=True, exist_ok=True)
        return target

    for name in data:
        for top in [entry for entry in entries if Path(entry).is_relative_to(name)] or [name]:
            for file in _files(tree / top):
                if target := free_place(file):
                    target.symlink_to(file)
                    added.linked.append(file)
    for entry in entries:
        small, large = _small_files(tree / entry)
        for file in small:
            if os.access(file, os.R_OK) and (target := free_place(file)):
                shutil.copy2(file, target)
                added.copied.add(str(file.relative_to(tree)))
        names = [path.relative_to(tree) for path in large]
        added.left_out.extend(str(name) for name in names if not any(map(name.is_relative_to, data)))
        if _is_plain_folder(tree / entry) and (target := free_place(tree / entry)):
            target.mkdir()  # a script may expect its folder for output to be there
    return added
