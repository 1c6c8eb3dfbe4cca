"""GitHub's API, through `gh`."""

import json
import subprocess
from collections.abc import Iterable
from typing import Any

AUTHOR = "github-actions[bot]"


def gh(*arguments: str, **fields: str) -> Any:
    command = ["gh", "api", *arguments, *(["--input", "-"] if fields else [])]
    done = subprocess.run(command, input=json.dumps(fields), capture_output=True, encoding="utf-8")
    if done.returncode:
        raise ValueError(f"gh failed: {done.stderr.strip()}")
    return json.loads(done.stdout)


def listing(path: str) -> list[Any]:
    return [item for page in gh("--paginate", "--slurp", path) for item in page]


def ours(posts: Iterable[Any], marker: str) -> Any:
    """The first of these comments or issues that a workflow wrote and that starts with `marker`, or None."""
    # A deleted account's post has no user, and an issue may have no body.
    by_workflows = (post for post in posts if post["user"] and post["user"]["login"] == AUTHOR)
    return next((post for post in by_workflows if (post["body"] or "").startswith(marker)), None)
