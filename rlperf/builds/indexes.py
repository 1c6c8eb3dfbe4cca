"""Where an environment's `install_command` looks for packages, so that a baseline gets its own from there."""

import argparse
import os
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from asv import util


class Index(NamedTuple):
    """pip's settings in one command. Without any, it is the default index."""

    options: tuple[str, ...] = ()
    variables: tuple[tuple[str, str], ...] = ()
    folder: str | None = None  # which a relative path starts from

    def pip(self, env: Any, command: Sequence[str], *packages: str, **options: Any) -> None:
        arguments = ["-m", "pip", *command, *self.options, "--", *packages]
        env.run(arguments, env=os.environ | dict(self.variables), cwd=self.folder, **options)

    def has(self, env: Any, package: str) -> bool:
        try:
            self.pip(env, ["index", "versions", "--pre"], package, display_error=False)
        except util.ProcessError:
            return False
        return True


def _options(words: Sequence[str], folder: Path) -> Iterator[str]:
    """Those of pip's arguments that name an index, here or in a requirements file."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("--no-index", action="store_true")
    for flags in ("--index-url", "-i"), ("--find-links", "-f"), ("--requirement", "-r"):
        parser.add_argument(*flags, action="append", default=[])
    for flag in "--extra-index-url", "--trusted-host":
        parser.add_argument(flag, action="append", default=[])
    found = vars(parser.parse_known_args(words)[0])
    yield from ["--no-index"] if found.pop("no_index") else []
    files = [folder / name for name in found.pop("requirement")]
    for key, values in found.items():
        for value in values:
            is_path = key == "find_links" and (folder / value).exists()
            yield f"--{key.replace('_', '-')}={folder / value if is_path else value}"
    for file in filter(Path.is_file, files):
        for line in os.path.expandvars(file.read_text(encoding="utf-8-sig", errors="replace")).splitlines():
            if line.lstrip().startswith("-"):
                yield from _options(shlex.split(line, comments=True), file.parent)


def _named(env: Any) -> Iterator[Index]:
    env._set_build_dirs(env._build_root, env._cache._get_cache_dir(env.installed_commit_hash)[0])
    for words, variables, _, folder in env._interpolate_commands(env._install_command):
        if "install" in words and any("pip" in word for word in words[: words.index("install")]):
            folder = folder or env._build_root
            options = tuple(_options(words[words.index("install") :], Path(folder)))
            settings = tuple((name, value) for name, value in variables.items() if name.startswith("PIP_"))
            if options or settings:
                yield Index(options, settings, folder)


def install(env: Any, requirements: dict[str, str]) -> None:
    """Install each, by its package's name, from the first index that the commands name and that has it.

    So a private name is never looked up on the default index, where it could be a stranger's.
    """
    named, groups = list(dict.fromkeys(_named(env))), dict[Index, list[str]]()
    for name, requirement in requirements.items():
        groups.setdefault(next((index for index in named if index.has(env, name)), Index()), []).append(
            requirement
        )
    for index, group in groups.items():
        index.pip(env, ["install", "--no-deps", "--force-reinstall"], *group)
