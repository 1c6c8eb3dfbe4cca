"""Keep a history: measure commits, and share their results through a branch of their own.

examples:
  rlperf results pull                  merge the branch into this clone's results
  rlperf results measure               the commits that this machine has yet to measure
  rlperf results measure v1.0..HEAD
  rlperf results store                 push this clone's results to the branch
  rlperf results changes               what changed at which commit, as Markdown; or with --json

exit status: 0 done; 2 a build or a benchmark failed, the time ran out, or nothing could be done
"""

import argparse
import contextlib
import dataclasses
import json
import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING

from rlperf._git import git
from rlperf._text import counted
from rlperf.cli import options

if TYPE_CHECKING:
    from rlperf.dashboard.history import Loaded
    from rlperf.history.branch import Branch


def _count(text: str) -> int:
    if not text.strip().isdecimal() or not 1 <= int(text) <= 200:
        raise argparse.ArgumentTypeError(f"expected a whole number from 1 to 200, not {text!r}")
    return int(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    pull, measure, store, changes, plan, comment, issue = parsers = [
        actions.add_parser(action.__name__[1:], help=action.__doc__, description=action.__doc__)
        for action in _ACTIONS
    ]
    for each, action in zip(parsers, _ACTIONS, strict=True):
        each.set_defaults(action=action)
    add = measure.add_argument
    add("commits", nargs="*", metavar="COMMIT", help="commits or ranges (default: see --recent)")
    help = "only the last N commits (default: the last 5, and all since this machine's first run)"
    add("--recent", type=_count, metavar="N", help=help)
    add("-b", "--bench", action="append", default=[], metavar="REGEX", help="only these cases, as in asv")
    add("--budget", type=options.seconds, help="stop after this time, and keep what is done")
    add("--output", type=Path, metavar="FOLDER", help="also copy the new results here, for `store`")
    store.add_argument(
        "folders", type=Path, nargs="*", metavar="FOLDER", help="default: this clone's results"
    )
    changes.add_argument("--json", action="store_true", help="print JSON in place of Markdown")
    plan.add_argument("range", metavar="RANGE", help="as in HEAD~20..HEAD")
    plan.add_argument("--per-job", type=_count, default=3, metavar="N", help="default: 3 commits")
    comment.add_argument("reports", type=Path, metavar="FOLDER", help="the shards' `rlperf check --json`")
    for each in pull, store:
        each.add_argument("--remote", default="origin", help="default: origin")
        each.add_argument("--branch", default="rlperf-results", help="default: rlperf-results")
    for each in pull, measure, store, changes, plan, issue:
        each.add_argument("--config", type=Path, metavar="FILE", help="default: asv.conf.json")


def _warn(text: str) -> None:
    print(f"Warning: {text}", file=sys.stderr)


def _results_dir(args: argparse.Namespace) -> Path:
    from rlperf.builds.environments import read_config

    path, config = read_config(args.config)
    return path.parent / config["results_dir"]


def _machine_dir(args: argparse.Namespace) -> Path:
    from rlperf.builds.machines import own_name

    return _results_dir(args) / own_name()


@contextlib.contextmanager
def _branch(args: argparse.Namespace) -> Iterator["Branch"]:
    """For one command at a time in a clone, since git refuses to update a ref twice at once."""
    from rlperf.history.branch import Branch
    from rlperf.sides.locks import alone_in

    with alone_in(Path(git(".", "rev-parse", "--git-common-dir")), "another pull or store in this clone"):
        yield Branch(args.remote, args.branch)


def _pull(args: argparse.Namespace) -> None:
    """merge the results branch into this clone's results"""
    from rlperf.sides.locks import alone_in

    folder = _results_dir(args)
    with alone_in(folder, "an asv command in this clone"), _branch(args) as branch:
        changed = branch.pull(folder, _warn)
    if changed is None:
        print(f"Nothing is stored yet: there is no branch {branch}.")
    else:
        print(f"Pulled {branch} into {folder}: {counted(changed, 'result file')} changed.")


def _measure(args: argparse.Namespace) -> None:
    """run asv on the cases that this machine has not measured"""
    from rlperf.builds.environments import read_config
    from rlperf.history import measuring

    (path, config), machine_dir = read_config(args.config), _machine_dir(args)
    if not any(name.endswith("rlperf.tracking.plugin") for name in config["plugins"]):
        raise ValueError(f'{path} must list ".rlperf.tracking.plugin" in its plugins; or give --config')
    recent = measuring.code_commits("HEAD", args.recent or 5, machine_dir.parent)
    names = " ".join(args.commits).split()
    commits = measuring.named(names, machine_dir.parent) if names else measuring.due(recent, machine_dir)
    if not (names or args.recent) and (older := measuring.passed_over(recent, machine_dir)):
        print(
            f"Besides the last five, {counted(len(older), 'commit')} since the first run will be measured.",
            flush=True,
        )
        commits += older
    passed_on = [f"--config={path}", *(f"--bench={pattern}" for pattern in args.bench)]
    outcome = measuring.measure(commits, machine_dir, passed_on, args.output, args.budget or math.inf)
    if outcome.measured:
        print(f"Measured {counted(len(outcome.measured), 'commit')} on {machine_dir.name}.", flush=True)
    elif len(outcome.done_before) == len(commits):
        looked_at = counted(len(commits if names else recent), "commit")
        print(f"Nothing was left to measure on {machine_dir.name}, in {looked_at}.")
    troubles = {"asv failed on": outcome.failed, "the time ran out for": outcome.out_of_time}
    if lines := [f"{what} {' '.join(c[:8] for c in found)}" for what, found in troubles.items() if found]:
        raise ValueError(f"{'; '.join(lines)}. The cases that did finish are kept.")


def _store(args: argparse.Namespace) -> None:
    """merge results into the results branch, and push it"""
    from rlperf.history.branch import machine_dirs

    folders = args.folders or [_results_dir(args)]
    missing = [folder for folder in folders if not folder.is_dir()]
    if missing == folders:
        raise ValueError(f"there is no folder {missing[0]}")
    for folder in missing:
        _warn(f"there is no folder {folder}")
    if not any(map(machine_dirs, folders)):
        raise ValueError(f"there are no results in {', '.join(map(str, folders))}, so nothing was stored")
    with _branch(args) as branch:
        commit = branch.store(folders, _warn)
    print(f"Stored on {branch} as {commit[:8]}." if commit else "There is nothing new to store.")


def _histories(args: argparse.Namespace, **settings: object) -> "Loaded":
    from rlperf.builds.environments import read_config
    from rlperf.dashboard import history

    path, config = read_config(args.config)
    # The config's paths start from its folder, and asv prints its progress on stdout.
    with contextlib.chdir(path.parent), contextlib.redirect_stdout(sys.stderr):
        loaded = history.load(SimpleNamespace(**config | settings))
    for name in loaded.unread:
        _warn(f"{name} is left out, as damaged or foreign")
    if loaded.off_branch:
        _warn(f"the branch lacks {counted(loaded.off_branch, 'measured commit')}, whose results are left out")
    return loaded


def _changes(args: argparse.Namespace) -> None:
    """print the dashboard's list of changes"""
    from rlperf.dashboard import change_list, markdown

    loaded = _histories(args)
    lists = [change_list.of(shown, loaded) for shown in loaded.histories]
    if not any(found.compared for found in lists):
        raise ValueError(
            "no case has two results that can be compared; run `rlperf results pull`, or measure two commits"
        )
    if args.json:
        print(json.dumps(change_list.FORMAT | {"histories": lists}, indent=2, default=dataclasses.asdict))
    else:
        print(markdown.report(lists, loaded.suite), end="")


def _plan(args: argparse.Namespace) -> None:
    """for workflows: split a range's unmeasured commits over jobs, as a JSON list"""
    from rlperf.history import measuring

    jobs = measuring.plan(args.range.strip(), args.per_job, _machine_dir(args))
    print(json.dumps([" ".join(commits) for commits in jobs]))


def _comment(args: argparse.Namespace) -> None:
    """for workflows: put a check's verdict in the pull request's comment"""
    from rlperf.check import comment

    print(f"Commented on {counted(comment.post(args.reports), 'pull request')}.")


def _issue(args: argparse.Namespace) -> None:
    """for workflows: keep one GitHub issue up to date with the losses that nobody accepted"""
    from rlperf.dashboard import issue

    if not (repository := os.environ.get("GITHUB_REPOSITORY")):
        raise ValueError("this runs only in a GitHub workflow; `rlperf results changes` lists the losses")
    loaded = _histories(args, branches=["HEAD"])
    if loaded.log.is_shallow:
        raise ValueError("a shallow clone cannot tell which losses are new; check out with `fetch-depth: 0`")
    print(issue.update(repository, loaded))


_ACTIONS = (_pull, _measure, _store, _changes, _plan, _comment, _issue)


def run(args: argparse.Namespace) -> int:
    args.action(args)
    return 0
