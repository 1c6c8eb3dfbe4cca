"""Runs in each Python process of a script's first run. It lists what is written, and guards the working tree.

An audit hook slows a few built-in functions, which is why the first run is never timed.
"""

from __future__ import annotations

import _io
import errno
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_LOG, _TREE = os.environ["RLPERF_SIDE_GUARD"].split("\n")
_ENVIRONMENT = os.path.realpath(sys.prefix) + os.sep  # it holds the side's checkout, and may lie in the tree
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
# By event, the positions of the paths that it changes. These events act on a link, and not on its target.
_ON_NAMES = {"os.remove": [0], "os.rmdir": [0], "os.mkdir": [0], "os.rename": [0, 1], "os.link": [1]}
_ON_NAMES |= {"os.symlink": [1], "shutil.rmtree": [0]}
_ON_CONTENTS = {"open", "os.truncate", "sqlite3.connect"}


def _changed(event: str, arguments: Any) -> list[str]:
    if event in _ON_CONTENTS:
        is_written = (event != "open" or arguments[2] & _WRITING) and not isinstance(arguments[0], int)
        return [os.path.realpath(os.fsdecode(arguments[0]))] if is_written else []
    if event == "os.mkdir" and os.path.lexists(arguments[0]):
        return []
    names = (os.path.split(os.path.abspath(os.fsdecode(arguments[index]))) for index in _ON_NAMES[event])
    return [os.path.join(os.path.realpath(folder), name) for folder, name in names]


def _audit(event: str, arguments: Any) -> None:
    if event not in _ON_NAMES and event not in _ON_CONTENTS:
        return
    for path in _changed(event, arguments):
        if path == _LOG or path.startswith(_ENVIRONMENT + "project" + os.sep) or "-packages/" in path:
            continue
        is_refused = (path + os.sep).startswith(_TREE + os.sep) and not path.startswith(_ENVIRONMENT)
        if "__pycache__" not in path:
            with _io.FileIO(_LOG, "a") as log:
                log.write((b"!" if is_refused else b"") + os.fsencode(path) + b"\0")
        if is_refused:
            raise PermissionError(errno.EACCES, "rlperf lets no script write to the working tree", path)


sys.addaudithook(_audit)
