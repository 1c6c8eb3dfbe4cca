"""An asv repository whose commits are built as sides, in the user's cache."""

import contextlib
import copy
import hashlib
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

from asv import util
from asv.config import Config, _get_config_path
from asv.console import log
from asv.environment import EnvironmentUnavailable, get_environments
from asv.plugin_manager import plugin_manager
from asv.plugins.git import Git
from packaging.utils import canonicalize_name

from rlperf._files import cache_dir, write_atomically
from rlperf._git import git, succeeds
from rlperf.builds import environments, patches, pristine
from rlperf.builds.locks import alone_in, remove_unused
from rlperf.builds.sides import Workspace, clone_of
from rlperf.builds.working_tree import WorkingTree
from rlperf.paired.sides import Side

_MOST_REPOSITORIES = 10  # whose sides the cache keeps


class BuildFailed(ValueError):
    pass


def _load_config(path: str | None) -> Any:
    try:
        conf = Config.load(path)
        patches.install("building")
        for plugin in conf.plugins:
            plugin_manager.import_plugin(plugin)
        environments.name_blas(conf)
    except util.UserError as error:
        hint = "" if path else " Run from the folder of asv.conf.json, or make one with `rlperf init`."
        raise ValueError(f"{error}{hint}") from None
    except (ValueError, TypeError) as error:
        raise environments.unreadable(path or "asv.conf.json", error) from None
    return conf


def _same_address(url: str) -> str:
    return re.sub(r"^\w+://|^[^/]*@|\.git/?$|/$", "", re.sub(r"^\w+://", "", url)).replace(":", "/").lower()


def _find_repository(conf: Any, mirror: Path, warnings: list[str]) -> Path:
    """The local clone if it is one of the config's `repo`, since the commits may be only here."""
    if conf.dvcs not in (None, "git") or Path(conf.repo, ".hg").is_dir():
        raise ValueError("the config names a Mercurial repository, and this works only with git")
    if Git.is_local_repo(conf.repo):
        return Path(conf.repo).resolve()
    local = None
    with contextlib.suppress(ValueError):
        local = Path(git(conf.repo if os.path.isdir(conf.repo) else ".", "rev-parse", "--show-toplevel"))
        remotes = [line.split()[1] for line in git(local, "remote", "-v").splitlines()]
        if os.path.isdir(conf.repo) or _same_address(conf.repo) in map(_same_address, remotes):
            return local
    try:
        with mock.patch.dict(os.environ, GIT_TERMINAL_PROMPT="0"):
            if not mirror.exists():
                git(".", "clone", "--mirror", "--", conf.repo, str(mirror))
            if fork := clone_of(mirror, "."):
                return fork
            git(mirror, "fetch", "--prune", "origin")
    except ValueError as error:
        if not local or mirror.exists():
            raise ValueError(f"the config's repo cannot be fetched: {error}") from None
        warnings.append("the config's repo cannot be reached, so the commits are this clone's")
        return local
    return mirror


def _pin(conf: Any, package: str, version: str) -> None:
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]*", package) or not re.fullmatch(r"\d[\w.]*", version):
        raise ValueError(
            f"expected a package and exact versions, as in `mlx 0.31.2 0.32.5`; got {package} {version}"
        )
    pins = environments.matrix_section(conf, "req")
    spellings = [
        key for key in pins if canonicalize_name(key.removeprefix("pip+")) == canonicalize_name(package)
    ]
    pins[spellings[0] if spellings else package] = [version]


