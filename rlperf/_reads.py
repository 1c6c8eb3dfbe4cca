"""Which files were read, by any program or native library. A file's access time tells.

Systems move that time on a read only if it is older than the file's last change, so it is first set back.
"""

import contextlib
import os
import re
import stat
from collections.abc import Iterable
from pathlib import Path

_LONG_AGO = 10**9  # nanoseconds since 1970
_BYTECODE = re.compile(r"/__pycache__/([^/.]+)\.[^/]*pyc$")


def source_of(path: str) -> str:
    """Reading bytecode counts as reading its source."""
    return _BYTECODE.sub(r"/\1.py", path)


def _set_back(path: Path | str) -> None:
    if (found := os.lstat(path)).st_atime_ns != _LONG_AGO and not stat.S_ISLNK(found.st_mode):
        os.utime(path, ns=(_LONG_AGO, found.st_mtime_ns))


def _is_recorded(folder: Path) -> bool:
    """Not every file system keeps access times."""
    (probe := folder / ".rlperf-probe").write_bytes(b".")
    try:
        _set_back(probe)
        probe.read_bytes()
        return probe.stat().st_atime_ns != _LONG_AGO
    finally:
        probe.unlink()


def forget(folder: Path, names: Iterable[str]) -> None:
    """From now on, these files count as unread. They must be rlperf's own copies."""
    for name in names:
        with contextlib.suppress(OSError):
            _set_back(os.path.join(folder, name))


def since_forgotten(folder: Path, names: Iterable[str]) -> list[str] | None:
    """Those that were read, written or removed, and any links; None if the file system cannot tell."""

    def is_untouched(name: str) -> bool:
        try:
            return os.lstat(os.path.join(folder, name)).st_atime_ns == _LONG_AGO
        except OSError:
            return False

    return [name for name in names if not is_untouched(name)] if _is_recorded(folder) else None
