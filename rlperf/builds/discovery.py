"""Today's benchmarks for an asv command, found inside a side as they will be run."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any

from asv import util
from asv.console import log
from asv.repo import NoSuchNameError

from rlperf.builds import invocation
from rlperf.measuring import suites


def _commits(conf: Any, repo: Any, given: list[str]) -> Iterator[str]:
    """In asv's order: the first to be measured, the branches, and then the rest."""
    yield from given[:1]
    for branch in conf.branches:
        with contextlib.suppress(NoSuchNameError):
            yield repo.get_hash_from_name(branch)
    yield from given[1:]


def discover(
    original: Any, cls: Any, conf: Any, repo: Any, environments: Any, commit_hashes: Any, check: bool
) -> Any:
    run = invocation.current
    if not run or check or not environments:
        return original(cls, conf, repo, environments, commit_hashes, check)
    cls.check_tree(conf.benchmark_dir)
    log.info("Discovering benchmarks")
    causes = []
    for env, commit in itertools.product(environments, dict.fromkeys(_commits(conf, repo, commit_hashes))):
        with log.indent():
            env.create()
            try:
                env.install_project(conf, repo, commit)
            except util.ProcessError as error:
                causes.append(f"the project could not be built ({error})")
            else:
                suite = suites.discover(run.side(env), run.workspace.todays_files)
                if not suite.import_errors:
                    run.benchmarks = suite.benchmarks
                    return suite.benchmarks
                causes += [
                    f"{module} does not import ({error})" for module, error in suite.import_errors.items()
                ]
            log.warning(f"At {str(commit)[:8]}, {causes[-1]}.")
    raise util.UserError(f"Failed to build the project and import the benchmark suite: {causes[0]}")
