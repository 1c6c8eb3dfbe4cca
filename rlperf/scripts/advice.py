"""From a failed script's last words, the path that its confinement denied it, and the flag that allows it."""

import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from rlperf.scripts.home import name_in_home

_LAST_LINES = 12
_REFUSAL = re.compile(
    r"Permission denied|not permitted|cross-device link|\[save|cannot be opened|[Uu]nable to (open|create)"
    r"|read-?only database"
)
# A quoted name; or else a path with a folder, up to a colon or the end of the line, and up to a space.
_NAMES = [r"""['"‘]([^'"’]+)['"’]""", r"(?<!\S)([^\s'\"]*/[^:]*?)\s*(?::|$)", r"(?<!\S)([^\s'\":]+/[^\s:]*)"]  # noqa: RUF001
_DRAFT = re.compile(r"\.tmp\d+$")  # MLX saves to this, and then renames it
_IN_A_BENCHMARK = "(in a ScriptBenchmark, list it under `{}`)"


def _typed(path: Path) -> str:
    name = name_in_home(path)
    return f"~/{shlex.quote(str(name))}" if name else shlex.quote(str(path))


def _paths(line: str, folder: Path) -> list[Path]:
    line = line.replace(" cannot be opened", ":")
    names = (_DRAFT.sub("", name) for pattern in _NAMES for name in reversed(re.findall(pattern, line)))
    return [folder / name for name in names if name.isprintable()]


def _add_data(path: Path) -> str:
    return f"to let it read that, add --data {_typed(path)} {_IN_A_BENCHMARK.format('data')}"


def about_absent(names: Sequence[str]) -> str:
    """For entries of the user's home folder that a script's code names."""
    return (
        f"its code names ~/{names[0]}, which its new home folder lacks; {_add_data(Path.home() / names[0])}"
    )


def _absent(path: Path, home: Path) -> str | None:
    if home not in path.parents or os.path.exists(path):
        return None
    own = Path.home() / path.relative_to(home)
    return (
        f"its home folder is a new one, without {_typed(own)}; {_add_data(own)}"
        if os.path.exists(own)
        else None
    )


def _refused(path: Path, writable: Sequence[Path]) -> str | None:
    path = Path(os.path.realpath(path))
    if any(place in path.parents for place in writable):
        return None
    if path in writable:
        return (
            f"it tried to remove {path} itself, where it may only change what is inside; give it a subfolder"
        )
    place = path.parent if path.suffix and not os.path.isdir(path) else path  # a new file needs its folder
    return (
        f"it tried to write to {path}, which a script may not change; give it a relative path of its own, "
        f"or let it change your files there with --writable {_typed(place)} "
        f"{_IN_A_BENCHMARK.format('writable')}"
    )


def _beside(path: Path, checkout: Path) -> str | None:
    if ".." not in path.parts or Path(os.path.normpath(path)).is_relative_to(checkout):
        return None
    return (
        f"{os.path.relpath(path, checkout)} leads out of the repository, and a script runs in a copy; "
        "give it the full path, with --writable if it writes there"
    )


def for_failure(
    output: str, checkout: Path, folder: Path, home: Path, writable: Sequence[Path] | None
) -> str | None:
    """The script ran in `folder`, with `home` as its own. `writable` is None if it was not confined."""
    lines = [line[-4096:] for line in output.strip().splitlines()[: -_LAST_LINES - 1 : -1]]
    refusals = [line for line in lines if writable and _REFUSAL.search(line)]
    found = [_beside(path, checkout) for line in [*lines[:1], *refusals] for path in _paths(line, folder)]
    found += [_refused(path, writable or ()) for line in refusals for path in _paths(line, folder)]
    found += [_absent(path, home) for line in lines for path in _paths(line, folder)]
    if refusals:
        found.append("a script may write only to relative paths of its own, and where --writable PATH allows")
    return next(filter(None, found), None)
