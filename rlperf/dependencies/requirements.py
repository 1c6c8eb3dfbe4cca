"""Requirements files: writing one of pins, and finding the index that one names."""

import argparse
import contextlib
import os
import shlex
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path


def pins(versions: Mapping[str, str]) -> str:
    return "".join(f"{name}=={version}\n" for name, version in versions.items())


@contextlib.contextmanager
def as_file(text: str) -> Iterator[str]:
    with tempfile.NamedTemporaryFile("w", suffix=".txt") as file:
        print(text, file=file, flush=True)
        yield file.name


def index_options(words: Sequence[str], folder: Path) -> Iterator[str]:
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
                yield from index_options(shlex.split(line, comments=True), file.parent)
