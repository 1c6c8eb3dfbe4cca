"""The branch that holds only results, so that runners never push to the project's own."""

import contextlib
import json
import os
import random
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

from rlperf._files import document_text, read_document, write_atomically
from rlperf._git import git, succeeds
from rlperf.history import merging, results
from rlperf.history.merging import Warn

_HEADER = "rlperf.json"
_VERSION = 1
_SUITE = "benchmarks.json"
_PUSH_ATTEMPTS = 20


def _in_tree(tree: Path, *arguments: str) -> str:
    """With an index of its own, so that the clone's files, index and commit hooks are left alone."""
    folder = git(".", "rev-parse", "--absolute-git-dir")
    with mock.patch.dict(os.environ, GIT_INDEX_FILE=str(tree.with_name("index"))):
        plain = ["-c", "core.sparseCheckout=false", "-c", "core.autocrlf=false"]
        return git(tree, *plain, f"--git-dir={folder}", f"--work-tree={tree}", *arguments)


def machine_dirs(source: Path) -> list[Path]:
    """At any depth, since GitHub nests downloaded artifacts only if there are several."""
    source = source if source.name not in ("", "..") else source.resolve()  # it may be a machine's own
    patterns = "machine.json", "[0-9a-f]" * 8 + "-*.json"
    return sorted({path.parent for pattern in patterns for path in source.rglob(pattern)})


def _written_at(path: Path) -> int:
    """A checkout gives every file today's date, so a committed one goes by its commit."""
    with contextlib.suppress(ValueError):
        if not git(".", "status", "--porcelain", "--ignored", "--", str(path)):
            return int(git(".", "log", "-1", "--format=%ct", "--", str(path)))
    return int(path.stat().st_mtime)


