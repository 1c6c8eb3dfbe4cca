"""Runs as each Python process of a side starts, child processes included.

It is copied into the side's environment, with a .pth file that imports it. It makes the side's checkout
importable, and lists the files that the process reads, for the parent to check that they are the side's own.

It wraps `open`, which `import` calls too. An audit hook would be simpler, but would slow every call of `id`.
It imports no Python source that is not loaded already, so that it does not change the time of an import.
"""

from __future__ import annotations

import _imp
import _io
import builtins
import io
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_LOG = os.environ.get("RLPERF_SIDE_LOG", "")
_TEMP = os.path.dirname(_LOG) + os.sep
_LIBRARIES = tuple(os.path.dirname(path) + os.sep for path in (os.__file__, __file__))
_QOS_CLASS_USER_INITIATED = 0x19
_listed: set[str] = set()


def _list(file: Any, is_read: bool = True) -> None:
    """What the process has written itself is not listed when it reads that again."""
    try:
        path = os.path.abspath(os.fsdecode(file))
        # A library's source is read only for want of bytecode, which the parent then makes for a script.
        is_own = path.startswith(_TEMP) or (path.startswith(_LIBRARIES) and not path.endswith(".py"))
        if not is_own and path not in _listed:
            _listed.add(path)
            if is_read:
                with _io.FileIO(_LOG, "a") as log:
                    log.write(os.fsencode(path) + b"\0")
    except (TypeError, OSError):  # it is a file descriptor, or the side is gone
        pass


class _Open:
    """An object, since a function would turn into a method where a class keeps `open` as an attribute."""

    def __init__(self, original: Any) -> None:
        self.__wrapped__, self.__name__, self.__qualname__ = original, "open", "open"

    def __call__(self, file: Any, mode: str = "r", *arguments: Any, **options: Any) -> Any:
        opened = self.__wrapped__(file, mode, *arguments, **options)
        if "a" not in mode:
            _list(file, is_read="r" in mode)
        return opened

    def __reduce__(self) -> str:
        return "open"


def _create_extension(spec: Any, *arguments: Any, original: Any = _imp.create_dynamic) -> Any:
    _list(spec.origin)
    return original(spec, *arguments)


def _ask_for_performance_cores() -> None:
    """A runner that launchd starts can have a low quality of service, which means efficiency cores."""
    ctypes: Any = __import__("_ctypes")  # `ctypes` itself would import modules that the project may time
    set_class = ctypes.dlsym(ctypes.dlopen(None), "pthread_set_qos_class_self_np")
    ctypes.call_function(set_class, (_QOS_CLASS_USER_INITIATED, 0))


if _LOG:
    if sys.platform == "darwin":
        _ask_for_performance_cores()
    # Last, so that an installed project comes before its source.
    sys.path += filter(None, os.environ.get("RLPERF_SIDE_PATH", "").split(os.pathsep))
    open = builtins.open = io.open = _io.open = _Open(builtins.open)
    _imp.create_dynamic = _create_extension
    if os.path.isfile(sys.argv[0]):  # Python opens a script by itself
        _list(sys.argv[0])
    # The second is for a script, and not for its children.
    for _hook in filter(
        None, [os.environ.get("RLPERF_SIDE_HOOK"), os.environ.pop("RLPERF_SIDE_MAIN_HOOK", "")]
    ):
        with _io.FileIO(_hook) as _file:
            exec(compile(_file.read(), _hook, "exec"), {"__name__": "_rlperf_hook"})
