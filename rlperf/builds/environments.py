"""What an asv environment really runs: its pinned packages and its BLAS."""

import hashlib
import json
from pathlib import Path
from typing import Any

import json5
from asv import util
from asv.config import Config, _get_config_path
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from rlperf import _blas
from rlperf._git import git
from rlperf._secrets import masked
from rlperf._text import some
from rlperf.builds import SUPPORTED, is_supported
from rlperf.dependencies import declared
from rlperf.history.results import Build
from rlperf.sides.installed import Installed, installed
from rlperf.sides.kept import Built
from rlperf.sides.workspace import Workspace

COMMANDS = ("build_command", "install_command")


def matrix_section(conf: Any, section: str) -> dict[str, Any]:
    """The "req", "env" or "env_nobuild" part of the matrix, to read or change."""
    if conf.matrix and not {"req", "env", "env_nobuild"} & set(conf.matrix):
        conf.matrix = {"req": conf.matrix}  # asv's older, flat form
    return conf.matrix.setdefault(section, {})


def check_numbers(conf: Any) -> None:
    """asv takes any value, and fails on it later."""
    for key in "install_timeout", "default_benchmark_timeout", "build_cache_size", "hash_length":
        if not isinstance(value := getattr(conf, key, 0), int | float | None):
            raise util.UserError(
                f'in the config, "{key}" must be a number without quotes, and not {value!r}.'
            )


def name_blas(conf: Any) -> None:
    """Make the BLAS part of the environment's name, and so of each series."""
    try:
        matrix_section(conf, "env_nobuild").setdefault(_blas.VARIABLE, [_blas.preferred()])
    except ValueError as error:
        raise util.UserError(str(error)) from None


def read_pins(root: Path, commit: str, config: Path) -> dict[str, Any] | None:
    """What a commit's own config says about building it; None if it has no config that can be read."""
    try:
        text = git(root, "show", f"{commit}:{config.resolve().relative_to(root).as_posix()}")
        return pins_in(text)
    except (ValueError, TypeError):
        return None


def _settings(text: str) -> dict[str, Any]:
    return vars(Config()) | dict(json5.loads(text.lstrip("\ufeff")))


def pins_in(text: str) -> dict[str, Any]:
    settings = _settings(text)
    return {key: settings[key] for key in ("matrix", "pythons", "include", "exclude", *COMMANDS)}


def read_config(path: Path | None) -> tuple[Path, dict[str, Any]]:
    """The config that asv would take, with asv's defaults. Its plugins are not loaded."""
    try:
        path = path or Path(_get_config_path())
        return path, _settings(path.read_text(encoding="utf-8"))
    except util.UserError as error:
        raise ValueError(f"{error} Run this beside asv.conf.json, or make one with `rlperf init`.") from None
    except (OSError, ValueError, TypeError) as error:
        raise unreadable(path, error) from None


def unreadable(config: object, error: Exception) -> ValueError:
    cause = "asv takes only UTF-8, so save it as that" if isinstance(error, UnicodeError) else error
    return ValueError(f"{config} cannot be read: {cause}")


def installed_in(env: Any) -> Installed:
    found = installed(env.find_executable("python") if env.can_install_project() else env._executable)
    if (runner := found.versions.get("asv-runner")) and not is_supported("asv_runner", runner):
        raise util.UserError(
            f"the benchmarks' environment has asv_runner {runner}, and rlperf needs "
            f'{SUPPORTED["asv_runner"]}; pin such a version as "pip+asv_runner" in the matrix'
        )
    return found


def unfollowed_lock(env: Any, found: Installed) -> str | None:
    """A warning, if the config installs other versions than the commit's lock names."""
    try:
        locked = declared.locked_versions(declared.in_folder(Path(env._build_root)))
    except ValueError:
        return None
    differing = [
        f"{name} {found.versions[name]} for {' or '.join(sorted(versions))}"
        for name, versions in locked.items()
        if name in found.versions and found.versions[name] not in versions
    ]
    return (
        f"the config does not follow {declared.LOCK}, so a change to it is not measured: {some(differing, 8)}"
        if differing
        else None
    )


def check_pins(env: Any, config: str) -> Installed:
    """Raises if installing the project overrode a pin."""
    found = installed_in(env)
    for key, pin in {**env._base_requirements, **env.requirements}.items():
        name = canonicalize_name(key.removeprefix("pip+"))
        if pin and name in found.versions and not _satisfies(found.versions[name], pin, env, key):
            # Without this file, asv builds the environment anew.
            Path(env._path, "asv-env-info.json").unlink(missing_ok=True)
            example = f'"{key}": ["{found.versions[name]}"]'
            advice = f"In {config}, pin a version that the project allows, as in {example}."
            commands = ["--force-reinstall"] if env._install_command is None else env._install_command
            if any("--force-reinstall" in command and "--no-deps" not in command for command in commands):
                advice += " Also give it an install_command without --force-reinstall, which ignores pins."
            if name == "asv-runner" and key != "pip+asv_runner":
                advice = 'Spell it "pip+asv_runner" in the matrix, or asv installs its own choice over it.'
            raise util.UserError(
                f"{name} is pinned to {pin}, but installing the project left {found.versions[name]}. {advice}"
            )
    return found


def _satisfies(version: str, pin: str, env: Any, key: str) -> bool:
    by_conda = env.tool_name in ("conda", "mamba", "rattler") and not key.startswith("pip+")
    try:  # to conda, 1.26 means any 1.26.x
        return SpecifierSet(f"=={pin}.*" if by_conda else f"=={pin}").contains(version, prereleases=True)
    except InvalidSpecifier:
        return True  # a range, a path or a URL


def workspace(conf: Any, repository: Path | None, scratch: Path, suite: Path | None = None) -> Workspace:
    """`suite` stands in for the config's benchmarks."""
    outputs = [Path(path).resolve() for path in (conf.env_dir, conf.results_dir, conf.html_dir)]
    suite = suite or Path(conf.benchmark_dir).resolve()
    return Workspace(suite, repository, scratch, outputs, conf.repo_subdir, conf.default_benchmark_timeout)


def as_built(env: Any, commit: str, found: Installed) -> Built:
    variables = env.env_vars | env._global_env_vars
    packages = describe(env, commit, found).packages
    return Built(commit, env.find_executable("python"), env._build_root, found, variables, packages)


def commands_hash(commands: list[Any]) -> str:
    return hashlib.sha1(json.dumps(commands).encode()).hexdigest()[:10]


def describe(env: Any, commit: str, found: Installed) -> Build:
    """What came from a path on this machine, the project above all, is left to the install command."""
    local = {name for name, url in found.sources.items() if "file:" in url}
    local.add(canonicalize_name(env._project))
    return Build(
        commit,
        env.python,
        packages={name: version for name, version in found.versions.items() if name not in local},
        variables=env.env_vars,
        build_variables=env.build_env_vars,
        requirements=dict(env.requirements),
        sources=masked({name: url for name, url in found.sources.items() if name not in local}),
        tool=env.tool_name,
        commands=commands_hash([env._build_command, env._install_command]),
        python_version=found.python_version,
    )
