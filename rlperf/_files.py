"""Atomic writes, copies of folders, and the versioned JSON documents that rlperf stores."""

import contextlib
import json
import os
import secrets
import shutil
import stat
from collections.abc import Collection
from pathlib import Path
from typing import Any

PathLike = str | os.PathLike[str]

MAX_DOCUMENT_BYTES = 256 * 2**20


def write_atomically(path: PathLike, data: bytes | str) -> None:
    """Replace the file whole or leave it as it was."""
    target = Path(path).expanduser()
    if target.is_fifo() or target.is_char_device() or target.parent.as_posix() in ("/dev", "/dev/fd"):
        with target.open("ab") as stream:  # such as a pipe or /dev/stdout, which must not be replaced
            stream.write(data.encode() if isinstance(data, str) else data)
        return
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".rlperf-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            file.write(data.encode() if isinstance(data, str) else data)
            file.flush()
            os.fsync(file.fileno())
        if target.is_file():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _remove(entry: os.DirEntry[str]) -> None:
    shutil.rmtree(entry) if entry.is_dir(follow_symlinks=False) else os.unlink(entry)


def _signature(entry: os.DirEntry[str]) -> tuple[int, ...]:
    found = entry.stat(follow_symlinks=False)
    return () if entry.is_dir(follow_symlinks=False) else (found.st_mode, found.st_size, found.st_mtime_ns)


def mirror(source: Path, target: Path, kept: Collection[str] = ()) -> None:
    """Make `target` equal to `source`, touching only what differs."""
    target.mkdir(parents=True, exist_ok=True)
    wanted = {entry.name: entry for entry in os.scandir(source)} if source.is_dir() else {}
    present = {entry.name: entry for entry in os.scandir(target) if entry.name not in kept}
    stale = {
        name
        for name in present
        if name not in wanted or _signature(wanted[name]) != _signature(present[name])
    }
    if not any(name.endswith(".py") for name in stale):  # it was compiled from these very files
        stale.discard("__pycache__")
    for name in stale:
        _remove(present.pop(name))
    for name, entry in wanted.items():
        if entry.is_dir(follow_symlinks=False):
            mirror(source / name, target / name)
        elif name not in present:
            shutil.copy2(entry, target / name, follow_symlinks=False)


def document_text(kind: str, version: int, body: dict[str, Any]) -> str:
    return json.dumps({"format": f"rlperf.{kind}", "version": version, **body}, indent=1, allow_nan=False)


def check_header(document: Any, kind: str, newest: int) -> None:
    """Raise ValueError unless this is a `kind` document in a version that this release reads."""
    found = document.get("format") if isinstance(document, dict) else None
    if found != f"rlperf.{kind}":
        raise ValueError(f"expected the format 'rlperf.{kind}', found {str(found)[:80]!r}")
    version = document.get("version")
    if type(version) is not int or version < 1:
        raise ValueError("the format version is missing or damaged")
    if version > newest:
        raise ValueError(f"format version {version} is newer than this rlperf reads ({newest}); upgrade it")


def read_document(path: PathLike, kind: str, newest: int) -> dict[str, Any]:
    source = Path(path).expanduser()
    if source.stat().st_size > MAX_DOCUMENT_BYTES:
        raise ValueError(f"{source}: larger than the limit of {MAX_DOCUMENT_BYTES >> 20} MiB")
    try:
        # From bytes, json detects the byte-order marks and UTF-16 that editors and shells write.
        document = json.loads(source.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{source}: not valid JSON, perhaps cut short ({error})") from None
    try:
        check_header(document, kind, newest)
    except ValueError as error:
        raise ValueError(f"{source}: {error}") from None
    return document


def cache_dir(part: str = "") -> Path:
    """This user's private cache, or a folder in it. Deleting it is safe."""
    import platformdirs

    top = Path(os.environ.get("RLPERF_CACHE_DIR") or platformdirs.user_cache_dir("rlperf")).expanduser()
    for folder in top, top / part:
        with contextlib.suppress(OSError):  # whoever writes to it reports that
            folder.mkdir(0o700, parents=True, exist_ok=True)
            if not folder.stat().st_mode & stat.S_ISVTX:  # that marks a folder for everybody, such as /tmp
                folder.chmod(0o700)
    return top.absolute() / part
