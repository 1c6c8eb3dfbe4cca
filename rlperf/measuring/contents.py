"""What a side holds under the names of a case's inputs, as a digest."""

import contextlib
import csv
import functools
import hashlib
import os
import re
from collections.abc import Callable, Iterable, Iterator
from importlib import metadata
from pathlib import Path

from rlperf import _harness
from rlperf._git import listed
from rlperf._machine import system_version
from rlperf.measuring.suites import Suite, once_a_side
from rlperf.model import inputs
from rlperf.model.inputs import Inputs, may_be_sought_natively
from rlperf.model.sides import Location, Side

_LARGE = 2**28  # bytes, beyond which a file is known by its size and date
_VARIABLE = re.compile(rb"""["'$]\{?([A-Z][A-Z0-9_]+)\b""")
_OWN_PREFIXES = "ASV_", "GIT_", "RLPERF_"  # the harness names these, and they differ between commits
# These differ between two environments of one recipe, and say nothing of what runs in them.
BOOKKEEPING = ("pyvenv.cfg", "asv-build-cache", "asv-env-info.json", "asv-install-status.json")


def files_in(top: str, left_out: Callable[[str], bool] = lambda _: False) -> Iterator[str]:
    """With links, and without git's own."""
    with contextlib.suppress(OSError), os.scandir(top) as entries:
        for entry in (one for one in entries if one.name != ".git" and not left_out(one.path)):
            yield from files_in(entry.path, left_out) if entry.is_dir(follow_symlinks=False) else [entry.path]


def entries_of(folder: str) -> list[str]:
    return sorted({*os.listdir(folder)} - {"__pycache__"}) if os.path.isdir(folder) else []


def _other_packages(site: str) -> tuple[list[str], set[str]]:
    """Those from an index: each file with its hash, and the paths of all that are as they were installed."""
    lines, paths = [], set[str]()
    for package in metadata.distributions(path=[site]):
        if package.name == "rlperf" or "file:" in (package.read_text("direct_url.json") or ""):
            continue
        for name, digest, size in filter(None, csv.reader((package.read_text("RECORD") or "").splitlines())):
            # A command names its Python, and the installer adds its own notes.
            is_shipped = not name.startswith("..") and (".dist-info/" not in name or "/METADATA" in name)
            lines += [f"{name} {digest}"] * bool(digest and is_shipped)
            path = os.path.normpath(os.path.join(site, name))
            with contextlib.suppress(OSError):
                if not (size and is_shipped) or os.stat(path).st_size == int(size):
                    paths.add(path)
    return sorted(lines), paths


@functools.lru_cache(2**14)
def _read(path: str, folders: tuple[str, ...], _stamp: object) -> tuple[str, frozenset[str]]:
    """Its hash, whichever of the side's `folders` it names; and the words in it that may be variables."""
    data = Path(path).read_bytes()
    for folder in folders:
        data = data.replace(os.fsencode(folder), b"")
    words = () if b"\0" in data else _VARIABLE.findall(data)
    return hashlib.sha1(data).hexdigest(), frozenset(map(os.fsdecode, words))


def _digest(*parts: object) -> str:
    return hashlib.sha1(ascii(parts).encode()).hexdigest()[:16]


class Contents:
    """Those of a built side, with one copy of the suite in it, or with none for a script."""

    def __init__(self, side: Side, location: Location | None) -> None:
        assert side.place and side.setting
        setting, checkout = side.setting, side.place.checkout
        self._variables = location.variables if location else side.place.variables
        folder, top = checkout.parent.resolve(), Path(self._variables["ASV_ENV_DIR"], checkout.name).resolve()
        self._folders = tuple(dict.fromkeys(map(str, (top.parent, folder, checkout.parent))))
        roots = {
            inputs.PROJECT: top,
            inputs.ENVIRONMENT: folder,
            inputs.HARNESS: _harness.folder(),
            inputs.SUITE: location and location.folder.resolve(),
            inputs.TREE: side.place.tree and side.place.tree.resolve(),
        }
        self.roots = {name: str(root) for name, root in roots.items() if root}
        self.site = str(setting.site_packages.resolve())
        packages, theirs = _other_packages(self.site)
        theirs |= {str(top), *(str(folder / name) for name in BOOKKEEPING)}
        # All else in the environment has come from the project's build.
        self.built = list(files_in(str(folder), lambda path: path in theirs or path.endswith("/__pycache__")))
        self.states: dict[str, object] = {}  # by name; a run can make them stale
        sources = {
            name
            for name in listed(top, "ls-files", "--cached", "--others", "--exclude-standard")
            if os.path.lexists(top / name)
            and "__pycache__/" not in name
            and not name.startswith(setting.outputs)
        }
        self.general = _digest(  # of what counts for every case
            setting.description,
            system_version(),
            [(name, self._plain(self._variables.get(name, ""))) for name in setting.variables],
            packages,
            sorted(filter(may_be_sought_natively, sources)),
            sorted(map(self._plain, filter(self._is_always_sought, self.built))),
        )

    def _is_always_sought(self, built: str) -> bool:
        """Every import looks in site-packages, so any module that comes or goes there counts."""
        is_module = os.path.dirname(built.removesuffix("/__init__.py")) == self.site
        return "-info/" not in built and (is_module or may_be_sought_natively(built))

    def _plain(self, text: str) -> str:
        return functools.reduce(lambda left, folder: left.replace(folder, ""), self._folders, text)

    def path(self, name: str) -> str:
        root, slash, rest = name.partition("/")
        return self.roots.get(root, os.devnull) + slash + rest

    def state(self, name: str) -> object:
        if name not in self.states:
            self.states[name] = self._state(self.path(name))
        return self.states[name]

    def _state(self, path: str) -> object:
        """A file's includes each variable that it names, since that may choose which other files are used."""
        if path.endswith("/"):
            return entries_of(path)
        if path.endswith(".*"):
            folder, module = os.path.split(path[:-2])
            return [entry for entry in entries_of(folder) if entry.partition(".")[0] == module]
        if os.path.islink(path):
            return self._plain(os.readlink(path))
        if not (os.path.isfile(path) and os.access(path, os.R_OK)):
            return os.path.isdir(path), os.path.exists(path)
        stamp = (found := os.stat(path)).st_size, found.st_mtime_ns
        digest, words = (stamp, ()) if found.st_size > _LARGE else _read(path, self._folders, stamp)
        prefixes = tuple(word for word in words if word.endswith("_") and word not in _OWN_PREFIXES)
        named = [
            (name, self._plain(value))
            for name, value in self._variables.items()
            if name in words or name.startswith(prefixes)
        ]
        return digest, found.st_mode & 0o100, sorted(named)

    def inputs(self, names: Iterable[str], details: object) -> Inputs:
        """`details` are what else a case's work depends on."""
        ordered = tuple(sorted(names))
        return Inputs(ordered, _digest(self.general, details, ordered, list(map(self.state, ordered))))


@once_a_side
def contents_of(side: Side, suite: Suite | None) -> Contents:
    return Contents(side, suite.location if suite else None)
