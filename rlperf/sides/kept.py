"""The record of a build, by which the next command knows what it can keep."""

import contextlib
import json
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from rlperf._files import write_atomically
from rlperf.sides.installed import Installed


class Built(NamedTuple):
    """An environment, with a commit's checkout in it."""

    commit: str
    python: str
    checkout: str
    installed: Installed
    variables: Mapping[str, str]  # its own, for the processes that run in it
    packages: Mapping[str, str] = {}  # their versions, without the project's own
    warnings: Sequence[str] = ()
    read: Sequence[str] | None = None  # the commit's files that its build read; None if that is not known
    may_use_any: bool = False  # of those files, whatever it read
    borrowed: Mapping[
        str, int
    ] = {}  # the folders of packages that it uses, with the time that each last changed
    is_lent: bool = False  # any compiled files in it are the working tree's
    recipe: str = ""  # a hash of all that it was built from, but for the project's other files
    resolved_by: str = ""  # the command in which its packages were chosen
    files: Mapping[str, Sequence[int]] = {}  # those of the checkout, with each one's size, date and mode
    entries: Mapping[str, str] = {}  # the commit's files, as git lists them

    def serves(self, entries: Mapping[str, str]) -> bool:
        """Whether building a commit of these files would give the same."""
        changed = {name for name, _ in self.entries.items() ^ entries.items()}
        if self.read is None or self.may_use_any:
            return not changed
        # A build that read nothing did not list the files either.
        return changed.isdisjoint(self.read) and not (self.read and entries.keys() != self.entries.keys())

    def is_current(self) -> bool:
        with contextlib.suppress(OSError):
            is_there = os.path.exists(self.python)
            return is_there and all(os.stat(path).st_mtime_ns == at for path, at in self.borrowed.items())
        return False


def _files(folder: str, prefix: str = "") -> Iterator[tuple[str, list[int]]]:
    for entry in os.scandir(folder):
        if entry.name in (".git", "__pycache__"):
            continue
        if entry.is_dir(follow_symlinks=False):
            yield prefix + entry.name, []
            yield from _files(entry.path, f"{prefix}{entry.name}/")
        else:
            found = entry.stat(follow_symlinks=False)
            yield prefix + entry.name, [found.st_size, found.st_mtime_ns, found.st_mode]


def load(path: Path) -> Built | None:
    with contextlib.suppress(OSError, ValueError, TypeError):  # then it is built anew
        built = Built(*json.loads(path.read_bytes()))
        return built._replace(installed=Installed(*built.installed))
    return None


def save(path: Path, built: Built) -> Built:
    built = built._replace(files=dict(_files(built.checkout)))
    write_atomically(path, json.dumps(built))
    return built


def restore(built: Built) -> bool:
    """Remove what runs have added to its checkout. Returns whether it is then as it was built."""
    if not os.path.isdir(built.checkout):
        return False
    present = dict(_files(built.checkout))
    for name in sorted(present.keys() - built.files.keys(), reverse=True):
        (os.unlink if present[name] else shutil.rmtree)(os.path.join(built.checkout, name))
    return all(present.get(name) == about for name, about in built.files.items())
