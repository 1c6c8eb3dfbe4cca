"""A command's private temp folder. It goes when the command ends, or at the next command after a kill."""

import contextlib
import fcntl
import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from rlperf._files import cache_dir


def _list_for(scratch: Path) -> Path:
    """It names all that is to go. Its command holds a lock on it, which ends with the process."""
    return cache_dir("running") / scratch.name


def remove_with(scratch: Path, paths: Iterable[Path]) -> None:
    """Have these go when `scratch` does. Call it before they are made, and with no link in their folders."""
    with _list_for(scratch).open("ab") as listing:
        listing.writelines(os.fsencode(path) + b"\0" for path in paths)


def _clear(listing: Path) -> None:
    for path in map(Path, os.fsdecode(listing.read_bytes()).split("\0")[:-1]):
        with contextlib.suppress(OSError):
            if path.parent.resolve() == path.parent:  # a script may have put a link in its folder's place
                shutil.rmtree(path, ignore_errors=True) if path.is_dir() else path.unlink()
    listing.unlink()


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    for listing in cache_dir("running").iterdir():
        with contextlib.suppress(OSError), listing.open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if listing.stat().st_size:  # or its command is only now beginning
                _clear(listing)
    # macOS's usual place is so long that no socket's path would fit.
    with tempfile.TemporaryDirectory(
        prefix="rlperf-", dir="/tmp" if sys.platform == "darwin" else None
    ) as name:
        scratch = Path(name).resolve()
        with _list_for(scratch).open("ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            try:
                remove_with(scratch, [scratch])
                yield scratch
            finally:
                _clear(_list_for(scratch))
