import pytest

from tests.support.repos import commit, git
from tools import bench


@pytest.mark.parametrize(
    ("commits", "expected"), [(3, ["run", "compare", "publish"]), (1, ["run", "publish"])]
)
def test_a_shallow_detached_clone(tmp_path, monkeypatch, commits, expected):
    (tmp_path / "origin").mkdir()
    hashes = [commit(tmp_path / "origin", {"file": str(n)}) for n in range(commits)]
    git(tmp_path, "clone", "--depth=1", (tmp_path / "origin").as_uri(), "clone")
    git(tmp_path / "clone", "checkout", "--detach")
    commit(tmp_path / "origin", {"file": "the branch has moved on"})
    calls = []
    monkeypatch.chdir(tmp_path / "clone")
    monkeypatch.setattr(bench, "asv", lambda *arguments: calls.append(arguments) or 0)
    monkeypatch.setattr(bench, "compare", lambda: calls.append(["compare"]) or 0)
    assert bench.main() == 0
    assert [call[0] for call in calls] == expected
    assert git(".", "rev-list", *calls[0][-1].split()).split() == hashes[::-1][:2]


def test_the_comparison_leaves_out_cases_from_an_earlier_full_run():
    kept = [
        "| Change | Before | After | Ratio | Benchmark (Parameter)                  |",
        "|        | 20μs   | 21μs  | 1.05  | vector.Sync.track_time('CartPole-v1', 2) |",
    ]
    other = "|    | 11μs   | n/a   | n/a   | vector.Sync.track_time('CartPole-v1', 256) |"
    assert bench.without_other_cases("\n".join([*kept, other])).splitlines() == kept
