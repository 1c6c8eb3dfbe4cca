"""Keep one comment on a pull request up to date with the check's verdict.

The reports were made by the pull request's own code, so they are only data: the comment is rendered
anew from them, and the pull request is found from the event, which GitHub wrote.
"""

import json
import os
from pathlib import Path

from rlperf._github import gh, listing, ours
from rlperf.check import markdown, shards

MARKER = "<!-- rlperf check -->"


def post(folder: Path) -> int:
    """The number of pull requests that got the comment."""
    path = os.environ.get("GITHUB_EVENT_PATH")
    event = json.loads(Path(path).read_bytes()) if path else {}
    if "workflow_run" not in event:
        raise ValueError("this runs only in a GitHub workflow that `workflow_run` started")
    repository, run = f"repos/{event['repository']['full_name']}", event["workflow_run"]
    try:
        text = markdown.as_markdown(shards.merge(sorted(map(str, folder.glob("*.json")))))
    except ValueError:
        text = "### rlperf check: it did not finish\n"
    body = f"{MARKER}\n{text}\n[The run]({run['html_url']})"
    # The event lists no pull request for a fork. One that has moved on matches nothing, as it should.
    pulls = [pull for pull in listing(f"{repository}/pulls") if pull["head"]["sha"] == run["head_sha"]]
    for pull in pulls:
        comments = f"{repository}/issues/{pull['number']}/comments"
        own = ours(listing(comments), MARKER)
        edit = ["--method", "PATCH", f"{repository}/issues/comments/{own['id']}"] if own else None
        gh(*edit or [comments], body=body)
    return len(pulls)
