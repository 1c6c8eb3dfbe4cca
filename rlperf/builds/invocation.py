"""The asv command that is running, for the patches that asv calls without its config or arguments."""

import argparse
import contextlib
import functools
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from asv.config import _get_config_path
from asv.environment import get_environments
from asv.repo import get_repo

from rlperf._git import git
from rlperf.builds import environments, machines
from rlperf.history.ledger import Ledger
from rlperf.history.lineages import Environment
from rlperf.history.records import now
from rlperf.model.sides import Side
from rlperf.sides import isolation
from rlperf.sides.installed import Installed
from rlperf.sides.workspace import Workspace


@dataclass
class Invocation:
    command: str  # the name of asv's class for it
    conf: Any
    args: argparse.Namespace
    scratch: Path
    started: int = field(default_factory=now)
    # What is stored already and is not to be measured again.
    skips_successes: bool = False
    skips_failures: bool = False
    skips_commits: bool = False
    starts_clean: bool = False  # each commit is installed into a new environment
    baselines: dict[str, Side | None] = field(default_factory=dict)  # by build
    benchmarks: list[dict[str, Any]] = field(default_factory=list)  # all of today's, selected or not
    _sides: dict[tuple[str, str], tuple[Side, Installed]] = field(default_factory=dict)

    def flag(self, name: str) -> Any:
        return getattr(self.args, name, None)

    @property
    def machine_dir(self) -> Path:
        return Path(self.conf.results_dir, self.flag("machine") or machines.own_name())

    @functools.cached_property
    def case_count(self) -> int:
        return sum(math.prod(map(len, benchmark["params"])) for benchmark in self.benchmarks)

    @functools.cached_property
    def repo(self) -> Any:
        return get_repo(self.conf)

    @property
    def root(self) -> Path:
        return Path(getattr(self.repo, "_path", None) or ".").resolve()

    @functools.cached_property
    def workspace(self) -> Workspace:
        return environments.workspace(self.conf, self.root if self.repo.dvcs == "git" else None, self.scratch)

    def side(self, env: Any, label: str = "this commit") -> Side:
        """For the commit that `env` holds now. Uncommitted edits to the benchmarks count as HEAD's."""
        commit, workspace = env.installed_commit_hash or "", self.workspace
        if (key := (env._path, env.name)) not in self._sides or self._sides[key][0].commit != commit:
            installed = environments.check_pins(env, self._config_path.name)
            if env.can_install_project():
                isolation.prepare_environment(installed, Path(env._build_root), workspace.tree)
                with_edits = workspace.has_edits and workspace.has_same_suite(commit, "HEAD")
                side = workspace.side(
                    environments.as_built(env, commit, installed), label, with_edits=with_edits
                )
            else:
                side = workspace.existing_side(env._executable, env.env_vars, label)
            self._sides[key] = side, installed
        return self._sides[key][0]

    def installed(self, side: Side) -> Installed:
        return next(found for own, found in self._sides.values() if own is side)

    @functools.cached_property
    def environments(self) -> list[Any]:
        """Those that this command runs in."""
        return list(get_environments(self.conf, self.flag("env_spec"), verbose=False))

    @functools.cached_property
    def ledger(self) -> Ledger:
        order: list[str] = []
        with contextlib.suppress(ValueError):
            order = git(self.root, "rev-list", "--all", "HEAD", "--date-order", "--reverse").split()
        return Ledger(self.machine_dir, order)

    def line_through(self, commit: str) -> tuple[list[str], list[str]]:
        """The commits before it and those after it, along first parents; the nearest come first."""
        with contextlib.suppress(ValueError):
            for tip in *(branch or "HEAD" for branch in self.conf.branches), commit:
                if commit in (line := git(self.root, "rev-list", "--first-parent", tip, "--").split()):
                    return line[line.index(commit) + 1 :], line[: line.index(commit)][::-1]
        return [], []

    @functools.cached_property
    def lineages(self) -> dict[str, str]:
        """By the environment's name. The config's own come first, whichever this command runs in."""
        listed = {
            env.name: Environment(env.name, {"python": env.python, **env.requirements, **env.env_vars})
            for env in [*get_environments(self.conf, None, verbose=False), *self.environments]
            if env.can_install_project()
        }
        return self.ledger.lineages(list(listed.values()))

    @property
    def _config_path(self) -> Path:
        return Path(self.flag("config") or _get_config_path())

    def own_config(self, commit: str) -> dict[str, Any] | None:
        return environments.read_pins(self.root, commit, self._config_path)

    def is_backfill(self, commit: str) -> bool:
        """Whether the commit is built with other pins than it had in its day."""
        if (own := self.own_config(commit)) is not None:
            return own != environments.pins_in(self._config_path.read_text(encoding="utf-8"))
        return commit not in map(self.repo.get_hash_from_name, self.conf.branches)


current: Invocation | None = None
