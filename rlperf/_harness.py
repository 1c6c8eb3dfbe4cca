"""Lending the running rlperf to a side, whose own environment may hold an older one, or none."""

import contextlib
import hashlib
import importlib.util
import os
from pathlib import Path
from typing import NamedTuple

from rlperf._files import cache_dir

PACKAGE = (
    "_rlperf"  # under this name a side always gets the running one, which is why some imports are relative
)
PACKAGE_FOLDER = Path(__file__).resolve().parent


def folder() -> Path:
    """It goes last on a side's path, so the side's own rlperf and asv_runner come first, if it has them."""
    own, runner = PACKAGE_FOLDER, importlib.util.find_spec("asv_runner")
    links = {PACKAGE: own, "rlperf": own, "asv_runner": Path(str(runner and runner.origin)).parent}
    place = cache_dir("harness") / hashlib.sha1(os.fsencode(repr(links))).hexdigest()[:12]
    place.mkdir(exist_ok=True)
    for name, target in links.items():
        with contextlib.suppress(FileExistsError):
            (place / name).symlink_to(target)
    return place


def file(name: str) -> str:
    """One of rlperf's own, as a side reaches it."""
    return str(folder() / PACKAGE / name)


def watching(is_wanted: bool) -> dict[str, str]:
    """The variable by which a side's processes also log the paths that they look for."""
    return {"RLPERF_SIDE_HOOK": file("worker/lookups.py") if is_wanted else ""}


class Logged(NamedTuple):
    read: list[str]
    named: list[str]  # those too


def logged(log: Path | str) -> Logged:
    """The paths that worker/startup.py and worker/lookups.py have listed there."""
    paths = os.fsdecode(Path(log).read_bytes()).split("\0")[:-1]
    return Logged([path for path in paths if path[:1] != "?"], [path.removeprefix("?") for path in paths])
