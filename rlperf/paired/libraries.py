"""Lets two sides load their compiled libraries alike.

Two copies of a library lie at different places in memory, and can differ in speed and in resident size.
Every process of a side loads the same copy, so more pairs would not average that out.
"""

import contextlib
import filecmp
import os
import re
import shutil
import sys
from collections.abc import Callable, Mapping
from importlib import metadata
from pathlib import Path

_LIBRARY = re.compile(r"\.(so(\.\d+)*|dylib)$")


def _libraries(site_packages: Path) -> set[Path]:
    """Those of packages from an index. The project's own are left out, since it may rewrite them."""
    names = {
        Path(file)
        for package in metadata.distributions(path=[str(site_packages)])
        if not package.read_text("direct_url.json")
        for file in package.files or ()
        if _LIBRARY.search(file.name)
    }
    return {name for name in names if (path := site_packages / name).is_file() and not path.is_symlink()}


def _replace(target: Path, source: Path, make: Callable[[Path, Path], object]) -> None:
    (draft := target.with_name(".rlperf-draft")).unlink(missing_ok=True)
    make(source, draft)
    draft.replace(target)


def cache_in_small_pages(folder: Path) -> None:
    """Have Linux read each library in `folder` anew, without reading ahead.

    It caches a file in pieces whose size depends on how the file was written or read, and maps whole pieces
    into a process. So two equal copies of NumPy can differ by megabytes in a process's peak memory.
    """
    if sys.platform == "linux":
        found = (
            Path(top, name) for top, _, names in os.walk(folder) for name in names if _LIBRARY.search(name)
        )
        for path in (path for path in found if path.is_file() and not path.is_symlink()):
            with path.open("rb", buffering=0) as library:
                os.fdatasync(library)  # pages that are not yet on disk cannot be dropped
                for advice in os.POSIX_FADV_DONTNEED, os.POSIX_FADV_RANDOM:
                    os.posix_fadvise(library.fileno(), 0, 0, advice)
                while library.read(2**20):
                    pass


def share(base: Path, head: Path) -> dict[Path, os.stat_result]:
    """If the libraries in these two site-packages are all equal, make head's hard links to base's.

    It is all or none, since a loader may look for a library's own dependencies beside either of its names.
    Returns the shared files, for `require_unchanged`.
    """
    names, others = _libraries(base), _libraries(head)
    if names == others:
        apart = [name for name in names if not (base / name).samefile(head / name)]
        filecmp.clear_cache()  # it would take a rebuilt file of the same size and date for the old one
        if all(filecmp.cmp(base / name, head / name, shallow=False) for name in apart):
            with contextlib.suppress(OSError):  # not every file system has hard links
                for name in apart:
                    _replace(head / name, base / name, os.link)
    return {
        base / name: (base / name).stat() for name in names & others if (base / name).samefile(head / name)
    }


def require_unchanged(shared: Mapping[Path, os.stat_result]) -> None:
    """A write into a shared library changes both sides alike, which would hide the difference."""
    for path, before in shared.items():
        with contextlib.suppress(FileNotFoundError):
            if os.path.samestat(now := path.stat(), before) and now.st_mtime_ns != before.st_mtime_ns:
                raise RuntimeError(
                    f"{path.name} was written to while it was measured. Both sides load that one file, "
                    "so they cannot be compared. Change it during the install instead"
                )


def unshare(site_packages: Path) -> None:
    """Give it its own copies again, so that an install cannot write into another side's library."""
    for name in _libraries(site_packages):
        if (library := site_packages / name).stat().st_nlink > 1:
            _replace(library, library, shutil.copy2)
