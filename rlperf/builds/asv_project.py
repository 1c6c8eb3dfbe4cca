"""A repository whose commits are built as its asv config says."""

import contextlib
import copy
import hashlib
import os
import re
import shlex
import shutil
from pathlib import Path
from typing import Any
from unittest import mock

from asv import util
from asv.config import Config, _get_config_path
from asv.environment import get_environments
from asv.plugin_manager import plugin_manager
from asv.plugins.git import Git
from packaging.utils import canonicalize_name

from rlperf._git import git
from rlperf.builds import environments, installing, patches, pristine
from rlperf.builds.project import BuildFailed, Pin, Project, building
from rlperf.builds.sides import Workspace, clone_of
from rlperf.dependencies.mlx import is_backend
from rlperf.paired.sides import Side


def _load_config(path: str | None) -> Any:
    try:
        conf = Config.load(path)
        patches.install("building")
        for plugin in conf.plugins:
            plugin_manager.import_plugin(plugin)
        environments.name_blas(conf)
    except util.UserError as error:
        hint = (
            ""
            if path
            else " Run from the folder of asv.conf.json, make one with `rlperf init`, or name a --script."
        )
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


def _add_to_install_command(conf: Any, flags: list[str]) -> bool:
    """Returns whether the config installs each commit's own dependencies, and so takes them."""
    commands = conf.install_command if isinstance(conf.install_command, list) else []
    conf.install_command = [
        f"{command} {shlex.join(flags)}" if installing.OWN_DEPENDENCIES in command else command
        for command in commands
    ] or conf.install_command
    return any(installing.OWN_DEPENDENCIES in command for command in commands)


def _pin(conf: Any, pin: Pin) -> None:
    is_overridden = _add_to_install_command(conf, [f"--override={pin}"])
    pins, wanted = environments.matrix_section(conf, "req"), canonicalize_name(pin.package)
    names = {key: canonicalize_name(key.removeprefix("pip+")) for key in pins}
    keys = [key for key, name in names.items() if name == wanted] or [pin.package] * (not is_overridden)
    keys += [key for key, name in names.items() if wanted == "mlx" and is_backend(name)]
    pins.update({key: [pin.version] for key in keys})


class AsvProject(Project):
    def __init__(self, config: str | None, folder: Path, scratch: Path, flags: list[str]) -> None:
        """`flags` choose optional dependencies."""
        self._conf, self._flags = _load_config(config), flags
        self._config_path = Path(config or _get_config_path())
        if not ((suite := Path(self._conf.benchmark_dir).resolve()) / "__init__.py").is_file():
            raise ValueError(f"{suite} is no benchmark folder: it has no __init__.py")
        warnings: list[str] = []
        mirror = folder / f"mirror-{hashlib.sha1(os.fsencode(self._conf.repo)).hexdigest()[:8]}"
        super().__init__(_find_repository(self._conf, mirror, warnings), folder, warnings)
        self._workspace = Workspace(self._conf, self.root, scratch)
        self.todays_files = self._workspace.todays_files
        self._own_pins = False
        self._with_edits = self._workspace.has_edits

    def will_compare(self, base: str, head: str | None) -> None:
        """Today's config, and any edits to the benchmarks, serve both sides unless the commits' differ."""
        super().will_compare(base, head)
        self._with_edits &= head is not None and self._workspace.has_same_suite(base, head)
        pins = self._pins(base), self._pins(head)
        self._own_pins = None not in pins and pins[0] != pins[1]

    def _pins(self, commit: str | None) -> dict[str, Any] | None:
        if commit is None:
            return environments.pins_in(self._config_path.read_text(encoding="utf-8"))
        return environments.read_pins(self.root, commit, self._config_path)

    def build(self, place: str, commit: str | None, label: str, pin: Pin | None = None) -> Side:
        conf, tree = (
            copy.deepcopy(self._conf),
            None if commit else self._working_tree(self._workspace.outputs),
        )
        conf.env_dir = str(self._folder / place)
        if self._own_pins and commit:
            if not (own := self._pins(commit)):
                raise BuildFailed(f"{label} has no {self._config_path.name} that can be read")
            vars(conf).update(own)
            environments.name_blas(conf)
        if pin:
            _pin(conf, pin)
        if self._flags and not _add_to_install_command(conf, self._flags):
            raise ValueError(
                f"{self._config_path.name} says what is installed, so --extra and --group cannot"
            )
        commit = tree.commit if tree else str(commit)
        with building(label):
            env, *others = list(get_environments(conf, None)) or [None]
            if env is None or not env.can_install_project():
                raise util.UserError("the config gives no environment to build in; see its environment_type")
            if others and place == "head":
                self.warnings.append(
                    f"of the config's {len(others) + 1} environments, only {env.name} is measured"
                )
            for other in Path(conf.env_dir).glob("*"):
                if str(other) != env._path:
                    shutil.rmtree(other, ignore_errors=True)
            pristine.restore(env)
            if tree and tree.edits:  # its hash leaves out modes and links
                env._cache._remove_cache_dir(commit)
            env.install_project(conf, tree or self._repo, commit)
            installed = environments.check_pins(env, self._config_path.name)
            if not pin and (warning := environments.unfollowed_lock(env, installed)):
                self.warnings.append(f"at {label}, {warning}")
            self._packages[place] = environments.describe(env, commit, installed).packages
            return self._workspace.side(env, installed, commit, label, with_edits=self._with_edits)
