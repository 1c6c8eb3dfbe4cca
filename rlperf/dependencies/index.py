"""The package index that pip is set to: its settings as uv takes them, and its releases of a package."""

import ast
import functools
import os
import re
import subprocess
import sys
from urllib.parse import unquote, urlsplit

from packaging.version import InvalidVersion, Version


def _pip(*arguments: str) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-P", "-m", "pip", "--disable-pip-version-check", *arguments]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)


@functools.cache
def _pip_settings() -> dict[str, str]:
    listed = dict(line.partition("=")[::2] for line in _pip("config", "list").stdout.splitlines())
    return {
        key.removeprefix(section): ast.literal_eval(value)
        for section in ("global.", "install.", ":env:.")  # a later one counts
        for key, value in listed.items()
        if key.startswith(section)
    }


def _places(setting: str) -> list[str]:
    """Without folders that do not exist, which pip passes over and uv does not."""
    places = []
    for place in _pip_settings().get(setting, "").split():
        address = urlsplit(place)
        path = os.path.abspath(os.path.expanduser(unquote(address.path)))
        places += [place] if address.scheme not in ("", "file") else [path] if os.path.exists(path) else []
    return places


def has_own_index() -> bool:
    return "index-url" in _pip_settings() or bool(uv_options())


def uv_options() -> list[str]:
    return ["--no-index"] if _pip_settings().get("no-index", "").lower() in ("1", "true", "yes", "on") else []


def uv_variables() -> dict[str, str]:
    """Variables, since an address may hold a password. Those that the user has set count first."""
    settings = {
        "UV_DEFAULT_INDEX": " ".join(_places("index-url")),
        "UV_INDEX": " ".join(_places("extra-index-url")),
        "UV_INDEX_STRATEGY": "unsafe-best-match" if _places("extra-index-url") else "",  # as pip chooses
        "UV_FIND_LINKS": ",".join(_places("find-links")),
        "UV_INSECURE_HOST": " ".join(_pip_settings().get("trusted-host", "").split()),
        "SSL_CERT_FILE": _pip_settings().get("cert", ""),
    }
    return {name: value for name, value in settings.items() if value} | dict(os.environ)


def releases(package: str, old: str, new: str) -> list[str]:
    """From `old` to `new`, which may be the earlier one, with each final release between them."""
    try:
        ends = Version(old), Version(new)
    except InvalidVersion as error:
        raise ValueError(f"expected two exact versions of {package}: {error}") from None
    if ends[0] == ends[1]:
        raise ValueError("OLD and NEW are the same version")
    answer = _pip("index", "versions", "--", package)
    if not (listing := re.search(r"^Available versions: (.*)", answer.stdout, re.MULTILINE)):
        cause = answer.stderr.strip().rpartition("\n")[2]
        raise ValueError(f"pip's index lists no release of {package}: {cause}")
    between = [text for text in listing[1].split(", ") if min(ends) < Version(text) < max(ends)]
    return [old, *sorted(between, key=Version, reverse=ends[0] > ends[1]), new]
