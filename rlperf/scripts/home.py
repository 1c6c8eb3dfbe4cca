"""A script's new home folder, and what it holds of the user's."""

import contextlib
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

# Without these, each run would download its models, or list the fonts, anew.
_CACHES = [f".cache/{name}" for name in ("huggingface", "torch", "kagglehub", "robot_descriptions")]
_CACHES += [".matplotlib" if sys.platform == "darwin" else ".cache/matplotlib"]
_CACHE_VARIABLES = ("HF_HOME", "HF_HUB_CACHE", "HF_DATASETS_CACHE", "TORCH_HOME", "MPLCONFIGDIR")
# Many programs add a folder of their own to these, so only their entries are linked.
_SHARED = (".config", ".local", ".local/share", ".local/state")
# As in "~/data", Path.home() / "data" and os.path.join(os.path.expanduser("~"), "data").
_IN_HOME = re.compile(r"""(?:~/|\$HOME/|(?:home\(\)|["'](?:~|HOME)["'][])])\s*[,/+]\s*["']/?)(\w[\w.-]*)""")


def _cache_links() -> dict[str, Path]:
    top = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return {
        name: top / Path(name).name if name.startswith(".cache/") else Path.home() / name for name in _CACHES
    }


def download_caches() -> list[Path]:
    """They are made if need be, since a script may write in them but not beside them."""
    named = (Path(place).expanduser() for name in _CACHE_VARIABLES if (place := os.environ.get(name)))
    found = [*_cache_links().values(), *filter(Path.is_absolute, named)]
    for folder in found:
        with contextlib.suppress(OSError):  # there may be no home folder
            folder.mkdir(parents=True, exist_ok=True)
    return [folder.resolve() for folder in found]


def name_in_home(path: Path) -> Path | None:
    """None if it is not inside the user's home folder."""
    tops = (top for top in (Path.home(), Path.home().resolve()) if top in path.parents)
    return next((path.relative_to(top) for top in tops), None)


def _dot_files() -> Iterator[Path]:
    for folder, pattern in ("", ".*"), *((name, "*") for name in _SHARED):
        for path in (Path.home() / folder).glob(pattern):
            if str(path.relative_to(Path.home())) not in (*_SHARED, ".cache"):
                yield path


def furnish(home: Path, more: Mapping[Path, Path]) -> None:
    """Link the dot-files and the caches into it. `more` says where other paths in the user's home lead."""
    (home / ".cache").mkdir()
    links = {name_in_home(path): path for path in _dot_files()}
    links |= {Path(name): path for name, path in _cache_links().items() if path.is_dir()}
    links |= {name_in_home(path): target for path, target in more.items()}
    for name in sorted(filter(None, links)):
        if not links.keys() & set(name.parents):  # or it would be made in a folder of the user's
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            if not (home / name).exists():
                (home / name).symlink_to(links[name])


def absent_but_named(home: Path, texts: Iterable[str]) -> list[str]:
    """The user's entries that `home` lacks, and that the texts name. A script may skip one in silence."""
    names = {name for text in texts for name in _IN_HOME.findall(text)}
    return sorted(name for name in names if os.path.exists(Path.home() / name) and name not in _linked(home))


def _linked(home: Path) -> set[str]:
    """The entries that are, or hold, a link to something of the user's."""
    tops = (
        top for top in home.iterdir() if top.is_symlink() or any(one.is_symlink() for one in top.glob("*"))
    )
    return {top.name for top in tops}
