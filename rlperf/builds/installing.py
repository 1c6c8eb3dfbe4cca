"""Installing a commit into an asv environment."""

import sys
from pathlib import Path
from typing import Any

from asv import util

from rlperf.builds import environments, invocation, pristine
from rlperf.dependencies.mlx import missing_backend
from rlperf.sides import isolation, libraries

# The start of an install command. uv runs in rlperf's own environment, so that a side need not hold it.
OWN_DEPENDENCIES = "{rlperf_python} -m rlperf.dependencies"


def install_project(original: Any, env: Any, conf: Any, repo: Any, commit_hash: str) -> None:
    """An asv command that measures installs each commit into a new copy of the environment."""
    run, was_used = invocation.current, Path(env._path, "asv-install-status.json").exists()
    if run and run.starts_clean and was_used and env.installed_commit_hash != commit_hash:
        pristine.restore(env)
    env._global_env_vars["ASV_RLPERF_PYTHON"] = sys.executable  # asv fills in {rlperf_python} from this
    is_new = env.installed_commit_hash != commit_hash
    site_packages = list(Path(env._path).glob("lib/*/site-packages"))
    if is_new:
        for folder in site_packages:
            libraries.unshare(folder)
    try:
        original(env, conf, repo, commit_hash)
    except util.UserError as error:
        if "multiple wheels" not in str(error):
            raise
        raise util.UserError(
            "the build left several wheels, since it also built the project's dependencies. In the config, "
            'set "build_command": ["python -m pip wheel --no-deps -w {build_cache_dir} {build_dir}"]'
        ) from None
    for folder in site_packages:  # asv's own commands, too, have to find rlperf there
        isolation.add_start_up(folder)
    has_mlx = any(any(folder.glob("mlx-*.dist-info")) for folder in site_packages)
    if is_new and has_mlx and (backend := missing_backend(environments.installed_in(env).versions)):
        env.run(["-m", "pip", "install", backend])
