"""The working tree's ignored files, which no commit holds, but which a script may need."""

import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from rlperf._git import ignored_in
from rlperf.scripts.home import name_in_home

MAX_FILE_BYTES = 10 * 2**20
_MAX_FOLDER_BYTES, _MAX_FOLDER_FILES = 100 * 2**20, 2000  # in one ignored folder, and in all loose files
# Built from the working tree's source, such a file would be the same code on both sides.
_LIBRARIES = (".so", ".dylib", ".metallib")
_BUILT = (*_LIBRARIES, ".pyc", ".egg-info", "__pycache__")
_MARKS_OF_TOOLS = {"pyvenv.cfg", "conda-meta", "CACHEDIR.TAG", "asv-env-info.json"}


class Added(NamedTuple):
    copied: set[str]  # these and the next are named from the top
    left_out: list[str]  # too large to copy


def data_path(tree: Path, given: str, *, has_git: bool = True) -> str:
    """What --data names, relative to the top of the working tree, or else to the home folder."""
    path = Path(os.path.abspath(os.path.expanduser(given)))
    in_home, path = name_in_home(path), path.parent.resolve() / path.name
    if not path.exists():
        raise ValueError(f"--data names {given}, which does not exist")
    if not path.is_relative_to(tree):
        if in_home:
            return f"~/{in_home}"
        raise ValueError(f"{given} is outside the repository and your home, so it needs no --data")
    name = str(path.relative_to(tree))
    if has_git and not any(
        Path(name).is_relative_to(one) or Path(one).is_relative_to(name) for one in _entries(tree)
    ):
        raise ValueError(f"--data is for files that git ignores, and git does not ignore {given}")
    return name


def _entries(tree: Path) -> list[str]:
    """Ignored files, and folders that are ignored whole. git also lists some folders that only hold such."""
    names = ignored_in(tree)
    folders = {name for name in names if (tree / name).is_dir()}
    return [name for name in names if not folders.intersection(map(str, Path(name).parents))]


def _is_plain_folder(path: Path) -> bool:
    is_readable = path.is_dir() and os.access(path, os.R_OK)
    return is_readable and not path.name.endswith(_BUILT) and not _MARKS_OF_TOOLS & set(os.listdir(path))


def _inner_link(path: Path, tree: Path | None) -> Path | None:
    """Where it leads, if it is a link to a place inside `tree`."""
    target = Path(os.path.realpath(path))
    return target if tree and path.is_symlink() and target.is_relative_to(tree) else None


def _files(top: Path, tree: Path | None = None) -> Iterator[Path]:
    """Links are followed, except those to a place inside `tree`."""
    if (top.is_file() or _inner_link(top, tree)) and not top.name.endswith(_BUILT):
        yield top
    elif _is_plain_folder(top):
        for path in sorted(set(top.iterdir()) - {top / ".git"}):
            if not (path.is_symlink() and top.resolve().is_relative_to(os.path.realpath(path))):  # a circle
                yield from _files(path, tree)


def _size(file: Path, tree: Path) -> int:
    return 0 if _inner_link(file, tree) else file.stat().st_size


def _within_cap(files: Iterable[Path], tree: Path) -> tuple[list[Path], list[Path], bool]:
    """The small files until the cap is reached, the large ones, and whether that is all of them."""
    small: list[Path] = []
    large: list[Path] = []
    total = 0
    for file in files:
        size = _size(file, tree)
        total += size if size <= MAX_FILE_BYTES else 0
        if total > _MAX_FOLDER_BYTES or len(small) + len(large) >= _MAX_FOLDER_FILES:
            return small, large, False
        (large if size > MAX_FILE_BYTES else small).append(file)
    return small, large, True


def _chosen(tree: Path, entries: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    """Those to copy, and what is left out. A folder goes whole or not at all; loose files go by size."""
    folders = {entry for entry in entries if entry.is_dir() and not _inner_link(entry, tree)}
    loose = [file for entry in entries if entry not in folders for file in _files(entry, tree)]
    copied = _within_cap(sorted(loose, key=lambda file: _size(file, tree)), tree)[0]
    left_out = sorted(set(loose) - set(copied))
    for folder in sorted(folders):
        small, large, is_whole = _within_cap(_files(folder, tree), tree)
        copied += small if is_whole else []
        left_out += large if is_whole else [folder]
    return copied, left_out


def copy_all(checkout: Path, tree: Path, data: Sequence[str], script: Path | None) -> list[str]:
    """As `add_to`, for a folder of which no commit holds anything. Returns what is left out."""
    names = sorted({*os.listdir(tree)} - {".git"})
    entries = [name for name in names if not checkout.is_relative_to(tree / name)]
    added = add_to(checkout, tree, [name for name in data if not name.startswith("~/")], entries)
    # No build makes these anew, and both sides are to run them as they are.
    for folder in {Path(), *(Path(name).parent for name in added.copied)}:
        for file in (one for one in (tree / folder).iterdir() if one.name.endswith(_LIBRARIES)):
            if not os.path.lexists(checkout / folder / file.name):
                (checkout / folder / file.name).symlink_to(file)
    if script and not os.path.lexists(checkout / script):
        (checkout / script).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(tree / script, checkout / script)
    return added.left_out


def add_to(checkout: Path, tree: Path, data: Sequence[str], entries: Sequence[str] | None = None) -> Added:
    """Link `data` file by file, and copy the small ones. `entries` stand in for the ignored ones."""
    entries, copied = _entries(tree) if entries is None else entries, set()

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
    small, large = _chosen(tree, [tree / entry for entry in entries])
    for file in small:
        link = _inner_link(file, tree)
        if (link or os.access(file, os.R_OK)) and (target := free_place(file)):
            target.symlink_to(os.path.relpath(link, file.parent)) if link else shutil.copy2(file, target)
            copied.add(str(file.relative_to(tree)))
    for entry in entries:
        if _is_plain_folder(tree / entry) and (target := free_place(tree / entry)):
            target.mkdir()  # a script may expect its folder for output to be there
    names = (path.relative_to(tree) for path in large)
    return Added(copied, [str(name) for name in names if not any(map(name.is_relative_to, data))])
