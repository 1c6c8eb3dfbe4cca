"""The GitHub workflows that `rlperf init` writes. rlperf's own come from here too."""

import json
import re
from importlib import resources
from string import Template

_WORKFLOWS = ("benchmark", "backfill", "store", "deploy", "issue", "check", "comment")
_SHARED_PARTS = {"install": "install-steps", "measuring": "measuring-steps", "publish": "publish-jobs"}


class _Template(Template):
    delimiter = "%"  # $ is the shell's and GitHub's


def _explained_to_zizmor(text: str) -> str:
    """Line by line, since a zizmor.yml would also loosen the rules for the repository's other workflows.

    GitHub's own actions go by tag. actionlint does not know the `$/` that zizmor prefers to `./`.
    """
    text = re.sub(r"uses: actions/\S+", r"\g<0> # zizmor: ignore[unpinned-uses]", text)
    return re.sub(r"uses: \./\S+", r"\g<0> # zizmor: ignore[self-repository]", text)


def workflows(*, branch: str, python: str, packages: str, config: str | None, shards: int) -> dict[str, str]:
    """By path. `packages` are pip's arguments, and `config` names a config that asv would not find itself."""
    values = {
        "branch": json.dumps(branch, ensure_ascii=False),
        "python": python,
        "packages": packages,
        "config": f" --config {config}" if config else "",
        "shards": json.dumps(list(range(1, shards + 1))),
    }

    def filled(name: str) -> str:
        text = (resources.files(__package__) / "templates" / f"{name}.yml.txt").read_text(encoding="utf-8")
        return _Template(text).substitute(values)

    for key, name in _SHARED_PARTS.items():
        values[key] = filled(name).rstrip()
    return {f".github/workflows/rlperf-{name}.yml": _explained_to_zizmor(filled(name)) for name in _WORKFLOWS}
