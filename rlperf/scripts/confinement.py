"""Having the operating system keep a process's writes in, with those of its native code and its children."""

import ctypes
import functools
import os
import struct
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from rlperf._machine import command_output
from rlperf._processes import start_process

VARIABLE = "RLPERF_CONFINE"

_SANDBOX_EXEC = "/usr/bin/sandbox-exec"
# From linux/landlock.h. The calls have the same numbers on x86-64 and on ARM.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_WRITE_FILE, _REMOVE_OR_MAKE, _MOVE, _TRUNCATE = 1 << 1, 0x1FF0, 1 << 13, 1 << 14
_NO_NEW_PRIVILEGES, _O_PATH = 38, 0o10000000


class CannotConfine(ValueError):
    def __init__(self, cause: str) -> None:
        super().__init__(
            f"this system cannot keep a script from changing your files: {cause}. "
            f"To run scripts unconfined, set {VARIABLE}=off"
        )


def is_on() -> bool:
    value = os.environ.get(VARIABLE, "").strip().lower() or "on"
    if value not in ("on", "off"):
        raise ValueError(f"{VARIABLE} must be on or off, not {value!r}")
    return value == "on"


def _call(name: str, *arguments: int | bytes | None) -> int:
    function = getattr(ctypes.CDLL(None, use_errno=True), name)
    result = function(*(ctypes.c_long(one) if isinstance(one, int) else one for one in arguments))
    if result < 0:
        raise CannotConfine(f"Linux refuses to use Landlock ({os.strerror(ctypes.get_errno())})")
    return result


def _confine_this_thread(writable: Sequence[Path]) -> None:
    """Landlock holds for one thread, and for the processes that it starts."""
    version = _call("syscall", _CREATE_RULESET, None, 0, 1)
    rights = _WRITE_FILE | _REMOVE_OR_MAKE | _MOVE * (version >= 2) | _TRUNCATE * (version >= 3)
    rules = _call("syscall", _CREATE_RULESET, struct.pack("Q", rights), 8, 0)
    try:
        # /dev holds the shared memory too. CUDA names its threads through /proc, and fails if it cannot.
        for path in filter(Path.exists, [Path("/dev"), Path("/proc"), *writable]):
            allowed = rights if path.is_dir() else rights & (_WRITE_FILE | _TRUNCATE)
            place = os.open(path, _O_PATH)
            _call("syscall", _ADD_RULE, rules, 1, struct.pack("=Qi", allowed, place), 0)
            os.close(place)
        _call("prctl", _NO_NEW_PRIVILEGES, 1, 0, 0, 0)
        _call("syscall", _RESTRICT_SELF, rules, 0)
    finally:
        os.close(rules)


@functools.cache
def _metal_folders() -> list[Path]:
    """Metal's compiler writes in these, whatever HOME and TMPDIR say."""
    found = (command_output("/usr/bin/getconf", f"DARWIN_USER_{kind}_DIR") for kind in ("CACHE", "TEMP"))
    return [Path(folder) for folder in found if folder]


def _under_sandbox_exec(writable: Sequence[Path], kept: Sequence[Path], variables: Any) -> list[str]:
    """The start of a command. A later rule wins. Paths are parameters, so they need no quoting."""
    rules, parameters = ["(version 1)", "(allow default)", "(deny file-write*)"], list[str]()
    for verb, paths in ("allow", [Path("/dev"), *_metal_folders()]), ("deny", kept), ("allow", writable):
        for path in paths:
            name = f"PATH{len(rules)}"
            rules.append(f'({verb} file-write* (subpath (param "{name}")))')
            parameters += ["-D", f"{name}={path.resolve()}"]
    # macOS takes these from any of its own programs.
    lost = [f"{name}={value}" for name, value in variables.items() if name.startswith("DYLD_")]
    return [_SANDBOX_EXEC, "-p", "\n".join(rules), *parameters, *(["/usr/bin/env", *lost] if lost else [])]


def start(
    command: list[str], writable: Sequence[Path], kept: Sequence[Path] = (), **options: Any
) -> subprocess.Popen[bytes]:
    """It can write in `writable`, and in the system's own places but for any part of `kept` there."""
    if not is_on():
        return start_process(command, **options)
    if sys.platform == "darwin":
        prefix = _under_sandbox_exec(writable, kept, options.get("env") or os.environ)
        return start_process([*prefix, *command], **options)

    def confined() -> subprocess.Popen[bytes]:
        _confine_this_thread(writable)
        return start_process(command, **options)

    with ThreadPoolExecutor(1) as thread:
        started = thread.submit(confined)
        try:
            return started.result()
        except KeyboardInterrupt:
            started.result().kill()
            raise


def require() -> None:
    """Raises CannotConfine unless a process can be confined here, or the user has turned that off."""
    try:
        trial = start(["/bin/sh", "-c", ":"], [], stderr=subprocess.PIPE)
    except OSError as error:
        raise CannotConfine(str(error)) from None
    complaint = os.fsdecode(trial.communicate()[1]).strip()
    if trial.returncode:  # as inside another sandbox
        raise CannotConfine(complaint or "a confined program does not start")
