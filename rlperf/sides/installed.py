"""What a Python has installed."""

import json
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name

from rlperf.dependencies.installing import LOWEST_PYTHON
from rlperf.model.errors import BuildFailed

_DESCRIBE = """
import importlib.metadata as m, json, platform, sysconfig
files = "direct_url.json", "INSTALLER", "REQUESTED"
about = lambda d, fields: [fields["Name"], fields["Version"], *map(d.read_text, files)]
packages = [about(d, d.metadata) for d in m.distributions()]
print(json.dumps([platform.python_version(), sysconfig.get_path("purelib"), packages]))
"""


class Installed(NamedTuple):
    versions: dict[str, str]
    sources: dict[str, str]  # the URLs of those that came from no index
    editable: list[str]
    dependencies: list[str]  # those that pip installed only because another needs them, as they are imported
    python_version: str
    site_packages: str

    @property
    def published(self) -> dict[str, str]:
        """The versions of those that came from no path on this machine."""
        return {name: one for name, one in self.versions.items() if "file:" not in self.sources.get(name, "")}


def require_python(version: str) -> None:
    """`version` is as a config or Python itself spells it."""
    if (found := re.search(r"(\d+)\.(\d+)", version)) and tuple(map(int, found.groups())) < LOWEST_PYTHON:
        raise BuildFailed(
            f"the benchmarks' environment has Python {version}, and rlperf needs "
            f'{".".join(map(str, LOWEST_PYTHON))} or newer there; change "pythons" in the config, '
            "or .python-version"
        )


def source_url(direct_url_json: str) -> str:
    """What pip would install the same package from."""
    origin = json.loads(direct_url_json)
    vcs = origin.get("vcs_info")
    url = f"{vcs['vcs']}+{origin['url']}@{vcs['commit_id']}" if vcs else origin["url"]
    return url + (f"#subdirectory={origin['subdirectory']}" if "subdirectory" in origin else "")


def installed(executable: Path | str) -> Installed:
    """Raises if rlperf cannot measure in it."""
    done = subprocess.run([executable, "-I", "-c", _DESCRIBE], capture_output=True, text=True)
    if done.returncode:
        raise BuildFailed(f"its Python does not run: {' '.join(done.stderr.splitlines()[-1:])}")
    python, site_packages, listing = json.loads(done.stdout.splitlines()[-1])
    require_python(python)
    first_found = {canonicalize_name(name): rest for name, *rest in reversed(listing) if name}
    packages = [(name, *first_found[name]) for name in sorted(first_found)]
    origins = {name: text for name, _, text, by, _ in packages if text and "conda" not in (by or "")}
    return Installed(
        {name: version for name, version, *_ in packages},
        {name: source_url(text) for name, text in origins.items()},
        [name for name, text in origins.items() if json.loads(text).get("dir_info", {}).get("editable")],
        [
            name.replace("-", "_")
            for name, _, _, by, asked in packages
            if "pip" in (by or "") and asked is None
        ],
        python,
        site_packages,
    )
