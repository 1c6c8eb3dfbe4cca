"""The workflows' commands against a local bare repository."""

import json
import os
import re
from pathlib import Path

import pytest

from rlperf import cli
from rlperf.history import measuring, results
from rlperf.history.branch import Branch
from tests.support import made_up
from tests.support.made_up import in_series, numbers
from tests.support.repos import SAMPLES, commit, git, run, start, write

BRANCH = Branch("origin", "rlperf-results")
PROTECT_MAIN = '#!/bin/sh\nsleep "${PAUSE:-0}"\n! grep -q refs/heads/main\n'


@pytest.fixture
def remote(tmp_path, monkeypatch):
    """A bare repository whose main is protected. The current folder is a clone of it."""
    (tmp_path / "first").mkdir()
    hashes = [commit(tmp_path / "first", {"code": str(n), "asv.conf.json": "{}"}) for n in range(3)]
    git(tmp_path, "clone", "--bare", "first", "remote.git")
    write(tmp_path, {"remote.git/hooks/pre-receive": PROTECT_MAIN})
    (tmp_path / "remote.git/hooks/pre-receive").chmod(0o755)
    git(tmp_path, "clone", "remote.git", "clone")
    monkeypatch.chdir(tmp_path / "clone")
    return tmp_path / "remote.git", hashes


def listing(*names):
    return json.dumps({name: {} for name in names} | {"version": 2})


def pulled(folder):
    BRANCH.pull(folder, print)
    return {path.name[:8]: sorted(numbers(path).values()) for path in results.paths(folder)}


def test_overlapping_runs_lose_nothing_and_do_not_feed_themselves(tmp_path, remote):
    bare, hashes = remote
    for n in range(3):
        git(tmp_path, "clone", str(bare), f"job{n}")
        made_up.store(tmp_path / f"out{n}", made_up.result_file(hashes[2], {"b": {(n,): n + 1.0}}))
    (tmp_path / "out0/test-machine/cut-env.json").write_text("{")
    # Slow pushes, so that the runs really collide.
    jobs = [
        start("rlperf", "results", "store", f"../out{n}", cwd=tmp_path / f"job{n}", PAUSE="0.5")
        for n in range(3)
    ]
    errors = "".join(job.communicate()[1] for job in jobs)
    assert [job.returncode for job in jobs] == [0, 0, 0], errors
    assert "cut-env.json is damaged" in errors
    assert git(bare, "rev-parse", "main") == hashes[2] and git(tmp_path / "job0", "status", "--short") == ""

    assert "1 result file changed" in run("rlperf", "results", "pull")[0]
    assert pulled(Path("results")) == {hashes[2][:8]: [1, 2, 3]}
    commit(Path(), {}, "Only results")
    recent = measuring.code_commits("HEAD", 5, Path("results"))
    assert measuring.pending(recent, Path("results/test-machine")) == hashes[1::-1]
    assert "nothing new" in run("rlperf", "results", "store", "../out1", "../absent")[0]


def test_no_commit_is_passed_over_because_others_followed_it_quickly(tmp_path, monkeypatch):
    hashes = [commit(tmp_path, {"code": str(n)}) for n in range(14)]
    monkeypatch.chdir(tmp_path)
    folder = tmp_path / "results/test-machine"

    def measured(number, date, is_complete=True, result=1.0):
        file = made_up.result_file(hashes[number], {"b": {(): result}}, date=date)
        file.complete = is_complete
        made_up.store(folder.parent, file)

    def older():
        recent = measuring.code_commits("HEAD", 5, folder.parent)
        return [hashes.index(one) for one in measuring.passed_over(recent, folder)]

    assert older() == []
    measured(3, date=1)
    assert older() == [8, 7, 6, 5, 4]
    measured(13, date=2), measured(8, date=3), measured(0, date=4)  # a tag's commit opens no gap after it
    measured(7, date=5, is_complete=False)
    measured(5, date=6, is_complete=False, result={"result": None, "skipped": "it could not be installed"})
    assert older() == [7, 6, 4]
    measured(11, date=7, is_complete=False, result={"result": None, "skipped": "it could not be installed"})
    assert measuring.due(hashes[:-6:-1], folder)[0] == hashes[13]  # under RLPERF_ALL
    monkeypatch.delenv("RLPERF_ALL")
    assert measuring.due(hashes[:-6:-1], folder) == [hashes[12], hashes[10], hashes[9]]


