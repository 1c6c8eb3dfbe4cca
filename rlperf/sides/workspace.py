"""From a build to a side: one closed folder that can run cases."""

import contextlib
import functools
import itertools
import os
import shutil
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path

from rlperf._git import git, ignored_in, listed, succeeds
from rlperf.model.sides import Location, Setting, Side
from rlperf.model.suite_files import SuiteFiles, defines_benchmarks
from rlperf.scripts.sandbox import Place
from rlperf.sides import isolation
from rlperf.sides.installed import Installed
from rlperf.sides.kept import Built
from rlperf.sides.sources import with_nested


def clone_of(repository: Path, folder: Path | str) -> Path | None:
    """The top of the working tree that holds `folder`, if that is a clone or a fork of `repository`."""
    with contextlib.suppress(ValueError):
        top = Path(git(folder, "rev-parse", "--show-toplevel"))
        if succeeds(
            repository, "cat-file", "-e", git(top, "rev-list", "--max-parents=0", "HEAD").split()[-1]
        ):
            return top
    return None


def _variables(python: str, own: Mapping[str, str]) -> dict[str, str]:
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

    def __init__(
        self,
        suite: Path,
        repository: Path | None,
        scratch: Path,
        outputs: Sequence[Path] = (),
        subfolder: str = "src",
        timeout: float = 60,
    ) -> None:
        """`outputs` are folders in the tree that hold no code. The project's may be in `subfolder`."""
        self.suite, self.outputs, self._subfolder, self._timeout = suite, outputs, subfolder, timeout
        self._scratch, self._numbers = scratch, itertools.count()
        self.tree = repository and (clone_of(repository, suite) if suite.exists() else None)
        self.tree = self.tree or (repository and clone_of(repository, repository))
        # A suite that is not part of the project is the same for every commit, and runs where it is.
        self._place: Path | None = None
        self._ignored: list[Path] = []
        self.todays_files, self.has_edits = SuiteFiles(self.suite), False
        if self.tree and self.suite.is_relative_to(self.tree):
            self._place = self.suite.relative_to(self.tree)
            self._read_todays_suite(self.tree, self._place)

    def _read_todays_suite(self, tree: Path, place: Path) -> None:
        ignored = ignored_in(tree, str(place))
        if succeeds(tree, "check-ignore", "--quiet", "--", str(place / "__init__.py")):
            names = [str(path.relative_to(tree)) for path in self.suite.rglob("*")]  # git ignores all of it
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
            map((Path(str(self.tree)) / name).is_relative_to, self.outputs)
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
            if self.tree and self._place:
                return (
                    len({git(self.tree, "rev-parse", f"{commit}:./{self._place}") for commit in commits}) == 1
                )
        return False

    def _new_temp(self) -> Path:
        (
            temp := self._scratch / str(next(self._numbers))
        ).mkdir()  # short, since a socket's path has a low limit
        return temp

    def existing_side(self, python: str, variables: Mapping[str, str], label: str) -> Side:
        """In an environment that asv did not make."""
        location = Location(self.suite, {**os.environ, **variables}, {})
        return Side(label, "", python, self._new_temp(), lambda _: location, default_timeout=self._timeout)

    def side(self, built: Built, label: str, *, with_edits: bool, may_fall_back: bool = True) -> Side:
        """`with_edits`: today's benchmarks stand for the commit's own."""
        temp, checkout, installed = self._new_temp(), Path(built.checkout), built.installed
        copies, variables = temp.with_suffix(".copies"), _variables(built.python, built.variables)
        variables["ASV_COMMIT"] = built.commit
        isolation.add_start_up(Path(installed.site_packages))
        share_compiled_kernels(installed, temp)
        present = self._saved(checkout, self._unignored(checkout)) if self._place else None
        own = self.todays_files if with_edits else present
        side = Side(
            label,
            built.commit,
            built.python,
            temp,
            functools.partial(self._locate, present, checkout, copies, variables),
            own if own and "__init__.py" in own.names else None,
            isolation.Boundary([checkout.parent, temp, copies], checkout, self.tree, self.suite).find_foreign,
            self._timeout,
            may_fall_back,
            Place(built.python, checkout, self.tree, temp, variables | self._importable(checkout)),
            installed.versions,
            installed.python_version,
            self._setting(built),
        )
        for folder in temp, copies:
            weakref.finalize(side, shutil.rmtree, folder, ignore_errors=True)
        return side

    def _setting(self, built: Built) -> Setting:
        """An installed rlperf counts by the files that a case uses, and not by its version."""
        packages = sorted(item for item in built.installed.published.items() if item[0] != "rlperf")
        inside = [path for path in self.outputs if self.tree and path.is_relative_to(self.tree)]
        return Setting(
            (built.installed.python_version, packages, sorted(built.borrowed.items())),
            Path(built.installed.site_packages),
            ("PYTHONPATH", *sorted(name for name in built.variables if not name.startswith("ASV"))),
            tuple(f"{path.relative_to(str(self.tree))}/" for path in inside),
        )

    def _importable(self, top: Path) -> dict[str, str]:
        return {"RLPERF_SIDE_PATH": os.pathsep.join(dict.fromkeys([str(top / self._subfolder), str(top)]))}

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
                _link(Path(str(self.tree), path), top / path)
        aliases = {
            top: str(self.tree or "{project}"),
            checkout: str(self.tree or "{project}"),
            env_dir: "{env_dir}",
        }
        return Location(
            top / self._place if self._place else self.suite,
            variables | {"ASV_ENV_DIR": str(top.parent)} | self._importable(top),
            {str(spelling): alias for path, alias in aliases.items() for spelling in (path.resolve(), path)},
        )
