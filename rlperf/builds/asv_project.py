"""A repository whose commits are built as its asv config says."""

import contextlib
import copy
import hashlib
import os
import re
import shlex
import shutil
import sys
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

from rlperf._git import git
from rlperf._secrets import masked
from rlperf.builds import environments, installing, patches, pristine
from rlperf.dependencies import declared
from rlperf.dependencies.mlx import is_backend
from rlperf.model.errors import BuildFailed
from rlperf.sides.kept import Built
from rlperf.sides.project import Pin, Project, Start, Wanted
from rlperf.sides.sources import Source
from rlperf.sides.workspace import clone_of


def _load_config(path: str | None) -> Any:
    try:
        conf = Config.load(path)
        environments.check_numbers(conf)
        patches.install("building")
        for plugin in conf.plugins:
            plugin_manager.import_plugin(plugin)
        environments.name_blas(conf)
    except util.UserError as error:
        hint = (
            ""
            if path or os.path.exists("asv.conf.json")
            else " Name an --env or a --script, run beside asv.conf.json, or make one with `rlperf init`."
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
                git(".", "clone", "--quiet", "--mirror", "--", conf.repo, str(mirror))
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


def _commands(conf: Any) -> list[str]:
    """asv's default, which builds a wheel, stands as a command that names the checkout."""
    given = conf.build_command, conf.install_command
    return [
        one
        for own in given
        for one in (["{build_dir}"] if own is None else [own] if isinstance(own, str) else own)
    ]


def _may_use_files(command: str) -> bool:
    """Whether it may read any file of the checkout. rlperf's own command shows what it reads."""
    is_elsewhere = "in-dir={env_dir}" in command and not re.search(
        "{build_|{wheel_file}|{commit}|project", command
    )
    return installing.OWN_DEPENDENCIES not in command and not is_elsewhere


class AsvProject(Project):
    def __init__(
        self,
        config: str | None,
        folder: Path,
        scratch: Path,
        flags: list[str],
        suite: Path | None,
        start: Start,
    ) -> None:
        """`flags` choose optional dependencies. `suite` stands in for the config's benchmarks."""
        log.enable(False)
        self._conf, self._flags = _load_config(config), flags
        self._config_path = Path(config or _get_config_path())
        if not suite and not ((own := Path(self._conf.benchmark_dir).resolve()) / "__init__.py").is_file():
            raise ValueError(f"{own} is no benchmark folder: it has no __init__.py")
        warnings: list[str] = []
        mirror = folder / f"mirror-{hashlib.sha1(os.fsencode(self._conf.repo)).hexdigest()[:8]}"
        root = _find_repository(self._conf, mirror, warnings)
        super().__init__(
            root, folder, environments.workspace(self._conf, root, scratch, suite), warnings, start
        )
        self._own_pins = False

    def will_compare(self, base: str, head: str | None) -> None:
        """Today's config serves both sides, unless the commits' own differ."""
        super().will_compare(base, head)
        pins = self._pins(base), self._pins(head)
        self._own_pins = None not in pins and pins[0] != pins[1]

    def _pins(self, commit: str | None) -> dict[str, Any] | None:
        if commit is None:
            return environments.pins_in(self._config_path.read_text(encoding="utf-8"))
        return environments.read_pins(self.root, commit, self._config_path)

    def _config_for(self, wanted: Wanted) -> Any:
        conf = copy.deepcopy(self._conf)
        if self._own_pins and wanted.commit:
            if not (own := self._pins(wanted.commit)):
                raise BuildFailed(f"it has no {self._config_path.name} that can be read")
            vars(conf).update(own)
            environments.name_blas(conf)
        if wanted.pin:
            _pin(conf, wanted.pin)
        if self._flags and not _add_to_install_command(conf, self._flags):
            raise ValueError(
                f"{self._config_path.name} says what is installed, so --extra and --group cannot"
            )
        return conf

    def _installed_from(self, source: Source) -> list[Path]:
        own = [command for command in _commands(self._conf) if installing.OWN_DEPENDENCIES in command]
        folders = [
            next((w.partition("=")[2] for w in shlex.split(one) if w.startswith("--folder=")), ".")
            for one in own
        ]
        return [file for folder in folders for file in declared.find(source.read, Path(folder)).files]

    def _recipe(self, source: Source, wanted: Wanted) -> object:
        """With the files that the commands name beside the config. A folder there may hold anything."""
        conf = self._config_for(wanted)
        names = re.findall(r"""{conf_dir}/?([^\s'"]*)""", " ".join(_commands(conf)))
        return vars(conf), [
            Path(name).read_bytes() if os.path.isfile(name) else self._command for name in names
        ]

    def _install(self, folder: Path, source: Source, wanted: Wanted, earlier: Built | None) -> Built:
        conf = self._config_for(wanted)
        conf.env_dir = str(folder)
        # A side compiles only the modules that it imports.
        with contextlib.redirect_stdout(sys.stderr), mock.patch.dict(os.environ, PIP_COMPILE="false"):
            try:
                return self._install_as(conf, source, has_pin=bool(wanted.pin))
            except (util.ProcessError, EnvironmentUnavailable) as error:
                last_line = masked(getattr(error, "stderr", "") or str(error)).strip().rpartition("\n")[2]
                raise BuildFailed(f"it could not be built (the full output is above): {last_line}") from None
            except util.UserError as error:
                raise BuildFailed(str(error)) from None
            finally:
                log.flush()

    def _install_as(self, conf: Any, source: Source, has_pin: bool) -> Built:
        env, *others = list(get_environments(conf, None)) or [None]
        if env is None or not env.can_install_project():
            raise BuildFailed("the config gives no environment to build in; see its environment_type")
        warnings = [f"of the config's {len(others) + 1} environments, only {env.name} is measured"] * bool(
            others
        )
        for other in (
            *Path(conf.env_dir).glob("*"),
            *(Path(env._path, name) for name in pristine.OF_THE_PROJECT),
        ):
            if str(other) != env._path:
                shutil.rmtree(other, ignore_errors=True)
        pristine.restore(env)
        env.install_project(conf, source, source.commit)
        installed = environments.check_pins(env, self._config_path.name)
        if not has_pin and (warning := environments.unfollowed_lock(env, installed)):
            warnings.append(f"at {{label}}, {warning}")
        return environments.as_built(env, source.commit, installed)._replace(
            warnings=warnings, may_use_any=any(map(_may_use_files, _commands(conf)))
        )
