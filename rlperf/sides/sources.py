"""The files of a commit, or of the working tree with its uncommitted edits."""

import functools
import hashlib
import os
import shutil
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from rlperf import _reads
from rlperf._git import git, listed, succeeds
from rlperf._text import bytes_text
from rlperf.dependencies import declared

MAX_EDIT_BYTES = 2**30
_LINK = "120000"  # git's mode for one
_DECLARATIONS = ("setup.py", ".cfg", ".toml", ".lock", ".txt", ".in", ".python-version", ".gitmodules")


def with_nested(folder: Path, names: list[str]) -> list[str]:
    """With every file of each submodule or other repository among `names`."""
    found = list(names)
    for name in names:
        if (folder / name / ".git").exists() and not (folder / name).is_symlink():
            inside = listed(folder / name, "ls-files", "--cached", "--others", "--exclude-standard")
            found += [f"{name}/{file}" for file in with_nested(folder / name, inside)]
    return found


def _edits(root: Path, ignored: Sequence[Path]) -> list[str]:
    """The files that may differ from HEAD."""
    names = listed(root, "diff-index", "--name-only", "--ignore-submodules=none", "HEAD")
    for entry in listed(root, "ls-files", "-v"):
        # Files that git was told not to look at. One that a sparse checkout leaves out is no deletion.
        if entry[0].islower() or (entry[0] == "S" and os.path.lexists(root / entry[2:])):
            names.append(entry[2:])
    untracked = listed(root, "ls-files", "--others", "--exclude-standard")
    ignored = [*ignored, *((root / name).parent for name in untracked if name.endswith("/pyvenv.cfg"))]
    names += [name for name in untracked if not any((root / name).is_relative_to(p) for p in ignored)]
    return sorted({name for name in with_nested(root, names) if "__pycache__/" not in name})


def _entry(path: Path) -> str | None:
    """Its mode and hash, as git would list them; None if it is no file."""
    if not (path.is_symlink() or path.is_file()):
        return None
    data = os.fsencode(path.readlink()) if path.is_symlink() else path.read_bytes()
    mode = _LINK if path.is_symlink() else "100755" if path.stat().st_mode & 0o100 else "100644"
    return f"{mode} blob " + hashlib.sha1(b"blob %d\0%b" % (len(data), data)).hexdigest()


def digest(*parts: object) -> str:
    return hashlib.sha1(ascii(parts).encode()).hexdigest()


class Source:
    """It also stands in for asv's repository. Nothing is written to the user's checkout or its .git."""

    def __init__(self, root: Path, commit: str | None, ignored: Sequence[Path] = ()) -> None:
        """A commit of None is the working tree, less the folders in `ignored`."""
        if not (commit or (root / ".git").exists()):
            raise ValueError("the config's repo has no working tree here, so name both commits")
        self._root, self._parent = root, commit or git(root, "rev-parse", "HEAD")
        self.edits = [] if commit else _edits(root, ignored)
        size = sum((root / name).stat().st_size for name in self.edits if (root / name).is_file())
        if size > MAX_EDIT_BYTES:
            raise ValueError(
                f"{bytes_text(size)} of files are neither committed nor ignored; the limit is 1 GiB"
            )
        lines = (line.partition("\t") for line in listed(root, "ls-tree", "-r", self._parent))
        self._committed = {name: entry for entry, _, name in lines}
        self._take_edits(root)
        self.read = functools.cache(self._read)

    def _take_edits(self, top: Path) -> None:
        entries = {**self._committed, **{name: _entry(top / name) for name in self.edits}}
        self.entries = {name: entry for name, entry in entries.items() if entry}
        self.commit = self._parent if self.entries == self._committed else digest(self._parent, self.entries)

    def _read(self, name: Path) -> str | None:
        """A file's text, or None if there is none."""
        if str(name) not in self.entries:
            return None
        if str(name) in self.edits:
            return declared.in_folder(self._root)(name)
        return (
            git(self._root, "cat-file", "blob", f"{self._parent}:{name}").lstrip("\ufeff").replace("\r", "")
        )

    @property
    def declarations(self) -> str:
        """A hash of all that may say what is installed: such files, submodules, and the packages' names."""
        files = sorted(self.entries.items())
        contents = [
            (name, entry) for name, entry in files if name.endswith(_DECLARATIONS) or " commit " in entry
        ]
        return digest(contents, [name for name, _ in files if name.endswith("/__init__.py")])

    def checkout(self, path: Path | str, _commit: str = "", keeps: Collection[str] = ()) -> None:
        """Of the files that are there and are not its own, it `keeps` those. Its own then count as unread."""
        path, local = Path(path), ["-c", "protocol.file.allow=always"]
        has_submodules = ".gitmodules" in self.entries or (path / ".gitmodules").exists()
        switch = ["checkout", "--force", "--detach", self._parent]
        if has_submodules or not ((path / ".git").is_dir() and succeeds(path, *switch)):
            shutil.rmtree(path, ignore_errors=True)
            git(".", "clone", "--quiet", "--shared", "--no-checkout", "--", str(self._root), str(path))
            git(path, *switch)
        if not keeps:
            git(path, "clean", "-ffdx")
        for name in set(listed(path, "ls-files", "--others")).difference(keeps) if keeps else ():
            (shutil.rmtree if (path / name / ".git").exists() else os.unlink)(path / name)
        if has_submodules:
            git(path, *local, "submodule", "update", "--init", "--recursive")
        for name in self.edits:
            if (self._root / name / ".git").exists():  # a submodule, whose files are all among the edits
                shutil.rmtree(path / name, ignore_errors=True)
            elif (path / name).is_symlink() or (path / name).is_file():
                (path / name).unlink(missing_ok=True)
        for name in self.edits:
            if (self._root / name).is_symlink() or (self._root / name).is_file():
                shutil.rmtree(path / name, ignore_errors=True)
                (path / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(self._root / name, path / name, follow_symlinks=False)
        self._take_edits(path)  # the user may have gone on editing
        for name in (name for name, entry in self.entries.items() if entry.startswith(_LINK)):
            if (
                not (target := (self._root / name).parent / (path / name).readlink())
                .resolve()
                .is_relative_to(self._root)
            ):
                (path / name).unlink()
                (path / name).symlink_to(target.resolve())  # a relative path would lead elsewhere from here
        _reads.forget(path, self.entries)

    def differing(self, other: "Source") -> list[str]:
        """The files that are not the same in both."""
        return sorted({name for name, _ in self.entries.items() ^ other.entries.items()})

    def read_in(self, path: Path) -> list[str] | None:
        """Of its files, those that were read since the checkout. None if that is not known."""
        has_submodules = any(" commit " in entry for entry in self.entries.values())
        return None if has_submodules else _reads.since_forgotten(path, self.entries)

    def was_changed_in(self, path: Path) -> bool:
        """Whether a build has rewritten or removed any of its files there."""
        links = {name for name, entry in self.entries.items() if entry.startswith(_LINK)}
        names = {*listed(path, "diff", "--name-only", "HEAD"), *self.edits} - links
        return any(_entry(path / name) != self.entries.get(name) for name in names)

    def get_decorated_hash(self, *_: Any) -> str:
        return self.commit[:8] if self.commit == self._parent else "the working tree"
