"""Where an environment's `install_command` looks for packages, so that a baseline gets its own from there."""

import os
from collections.abc import Container, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from asv import util

from rlperf.dependencies.requirements import index_options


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


def _of_commands(env: Any) -> Iterator[Index | None]:
    """None for a command that is not pip's, and so may install from anywhere."""
    if env._install_command is None:  # asv's own
        yield Index()
        return
    env._set_build_dirs(env._build_root, env._cache._get_cache_dir(env.installed_commit_hash)[0])
    for words, variables, _, folder in env._interpolate_commands(env._install_command):
        if "install" in words and any("pip" in word for word in words[: words.index("install")]):
            folder = folder or env._build_root
            options = tuple(index_options(words[words.index("install") :], Path(folder)))
            settings = tuple((name, value) for name, value in variables.items() if name.startswith("PIP_"))
            yield Index(options, settings, folder) if options or settings else Index()
        else:
            yield None


def install(env: Any, requirements: dict[str, str], of_matrix: Container[str]) -> None:
    """Install each, by its package's name, from the first index that the commands name and that has it.

    The default index serves only what surely came from it, since a private name could be a stranger's there.
    """
    indexes, groups = list(dict.fromkeys(_of_commands(env))), dict[Index, list[str]]()
    for name, requirement in requirements.items():
        index = next(
            (index for index in indexes if index and index != Index() and index.has(env, name)), None
        )
        if not (index or name in of_matrix or " @ " in requirement or indexes == [Index()]):
            raise util.UserError(
                f"its install_command does not give {requirement}, and no other index is asked"
            )
        groups.setdefault(index or Index(), []).append(requirement)
    for index, group in groups.items():
        index.pip(env, ["install", "--no-deps", "--force-reinstall"], *group)
