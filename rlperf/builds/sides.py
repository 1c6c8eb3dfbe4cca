"""From an asv environment, with a commit installed, to a side: one closed folder that can run cases."""

import contextlib
import functools
import itertools
import os
import shutil
import tempfile
import weakref
from pathlib import Path
from typing import Any

from rlperf._git import git, listed, succeeds
from rlperf.builds import isolation
from rlperf.builds.environments import Installed
from rlperf.builds.working_tree import with_nested
from rlperf.paired.sides import Location, Side
from rlperf.paired.suite_files import SuiteFiles, defines_benchmarks
from rlperf.scripts.sandbox import Place


def clone_of(repository: Path, folder: Path | str) -> Path | None:
    """The top of the working tree that holds `folder`, if that is a clone or a fork of `repository`."""
    with contextlib.suppress(ValueError):
        top = Path(git(folder, "rev-parse", "--show-toplevel"))
        if succeeds(
            repository, "cat-file", "-e", git(top, "rev-list", "--max-parents=0", "HEAD").split()[-1]
        ):
            return top
    return None


def variables_for(python: str, own: dict[str, str]) -> dict[str, str]:
    """Those that asv would run a benchmark with, given its environment's own."""
    variables = {**os.environ, **own}
    variables["PATH"] = os.pathsep.join([os.path.dirname(python), variables.get("PATH", "")])
    variables.pop("PYTHONPATH", None)
    variables.pop("PYTHONDONTWRITEBYTECODE", None)  # or every process would compile all anew
    return variables | ({"PYTHONPATH": variables["ASV_PYTHONPATH"]} if "ASV_PYTHONPATH" in variables else {})


def _link(source: Path, target: Path) -> None:
    """A folder is linked entry by entry, so that a file which a side adds to it stays in that side."""
    if not source.is_dir():
        return target.symlink_to(source)
    target.mkdir()
    for entry in source.iterdir():
        (target / entry.name).symlink_to(entry)


def share_compiled_kernels(installed: Installed, temp: Path) -> None:
    """On the CPU, `mx.compile` keeps its kernels in the temp folder, and one benchmark's can take minutes.

    They are named after their source and MLX's version, so all who run that release can share them.
    """
    if "mlx" in installed.versions and "mlx" not in installed.sources:
        place = Path("mlx", installed.versions["mlx"])
        with contextlib.suppress(OSError):  # it only saves time
            (shared := tempfile.gettempdir() / place).mkdir(parents=True, exist_ok=True)
            if shared.stat().st_uid == os.getuid():
                (temp / place).parent.mkdir()
                (temp / place).symlink_to(shared)


