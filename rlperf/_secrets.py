"""Keeping secrets out of all that rlperf stores, shows or posts."""

import contextlib
import functools
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

from ._git import git, listed

T = TypeVar("T")

_SHORTEST = 8  # characters; a shorter value would also match ordinary words
_SECRET_NAME = re.compile(
    r"(?!.*_(DIR|FILE|PATH|SOCK)$).*"
    r"((KEY|TOKEN|SECRET|PASSW(OR)?D|PASSPHRASE|CREDENTIAL)S?|(^|_)(AUTH|DSN|PASS|PAT|WEBHOOK)|_PWD)([_\d]|$)",
    re.IGNORECASE,
)
_URL_WITH_PASSWORD = re.compile(r"://[^/\s:@]*:[^/\s]+@")
_ASSIGNMENT = re.compile(
    r"""^[ \t]*(?:export[ \t]+)?(\w+)[ \t]*=[ \t]*(?:"((?:\\.|[^"\\])*)"|'([^']*)'|(.*?)[ \t]*(?:\s#.*)?$)""",
    re.MULTILINE,
)
_REFERENCE = re.compile(r"\$\{(\w+)\}")
_URL = re.compile(r"""://(?:(?P<login>[^\s/?#"]*)@)?(?P<place>[^\s?#"'<>]*)(?:\?(?P<query>[^\s#"'<>]+))?""")


def _env_files(folder: Path) -> Iterator[Path]:
    """Those in the folder and above it, where dotenv looks, and the repository's ignored ones."""
    for place in folder, *folder.parents:
        yield from place.glob(".env*")
    with contextlib.suppress(ValueError, OSError):  # it is no repository
        top = Path(git(folder, "rev-parse", "--show-toplevel"))
        names = listed(top, "ls-files", "--others", "--ignored", "--exclude-standard", "--directory")
        yield from (top / name for name in names if ".env" in Path(name).name)


@functools.cache
def _in_env_files(folder: Path) -> list[tuple[str, str]]:
    found = []
    for path in dict.fromkeys(_env_files(folder)):
        with contextlib.suppress(OSError):
            text = path.read_text("utf-8-sig", "replace") if path.is_file() else ""
            found += [(name, "".join(values)) for name, *values in _ASSIGNMENT.findall(text)]
    return found


def _secrets() -> list[tuple[str, str]]:
    """Names and values. A name may have several values, of which the first counts."""
    return [
        (name, value.strip())
        for name, value in [*sorted(os.environ.items()), *_in_env_files(Path.cwd())]
        if len(value.strip()) >= _SHORTEST and (_SECRET_NAME.match(name) or _URL_WITH_PASSWORD.search(value))
    ]


def _hidden(part: str) -> str:
    return part if not part or _REFERENCE.fullmatch(part) else "***"


def _masked_url(url: re.Match[str]) -> str:
    login, query = url["login"], url["query"]
    if login and login != "git":  # the one user of a git host over SSH
        login = ":".join(map(_hidden, login.split(":", 1)))
    if query:
        fields = (field.partition("=") for field in query.split("&"))
        query = "&".join(f"{key}={_hidden(value)}" if sign else _hidden(key) for key, sign, value in fields)
    return f"://{f'{login}@' if login else ''}{url['place']}{f'?{query}' if query else ''}"


def masked(found: T, *, urls: bool = True) -> T:
    """Text, or any JSON value, with `${NAME}` for each secret, and `***` for a URL's login and query.

    Call it before any text is cut short, since a part of a secret is not recognised. Without `urls`,
    `expanded` undoes it.
    """
    spellings = [
        (spelling, f"${{{name}}}")
        for name, value in _secrets()
        for spelling in {value, quote(os.fsencode(value), safe=""), json.dumps(value)[1:-1]}
    ]
    spellings.sort(key=lambda pair: -len(pair[0]))  # one secret may hold another

    def mask(value: Any) -> Any:
        if isinstance(value, str):
            for spelling, reference in spellings:
                value = value.replace(spelling, reference)
            return _URL.sub(_masked_url, value) if urls else value
        if isinstance(value, dict):
            return {key: mask(item) for key, item in value.items()}
        return list(map(mask, value)) if isinstance(value, list) else value

    return mask(found)


def expanded(text: str) -> str:
    """With each secret's present value in place of its `${NAME}`."""
    return _REFERENCE.sub(lambda found: dict(reversed(_secrets())).get(found[1], found[0]), text)