def test_the_later_measurement_wins_in_any_order(tmp_path, remote):
    old, new = remote[1][1:]
    for name, seconds, date in ("early", 1.0, 1), ("late", 2.0, 2):
        file = made_up.result_file(new, {"b": {(): seconds}})
        file.benchmarks["b"].started_at = date
        made_up.store(tmp_path / name / "artifact", file)
        write(tmp_path / name / "artifact", {"benchmarks.json": listing(name)})
    assert BRANCH.store([tmp_path / "late"], pytest.fail)
    git(".", "checkout", old)
    assert BRANCH.store([tmp_path / "early"], pytest.fail) is None
    assert pulled(tmp_path / "fresh") == {new[:8]: [2]}
    assert (tmp_path / "fresh/benchmarks.json").read_text() == listing("late")

    own = Path("results")
    made_up.store(own, made_up.result_file(new, {"b": {(): 3.0}}, date=3))
    (own / f"test-machine/{old[:8]}-env.json").write_bytes((SAMPLES / "results-v1.json").read_bytes())
    commit(Path(), {})
    assert pulled(own)[new[:8]] == [3] and git(".", "diff") == ""


def test_a_second_series_stays_quarantined_through_a_rerun_and_a_pull(tmp_path, remote):
    a, b, c = remote[1]
    made_up.store(tmp_path / "one", in_series(a, "1", 1.0, 1))
    made_up.store(tmp_path / "two", in_series(b, "2", 9.0, 2))
    warnings = []
    assert (
        BRANCH.store([tmp_path / "one", tmp_path / "two"], warnings.append) and "quarantined" in warnings[0]
    )
    assert BRANCH.store([tmp_path / "two"], warnings.append) is None
    made_up.store(tmp_path / "two", in_series(c, "2", 9.0, 3))
    assert pulled(tmp_path / "two") == {a[:8]: [1], b[:8]: [], c[:8]: []}
    assert measuring.pending([a, b, c], tmp_path / "two/test-machine") == [b, c]
    made_up.store(tmp_path / "one", in_series(b, "1", 1.5, 4))
    BRANCH.store([tmp_path / "one"], pytest.fail)
    assert pulled(tmp_path / "two")[b[:8]] == [1.5]


def test_a_stale_clone_changes_nothing_on_the_branch(tmp_path, remote):
    for name, date in ("stale", 1), ("later", 2):
        file = made_up.result_file(remote[1][2], {"b": {(): float(date)}}, date=date)
        file.system, file.packages, file.header.durations["<build>"] = name, {"numpy": name}, date
        made_up.store(tmp_path / name, file)
        write(tmp_path / name, {"benchmarks.json": listing(name)})
    assert BRANCH.store([tmp_path / "later"], pytest.fail)
    assert BRANCH.store([tmp_path / "stale"], pytest.fail) is None
    assert BRANCH.pull(tmp_path / "stale", pytest.fail) == 1
    (file,) = results.readable(results.paths(tmp_path / "stale"))
    assert (file.system, file.packages) == ("later", {"numpy": "later"})


def store_with(folder, hash_, text, machine="test-machine"):
    """The names that the branch lists, once a new result and this benchmarks.json are stored."""
    made_up.store(folder, made_up.result_file(hash_, {"b": {(): 1.0}}, machine=machine))
    write(folder, {"benchmarks.json": text})
    BRANCH.store([folder], print)
    return set(json.loads(git(".", "show", f"{BRANCH}:results/benchmarks.json"))) - {"version"}