@dataclass(frozen=True)
class Branch:
    """On a remote of the clone in the current folder."""

    remote: str
    name: str

    def __str__(self) -> str:
        return f"{self.remote}/{self.name}"

    def _fetch(self) -> str | None:
        """Its newest commit; None if nothing was stored yet."""
        if self.remote not in git(".", "remote").splitlines():
            raise ValueError(f"this clone has no remote {self.remote!r}; add it, or name one with --remote")
        there, here = f"refs/heads/{self.name}", f"refs/remotes/{self}"
        if not succeeds(".", "check-ref-format", there):
            raise ValueError(f"{self.name!r} is no name for a branch")
        if not git(".", "ls-remote", "--", self.remote, there):
            return None
        git(".", "fetch", "--no-tags", "--", self.remote, f"+{there}:{here}")
        return git(".", "rev-parse", here)

    @contextlib.contextmanager
    def _checked_out(self, tip: str | None, warn: Warn) -> Iterator[tuple[Path, Warn]]:
        """A scratch copy, and a `warn` that names its files as git does."""
        with tempfile.TemporaryDirectory(prefix="rlperf-") as scratch:
            (tree := Path(scratch, "tree")).mkdir()

            def named(text: object) -> str:
                return str(text).replace(f"{tree}/", f"{self}:")

            if tip:
                if not succeeds(".", "cat-file", "-e", f"{tip}:{_HEADER}"):
                    raise ValueError(f"{self} is not a branch of results; name another with --branch")
                _in_tree(tree, "read-tree", tip)
                _in_tree(tree, "checkout-index", "--all", "--index")  # so that `add` need not read them
                try:
                    read_document(tree / _HEADER, "branch", _VERSION)
                except ValueError as error:
                    raise ValueError(named(error)) from None
            yield tree, lambda text: warn(named(text))

    def pull(self, folder: Path, warn: Warn) -> int | None:
        """Merge the branch into `folder`. The number of results that changed; None if there is no branch.

        The merge is that of `store`, so where both began a series, every clone goes on with the branch's.
        """
        if not (tip := self._fetch()):
            return None
        changed = 0
        with self._checked_out(tip, warn) as (tree, warn):
            stored = tree / "results"
            on_branch = set(results.paths(stored))
            merging.merge(folder, stored, warn)
            for path in results.paths(stored):
                own = folder / path.relative_to(stored)
                if own.exists() and own.read_bytes() == path.read_bytes():
                    continue
                for file in results.readable([path], warn):
                    if path in on_branch or merging.has_quarantined(file):
                        results.read_or_set_aside(own, warn)
                        write_atomically(own, path.read_bytes())
                        changed += 1
            for path in stored.glob("*/machine.json"):
                if not (own := folder / path.relative_to(stored)).exists():
                    write_atomically(own, path.read_bytes())
            if (stored / _SUITE).exists():
                is_newer = not (folder / _SUITE).exists() or _written_at(folder / _SUITE) <= _stored_at(tip)
                if is_newer and _readable_suite(stored / _SUITE, warn):
                    write_atomically(folder / _SUITE, (stored / _SUITE).read_bytes())
        return changed

    def store(self, sources: Sequence[Path], warn: Warn) -> str | None:
        """The commit that was pushed; None if nothing was new. If another run wins, it starts again."""
        machines = [machine for source in sources for machine in machine_dirs(source)]
        tip = self._fetch()
        for attempt in range(_PUSH_ATTEMPTS):
            commit, refused = self._commit(tip, machines, warn)
            try:
                if commit:
                    git(".", "push", "--", self.remote, f"{commit}:refs/heads/{self.name}")
            except ValueError as error:
                refusal = error
            else:
                if refused:
                    files = ", ".join(map(str, refused))
                    raise ValueError(f"{files} could not be stored, as said above; all else was")
                return commit
            time.sleep(random.uniform(0, 1 + attempt / 2))
            earlier, tip = tip, self._fetch()
            if tip == earlier and attempt:  # nobody else is pushing, so it will not pass
                break
        raise ValueError(
            f"could not push to {self}; the results are still in {', '.join(map(str, sources))}: {refusal}"
        )

    def _commit(self, tip: str | None, machines: list[Path], warn: Warn) -> tuple[str | None, list[Path]]:
        """None if nothing is new; and the files that could not be merged."""
        with self._checked_out(tip, warn) as (tree, warn):
            stored = tree / "results"
            merges = {each: merging.merge_machine(each, stored / each.name, warn) for each in machines}
            refused = [path for merged in merges.values() for path in merged.refused]
            # A folder that adds nothing may be months old, and its list of benchmarks with it.
            suites = [each.parent / _SUITE for each, merged in merges.items() if merged.added]
            if not suites:
                return None, refused
            readable = {path: _readable_suite(path, warn) for path in suites if path.exists()}
            refused += [path for path, suite in readable.items() if not suite]
            _update_suite(tree, tip, next((path for path in reversed(readable) if readable[path]), None))
            _in_tree(tree, "add", "--all", "--force")
            contents = _in_tree(tree, "write-tree")
        if tip and contents == git(".", "rev-parse", f"{tip}^{{tree}}"):
            return None, refused
        nobody = ["-c", "user.name=rlperf", "-c", "user.email=rlperf@invalid"]
        identity = (
            [] if succeeds(".", "config", "user.email") and succeeds(".", "config", "user.name") else nobody
        )
        parents = ["-p", tip] if tip else []
        message = "Store results [skip ci]"
        return git(".", *identity, "commit-tree", *parents, "-m", message, contents), refused


def _readable_suite(path: Path, warn: Warn) -> dict[str, Any] | None:
    try:
        return results.read_listing(path)
    except ValueError as error:
        warn(str(error))
        return None


def _stored_at(tip: str) -> int:
    """When the branch's list of benchmarks last changed."""
    return int(git(".", "log", "-1", "--format=%ct", tip, "--", f":/results/{_SUITE}"))


def _update_suite(tree: Path, tip: str | None, own: Path | None) -> None:
    """Only a later commit replaces the branch's list of benchmarks, so a stale clone cannot shorten it."""
    head, path = git(".", "rev-parse", "HEAD"), tree / "results" / _SUITE
    header = read_document(tree / _HEADER, "branch", _VERSION) if tip else {}
    listed_at, stored = header.get("suite"), path.exists() and _readable_suite(path, lambda _: None)
    if own:
        if not (tip and stored and listed_at) or succeeds(
            ".", "merge-base", "--is-ancestor", listed_at, head
        ):
            write_atomically(path, own.read_bytes())
            listed_at = head
        elif _is_pushed(head) and int(git(".", "log", "-1", "--format=%ct", head, "--")) > _stored_at(tip):
            # The list came from another line of commits, such as one that has since been rewritten.
            write_atomically(path, json.dumps(stored | results.read_listing(own), indent=1) + "\n")
            listed_at = head
    write_atomically(tree / _HEADER, document_text("branch", _VERSION, {"suite": listed_at}))


def _is_pushed(commit: str) -> bool:
    return bool(git(".", "branch", "--remotes", "--contains", commit))
