"""Running pip and uv. Each reads its own settings; uv is also told the index that pip is set to."""

import functools
import json
import os
import re
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from packaging.version import InvalidVersion, Version

from rlperf._secrets import masked

_LONGEST_CAUSE = 1500
# As pip has merged them from its files and variables.
_SETTINGS = """
import json
from pip._internal.commands import create_command
print(json.dumps(vars(create_command("install").parse_args([])[0]), default=str))
"""


class InstallError(ValueError):
    pass


def _run(
    command: list[str], folder: Path | str, variables: Mapping[str, str]
) -> subprocess.CompletedProcess[str]:
    own = {name: value for name, value in os.environ.items() if name not in ("VIRTUAL_ENV", "PYTHONPATH")}
    done = subprocess.run(
        command,
        cwd=folder,
        env=own | dict(variables),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        # pip also warns of each local index that lacks a package.
        lines = (line for line in masked(done.stderr).splitlines() if not line.startswith("WARNING"))
        cause = re.sub(r"[\s×├│╰─▶]+", " ", " ".join(lines))  # noqa: RUF001
        raise InstallError(re.sub("^error: ", "", cause.strip(), flags=re.IGNORECASE)[-_LONGEST_CAUSE:])
    return done


def pip(*arguments: str | Path, folder: Path | str = ".") -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-P", "-m", "pip", "--disable-pip-version-check", "--no-input"]
    return _run([*command, *map(str, arguments)], folder, {"PIP_QUIET": "0", "PIP_REQUIRE_VIRTUALENV": "0"})


@functools.cache
def pip_settings() -> dict[str, Any]:
    return json.loads(_run([sys.executable, "-P", "-c", _SETTINGS], ".", {}).stdout.splitlines()[-1])


def _places(addresses: list[str]) -> list[str]:
    """Without folders that do not exist, which pip passes over and uv does not."""
    places = []
    for place in addresses:
        address = urlsplit(place)
        path = os.path.abspath(os.path.expanduser(unquote(address.path)))
        places += [place] if address.scheme not in ("", "file") else [path] if os.path.exists(path) else []
    return places


def _own_index() -> list[str]:
    return [url for url in [pip_settings()["index_url"]] if urlsplit(url).hostname != "pypi.org"]


def has_own_index() -> bool:
    return bool(_own_index() or pip_settings()["no_index"])


def _for_uv() -> dict[str, str]:
    """Variables, since an address may hold a password. Those that the user has set count first."""
    extra = _places(pip_settings()["extra_index_urls"])
    settings = {
        "UV_DEFAULT_INDEX": " ".join(_places(_own_index())),
        "UV_INDEX": " ".join(extra),
        "UV_INDEX_STRATEGY": "unsafe-best-match" if extra else "",  # as pip chooses
        "UV_FIND_LINKS": ",".join(_places(pip_settings()["find_links"])),
        "UV_INSECURE_HOST": " ".join(pip_settings()["trusted_hosts"]),
        "SSL_CERT_FILE": pip_settings()["cert"],
    }
    return {name: value for name, value in settings.items() if value and name not in os.environ}


def uv(*arguments: str | Path, folder: Path, installs: bool = False, **variables: str) -> str:
    from uv import find_uv_bin

    command = [find_uv_bin(), "--quiet", "--color=never", *map(str, arguments)]
    if installs:
        command += ["--no-index"] * bool(pip_settings()["no_index"])
        # With links to uv's cache, a write into one side's package would reach the other's, and the user's.
        variables |= _for_uv() | {"UV_LINK_MODE": "copy"}
    return _run(command, folder, variables).stdout


def releases(package: str, old: str, new: str) -> list[str]:
    """From `old` to `new`, which may be the earlier one, with each final release between them."""
    try:
        ends = Version(old), Version(new)
    except InvalidVersion as error:
        raise ValueError(f"expected two exact versions of {package}: {error}") from None
    if ends[0] == ends[1]:
        raise ValueError("OLD and NEW are the same version")
    try:
        listing = json.loads(pip("index", "versions", "--json", "--", package).stdout)["versions"]
    except InstallError as error:
        raise ValueError(f"pip's index lists no release of {package}: {error}") from None
    between = [text for text in listing if min(ends) < Version(text) < max(ends)]
    return [old, *sorted(between, key=Version, reverse=ends[0] > ends[1]), new]
