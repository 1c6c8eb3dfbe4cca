"""rlperf's version, which names its commit. The build runs this file too, so it imports none of rlperf."""

import subprocess
from importlib import metadata
from pathlib import Path

_SERIES = "0.2"
_ARCHIVED = "$Format:%cs %H$"  # `git archive`, and so GitHub's ZIP file, fills this in
_ROOT = Path(__file__).resolve().parents[1]


def _git(*arguments: str) -> str:
    if not (_ROOT / ".git").exists():  # the package may lie inside another project's clone
        return ""
    try:
        command = ["git", "--no-optional-locks", f"--git-dir={_ROOT / '.git'}", *arguments]
        return subprocess.run(command, cwd=_ROOT, capture_output=True, text=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return ""


def of_source() -> str | None:
    """As in 0.2.20261229+g1a2b3c4d: the commit's date and hash. None if the source does not say."""
    commit = _git("log", "-1", "--no-show-signature", "--format=%cs %H") or _ARCHIVED
    if commit.startswith("$"):
        return None
    date, full_hash = commit.split()
    edits = ".dirty" if _git("status", "--porcelain", "--", "rlperf") else ""
    return f"{_SERIES}.{date.replace('-', '')}+g{full_hash[:8]}{edits}"


def for_build() -> str:
    return of_source() or f"{_SERIES}.0+unknown"


def running() -> str:
    """An editable install's own record is that of the day on which it was made, so a clone comes first."""
    return of_source() or metadata.version("rlperf")
