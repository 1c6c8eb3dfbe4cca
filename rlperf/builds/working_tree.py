"""The working tree, uncommitted edits included, as something that asv can check out."""

import hashlib
import os
import shutil
from pathlib import Path
from typing import Any

from rlperf._git import listed
from rlperf._text import bytes_text

MAX_EDIT_BYTES = 2**30


def with_nested(folder: Path, names: list[str]) -> list[str]:
    """With every file of each submodule or other repository among `names`."""
    found = list(names)
    for name in names:
        if (folder / name / ".git").exists() and not (folder / name).is_symlink():
            inside = listed(folder / name, "ls-files", "--cached", "--others", "--exclude-standard")
            found += [f"{name}/{file}" for file in with_nested(folder / name, inside)]
    return found


def _edits(root: Path, ignored: list[Path]) -> list[str]:
    """The files that may differ from HEAD."""
    names = listed(root, "diff-index", "--name-only", "--ignore-submodules=none", "HEAD")
    for entry in listed(root, "ls-files", "-v"):
        # Files that git was told not to look at. One that a sparse checkout leaves out is no deletion.
        if entry[0].islower() or (entry[0] == "S" and os.path.lexists(root / entry[2:])):
            names.append(entry[2:])
    untracked = listed(root, "ls-files", "--others", "--exclude-standard")
    ignored = ignored + [(root / name).parent for name in untracked if name.endswith("/pyvenv.cfg")]
    names += [name for name in untracked if not any((root / name).is_relative_to(p) for p in ignored)]
    return sorted({name for name in with_nested(root, names) if "__pycache__/" not in name})


class WorkingTree:
    """Stands in for asv's repository. Nothing is written to the user's checkout or its .git."""

    def __init__(self, repo: Any, root: Path, ignored: list[Path]) -> None:
        self._repo, self._root = repo, root
        self._head = repo.get_hash_from_name("HEAD")
        self.edits = _edits(root, ignored)
        files = [root / name for name in self.edits if (root / name).is_file()]
        if (size := sum(file.stat().st_size for file in files)) > MAX_EDIT_BYTES:
            raise ValueError(
                f"{bytes_text(size)} of files are neither committed nor ignored; the limit is 1 GiB"
            )
        digest = hashlib.sha1(repr([self._head, self.edits]).encode())
        for file in files:
            digest.update(hashlib.sha1(file.read_bytes()).digest())
        self.commit = digest.hexdigest() if self.edits else self._head

    def checkout(self, path: str, _: str) -> None:
        self._repo.checkout(path, self._head)
        for name in self.edits:
            if (self._root / name / ".git").exists():  # a submodule, whose files are all among the edits
                shutil.rmtree(Path(path, name), ignore_errors=True)
            elif Path(path, name).is_symlink() or Path(path, name).is_file():
                Path(path, name).unlink(missing_ok=True)
        for name in self.edits:
            source, target = self._root / name, Path(path, name)
            if source.is_file() or source.is_symlink():
                shutil.rmtree(target, ignore_errors=True)
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(source, target, follow_symlinks=False)

    def get_decorated_hash(self, *_: Any) -> str:
        return "the working tree"
