"""`rlperf bisect`, on histories whose costs are tracked values."""

import json
import signal

import pytest

from tests.support.repos import commit, git, run, start, wait_until
from tests.support.toy_projects import DIRECTED_SUITE, SMALL_SUITE, small_repo

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("toy_cache")]


def history(folder, costs):
    """A cost of None is a commit that does not run."""
    first = git(small_repo(folder), "rev-parse", "HEAD")
    code = (f"cost = lambda: {cost or '1 / 0'}" for cost in costs)
    return [first, *(commit(folder, {"toy.py": text}, f"Commit {n}") for n, text in enumerate(code, 1))]


def bisect(folder, *arguments, status):
    return json.loads(run("rlperf", "bisect", *arguments, "--json", cwd=folder, status=status)[0])


def test_it_steps_around_a_broken_commit_and_leaves_the_checkout_alone(tmp_path):
    hashes = history(tmp_path, [1, None, 1, 1.1, 1.1])
    found = bisect(tmp_path, hashes[0], "HEAD", status=1)
    assert (found["commit"], found["subject"], found["case"]["name"]) == (
        hashes[4],
        "Commit 4",
        "b.track_cost",
    )
    assert (found["ratio"], *found["interval"]) == pytest.approx([1.1] * 3)
    assert "ZeroDivisionError" in found["probes"][0]["problem"]
    assert (
        git(tmp_path, "status", "--porcelain", "--ignored") == ""
        and git(tmp_path, "rev-parse", "HEAD") == hashes[5]
    )


def test_a_broken_env_among_the_benchmarks_is_not_blamed(tmp_path):
    (first,) = history(tmp_path, [])
    hashes = [commit(tmp_path, {"benchmarks/myenv.py": f"COST = {cost}"}) for cost in ("(", 1, 10)]
    assert bisect(tmp_path, first, "-b", "cost", status=1)["commit"] == hashes[2]


def test_a_gain_inside_a_merged_branch(tmp_path):
    (first,) = history(tmp_path, [])
    git(tmp_path, "checkout", "-b", "topic")
    gain = commit(tmp_path, {"toy.py": "cost = lambda: 0.5"}, "Halve it")
    commit(tmp_path, {"notes": ""})
    git(tmp_path, "checkout", "main")
    git(tmp_path, "merge", "--no-ff", "--no-edit", "topic")
    output = run("rlperf", "bisect", f"{first}..HEAD", "-b", "cost", cwd=tmp_path)[0]
    assert f"{gain[:8]} (Halve it) made it faster, 0.500x" in output


@pytest.mark.parametrize(
    ("costs", "answer", "status", "span"),
    [
        ([None, 2], "range", 2, (0, 2)),
        ([1.02, 1.04, 1.06, 1.08, 1.1], "gradual", 1, (0, 5)),
        ([2, 1], "unchanged", 0, (0, 2)),
    ],
)
def test_no_single_commit(tmp_path, costs, answer, status, span):
    hashes = history(tmp_path, costs)
    found = bisect(tmp_path, hashes[0], "-b", "cost", status=status)
    assert (found["status"], found["commit"], found["range"]) == (answer, None, [hashes[end] for end in span])


def test_the_largest_of_several_steps_is_named_and_other_losses_are_told(tmp_path):
    hashes = history(tmp_path, [1.25, 1.5, 2.6])
    commit(tmp_path, {"benchmarks/b.py": SMALL_SUITE.replace("return 1", "raise KeyError")})
    found = bisect(tmp_path, hashes[0], status=1)
    assert found["commit"] == hashes[-1] and "b.track_other is failed: KeyError" in found["notes"]


def test_a_merge_that_made_the_change_itself(tmp_path):
    (first,) = history(tmp_path, [])
    git(tmp_path, "checkout", "-b", "topic")
    for cost in 3, 1:
        commit(tmp_path, {"toy.py": f"cost = lambda: {cost}"})
    git(tmp_path, "checkout", "main")
    git(tmp_path, "merge", "--no-ff", "--no-commit", "topic")
    merge = commit(tmp_path, {"toy.py": "cost = lambda: 3"})
    assert bisect(tmp_path, first, "-b", "cost", status=1)["commit"] == merge


def test_commits_in_the_wrong_order(tmp_path):
    history(tmp_path, [1])
    assert "older one first" in run("rlperf", "bisect", "HEAD", "HEAD~1", cwd=tmp_path, status=2)[1]


def test_ctrl_c_prints_the_range_so_far(tmp_path):
    sign = tmp_path / "sign"
    hashes = history(
        tmp_path / "repo", [1, 1, f"open({str(sign)!r}, 'w') and __import__('time').sleep(99)", 2]
    )
    process = start("rlperf", "bisect", hashes[0], "-b", "cost", cwd=tmp_path / "repo")
    wait_until(sign.exists)
    process.send_signal(signal.SIGINT)
    assert f"The range so far is {hashes[2][:8]}..{hashes[4][:8]}" in process.communicate()[0]
    assert process.returncode == 2


def test_a_merge_whose_fork_point_does_not_run(tmp_path):
    first, _ = history(tmp_path, [None])
    git(tmp_path, "checkout", "-b", "topic")
    commit(tmp_path, {"toy.py": "cost = lambda: 1"}, "Fix it")
    loss = commit(tmp_path, {"benchmarks/myenv.py": "COST = 2"})
    git(tmp_path, "checkout", "main")
    commit(tmp_path, {"toy.py": "cost = lambda: 1"}, "Fix it here too")
    git(tmp_path, "merge", "--no-ff", "--no-edit", "topic")
    assert bisect(tmp_path, first, "-b", "cost", status=1)["commit"] == loss


@pytest.mark.parametrize(("case", "words"), [("rate", "0.500x"), ("negative", "-100 (-100 to -100)")])
def test_a_fall_is_a_loss_where_higher_is_better(tmp_path, case, words):
    first = commit(small_repo(tmp_path), {"benchmarks/b.py": DIRECTED_SUITE, "toy.py": "cost = 1"})
    loss, _ = commit(tmp_path, {"toy.py": "cost = 2"}), commit(tmp_path, {})
    output = run("rlperf", "bisect", first, "-b", case, cwd=tmp_path, status=1)[0]
    assert f"{loss[:8]} (Change) made it slower, {words}" in output
