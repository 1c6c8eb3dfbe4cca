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
from rlperf.sides.sources import Source


class Built(NamedTuple):
    """An environment, with a commit's checkout in it."""

    commit: str
    python: str
    checkout: str
    installed: Installed
    variables: Mapping[str, str]  # its own, for the processes that run in it
    packages: Mapping[str, str] = {}  # their versions, without the project's own
    warnings: Sequence[str] = ()
    needs_build: bool = (
        True  # what is installed was made from the commit's files, and does not just point to them
    )
    borrowed: Mapping[
        str, int
    ] = {}  # the folders of packages that it uses, with the time that each last changed
    recipe: str = ""  # a hash of all that it was built from, but for the project's other files
    resolved_by: str = ""  # the command in which its packages were chosen
    files: Mapping[str, Sequence[int]] = {}  # those of the checkout, with each one's size, date and mode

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


def made_from_files(installed: Installed, checkout: Path, source: Source) -> bool:
    """Whether installing the checkout copied or made anything, or ran a setup.py, which may read any file."""
    own = [name for name, url in installed.sources.items() if url.startswith(checkout.as_uri())]
    names = [name for name, about in _files(str(checkout)) if about]
    made = [name for name in source.unknown_files(names) if ".egg-info/" not in name]
    records = (Path(installed.site_packages).glob(f"{name.replace('-', '_')}-*/RECORD") for name in own)
    copied = [
        line
        for found in records
        for record in found
        for line in record.read_text().splitlines()
        if not any(part in line for part in (".dist-info/", "editable", ".pth,", "../"))
    ]
    has_setup = any(Path(name).name == "setup.py" for name in names)
    return bool(made or copied or set(own) - set(installed.editable) or (own and has_setup))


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
