"""Where a side runs a script: in its own checkout, which is put back as it was after every run."""

import contextlib
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from rlperf import _reads
from rlperf._files import cache_dir, mirror
from rlperf._scratch import remove_with
from rlperf._secrets import expanded
from rlperf._text import some
from rlperf.scripts import advice, home, ignored
from rlperf.scripts.script import SEED_ARGUMENT, SEED_VARIABLE, Script


class Place(NamedTuple):
    python: str
    checkout: Path
    tree: Path | None  # the user's working tree
    temp: Path  # a folder of the command's scratch folder
    variables: dict[str, str]
    script: Script | None = None  # it runs in place of any other, and `checkout` is a copy of the whole tree


class Folders(NamedTuple):
    """Those of one run."""

    temp: Path
    home: Path
    writable: list[Path]  # these two among them


class Sandbox:
    def __init__(self, place: Place, script: Script) -> None:
        self.place, self.script = place, (script := place.script or script)
        self.folder = place.checkout / script.folder
        self.ignored = ignored.Added(set(), [])
        self.read_copies: list[str] = []  # the copies of ignored files that the first run read
        self.is_borrowed = False  # the commit lacks the script, so it runs the working tree's
        self.takes_seed = any(SEED_ARGUMENT in word for word in script.command)
        # The user's places that no script may write in as a whole.
        self.kept = [Path.home().resolve(), cache_dir().resolve(), *filter(None, [place.tree])]
        self._writable = [Path(place.tree or "", os.path.expanduser(path)) for path in script.writable]
        self._absent: list[str] = []
        self._made_at = time.time()
        self._copy = Path(tempfile.mkdtemp(dir=place.temp), "checkout")
        if not (built := place.temp / "built").exists():  # the checkout, before any script's files
            shutil.copytree(
                place.checkout, built, symlinks=True, ignore=shutil.ignore_patterns("__pycache__")
            )
        shutil.copytree(built, self._copy, symlinks=True, copy_function=os.link)
        (self._copy / script.folder).mkdir(parents=True, exist_ok=True)
        if place.tree and not place.script:
            self._borrow_script(place.tree)
            data = [name for name in script.data if not name.startswith("~/")]
            self.ignored = ignored.add_to(self._copy, place.tree, data)
            remove_with(place.temp.parent, map(place.checkout.resolve().joinpath, self.ignored.copied))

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

        words = (expanded(word.replace(SEED_ARGUMENT, str(seed))) for word in self.script.command)
        return [self.place.python, *map(redirected, words)]

    def _lasting_places(self) -> list[Path]:
        """Where it may write, and what it writes stays."""
        for path in self._writable:
            if not path.exists():
                path.mkdir(parents=True)
        kernels = [cache_dir("kernels"), *(self.place.temp / "mlx").glob("*")]
        caches = [one for one in home.download_caches() if not any(k.is_relative_to(one) for k in self.kept)]
        return [path.resolve() for path in (*kernels, *caches, *self._writable)]

    @contextlib.contextmanager
    def fresh(self) -> Iterator[Folders]:
        """For one run."""
        place = self.place
        with (
            tempfile.TemporaryDirectory(dir=place.temp, prefix="", ignore_cleanup_errors=True) as temp,
            tempfile.TemporaryDirectory(dir=place.temp.parent, ignore_cleanup_errors=True) as own_home,
        ):
            own = [Path(temp).resolve(), Path(own_home).resolve()]
            folders = Folders(own[0], own[1], [*own, place.checkout.resolve(), *self._lasting_places()])
            if (kernels := place.temp / "mlx").exists():
                (folders.temp / "mlx").symlink_to(kernels)
            named = [Path(name).expanduser() for name in self.script.data if name.startswith("~/")]
            links = {path: path for path in (*named, *self._writable)}
            home.furnish(folders.home, links | ({place.tree: place.checkout} if place.tree else {}))
            mirror(self._copy, place.checkout)
            _reads.forget(place.checkout, self.ignored.copied)
            try:
                yield folders
            finally:
                mirror(self._copy, place.checkout)

    def variables(self, folders: Folders) -> dict[str, str]:
        return self.place.variables | {
            "TMPDIR": str(folders.temp),
            "HOME": str(folders.home),
            "XDG_CACHE_HOME": str(folders.home / ".cache"),
            "RLPERF_CACHE_DIR": str(cache_dir()),  # for its compiled kernels
            "PWD": str(self.folder),
        }

    def kept_state(self, read: Sequence[str]) -> list[Path]:
        """Of the files that a run read, those that an earlier run left where --writable allows that."""
        places = [path.resolve() for path in self._writable]
        return [
            path
            for path in map(Path.resolve, map(Path, read))
            if any(map(path.is_relative_to, places)) and not path.is_relative_to(self.place.temp.parent)
            if not any(
                map(path.is_relative_to, [cache_dir().resolve(), self.place.checkout.resolve().parent])
            )
            if path.is_file() and path.stat().st_mtime > self._made_at
        ]

    def warnings(self, label: str) -> list[str]:
        """About what a comparison leaves out. `label` names the side."""
        about = {
            "these ignored files are too large to copy, and only --data links them": self.ignored.left_out,
            "both sides read these ignored files, so what makes them is not compared": self.read_copies,
            "what it writes here outlasts a run, and any work that this saves is not compared": list(
                self.script.writable
            ),
        }
        borrowed = f"{label} has no {self.script.name}, so it ran your copy; only what that uses is compared"
        absent = [advice.about_absent(self._absent)] if self._absent else []
        return (
            [borrowed] * self.is_borrowed
            + absent
            + [f"{text}: {some(names)}" for text, names in about.items() if names]
        )

    def _code(self, read: Sequence[str]) -> list[str]:
        """The text of the project's Python files that a run read, and the script's arguments."""
        files = (
            self._copy / name
            for name in self._names(read)
            if name.endswith(".py") and not name.startswith("..")
        )
        return [*self.script.command, *(file.read_text(errors="replace") for file in files if file.is_file())]

    def _names(self, read: Sequence[str]) -> set[str]:
        return {os.path.relpath(os.path.realpath(path), self.place.checkout.resolve()) for path in read}

    def _was_not_written(self, name: str) -> bool:
        own = self.place.checkout / name
        is_file = own.is_file() and not own.is_symlink()
        return is_file and own.stat().st_mtime_ns == (self._copy / name).lstat().st_mtime_ns

    @property
    def taken_from_tree(self) -> list[str]:
        """The working tree's files whose copies the first run used."""
        names = [*self.read_copies, *[str(self.script.path)] * self.is_borrowed]
        return [os.path.join(str(self.place.tree), name) for name in names]

    def absent(self, read: Sequence[str], folders: Folders) -> list[str]:
        return home.absent_but_named(folders.home, self._code(read))

    def remember(self, read: Sequence[str], folders: Folders) -> None:
        """What the first run read."""
        touched = _reads.since_forgotten(self.place.checkout, self.ignored.copied) or ()  # natively too
        self.read_copies = sorted(
            {*self._names(read), *filter(self._was_not_written, touched)} & self.ignored.copied
        )
        self.takes_seed |= any(SEED_VARIABLE in text for text in self._code(read))
        # One that it has made for itself holds its output.
        self._absent = [name for name in self.absent(read, folders) if not (folders.home / name).exists()]
        # It could not store its packages' bytecode, and would compile them in each run.
        if sources := [path for path in read if path.endswith(".py") and "/lib/python" in path]:
            command = [self.place.python, "-I", "-m", "compileall", "-qq", "-i", "-"]
            subprocess.run(command, input=os.fsencode("\n".join(sources)), capture_output=True)
