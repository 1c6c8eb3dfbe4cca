"""Lets two sides load one copy of their compiled libraries.

Two copies of a library lie at different places in memory, and can differ in speed and in resident size.
Every process of a side loads the same copy, so more pairs would not average that out.
"""

import contextlib
import filecmp
import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path

_LIBRARY = re.compile(r"^([^,\n]*\.(?:so(?:\.\d+)*|dylib)),", re.MULTILINE)


def _libraries(site_packages: Path) -> set[str]:
    """Those of packages from an index. The project's own are left out, since it may rewrite them."""
    records = (
        one
        for one in site_packages.glob("*.dist-info/RECORD")
        if not one.with_name("direct_url.json").exists()
    )
    names = {name for record in records for name in _LIBRARY.findall(record.read_text(errors="replace"))}
    return {name for name in names if (path := site_packages / name).is_file() and not path.is_symlink()}


def _replace(target: Path, source: Path, make: Callable[[Path, Path], object]) -> None:
    (draft := target.with_name(".rlperf-draft")).unlink(missing_ok=True)
    make(source, draft)
    draft.replace(target)


def share(base: Path, head: Path) -> None:
    """If the libraries in these two site-packages are all equal, make head's hard links to base's.

    It is all or none, since a loader may look for a library's own dependencies beside either of its names.
    """
    if (names := _libraries(base)) == _libraries(head):
        apart = [name for name in names if not (base / name).samefile(head / name)]
        filecmp.clear_cache()  # it would take a rebuilt file of the same size and date for the old one
        if all(filecmp.cmp(base / name, head / name, shallow=False) for name in apart):
            with contextlib.suppress(OSError):  # not every file system has hard links
                for name in apart:
                    _replace(head / name, base / name, os.link)


def unshare(site_packages: Path) -> None:
    """Give it its own copies again, so that an install cannot write into another side's library."""
    for name in _libraries(site_packages):
        if (library := site_packages / name).stat().st_nlink > 1:
            _replace(library, library, shutil.copy2)
