"""`Accept-slowdown` lines and `--same-output`, as a user meets them."""

import dataclasses
import json

import pytest

from rlperf.check import shards
from tests.support.repos import SAMPLES, commit, git, run
from tests.support.toy_projects import check, small_repo

OUTPUT_SUITE = """
import time, toy
now = [0.0]
time.perf_counter = timer = lambda: now[0]
def time_it():
    now[0] += 1e-3
    return toy.cost()
"""


@pytest.mark.long
def test_the_pasted_line_holds_in_a_merge_and_after_a_squash_but_no_further(tmp_path, toy_cache):
    repo, flags = small_repo(tmp_path / "repo"), ("-b", "cost")
    git(repo, "checkout", "-b", "topic")
    commit(repo, {"toy.py": "cost = lambda: 2"})
    comment = run("rlperf", "check", "main", *flags, "--markdown", cwd=repo, status=1)[0]
    (line,) = (line for line in comment.splitlines() if line.startswith("Accept-slowdown"))
    commit(repo, {}, f"Explain\n\n{line.replace('why it is worth it', 'it checks @all <b>walls')}")
    commit(repo, {"note": ""})

    git(repo, "checkout", "--detach", "main")
    git(repo, "merge", "--no-ff", "--no-edit", "topic")
    comment = run("rlperf", "check", "HEAD~1", "HEAD", *flags, "--strict", "--markdown", cwd=repo)[0]
    assert "| slower, accepted |" in comment and "` accepted: it checks @all <b>walls" in comment

    git(repo, "checkout", "main")
    git(repo, "merge", "--squash", "topic")
    git(repo, "commit", "--no-edit")
    (case,) = check(repo, "HEAD~1", *flags, status=0).values()
    assert (case["verdict"], case["accepted"]) == ("slower", "it checks @all <b>walls")

    commit(repo, {"toy.py": "cost = lambda: 3"})
    (case,) = check(repo, "HEAD~2", *flags, status=1).values()
    assert case["accepted"] is None and "beyond the 2.2x" in case["note"]
    assert check(repo, "HEAD~1", *flags, status=1)["b.track_cost"]["accepted"] is None


@pytest.mark.long
def test_the_commit_that_changed_an_output_is_found_past_rounding_and_a_broken_one(tmp_path, toy_cache):
    first = commit(small_repo(tmp_path), {"benchmarks/b.py": OUTPUT_SUITE, "toy.py": "cost = lambda: 0.3"})
    values = ["0.1 + 0.2", "1 / 0", "0.1 + 0.2", "0.4", "0.5"]
    hashes = [commit(tmp_path, {"toy.py": f"cost = lambda: {value}"}) for value in values]
    found = json.loads(run("rlperf", "bisect", "--output", first, "--json", cwd=tmp_path, status=1)[0])
    assert (found["commit"], found["case"]["output"]) == (hashes[3], "differs")
    assert "0.30000000000000004 at base and 0.4 at head" in found["case"]["output_note"]
    assert (
        "No case's output differs" in run("rlperf", "bisect", "--output", first, hashes[0], cwd=tmp_path)[0]
    )
    git(tmp_path, "checkout", "--detach", first)
    git(tmp_path, "merge", "--no-ff", "--no-edit", "main")
    assert (
        f"{hashes[3][:8]} (Change) changed"
        in run("rlperf", "bisect", "--output", first, cwd=tmp_path, status=1)[0]
    )
    assert check(tmp_path, "HEAD~1", "--same-output", status=1)["b.time_it"]["verdict"] == "same"


@pytest.mark.parametrize(
    ("outputs", "note", "status"),
    [
        (["identical", "close", None], "", 0),
        (["differs", "unrepeatable"], "", 1),
        (["identical", "unrepeatable"], "", 2),
        (["identical", None], "its output could not be compared", 2),
        ([None], "", 2),
    ],
)
def test_same_output_passes_only_what_was_compared(tmp_path, outputs, note, status):
    report = shards.load(SAMPLES / "check-v1.json")
    same = dataclasses.replace(report.cases[0], verdict="same", output_note=note)
    report = dataclasses.replace(report, cases=[dataclasses.replace(same, output=one) for one in outputs])
    assert report.outcome().status == 0
    (tmp_path / "report.json").write_text((report := dataclasses.replace(report, same_output=True)).to_json())
    assert shards.load(tmp_path / "report.json") == report and report.outcome().status == status