def test_only_a_later_commit_changes_the_list_of_benchmarks(tmp_path, remote, monkeypatch):
    bare, hashes = remote
    git(tmp_path, "clone", str(bare), "stale")
    newer = commit(Path(), {"code": "newer"})
    assert store_with(tmp_path / "a", newer, listing("old", "new")) == {"old", "new"}

    monkeypatch.chdir(tmp_path / "stale")
    assert store_with(tmp_path / "b", hashes[2], listing("old")) == {"old", "new"}
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2090-01-01T00:00:00")
    own = commit(Path(), {"code": "own"})
    monkeypatch.delenv("GIT_COMMITTER_DATE")
    assert store_with(tmp_path / "c", own, listing("old", "own")) == {"old", "new"}

    git(".", "push", "origin", "HEAD:refs/heads/rewritten")
    assert store_with(tmp_path / "d", own, listing("old", "own"), "other") == {"old", "new", "own"}
    assert store_with(tmp_path / "e", commit(Path(), {}), listing("own")) == {"own"}


def test_a_truncated_list_is_neither_stored_nor_pulled(tmp_path, remote):
    a, b, _ = remote[1]
    store_with(tmp_path / "a", a, listing("b"))
    with pytest.raises(ValueError, match=r"benchmarks\.json could not be stored"):
        store_with(tmp_path / "b", b, listing("b")[:-5])
    assert set(pulled(tmp_path / "fresh")) == {a[:8], b[:8]}
    assert (tmp_path / "fresh/benchmarks.json").read_text() == listing("b")

    git(tmp_path, "clone", "--branch", "rlperf-results", remote[0], "earlier")
    commit(tmp_path / "earlier", {"results/benchmarks.json": "{"})
    git(tmp_path / "earlier", "push")
    os.utime(tmp_path / "fresh/benchmarks.json", (0, 0))
    warnings = []
    BRANCH.pull(tmp_path / "fresh", warnings.append)
    assert "is damaged" in warnings[0] and (tmp_path / "fresh/benchmarks.json").read_text() == listing("b")


def test_two_stores_at_once_in_one_clone(tmp_path, remote):
    store_with(tmp_path / "first-out", remote[1][0], listing("b"))
    for n in 1, 2:
        made_up.store(tmp_path / f"out{n}", made_up.result_file(remote[1][n], {"b": {(): 1.0}}))
    git(".", "update-ref", "-d", f"refs/remotes/{BRANCH}")
    jobs = [start("rlperf", "results", "store", f"../out{n}", PAUSE="0.5") for n in (1, 2)]
    assert all("Stored on" in job.communicate()[0] for job in jobs)
    assert len(pulled(tmp_path / "fresh")) == 3


def test_an_empty_folder_is_an_error_but_a_night_with_nothing_to_measure_is_none(tmp_path, remote):
    (output := tmp_path / "measured").mkdir()
    assert "there are no results" in run("rlperf", "results", "store", output, status=2)[1]
    made_up.store(Path("results"), made_up.result_file(remote[1][2], {"b": {(): 1.0}}))
    measuring.measure([], Path("results/test-machine"), output=output)
    assert "nothing new" in run("rlperf", "results", "store", output)[0]


@pytest.mark.parametrize("command", ["results pull", "results measure", "check HEAD"])
def test_a_config_in_utf_16(remote, command):
    Path("asv.conf.json").write_text("{}", encoding="utf-16")
    assert "asv takes only UTF-8" in run("rlperf", *command.split(), status=2)[1]


def test_results_on_main_are_not_rewritten_by_way_of_the_branch(remote):
    released = (SAMPLES / "results-v1.json").read_text()
    commit(Path(), {"results/box/0-env.json": released, "results/box/machine.json": listing()})
    assert BRANCH.store([Path("results")], pytest.fail)
    assert BRANCH.pull(Path("results"), pytest.fail) == 0 and git(".", "status", "--short") == ""