class Workspace:
    """The user's working tree and today's benchmarks, and the sides that are made beside them."""

    def __init__(self, conf: Any, repository: Path | None, scratch: Path) -> None:
        self._conf, self._scratch, self._numbers = conf, scratch.resolve(), itertools.count()
        self._suite = Path(conf.benchmark_dir).resolve()
        self.outputs = [Path(path).resolve() for path in (conf.env_dir, conf.results_dir, conf.html_dir)]
        self._tree = repository and (clone_of(repository, self._suite) or clone_of(repository, repository))
        # A suite that is not part of the project is the same for every commit, and runs where it is.
        self._place: Path | None = None
        self._ignored: list[Path] = []
        self.todays_files, self.has_edits = SuiteFiles(self._suite), False
        if self._tree and self._suite.is_relative_to(self._tree):
            self._place = self._suite.relative_to(self._tree)
            self._read_todays_suite(self._tree, self._place)

    def _read_todays_suite(self, tree: Path, place: Path) -> None:
        ignored = listed(
            tree, "ls-files", "--others", "--ignored", "--exclude-standard", "--directory", "--", str(place)
        )
        if succeeds(tree, "check-ignore", "--quiet", "--", str(place / "__init__.py")):
            names = [str(path.relative_to(tree)) for path in self._suite.rglob("*")]  # git ignores all of it
        else:
            self._ignored = [
                Path(name)
                for name in ignored
                if Path(name).is_relative_to(place) and not self._is_output(Path(name))
            ]
            names = self._unignored(tree)
        self.todays_files = self._saved(tree, names)
        changed = listed(
            tree, "status", "--porcelain", "--no-renames", "--untracked-files=all", "--", str(place)
        )
        self.has_edits = any(not self._is_output(Path(entry[3:])) for entry in changed)

    def _is_output(self, name: Path) -> bool:
        return "__pycache__" in name.parts or any(
            map((Path(str(self._tree)) / name).is_relative_to, self.outputs)
        )

    def _unignored(self, top: Path) -> list[str]:
        return with_nested(
            top, listed(top, "ls-files", "--cached", "--others", "--exclude-standard", "--", str(self._place))
        )

    def _saved(self, top: Path, names: list[str]) -> SuiteFiles:
        """The suite's files among `names`, which are relative to the top of a checkout."""
        place = self._place or Path()
        files = {Path(name) for name in names if (top / name).is_file() or (top / name).is_symlink()}
        files = {name for name in files if not self._is_output(name) and name not in self._ignored}
        if place == Path():  # the suite is the whole project, of which only these are no code to measure
            files = {
                n
                for n in files
                if n == Path("__init__.py") or (n.suffix == ".py" and defines_benchmarks(top / n))
            }
        return SuiteFiles.saved(top / place, (str(name.relative_to(place)) for name in files), self._scratch)

    def has_same_suite(self, *commits: str) -> bool:
        """Whether these commits' benchmarks are equal."""
        with contextlib.suppress(ValueError):  # one has none
            if self._tree and self._place:
                return (
                    len({git(self._tree, "rev-parse", f"{commit}:./{self._place}") for commit in commits})
                    == 1
                )
        return False

    def side(self, env: Any, installed: Installed, commit: str, label: str, *, with_edits: bool) -> Side:
        """`with_edits`: today's benchmarks stand for the commit's own."""
        temp = self._scratch / str(next(self._numbers))  # a short name, since a socket's path has a low limit
        copies, timeout = temp.with_suffix(".copies"), self._conf.default_benchmark_timeout
        temp.mkdir()
        if not env.can_install_project():
            location = Location(self._suite, {**os.environ, **env.env_vars}, {})
            return Side(
                label, commit, env._executable, temp, None, lambda _: location, default_timeout=timeout
            )
        checkout, python = Path(env._build_root), env.find_executable("python")
        isolation.prepare_environment(installed, checkout, self._tree)
        share_compiled_kernels(installed, temp)
        variables = variables_for(python, env.env_vars | env._global_env_vars)
        present = self._saved(checkout, self._unignored(checkout)) if self._place else None
        own = self.todays_files if with_edits else present
        side = Side(
            label,
            commit,
            python,
            temp,
            own if own and "__init__.py" in own.names else None,
            functools.partial(self._locate, present, checkout, copies, variables),
            isolation.Boundary(
                [checkout.parent, temp, copies], checkout, self._tree, self._suite
            ).find_foreign,
            timeout,
            place=Place(python, checkout, self._tree, temp, variables | {"RLPERF_SIDE_PATH": str(checkout)}),
            packages=installed.versions,
            site_packages=installed.site_packages,
        )
        for folder in temp, copies:
            weakref.finalize(side, shutil.rmtree, folder, ignore_errors=True)
        return side

    def _locate(
        self,
        present: SuiteFiles | None,
        checkout: Path,
        copies: Path,
        variables: dict[str, str],
        files: SuiteFiles,
    ) -> Location:
        """Any suite but the one that is `present` in the checkout replaces that in a copy of the checkout."""
        env_dir, top = checkout.parent, checkout
        if present and self._place and files.digests != present.digests:
            copies.mkdir(exist_ok=True)
            top = Path(tempfile.mkdtemp(dir=copies), checkout.name)
            shutil.copytree(checkout, top, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
            for entry in set(env_dir.iterdir()) - {checkout}:
                (top.parent / entry.name).symlink_to(entry)
            for name in present.names:
                (top / self._place / name).unlink(missing_ok=True)
            files.copy_to(top / self._place)
        for path in self._ignored:  # data that git ignores belongs to every commit's benchmarks
            if (top / path).parent.is_dir() and not os.path.lexists(top / path):
                _link(Path(str(self._tree), path), top / path)
        importable = dict.fromkeys([str(top / self._conf.repo_subdir), str(top)])
        aliases = {
            top: str(self._tree or "{project}"),
            checkout: str(self._tree or "{project}"),
            env_dir: "{env_dir}",
        }
        return Location(
            top / self._place if self._place else self._suite,
            variables | {"ASV_ENV_DIR": str(top.parent), "RLPERF_SIDE_PATH": os.pathsep.join(importable)},
            {str(spelling): alias for path, alias in aliases.items() for spelling in (path.resolve(), path)},
        )
