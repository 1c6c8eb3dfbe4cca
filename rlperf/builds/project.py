"""A git repository whose commits are built as sides, in the user's cache."""

import abc
import contextlib
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from asv import util
from asv.console import log
from asv.environment import EnvironmentUnavailable
from asv.plugins.git import Git

from rlperf._git import git, is_shallow, succeeds
from rlperf._secrets import masked
from rlperf.builds.working_tree import WorkingTree
from rlperf.dependencies.installing import InstallError
from rlperf.paired.sides import Side
from rlperf.paired.suite_files import SuiteFiles


class BuildFailed(ValueError):
    pass


class Pin(NamedTuple):
    package: str
    version: str

    def __str__(self) -> str:
        if not re.fullmatch(r"[A-Za-z0-9][\w.-]*", self.package) or not re.fullmatch(
            r"\d[\w.]*", self.version
        ):
            raise ValueError(
                f"expected a package and exact versions, as in `mlx 0.31.2 0.32.5`; got {' '.join(self)}"
            )
        return f"{self.package}=={self.version}"


class Project(abc.ABC):
    """It has two places to build in, "base" and "head". A commit of None is the working tree."""

    todays_files = SuiteFiles(Path())

    def __init__(self, root: Path, folder: Path, warnings: list[str]) -> None:
        self.root, self.warnings, self._folder = root, warnings, folder
        self._repo = Git(str(root), "")
        self._packages: dict[str, dict[str, str]] = {}  # what each place holds

    @abc.abstractmethod
    def build(self, place: str, commit: str | None, label: str, pin: Pin | None = None) -> Side:
        """In a new environment each time. It replaces the side that was built in `place` before."""

    def resolve(self, name: str) -> str:
        """`A...B` names the commit where A and B parted."""
        first, dots, second = name.partition("...")
        if dots:
            commits = [self.resolve(one or "HEAD") for one in (first, second)]
            if not succeeds(self.root, "merge-base", *commits):
                raise ValueError(f"{first} and {second} have no commit in common in this clone")
            return git(self.root, "merge-base", *commits)
        try:
            return git(self.root, "rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")
        except ValueError:
            shallow = is_shallow(self.root)
            hint = "; this clone is shallow, so run `git fetch --unshallow`" if shallow else ""
            raise ValueError(f"git knows no commit {name!r}{hint}") from None

    def knows(self, name: str) -> bool:
        try:
            return bool(self.resolve(name))
        except ValueError:
            return False

    def changed_packages(self) -> list[tuple[str, str | None, str | None]]:
        """Each that differs between the two places, with base's version and head's."""
        old, new = self._packages["base"], self._packages["head"]
        return [
            (name, old.get(name), new.get(name))
            for name in sorted(old | new)
            if old.get(name) != new.get(name)
        ]

    def package_changes(self) -> list[str]:
        """A line on how the two sides' packages differ, if they do."""
        changed = [f"{name} {old or 'none'} to {new or 'none'}" for name, old, new in self.changed_packages()]
        return [f"the packages differ: {', '.join(changed)}"] if changed else []

    def will_compare(self, base: str, head: str | None) -> None:
        self.compared = base, head or "HEAD"
        if not succeeds(self.root, "merge-base", "--is-ancestor", base, head or "HEAD"):
            self.warnings.append(
                "base is not an ancestor of head, so its own later changes count too, in reverse; "
                "BASE...HEAD, with three dots, compares head with the commit where the two parted"
            )

    def _working_tree(self, outputs: list[Path]) -> WorkingTree:
        if not (self.root / ".git").exists():
            raise ValueError("the config's repo has no working tree here, so name both commits")
        return WorkingTree(self._repo, self.root, outputs)


@contextlib.contextmanager
def building(label: str) -> Iterator[None]:
    # A side compiles only the modules that it imports.
    with contextlib.redirect_stdout(sys.stderr), mock.patch.dict(os.environ, PIP_COMPILE="false"):
        try:
            yield
        except (util.ProcessError, EnvironmentUnavailable) as error:
            last_line = masked(getattr(error, "stderr", "") or str(error)).strip().rpartition("\n")[2]
            raise BuildFailed(f"{label} could not be built (the full output is above): {last_line}") from None
        except (util.UserError, InstallError) as error:
            raise BuildFailed(masked(f"{label}: {error}")) from None
        finally:
            log.flush()
