"""One process at a time in a folder, and clearing out the folders that none uses."""

import contextlib
import fcntl
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

_UNUSED_SECONDS = 30 * 86_400


@contextlib.contextmanager
def alone_in(folder: Path, other: str) -> Iterator[None]:
    """The lock is on the folder itself, so it leaves no file, and it ends with the process."""
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            print(f"Waiting for {other} to finish.", file=sys.stderr, flush=True)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        os.utime(descriptor)
        yield
    finally:
        os.close(descriptor)


def remove_unused(
    parent: Path, most: int | None = None, is_orphan: Callable[[Path], bool] = lambda _: False
) -> None:
    """Remove its folders that have not been used for a month, and all but the `most` that were used last."""
    with contextlib.suppress(FileNotFoundError):  # another process is doing the same
        folders = sorted(((folder.stat().st_mtime, folder) for folder in parent.glob("*/")), reverse=True)
        for rank, (used, folder) in enumerate(folders):
            if time.time() - used > _UNUSED_SECONDS or (most and rank >= most) or is_orphan(folder):
                descriptor = os.open(folder, os.O_RDONLY)
                with contextlib.suppress(BlockingIOError):  # it is in use right now
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(folder, ignore_errors=True)
                os.close(descriptor)
