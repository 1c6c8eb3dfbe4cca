"""Installing a commit into an asv environment."""

from pathlib import Path
from typing import Any

from asv import util

from rlperf.builds import invocation, pristine


def install_project(original: Any, env: Any, conf: Any, repo: Any, commit_hash: str) -> None:
    """An asv command that measures installs each commit into a new copy of the environment."""
    run, was_used = invocation.current, Path(env._path, "asv-install-status.json").exists()
    if run and run.starts_clean and was_used and env.installed_commit_hash != commit_hash:
        pristine.restore(env)
    try:
        original(env, conf, repo, commit_hash)
    except util.UserError as error:
        if "multiple wheels" not in str(error):
            raise
        raise util.UserError(
            "the build left several wheels, since it also built the project's dependencies. In the config, "
            'set "build_command": ["python -m pip wheel --no-deps -w {build_cache_dir} {build_dir}"]'
        ) from None