def test_store_finds_a_machines_folder_and_one_without_its_machine_file(tmp_path, remote):
    for n, hash_ in enumerate(remote[1][:2]):
        made_up.store(tmp_path / f"out{n}", made_up.result_file(hash_, {"b": {(): 1.0}}, machine=f"box{n}"))
    (tmp_path / "out1/box1/machine.json").unlink()
    made_up.store(tmp_path / "out0", made_up.result_file(remote[1][2], {"b": {(): 1.0}}, machine="unasked"))
    assert BRANCH.store([tmp_path / "out0/box0", tmp_path / "out1"], pytest.fail)
    assert set(pulled(tmp_path / "fresh")) == {hash_[:8] for hash_ in remote[1][:2]}


def test_store_fails_for_what_a_newer_file_keeps_out(tmp_path, remote):
    a, b, _ = remote[1]
    made_up.store(tmp_path / "out", made_up.result_file(a, {"b": {(): 1.0}}))
    BRANCH.store([tmp_path / "out"], pytest.fail)
    git(tmp_path, "clone", "--branch", "rlperf-results", remote[0], "newer")
    (path,) = results.paths(tmp_path / "newer/results")
    path.write_text(path.read_text().replace('results","version":3', 'results","version":99'))
    commit(tmp_path / "newer", {})
    git(tmp_path / "newer", "push")
    made_up.store(tmp_path / "out", made_up.result_file(b, {"b": {(): 2.0}}))
    warnings = []
    with pytest.raises(ValueError, match=f"{path.name} could not be stored"):
        BRANCH.store([tmp_path / "out"], warnings.append)
    assert warnings[0].startswith(f"origin/rlperf-results:results/test-machine/{path.name} was written by")
    assert pulled(tmp_path / "fresh") == {b[:8]: [2]}


@pytest.mark.parametrize("names", [["HEAD..HEAD~1", "HEAD"], ["^HEAD~2", "HEAD"], ["HEAD:code", "HEAD"]])
def test_a_name_without_commits_is_not_passed_over(remote, names):
    with pytest.raises(ValueError, match=re.escape(f"{names[0]} holds no commit")):
        measuring.named(names, Path("results"))


def test_a_reader_that_leaves_gets_no_complaint(remote):
    for unbuffered in "", "1":
        job = start("rlperf", "results", "pull", PYTHONUNBUFFERED=unbuffered)
        job.stdout.close()
        assert (job.stderr.read(), job.wait()) == ("", 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("store --branch main", "not a branch of results"),
        ("store --branch main/2", "could not push"),
        ("store absent", "no folder absent"),
        ("pull --remote upstream", "no remote 'upstream'"),
        ("measure", "rlperf.tracking.plugin"),
        ("plan HEAD..HEAD", "no commit"),
    ],
)
def test_refusals(remote, arguments, message, monkeypatch):
    made_up.store(Path("results"), made_up.result_file(remote[1][0], {"b": {(): 1.0}}))
    monkeypatch.setattr("time.sleep", lambda _: None)
    args = cli._parser().parse_args(["results", *arguments.split()])
    with pytest.raises(ValueError, match=message):
        args.run(args)
    assert git(remote[0], "for-each-ref", "--format=%(objectname)") == remote[1][2]


def test_backfill_plan(remote):
    first, second, third = remote[1]
    machine = Path("results/test-machine")
    with pytest.raises(ValueError, match="baselines"):
        measuring.plan("HEAD", 2, machine)
    made_up.store(machine.parent, made_up.result_file(third, {"b": {(): 1.0}}))
    assert measuring.plan("HEAD", 1, machine) == [[second], [first]]
    assert measuring.plan("HEAD", 8, machine) == [[second, first]]
    assert measuring.plan("HEAD~1..HEAD", 4, machine) == []
    assert measuring.named(["HEAD~2", "HEAD~2..HEAD", "main"], machine.parent) == [first, third, second]
    with pytest.raises(ValueError, match="git failed"):
        measuring.plan("--output=file", 1, machine)
