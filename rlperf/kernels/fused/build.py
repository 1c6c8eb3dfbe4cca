"""Compiling C++ into the user's cache."""

import contextlib
import ctypes
import hashlib
import os
import platform
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from rlperf import _machine
from rlperf._files import cache_dir, write_atomically
from rlperf.kernels.fused.kernel import NoRoom, Unavailable

# Not -ffast-math: NaNs must stay NaNs, and it can switch denormals off for the whole process.
FLAGS = ["-std=c++17", "-O3", "-fno-math-errno", "-fno-trapping-math", "-fPIC", "-fvisibility-inlines-hidden"]
FLAGS += [
    "-ffp-contract=fast"
]  # as GCC does anyway; clang would fuse nothing across a traced env's statements
FLAGS += ["-pthread", "-Werror=missing-field-initializers", "-Werror=return-type"]


def _native_flags() -> list[str]:
    if platform.machine() == "x86_64":
        return ["-march=native", "-mprefer-vector-width=512"]
    # Apple's compiler already targets the M1, and refuses "native" on chips newer than itself.
    return [] if sys.platform == "darwin" else ["-mcpu=native"]


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:20]


def _compile(command: list[str], text: str, folder: Path) -> Path:
    (folder / "kernel.cpp").write_text(text, encoding="utf-8")
    for tuning in (_native_flags(), []):
        arguments = [*command, *FLAGS, *tuning, "-shared", "kernel.cpp", "-o", "kernel.so"]
        done = subprocess.run(arguments, cwd=folder, capture_output=True, text=True, errors="replace")
        if done.returncode == 0:
            return folder / "kernel.so"
    if any(
        words in done.stderr for words in ("No space left", "quota exceeded", "File size limit", "too large")
    ):
        raise OSError("the disk is full")
    lines = done.stderr.strip().splitlines() or ["no message"]
    cause = next((line for line in lines if "error" in line), lines[-1])
    raise Unavailable(f"{os.path.basename(command[0])} failed: {cause}")


def load(
    name: str, text: str, flags: Sequence[str] = (), kind: type[ctypes.CDLL] = ctypes.CDLL
) -> ctypes.CDLL:
    """The library built from `text`, by this compiler, for this CPU."""
    found = _machine.compiler()
    if found is None:
        raise Unavailable("no C++ compiler was found; install g++, or on a Mac run `xcode-select --install`")
    cpu = platform.machine(), _machine.hardware().cpu, _machine.instruction_sets()
    stem = f"{name}-{_digest(repr((text, found, FLAGS, flags, _native_flags(), cpu)).encode())}"
    folder = cache_dir("kernels")
    # A file's name ends in the hash of its bytes, because loading a damaged library can crash.
    for path in folder.glob(f"{stem}-*.so"):
        with contextlib.suppress(OSError):
            if path.stem == f"{stem}-{_digest(path.read_bytes())}":
                return kind(str(path))
    try:
        return _build([*found[0], *flags], text, folder, stem, kind)
    except OSError as error:
        raise NoRoom(f"there is no room to compile ({error}); free some, or set TMPDIR") from None


def _build(compiler: list[str], text: str, folder: Path, stem: str, kind: type[ctypes.CDLL]) -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as scratch:
        built = _compile(compiler, text, Path(scratch))
        data = built.read_bytes()
        path = folder / f"{stem}-{_digest(data)}.so"
        with contextlib.suppress(OSError):  # a read-only cache only costs time
            write_atomically(path, data)
            return kind(str(path))
        try:
            return kind(str(built))
        except OSError as error:
            raise Unavailable(f"the compiled kernel does not load: {error}") from None
