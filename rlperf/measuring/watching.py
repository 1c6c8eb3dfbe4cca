"""Which of a side's files a run uses. Access times show any read, and Python names what it looks for."""

import functools
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from rlperf import _harness, _reads
from rlperf.measuring.contents import BOOKKEEPING, Contents, entries_of, files_in
from rlperf.model import inputs

_CODE = (".py", ".so", ".dylib", ".pth")


class Watch:
    """It begins when it is made. Only one run of a side can be watched at a time."""

    def __init__(self, contents: Contents) -> None:
        self._contents, self._top = contents, Path(contents.roots[inputs.PROJECT])
        self._real = functools.cache(os.path.realpath)
        folders = {os.path.dirname(path) for path in contents.built}
        self._built_folders = folders | {str(above) for folder in folders for above in Path(folder).parents}
        self._paths = [*files_in(str(self._top)), *contents.built, str(self._top / ".git/HEAD")]
        self._paths += [path for folder in folders for path in files_in(f"{folder}/__pycache__")]
        # The harness is reached through links, and may lie in the working tree.
        roots = list(contents.roots.items())
        self._roots = [*roots[:3], (f"{inputs.HARNESS}/rlperf", str(_harness.PACKAGE_FOLDER)), *roots[3:]]
        _reads.forget(self._top, self._paths)

    def used(self, named: Iterable[str], takes_seed: bool) -> set[str] | None:
        """The names of all so far, given the paths that Python has `named`. None without access times."""
        if (read := _reads.since_forgotten(self._top, self._paths)) is None:
            return None
        self._contents.states.clear()
        paths = set(map(_reads.source_of, read))
        paths.update(real for path in set(named) for real in self._resolved(_reads.source_of(path)))
        names = set(filter(None, map(self._name, paths)))
        return names | self._alternatives(names, takes_seed) | self._sought_in_tree(names)

    def _sought_in_tree(self, names: Iterable[str]) -> set[str]:
        """An ignored file of the working tree may come to stand where the checkout has none."""
        return {
            inputs.TREE + name.removeprefix(inputs.PROJECT)
            for name in names
            if name.startswith(inputs.PROJECT) and not os.path.isfile(self._contents.path(name))
        }

    def _resolved(self, path: str) -> Iterator[str]:
        if path.startswith(self._contents.roots[inputs.HARNESS]):
            yield path
            return
        folder, name = os.path.split(path)
        yield (path := os.path.join(self._real(folder), name))
        if os.path.islink(path):
            yield self._real(path)

    def _name(self, path: str) -> str | None:
        for root, folder in self._roots:
            if path.startswith(f"{folder}/"):
                return root + path.removeprefix(folder) if self._counts(root, path) else None
        return None

    def _counts(self, root: str, path: str) -> bool:
        if "/__pycache__" in path:
            return False
        if root == inputs.PROJECT:
            return True
        if root == inputs.ENVIRONMENT:
            folder = os.path.dirname(path)
            while not os.path.isdir(folder):
                folder = os.path.dirname(folder)
            if folder in (self._contents.site, self._contents.roots[root]):
                return os.path.isfile(path) and os.path.basename(path) not in BOOKKEEPING
            return folder in self._built_folders
        # Both sides have the same of the rest, so it only matters whether that changes between two runs.
        return os.path.isfile(path) and not (root == inputs.TREE and "-packages/" in path)

    def _alternatives(self, names: Iterable[str], takes_seed: bool) -> set[str]:
        """A case that reads several files of a kind in one folder, such as levels, may read any of them."""
        kinds: dict[tuple[str, str], int] = defaultdict(int)
        for name in names:
            is_own = name.startswith((inputs.PROJECT, inputs.ENVIRONMENT)) and "-info/" not in name
            path = self._contents.path(name)
            if is_own and not name.endswith(_CODE) and os.path.isfile(path) and not os.path.islink(path):
                kinds[os.path.dirname(name), os.path.splitext(name)[1]] += 1
        return {
            f"{folder}/{entry}"
            for (folder, suffix), count in kinds.items()
            if suffix and (takes_seed or count > 1)
            for entry in entries_of(self._contents.path(folder))
            if entry.endswith(suffix)
        }
