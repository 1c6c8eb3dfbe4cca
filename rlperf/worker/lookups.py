"""Lists each path that a process opens, asks about or lists, whether it is there or not.

startup.py runs it in each Python process of a case whose inputs are wanted. Nothing is timed then.
"""

from __future__ import annotations

import _frozen_importlib_external
import _io
import os
import posix
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_LOG = os.environ["RLPERF_SIDE_LOG"]
_Finder: Any = _frozen_importlib_external.FileFinder
# These list the folders on the path, but heed only the module that is sought, or the packages' metadata.
_IMPORTING = {"_frozen_importlib_external", "importlib._bootstrap_external", "_rlperf.worker.runner"}
_IMPORTING |= {"importlib.metadata", "importlib_metadata"}
_seen = {_LOG}


def _note(file: Any, ending: str = "") -> None:
    try:
        if (path := os.path.abspath(os.fsdecode(file)) + ending) not in _seen:
            _seen.add(path)
            with _io.FileIO(_LOG, "a") as log:
                log.write(b"?%b\0" % os.fsencode(path))
    except (TypeError, ValueError, OSError):  # it is a file descriptor, or the side is gone
        pass


def _audit(event: str, arguments: Any) -> None:
    if event == "open":
        _note(arguments[0])
    elif (
        event in ("os.listdir", "os.scandir") and sys._getframe(1).f_globals.get("__name__") not in _IMPORTING
    ):
        _note("." if arguments[0] is None else arguments[0], "/")


def _find_spec(finder: Any, name: str, *more: Any, original: Any = _Finder.find_spec) -> Any:
    _note(os.path.join(finder.path, name.rpartition(".")[2]), ".*")
    return original(finder, name, *more)


class _Asking:
    """An object, since a function would turn into a method where a class keeps it as an attribute."""

    def __init__(self, original: Any) -> None:
        self.__wrapped__, self.__name__ = original, original.__name__
        for able in os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks:
            able.update([self] * (original in able))

    def __call__(self, path: Any, *arguments: Any, **options: Any) -> Any:
        _note(path)
        return self.__wrapped__(path, *arguments, **options)

    def __reduce__(self) -> str:
        return str(self.__name__)


for _name in "stat", "lstat", "access":
    vars(os)[_name] = vars(posix)[_name] = _Asking(getattr(os, _name))
_Finder.find_spec = _find_spec
sys.addaudithook(_audit)
