"""Keeping a side to its own files, and checking that it did."""

import filecmp
import functools
import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from rlperf import _harness
from rlperf._files import cache_dir
from rlperf._git import listed, succeeds
from rlperf.model.errors import BuildFailed
from rlperf.sides.installed import Installed

_CODE = (".py", ".pyc", ".so", ".dylib")
_LFS_POINTER = b"version https://git-lfs."


def _is_equal(one: Path, other: Path) -> bool:
    return one.is_file() and other.is_file() and filecmp.cmp(one, other, shallow=False)


def _check_installed_code(installed: Installed, checkout: Path, working_tree: Path | None) -> None:
    """Raises if what the environment holds of the project has not come from the side's checkout."""
    site = Path(installed.site_packages)
    for name in installed.dependencies:
        if (checkout / name / "__init__.py").exists() and (site / name).is_dir():
            raise BuildFailed(
                f"another package brought {name} in from an index, and that copy would run in place of the "
                "commit's own. Install the project in install_command."
            )
    if not working_tree:
        return
    copied = [
        n
        for n, url in installed.sources.items()
        if url == working_tree.as_uri() and n not in installed.editable
    ]
    for path in map(Path, listed(working_tree, "ls-files", "--", "*.py")):
        edited, own = working_tree / path, checkout / path
        if own.is_file() and edited.is_file() and edited.stat().st_size and not _is_equal(edited, own):
            places = (site.joinpath(*path.parts[start:]) for start in range(len(path.parts)))
            copied += [str(path) for place in places if _is_equal(edited, place)]
    if copied:
        raise BuildFailed(
            f"{copied[0]} was installed from the working tree, so every commit would run the same code. "
            "In build_command and install_command, use {build_dir} or {wheel_file}."
        )


def add_start_up(site: Path) -> None:
    """Have each of the environment's processes run worker/startup.py, and find the running rlperf last."""
    shutil.copy2(_harness.file("worker/startup.py"), site / "_rlperf_side.py")
    # Python reads these files in the order of their names.
    (site / "zz_rlperf_side.pth").write_text(f"import _rlperf_side\n{_harness.folder()}\n")


def prepare_environment(
    installed: Installed, checkout: Path, working_tree: Path | None, *, borrows: bool = False
) -> None:
    """After an install: check what it holds of the project, and point an editable one at the checkout.

    One that `borrows` the user's packages has the checkout before those, so they may hold the project.
    """
    site = Path(installed.site_packages)
    if not borrows:
        _check_installed_code(installed, checkout, working_tree)
    if not working_tree:
        return

    def redirected(match: re.Match[str]) -> str:
        own = Path(f"{checkout}{match[1]}")
        return str(own) if own.exists() or own.with_suffix(".py").exists() else match[0]

    for path in *site.glob("*.pth"), *site.glob("*.egg-link"), *site.glob("_*editable*.py"):
        text = path.read_text(errors="surrogateescape")
        changed = re.sub(rf"""{re.escape(str(working_tree))}(/[^'"\n]*|(?=['"\n]|$))""", redirected, text)
        if changed != text:
            path.write_text(changed, errors="surrogateescape")


@functools.cache
def is_environment(folder: Path) -> bool:
    """Whether packages were installed into it."""
    return any((folder / name).exists() for name in ("pyvenv.cfg", "conda-meta")) or any(
        folder.glob("*.dist-info")
    )


def is_lfs_pointer(path: Path) -> bool:
    return path.is_file() and path.stat().st_size < 1024 and path.read_bytes().startswith(_LFS_POINTER)


class Boundary:
    """Tells which of the files that a side has read belong to the working tree, or to another side."""

    def __init__(self, own: Iterable[Path], checkout: Path, working_tree: Path | None, suite: Path) -> None:
        self._own = [folder.resolve() for folder in own]
        self._checkout, self._working_tree, self._suite = checkout, working_tree, suite
        self._cache = cache_dir("check").resolve()
        self._cause = functools.cache(self._find_cause)

    def find_foreign(self, paths: Iterable[str]) -> str | None:
        return next(filter(None, map(self._cause, paths)), None)

    def _find_cause(self, name: str) -> str | None:
        path, tree = Path(name).resolve(), self._working_tree
        if path.is_relative_to(self._checkout) and is_lfs_pointer(path):
            return f"read {path.relative_to(self._checkout)}, which is a Git LFS pointer and not its content"
        if any(map(path.is_relative_to, self._own)):
            return None
        if path.is_relative_to(self._cache) or any(
            (one / "asv-env-info.json").exists() for one in path.parents
        ):
            return f"read {path}, which belongs to another commit's build"
        if tree and path.is_relative_to(tree) and self._is_project_file(path, tree):
            return (
                f"read {path.relative_to(tree)} from the working tree, and not from its own checkout; "
                "reach it by a path made from __file__ or $ASV_ENV_DIR/project"
            )
        return None

    def _is_project_file(self, path: Path, tree: Path) -> bool:
        name = path.relative_to(tree)
        if name.parts[0] == ".git" or any(is_environment(tree / folder) for folder in name.parents[:-1]):
            return False
        is_ignored = succeeds(tree, "check-ignore", "--quiet", "--", str(name))
        if path.suffix in _CODE:  # outside the suite, ignored code is most likely built from the project's
            return not (is_ignored and self._suite != tree and path.is_relative_to(self._suite))
        return not is_ignored and not _is_equal(self._checkout / name, path)
