"""Opening a repository for a check or a bisection, with its own folder in the user's cache."""

import contextlib
import hashlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from asv.console import log

from rlperf._files import cache_dir, write_atomically
from rlperf._git import top_of_tree
from rlperf._scratch import scratch_folder
from rlperf.builds.asv_project import AsvProject
from rlperf.builds.locks import alone_in, remove_unused
from rlperf.builds.plain_project import PlainProject
from rlperf.builds.project import Project
from rlperf.dependencies.installing import Extras
from rlperf.scripts import confinement
from rlperf.scripts.script import Script

_MOST_REPOSITORIES = 10  # whose sides the cache keeps
_NO_EXTRAS = Extras()


def _clone_is_gone(folder: Path) -> bool:
    return (folder / "clone").exists() and not os.path.exists((folder / "clone").read_bytes())


@contextlib.contextmanager
def _folders() -> Iterator[tuple[Path, Path]]:
    """The cache's folder for the present one, and a temporary one."""
    sys.dont_write_bytecode = True  # plugins are imported from the checkout
    folder = cache_dir("check") / hashlib.sha1(os.fsencode(os.getcwd())).hexdigest()[:12]
    with alone_in(folder, "another check of this repository"):
        write_atomically(folder / "clone", os.fsencode(os.getcwd()))
        remove_unused(folder.parent, _MOST_REPOSITORIES, _clone_is_gone)
        with contextlib.redirect_stdout(sys.stderr):
            log.enable(False)
        with scratch_folder() as scratch:
            yield folder.resolve() / "sides", scratch


@contextlib.contextmanager
def open_plain_project(script: Script, extras: Extras) -> Iterator[Project]:
    confinement.require()
    with _folders() as folders:
        yield PlainProject(top_of_tree(), *folders, script.home, extras)


@contextlib.contextmanager
def open_project(
    config: str | None, script: Script | None = None, extras: Extras = _NO_EXTRAS
) -> Iterator[Project]:
    """Only a script needs no config."""
    if config and not Path(config).is_file():
        raise ValueError(f"there is no file {config}")
    if script and not config and not any(map(os.path.exists, ("asv.conf.json", "asv.conf.jsonc"))):
        with open_plain_project(script, extras) as project:
            yield project
        return
    if script:
        confinement.require()
    config = config and os.path.abspath(config)
    with contextlib.chdir(os.path.dirname(config) if config else "."), _folders() as folders:
        with contextlib.redirect_stdout(sys.stderr):
            project = AsvProject(config, *folders, extras.flags)
        yield project
