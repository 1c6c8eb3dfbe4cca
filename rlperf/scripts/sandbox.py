"""Where a side runs a script: in its own checkout, which is put back as it was after every run."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from rlperf._files import mirror
from rlperf.scripts import ignored
from rlperf.scripts.script import SEED_ARGUMENT, SEED_VARIABLE, Script, ScriptError

_CACHES = {".cache", "Caches"}


class Place(NamedTuple):
    python: str
    checkout: Path
    tree: Path | None  # the user's working tree
    temp: Path
    variables: dict[str, str]


def _signature(file: Path) -> tuple[int, int] | None:
    return (file.stat().st_size, file.stat().st_mtime_ns) if file.exists() else None


class Sandbox:
    def __init__(self, place: Place, script: Script) -> None:
        self.place, self.script = place, script
        self.folder = place.checkout / script.folder
        self.ignored = ignored.Added([], set(), [])
        self.read_copies: list[str] = []  # the copies of ignored files that the first run read
        self.is_borrowed = False  # the commit lacks the script, so it runs the working tree's
        self.takes_seed = any(SEED_ARGUMENT in word for word in script.command)
        self.written: set[str] = set()  # by the first run, outside all that is put back
        self._copy = Path(tempfile.mkdtemp(dir=place.temp), "checkout")
        shutil.copytree(
            place.checkout, self._copy, symlinks=True, ignore=shutil.ignore_patterns("__pycache__")
        )
        (self._copy / script.folder).mkdir(parents=True, exist_ok=True)
        if place.tree:
            self._borrow_script(place.tree)
            self.ignored = ignored.add_to(self._copy, place.tree, script.data)
        self._linked = {file: _signature(file) for file in self.ignored.linked}

    def _borrow_script(self, tree: Path) -> None:
        name = os.path.normpath(os.path.join(self.script.folder, self.script.file or "."))
        if (tree / name).is_file() and not os.path.lexists(self._copy / name) and not name.startswith(".."):
            (self._copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(tree / name, self._copy / name)
            self.is_borrowed = True

    def command(self, seed: int) -> list[str]:
        """A full path into the working tree leads to the same place in the side's checkout."""
        tree, checkout = str(self.place.tree), str(self.place.checkout)

        def redirected(argument: str) -> str:
            flag, equals, value = argument.rpartition("=") if argument.startswith("-") else ("", "", argument)
            real = os.path.realpath(value) if os.path.isabs(value) else ""
            return (
                flag + equals + checkout + real[len(tree) :] if Path(real).is_relative_to(tree) else argument
            )

        words = (word.replace(SEED_ARGUMENT, str(seed)) for word in self.script.command)
        return [self.place.python, *map(redirected, words)]

    @contextlib.contextmanager
    def fresh(self) -> Iterator[dict[str, str]]:
        """For one run. It gives the variables that name new home and temp folders."""
        with (
            tempfile.TemporaryDirectory(dir=self.place.temp, prefix="", ignore_cleanup_errors=True) as temp,
            tempfile.TemporaryDirectory(dir=self.place.temp.parent, ignore_cleanup_errors=True) as home,
        ):
            if (kernels := self.place.temp / "mlx").exists():
                Path(temp, "mlx").symlink_to(kernels)
            with contextlib.suppress(OSError):  # there may be no home folder
                (Path.home() / ".cache").mkdir(exist_ok=True)  # so that a model is downloaded only once
                for entry in Path.home().iterdir():
                    Path(home, entry.name).symlink_to(entry)
            mirror(self._copy, self.place.checkout)
            try:
                yield {"TMPDIR": temp, "HOME": home, "PWD": str(self.folder)}
            finally:
                mirror(self._copy, self.place.checkout)
        if changed := next((file for file, was in self._linked.items() if _signature(file) != was), None):
            raise ScriptError(f"it changed {changed}, which --data links and does not copy")

    @property
    def kept_state(self) -> set[str]:
        """What the first run left behind, but for caches, which are meant to outlast a run."""
        return {path for path in self.written if not _CACHES & set(Path(path).parts)}

    def remember(self, read: list[str], written: list[str]) -> None:
        """What the first run read, and what the guard listed of it."""
        if refused := next((path[1:] for path in written if path.startswith("!")), None):
            raise ScriptError(
                f"it tried to write to {refused}, which is in your working tree or linked by --data; "
                "let it write to a relative path that --data does not name"
            )
        names = {os.path.relpath(os.path.realpath(path), self.place.checkout.resolve()) for path in read}
        self.read_copies = sorted(names & self.ignored.copied)
        code = (self._copy / name for name in names if name.endswith(".py") and not name.startswith(".."))
        self.takes_seed |= any(
            file.is_file() and SEED_VARIABLE.encode() in file.read_bytes() for file in code
        )
        lasting = (path for path in written if not Path(path).is_relative_to(self.place.temp.parent))
        self.written = set(filter(os.path.isfile, lasting))
