"""Reading the lines that accept a slowdown."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlperf.check import markdown, rendering
from rlperf.check.report import CaseReport, Report, Revision
from rlperf.check.verdicts import Limits
from rlperf.history.acceptances import PLACEHOLDER, Acceptance, between, in_message, largest_for
from rlperf.stats.estimates import estimate
from tests.support.repos import commit, git

NAME = "vector.Sync.track_time('CartPole-v1', 4)"


@pytest.mark.parametrize(
    "message",
    [
        "Subject\n\nAccept-slowdown: Sync 2.5x it checks more\nSigned-off-by: A <a@example.invalid>",
        "Squashed\r\n\r\n* Accept-slowdown: Sync 2.5x it checks more\r\n\r\n* Next",
        "commit 1\n\n    Subject\n\n    accept-slowdown:  'Sync'  2.5 X  it checks more  ",
        "`Accept-Slowdown: Sync 150% it checks more`",
        f"Accept-slowdown: {NAME} 2.5\u00d7 it checks\n  more",
        "Accept-slowdown:\n^vector\\..*time\\('CartPole-v1',\n4\\)$ 2.5x it checks more\nOther text.",
    ],
)
def test_as_people_and_squashes_write_it(message):
    (line,), warnings = in_message(message, "a" * 40)
    assert (line.size, line.reason, line.matches(NAME), warnings) == (2.5, "it checks more", True, [])
    assert not line.matches("env.Step")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Sync 2.5x", "write it as"),
        ("Step|Sync 1.2 was 30x before", "write it as"),
        ("Sync why", "write it as"),
        ("Sync 0.5x why", "over 1x"),
        ("( 2x why", "no regular"),
        ("Sync 2x why it is worth it", "your own reason"),
    ],
)
def test_a_line_that_cannot_be_read_accepts_nothing_and_says_why(text, cause):
    lines, (warning,) = in_message(f"Accept-slowdown: {text}\n\nMore text.", "a" * 40)
    assert not lines and cause in warning and warning.startswith("aaaaaaaa: ")


@pytest.mark.parametrize(
    ("base", "head", "higher", "accepted"),
    [
        (500, 250, True, True),
        (500, 0, True, False),
        (-100, -200, True, True),
        (-100, -201, True, False),
        (-4, -1, False, False),
        (0, 1, False, False),
    ],
)
def test_a_size_means_the_same_where_there_is_no_ratio(base, head, higher, accepted):
    limits = Limits(0.05, acceptance=Acceptance(".", 2, "why", "a"))
    assert limits.accepts("slower", estimate([(base, head)] * 5, 0.05), higher) == accepted


@pytest.mark.parametrize("name", ["train.py: printed return", "rlperf_train.Script.track_higher('return')"])
def test_a_line_covers_a_printed_number_only_if_it_names_it(name):
    patterns = "train", ".", "train.*return", re.escape(name)
    assert [Acceptance(one, 2, "why", "a").matches(name) for one in patterns] == [False, False, True, True]


def test_a_reverted_commit_accepts_nothing_until_it_is_back(tmp_path):
    first = commit(tmp_path, {})
    commit(tmp_path, {"a": ""}, "Check more\n\nAccept-slowdown: Sync 2x it checks more")
    for count in 0, 1:
        git(tmp_path, "revert", "--no-edit", "HEAD")
        assert len(between(tmp_path, first, "HEAD").acceptances) == count


def test_a_mention_is_no_acceptance():
    assert in_message("> Accept-slowdown: . 9x quoted\nUse Accept-slowdown: . 9x next time", "a") == ([], [])


@given(
    st.text("ab.*+?[](){}|\\^$'\", -1`", min_size=1, max_size=12), st.floats(1.06, 5000), st.integers(1, 12)
)
def test_the_comments_lines_accept_its_regressions_and_no_other_benchmark(param, ratio, count):
    names = [f"b.time_it({param!r}, {number})" for number in range(count)]
    rows = [
        CaseReport(name, "seconds", "slower", ratio, (ratio / 1.01, ratio * 1.01), 1, ratio) for name in names
    ]
    report = Report(Revision("a", "a"), Revision("b", "b"), 0.05, count, [1], 1, 0, False, [], rows)
    for page in markdown.as_markdown(report), rendering.as_text(report):
        lines = in_message(page.replace(PLACEHOLDER, "a reason"), "a").acceptances
        assert all(ratio < largest_for(name, lines).size < 1.25 * ratio for name in names)
        assert not largest_for(names[0].replace("_it", "_it_too"), lines)
