"""The one way to call git."""

import os
import shutil
import subprocess
from pathlib import Path


def git(folder: Path | str, *arguments: str) -> str:
    done = subprocess.run(["git", "--no-optional-locks", *arguments], cwd=folder, capture_output=True)
    if done.returncode:
        raise ValueError(f"git failed: {os.fsdecode(done.stderr).strip()}")
    return os.fsdecode(done.stdout).removesuffix("\n")


def succeeds(folder: Path | str, *arguments: str) -> bool:
    try:
        git(folder, *arguments)
    except ValueError:
        return False
    return True


def is_shallow(folder: Path | str) -> bool:
    return git(folder, "rev-parse", "--is-shallow-repository") == "true"


def listed(folder: Path, command: str, *arguments: str) -> list[str]:
    """The file names that a command prints."""
    return [name.rstrip("/") for name in git(folder, command, "-z", *arguments).split("\0") if name]


def ignored_in(tree: Path, *paths: str) -> list[str]:
    """Files, and folders that are ignored whole or hold only ignored files."""
    return listed(
        tree, "ls-files", "--others", "--ignored", "--exclude-standard", "--directory", "--", *paths
    )


def top_of_tree() -> Path:
    try:
        return Path(git(".", "rev-parse", "--show-toplevel"))
    except ValueError:
        raise ValueError(
            "rlperf compares commits, and this is no git repository; run `git init` and commit"
        ) from None


def leave_hook() -> None:
    """Drop the variables by which git ties a hook, an alias or `rebase --exec` to the user's repository.

    With them, a checkout in any other folder would write to the user's index and move the user's HEAD.
    """
    if any(name.startswith("GIT_") for name in os.environ) and shutil.which("git"):
        # Settings from `git -c` stay, as they do when git itself enters a submodule.
        settings = {"GIT_CONFIG_PARAMETERS", "GIT_CONFIG_COUNT"}
        for name in set(git(".", "rev-parse", "--local-env-vars").split()) - settings:
            os.environ.pop(name, None)
