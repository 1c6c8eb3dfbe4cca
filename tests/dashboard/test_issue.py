"""The issue about new losses, through a fake `gh` that keeps its issues in a file."""

import json
import os
import sys
from types import SimpleNamespace

import pytest

from rlperf import cli
from tests.support import made_up
from tests.support.made_up import paired
from tests.support.repos import SAMPLES, git

FAKE_GH = """
import json, pathlib, sys
state = pathlib.Path(__file__).with_name("issues.json")
issues, path = json.loads(state.read_text()), next(a for a in sys.argv if a.startswith("repos/o/r/issues"))
if "--input" not in sys.argv:
    print(json.dumps([[one for one in issues if "state=all" in path or one["state"] == "open"]]))
    sys.exit()
fields = json.load(sys.stdin)
assert len(fields["body"]) <= 65536
if path.endswith("issues"):
    bot = {"login": "github-actions[bot]"}
    issues.append(dict(fields, number=len(issues), html_url="url", user=bot, state="open", comments=[]))
elif path.endswith("comments"):
    issues[int(path.split("/")[-2])]["comments"].append(fields["body"])
else:
    assert "PATCH" in sys.argv
    issues[int(path.split("/")[-1])].update(fields)
state.write_text(json.dumps(issues))
print(json.dumps(issues[-1]))
"""
OTHERS = [
    {"user": {"login": "somebody"}, "state": "open", "body": "<!-- rlperf losses {} -->"},
    {"user": {"login": "github-actions[bot]"}, "state": "open", "body": None},
]


@pytest.fixture
def github(tmp_path, monkeypatch):
    (tmp_path / "gh.py").write_text(FAKE_GH)
    (tmp_path / "gh").write_text(f'#!/bin/sh\nexec "{sys.executable}" -S "$0.py" "$@"\n')
    (tmp_path / "gh").chmod(0o755)
    (state := tmp_path / "issues.json").write_text(json.dumps(OTHERS))
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("GITHUB_REPOSITORY", "o/r")

    def track(step, reset="", subjects=None, cases=None, twice=True):
        """Each digit is a commit's time, and a dot a commit that was not measured. Returns our issue."""
        (repo := tmp_path / f"clone-{len(list(tmp_path.iterdir()))}").mkdir()

        def row(a, b):
            step, reset = ((made_up.measured_twice if twice else paired)(int(x) * 1e-6) for x in (a, b))
            return {"step": [step] * cases if cases else step, "reset": reset}

        times = zip(step, reset.ljust(len(step), "1"), strict=True)
        made_up.history(repo, [None if a == "." else row(a, b) for a, b in times], subjects)
        monkeypatch.chdir(repo)
        args = cli._parser().parse_args(["results", "issue"])
        args.run(args)
        issues = json.loads(state.read_text())
        assert issues[:2] == OTHERS and len(issues) <= 3
        return SimpleNamespace(**issues[2]) if issues[2:] else None

    def edit(**fields):
        issues = json.loads(state.read_text())
        state.write_text(json.dumps([*OTHERS, issues[2] | fields]))

    return SimpleNamespace(track=track, edit=edit)


def test_it_opens_follows_the_losses_and_closes_when_they_are_undone(github):
    assert github.track("2") is github.track("222") is github.track("22211") is None
    issue = github.track("222113")
    assert (issue.state, issue.comments) == ("open", []) and "| slower | step | 3.000x" in issue.body
    assert github.track("2221133").comments == []
    issue = github.track("22211332", "11111112")
    assert issue.comments == ["There is a new loss in 1 case."]
    assert "| slower | reset |" in issue.body and "partly undone" in issue.body
    issue = github.track("2221133211", "1111111222")
    assert issue.state == "open" and "| step |" not in issue.body
    assert github.track("222113321111", "111111122211").state == "closed"


def test_a_loss_that_rests_on_one_measurement_opens_nothing(github):
    assert github.track("1112", twice=False) is None
    assert github.track("11122", twice=False).state == "open"


def test_once_closed_it_reopens_only_for_a_new_loss(github):
    assert "Somewhere in" in github.track("111..2").body
    github.edit(state="closed")
    assert github.track("111..22").state == "closed"
    assert github.track("1111222").state == "closed"  # a backfill has found the commit
    issue = github.track("11112224")
    assert issue.state == "open" and issue.body.count("| step |") == len(issue.comments) == 1
    assert github.track("111122244").body.count("| step |") == 1


def test_a_loss_that_comes_back_reopens_it_unless_somebody_closed_it(github):
    github.track("1112")
    assert github.track("111211").state == "closed"
    assert github.track("1112222").state == "open"


@pytest.mark.parametrize(
    ("reported", "then", "state"),
    [
        ("1112", "11112", "closed"),  # it has moved by a commit
        ("11...4", "112244", "closed"),  # its range holds two
        ("...3336", "1133336", "open"),  # a backfill shows an older one
        ("1112.", "11128", "open"),  # a job had ended early
        ("1112", "11199", "open"),  # it is far larger
    ],
)
def test_which_losses_have_been_reported(github, reported, then, state):
    github.track(reported)
    github.edit(state="closed")
    assert github.track(then).state == state


def test_a_rewritten_history_hides_no_loss(github):
    github.track("1111112")
    github.edit(state="closed")
    assert github.track("1114", subjects="abcd").state == "open"


def test_an_accepted_loss_opens_nothing_unless_it_is_larger(github):
    subjects = [*"abc", "Check\n\nAccept-slowdown: step 2.5x safety"]
    assert github.track("1112", subjects=subjects) is None
    assert github.track("1113", subjects=subjects).state == "open"


def test_a_stored_issue_is_understood(github):
    github.track("1112")
    github.edit(body=(SAMPLES / "issue-v1.md").read_text(), state="closed")
    assert github.track("11122").state == "closed"


def test_a_loss_in_every_case_fits(github):
    assert "more, which" in github.track("1124", cases=1400).body
    github.edit(state="closed")
    assert github.track("11244", cases=1400).state == "closed"


def test_it_refuses_to_guess(github, tmp_path, monkeypatch):
    github.track("111")
    (tmp_path / "shallow").write_text(git(".", "rev-parse", "HEAD~1"))
    os.replace(tmp_path / "shallow", ".git/shallow")
    args = cli._parser().parse_args(["results", "issue"])
    with pytest.raises(ValueError, match="shallow clone"):
        args.run(args)
    monkeypatch.delenv("GITHUB_REPOSITORY")
    with pytest.raises(ValueError, match="only in a GitHub workflow"):
        args.run(args)
