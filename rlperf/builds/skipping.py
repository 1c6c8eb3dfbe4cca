"""`--skip-existing*` and `NEW`, case by case. asv goes by whole benchmarks or commits, tried or not."""

import itertools
from types import SimpleNamespace
from typing import Any

from rlperf.builds import invocation
from rlperf.builds.invocation import Invocation
from rlperf.history import results
from rlperf.history.records import Params, failure_of, was_tried
from rlperf.model.inputs import measures_all


def take_over(run: Invocation) -> None:
    args = run.args
    run.skips_commits = args.skip_existing_commits or args.range == "NEW"
    run.skips_successes = run.skips_commits or args.skip_existing or args.skip_existing_successful
    run.skips_failures = run.skips_commits or args.skip_existing or args.skip_existing_failed
    args.skip_existing, args.skip_existing_commits = run.skips_successes or run.skips_failures, False
    if args.range == "NEW":
        run.repo.pull()
        found = (commit for branch in run.conf.branches for commit in _new_commits(run, branch))
        args.range = list(dict.fromkeys(found))


def _new_commits(run: Invocation, branch: str | None) -> list[str]:
    """Back to the newest commit that was measured in full, or else to the oldest that was in part."""
    commits, measured = run.repo.get_branch_commits(branch), 0
    stored: dict[str, list[Any]] = {}
    for path in results.paths(run.machine_dir.parent):
        stored.setdefault(path.name[:8], []).append(path)
    for index, commit in enumerate(commits):
        files = list(results.readable(stored.get(commit[:8], ())))
        if any(file.is_complete for file in files):
            return commits[:index]
        measured = index + 1 if files else measured
    return commits[: measured or None]


def left_to_do(run: Invocation, benchmarks: Any, commit: str | None, env_name: str) -> Any:
    """asv's selection of benchmarks and cases, less those that the flags say to skip."""
    if not commit or not (run.skips_successes or run.skips_failures):
        return benchmarks
    files = results.of_commit(run.machine_dir, commit)
    if run.skips_commits and any(file.is_complete for file in files):
        return benchmarks.filter_out(set(benchmarks))
    file = next((file for file in files if file.header.env_name == env_name), None)
    if file is None:
        return benchmarks
    left = {
        name: [
            index
            for index, params in enumerate(itertools.product(*benchmark["params"]))
            if index in (benchmarks.benchmark_selection.get(name) or [0])
            and not _is_done(run, file, benchmark, params)
        ]
        for name, benchmark in benchmarks.items()
    }
    chosen = benchmarks.filter_out({name for name, indices in left.items() if not indices})
    chosen.benchmark_selection.update({name: left[name] for name in chosen if chosen[name]["params"]})
    return chosen


def _is_done(run: Invocation, file: results.ResultFile, benchmark: Any, params: Params) -> bool:
    result = file.result(benchmark["name"], benchmark["version"], params)
    if measures_all() and getattr(result, "copied_from", None):
        return False
    return was_tried(result) and (run.skips_failures if failure_of(result) else run.skips_successes)


def finished_benchmarks(original: Any, results_dir: str, machine: str, commit: str) -> list[Any]:
    """Stand-ins for stored results, from which asv sees what it need not even build."""
    run = invocation.current
    if not run:
        return original(results_dir, machine, commit)
    return [
        SimpleNamespace(
            env_name=env.name,
            get_result_keys=lambda every, env=env: set(every) - set(left_to_do(run, every, commit, env.name)),
            get_result_value=lambda *_: None,
        )
        for env in run.environments
    ]
