"""Lending the running rlperf to a side, whose own environment may hold an older one, or none."""

import contextlib
import hashlib
import importlib.util
import os
from pathlib import Path

from rlperf._files import cache_dir

PACKAGE = (
    "_rlperf"  # under this name a side always gets the running one, which is why some imports are relative
)


def folder() -> Path:
    """It goes last on a side's path, so the side's own rlperf and asv_runner come first, if it has them."""
    own, runner = Path(__file__).resolve().parent, importlib.util.find_spec("asv_runner")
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
