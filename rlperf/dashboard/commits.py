"""What the site needs to know from git."""

import functools
import os
import re
from typing import Any, NamedTuple

from rlperf._git import git, is_shallow
from rlperf._machine import command_output
from rlperf.builds.publishing import get_repo
from rlperf.history import acceptances
from rlperf.history.acceptances import Acceptance


def commit_url(repo: str) -> str | None:
    """Where a forge shows the commits of `origin`, without any credentials in the remote's URL."""
    remote = command_output("git", "-C", repo, "remote", "get-url", "origin") if os.path.isdir(repo) else repo
    match = re.fullmatch(
        r"(?:https://(?:[^/]*@)?|(?:ssh://)?git@)([\w.-]+)[/:]([\w./-]+?)(?:\.git)?/?", remote
    )
    return f"https://{match[1]}/{match[2]}/commit/" if match else None


class Tag(NamedTuple):
    name: str
    position: int


class Log:
    """The configured branches' commits, along first parents, as in asv."""

    def __init__(self, conf: Any, range_spec: Any) -> None:
        self._repo = repo = get_repo(conf)
        self._git = functools.partial(git, repo._path)
        lines = self._git("log", "--all", "--no-show-signature", "--format=%H %s")
        self.subjects = dict(line.partition(" ")[::2] for line in lines.split("\n"))
        self.is_shallow = is_shallow(repo._path)
        self._range = repo.get_hashes_from_range(range_spec) if isinstance(range_spec, str) else range_spec
        self.branches = {
            repo.get_branch_name(name): repo.get_branch_commits(name)[::-1] for name in conf.branches
        }
        self.acceptances = functools.cache(self._acceptances)

    def _acceptances(self, old: str, new: str) -> list[Acceptance]:
        try:
            return acceptances.between(self._repo._path, old, new).acceptances
        except ValueError:  # a shallow clone lacks one of the two
            return []

    def tags(self, branch: str) -> list[Tag]:
        """Those on its first parents, the oldest first. On one commit, v1.0 comes after v1.0rc1."""
        positions = {commit: position for position, commit in enumerate(self.branches[branch])}
        # An annotated tag is an object of its own, and the last field is its commit.
        fields = "--format=%(refname:lstrip=2) %(objectname) %(*objectname)"
        lines = self._git("for-each-ref", "--sort=version:refname", fields, "refs/tags").splitlines()
        named = ((name, objects[-1]) for name, *objects in map(str.split, lines))
        found = (Tag(name, positions[commit]) for name, commit in named if commit in positions)
        return sorted(found, key=lambda tag: (tag.position, -len(tag.name)))

    def positions(self, branch: str, dates: dict[str, int]) -> dict[str, int]:
        """Where on a branch each of the measured commits lies. Neighbours differ by one."""
        commits = self.branches[branch]
        found = {commit: position for position, commit in enumerate(commits)}
        if self.is_shallow and commits:
            # A commit that git lacks is beyond the edge if it is older, and was amended away if not.
            edge = self._repo.get_date(commits[0])
            older = [commit for commit, date in dates.items() if commit not in self.subjects and date < edge]
            for number, commit in enumerate(sorted(older, key=dates.__getitem__, reverse=True), 1):
                found[commit] = -2 * number  # there may be others in between
        wanted = dates.keys() if self._range is None else dates.keys() & self._range
        return {commit: found[commit] for commit in wanted if commit in found}