class Project:
    """It has two places to build in, "base" and "head". A commit of None is the working tree."""

    def __init__(self, config: str | None, folder: Path, scratch: Path) -> None:
        self._conf, self._folder = _load_config(config), folder
        self._config_path = Path(config or _get_config_path())
        if not ((suite := Path(self._conf.benchmark_dir).resolve()) / "__init__.py").is_file():
            raise ValueError(f"{suite} is no benchmark folder: it has no __init__.py")
        self.warnings: list[str] = []
        self._packages: dict[str, dict[str, str]] = {}  # what each place holds
        mirror = folder / f"mirror-{hashlib.sha1(os.fsencode(self._conf.repo)).hexdigest()[:8]}"
        self.root = _find_repository(self._conf, mirror, self.warnings)
        self._repo = Git(str(self.root), "")
        self._workspace = Workspace(self._conf, self.root, scratch)
        self.todays_files = self._workspace.todays_files
        self._own_pins = False
        self._with_edits = self._workspace.has_edits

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
            shallow = git(self.root, "rev-parse", "--is-shallow-repository") == "true"
            hint = "; this clone is shallow, so run `git fetch --unshallow`" if shallow else ""
            raise ValueError(f"git knows no commit {name!r}{hint}") from None

    def knows(self, name: str) -> bool:
        try:
            return bool(self.resolve(name))
        except ValueError:
            return False

    def package_changes(self) -> list[str]:
        """A line on how the two sides' packages differ, if they do."""
        old, new = self._packages["base"], self._packages["head"]
        changed = [name for name in sorted(old | new) if old.get(name) != new.get(name)]
        listing = ", ".join(f"{name} {old.get(name, 'none')} to {new.get(name, 'none')}" for name in changed)
        return [f"the packages differ: {listing}"] if changed else []

    def will_compare(self, base: str, head: str | None) -> None:
        """Today's config, and any edits to the benchmarks, serve both sides unless the commits' differ."""
        self._with_edits &= head is not None and self._workspace.has_same_suite(base, head)
        if not succeeds(self.root, "merge-base", "--is-ancestor", base, head or "HEAD"):
            self.warnings.append(
                "base is not an ancestor of head, so its own later changes count too, in reverse; "
                "BASE...HEAD, with three dots, compares head with the commit where the two parted"
            )
        pins = self._pins(base), self._pins(head)
        self._own_pins = None not in pins and pins[0] != pins[1]

    def _pins(self, commit: str | None) -> dict[str, Any] | None:
        if commit is None:
            return environments.pins_in(self._config_path.read_text(encoding="utf-8"))
        return environments.read_pins(self.root, commit, self._config_path)

    def _working_tree(self) -> WorkingTree:
        if not (self.root / ".git").exists():
            raise ValueError("the config's repo has no working tree here, so name both commits")
        return WorkingTree(self._repo, self.root, self._workspace.outputs)

    def build(self, place: str, commit: str | None, label: str, pin: tuple[str, str] | None = None) -> Side:
        """In a new environment each time. It replaces the side that was built in `place` before."""
        conf, tree = copy.deepcopy(self._conf), None if commit else self._working_tree()
        conf.env_dir = str(self._folder / place)
        if self._own_pins and commit:
            if not (own := self._pins(commit)):
                raise BuildFailed(f"{label} has no {self._config_path.name} that can be read")
            vars(conf).update(own)
            environments.name_blas(conf)
        if pin:
            _pin(conf, *pin)
        commit = tree.commit if tree else str(commit)
        with _building(label):
            env, *others = list(get_environments(conf, None)) or [None]
            if env is None or not env.can_install_project():
                raise util.UserError("the config gives no environment to build in; see its environment_type")
            warning = f"of the config's {len(others) + 1} environments, only {env.name} is measured"
            self.warnings += [warning] if others and place == "head" else []
            for other in Path(conf.env_dir).glob("*"):
                if str(other) != env._path:
                    shutil.rmtree(other, ignore_errors=True)
            pristine.restore(env)
            if tree and tree.edits:  # its hash leaves out modes and links
                env._cache._remove_cache_dir(commit)
            env.install_project(conf, tree or self._repo, commit)
            installed = environments.check_pins(env)
            self._packages[place] = environments.describe(env, commit, installed).packages
            return self._workspace.side(env, installed, commit, label, with_edits=self._with_edits)


@contextlib.contextmanager
def _building(label: str) -> Iterator[None]:
    # A side compiles only the modules that it imports.
    with contextlib.redirect_stdout(sys.stderr), mock.patch.dict(os.environ, PIP_COMPILE="false"):
        try:
            yield
        except (util.ProcessError, EnvironmentUnavailable) as error:
            last_line = (getattr(error, "stderr", "") or str(error)).strip().rpartition("\n")[2]
            raise BuildFailed(f"{label} could not be built (the full output is above): {last_line}") from None
        except util.UserError as error:
            raise BuildFailed(f"{label}: {error}") from None
        finally:
            log.flush()


def _clone_is_gone(folder: Path) -> bool:
    return (folder / "clone").exists() and not os.path.exists((folder / "clone").read_bytes())


@contextlib.contextmanager
def open_project(config: str | None) -> Iterator[Project]:
    if config and not Path(config).is_file():
        raise ValueError(f"there is no file {config}")
    config = config and os.path.abspath(config)
    sys.dont_write_bytecode = True  # plugins are imported from the checkout
    with contextlib.chdir(os.path.dirname(config) if config else "."), contextlib.ExitStack() as stack:
        folder = cache_dir() / "check" / hashlib.sha1(os.fsencode(os.getcwd())).hexdigest()[:12]
        stack.enter_context(alone_in(folder, "another check of this repository"))
        write_atomically(folder / "clone", os.fsencode(os.getcwd()))
        remove_unused(folder.parent, _MOST_REPOSITORIES, _clone_is_gone)
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="rlperf-"))
        with contextlib.redirect_stdout(sys.stderr):
            log.enable(False)
            project = Project(config, folder / "sides", Path(scratch))
        yield project
