"""Opening a repository for a check or a bisection, with its own folder in the user's cache."""

import contextlib
import hashlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from rlperf._files import cache_dir, write_atomically
from rlperf._git import top_of_tree
from rlperf._scratch import scratch_folder
from rlperf.dependencies.installing import Extras
from rlperf.sides.locks import alone_in, remove_unused
from rlperf.sides.plain_project import PlainProject, SameProject
from rlperf.sides.project import Project, Start
from rlperf.sides.workspace import Workspace

_MOST_REPOSITORIES = 10  # whose sides the cache keeps
_NO_EXTRAS = Extras()
_MADE_SUITE = "rlperf_suite"  # in the scratch folder, for a command that names its own cases


def _clone_is_gone(folder: Path) -> bool:
    return (folder / "clone").exists() and not os.path.exists((folder / "clone").read_bytes())


@contextlib.contextmanager
def _folders(clone: Path) -> Iterator[tuple[Path, Path]]:
    """The cache's folder for `clone`, and a temporary one."""
    sys.dont_write_bytecode = True  # plugins are imported from the checkout
    folder = cache_dir("check") / hashlib.sha1(os.fsencode(clone)).hexdigest()[:12]
    with alone_in(folder, "another check of this repository"):
        write_atomically(folder / "clone", os.fsencode(clone))
        remove_unused(folder.parent, _MOST_REPOSITORIES, _clone_is_gone)
        with scratch_folder() as scratch:
            yield folder.resolve() / "sides", scratch


@contextlib.contextmanager
def open_plain_project(
    start: Start, extras: Extras = _NO_EXTRAS, *, is_same: bool = False
) -> Iterator[Project]:
    root = top_of_tree()
    with _folders(root) as (folder, scratch):
        workspace = Workspace(scratch / _MADE_SUITE, root, scratch)
        yield (
            SameProject(root, folder, workspace)
            if is_same
            else PlainProject(root, folder, workspace, start, extras)
        )


@contextlib.contextmanager
def open_project(
    config: str | None, start: Start | None = None, extras: Extras = _NO_EXTRAS, *, is_same: bool = False
) -> Iterator[Project]:
    """`start` is that of the script or the env that the command names. Only those need no config."""
    if config and not Path(config).is_file():
        raise ValueError(f"there is no file {config}")
    if start and not config and not any(map(os.path.exists, ("asv.conf.json", "asv.conf.jsonc"))):
        with open_plain_project(start, extras, is_same=is_same) as project:
            yield project
        return
    from rlperf.builds.asv_project import AsvProject

    config = config and os.path.abspath(config)
    with (
        contextlib.chdir(os.path.dirname(config) if config else "."),
        _folders(Path.cwd()) as (folder, scratch),
    ):
        with contextlib.redirect_stdout(sys.stderr):
            project = AsvProject(
                config, folder, scratch, extras.flags, start and scratch / _MADE_SUITE, start or Start()
            )
        yield SameProject(project.root, folder, project.workspace) if is_same else project
