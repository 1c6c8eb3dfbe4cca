"""A measured commit, made again from its record: a baseline, or a neighbour whose output is compared."""

import copy
import os
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

from asv import util
from asv.console import log
from asv.environment import EnvironmentUnavailable, get_environment_class_by_name
from asv.repo import NoSuchNameError

from rlperf._git import git, is_shallow, succeeds
from rlperf._secrets import expanded
from rlperf.builds import environments, indexes, pristine
from rlperf.dependencies.requirements import as_file, pins
from rlperf.history.results import Build
from rlperf.model.errors import BuildFailed
from rlperf.sides.locks import remove_unused


class Role(NamedTuple):
    name: str
    most_kept: int | None  # of such environments
    without_it: str


_FOR_BUILDS = "pip", "setuptools", "wheel"  # a build may need newer ones than the environment has
BASELINE = Role("baseline", None, "Trying another measured commit as the baseline.")
NEIGHBOUR = Role("neighbour", 4, "Only the checksums of its outputs are compared.")


class BaselineNotFetched(Exception):
    """It may well exist, so no other commit is to take its place."""


def _environment(conf: Any, build: Build) -> Any:
    tagged = {
        ("build" if name in build.build_variables else "nobuild", name): value
        for name, value in build.variables.items()
    }
    return get_environment_class_by_name(build.tool)(conf, build.python, dict(build.requirements), tagged)


def _differences(env: Any, build: Build) -> tuple[dict[str, str], list[str]]:
    """What to install, by name, and what to remove, for `env` to hold just what the record says."""
    found = environments.describe(env, build.commit, environments.installed_in(env))
    wanted = {
        name: f"{name} @ {expanded(build.sources[name])}" if name in build.sources else f"{name}=={version}"
        for name, version in build.packages.items()
        if (version, build.sources.get(name)) != (found.packages.get(name), found.sources.get(name))
    }
    return wanted, [name for name in found.packages if name not in build.packages]


def _install_as_recorded(conf: Any, repo: Any, env: Any, build: Build) -> None:
    """Its own commands run under the recorded versions, so each package comes from where it came before."""
    pristine.restore(env)
    of_matrix = environments.installed_in(env).versions
    versions = {
        name: one for name, one in build.packages.items() if name not in (*build.sources, *_FOR_BUILDS)
    }
    try:
        with (
            as_file(pins(versions)) as file,
            mock.patch.dict(os.environ, PIP_CONSTRAINT=file, UV_CONSTRAINT=file),
        ):
            env.install_project(conf, repo, build.commit)
    except util.ProcessError:  # they may read today's pins, beside the config
        pristine.restore(env)
        env.install_project(conf, repo, build.commit)
    wanted, extra = _differences(env, build)
    if wanted:
        indexes.install(env, wanted, of_matrix)
    if extra:
        env.run(["-m", "pip", "uninstall", "--yes", "--", *extra])
    if (wanted or extra) and any(left := _differences(env, build)):
        raise util.UserError(f"its packages cannot be matched: {', '.join([*left[0].values(), *left[1]])}")


def _fetch(repo: Any, commit: str) -> None:
    """Get the commit from a remote if this clone lacks it. Raises NoSuchNameError if it is gone for good."""
    root = getattr(repo, "_path", ".")
    if repo.dvcs == "git" and not succeeds(root, "cat-file", "-e", "--end-of-options", commit):
        log.info(f"Fetching the baseline {commit[:8]}")
        with mock.patch.dict(os.environ, GIT_TERMINAL_PROMPT="0"):
            for remote in git(root, "remote").splitlines():
                succeeds(root, "fetch", "--unshallow", "--", remote)
                succeeds(root, "fetch", "--no-tags", "--", remote, commit)  # it may be on another branch
        if is_shallow(root):
            raise BaselineNotFetched(
                f"This clone is shallow and lacks the baseline {commit[:8]}, and `git fetch --unshallow` "
                "failed. Measuring without the baseline would cut the stored series, so use a full clone."
            )
    repo.get_hash_from_name(commit)


def rebuilt(conf: Any, repo: Any, build: Build, own_config: dict[str, Any] | None, role: Role) -> Any | None:
    """Its environment, with its commit installed; None, and a warning, if that can no longer be done."""
    conf, home = copy.copy(conf), Path(conf.env_dir, f"{role.name}s").resolve()
    conf.env_dir = str(home / build.id)
    commands = {key: (own_config or {}).get(key) for key in environments.COMMANDS}
    if environments.commands_hash(list(commands.values())) == build.commands:
        vars(conf).update(commands)
    try:
        _fetch(repo, build.commit)
        env = _environment(conf, build)
        if (
            env.installed_commit_hash != build.commit
            or not env.check_presence()
            or any(_differences(env, build))
        ):
            log.info(f"Building the {role.name} {build.commit[:8]}")
            with log.indent():
                _install_as_recorded(conf, repo, env, build)
    except NoSuchNameError:
        cause = "this clone does not have the commit"
    except (BuildFailed, util.UserError, util.ProcessError, EnvironmentUnavailable) as error:
        cause = (getattr(error, "stderr", "") or str(error)).strip().rpartition("\n")[2]
    else:
        os.utime(conf.env_dir)
        remove_unused(home, role.most_kept)
        return env
    log.warning(f"The {role.name} {build.commit[:8]} cannot be built ({cause}). {role.without_it}")
    return None
