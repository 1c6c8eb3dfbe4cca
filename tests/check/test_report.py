"""The check's reports: exit status, JSON, Markdown and shards."""

import dataclasses
import json

import pytest
from markdown_it import MarkdownIt

from rlperf.check import markdown, rendering, shards
from rlperf.check.report import CaseReport, Revision
from tests.support.repos import SAMPLES

SAMPLE = SAMPLES / "check-v1.json"


def sample(**changes):
    return dataclasses.replace(shards.load(SAMPLE), **changes)


def test_the_released_format_opens():
    assert shards.merge([SAMPLE]).outcome() == (1, "there is a regression")
    assert json.loads(sample().to_json()).keys() >= json.loads(SAMPLE.read_text()).keys()


def row(verdict, ratio=None, interval=None, pairs=9, **fields):
    return CaseReport("b", "seconds", verdict, ratio, interval, pairs=pairs if ratio else 0, **fields)


SAME = row("same", 1, (0.99, 1.01))


@pytest.mark.parametrize(
    ("rows", "status", "strict_status", "words"),
    [
        ([SAME, row("new"), row("skipped")], 0, 0, "no regression was found"),
        ([SAME, row("inconclusive", 1.04, (0.95, 1.14))], 0, 2, "1 case may be up to 14% slower; raise"),
        ([SAME, row("inconclusive", 1.08, (0.85, 1.6))], 2, 2, "1 case may be up to 60% slower; raise"),
        ([SAME, row("inconclusive", 1.1, (1.07, 1.13))], 2, 2, "up to 13% slower"),
        (
            [SAME, row("inconclusive", 1, (0.99, 1.01), base=1, mean_difference=0.38)],
            2,
            2,
            "up to 38% slower",
        ),
        ([SAME, row("inconclusive", 1, (1, 1), first_seed=0)], 2, 2, "too few seeds"),
        ([SAME, row("inconclusive", 0.95, (0.9, 1.0))], 0, 2, "may be faster"),
        ([row("new"), row("inconclusive", 10, (0.5, 200), pairs=2)], 2, 2, "undecided"),
        ([SAME, row("inconclusive", 1.11, (1, 1.21), pairs=5)], 2, 2, "undecided"),
        ([SAME, row("inconclusive")], 2, 2, "could not be measured"),
        ([SAME, row("failed")], 2, 2, "1 case cannot run on either side"),
        ([SAME, row("failed", broke=True)], 2, 2, "fails at head"),
        ([row("new")], 2, 2, "nothing was compared"),
        ([SAME, row("removed", skipped_at_head=True)], 2, 2, "1 case ran at base and skipped at head"),
        ([SAME, row("inconclusive", 1.05, (1, 1.1), higher_is_better=True)], 0, 2, "may be faster"),
        ([SAME, row("inconclusive", 0.8, (0.5, 1.1), higher_is_better=True)], 2, 2, "up to 100% slower"),
        (
            [SAME, row("inconclusive", base=-10, difference=0.1, difference_interval=(-1, 1.5))],
            0,
            2,
            "up to 15% slower",
        ),
        ([row("skipped")], 2, 2, "nothing was measured"),
    ],
)
def test_the_exit_status_and_the_last_line(rows, status, strict_status, words):
    assert (sample(cases=rows).outcome().status, sample(cases=rows, strict=True).outcome().status) == (
        status,
        strict_status,
    )
    assert words in rendering.as_text(sample(cases=rows)).splitlines()[-1]


def test_the_inconclusive_case_that_fails_the_check_is_named():
    large = dataclasses.replace(row("inconclusive", 1.11, (1, 1.3)), name="large")
    lines = rendering.as_text(sample(cases=[row("inconclusive", 1, (0.9, 1.1)), large])).splitlines()
    assert [line.partition(":")[0] for line in lines if "fails the check" in line] == ["large"]
    assert "1 case may be up to 30% slower" in lines[-1]


def test_text_stays_text():
    name = "b('a\nb | <script>alert(1)</script> `x` @someone \\| [l](u) \x1b[31m')"
    row = dataclasses.replace(sample().cases[0], name=name, note=name, unit="<img>")
    result = sample(
        cases=[row, dataclasses.replace(row, verdict="same")], warnings=[name], base=Revision(name, "c")
    )
    html = MarkdownIt().enable("table").render(markdown.as_markdown(result))
    assert not any(tag in html for tag in ("<script", "<img", "<a "))
    assert html.count("<td>") == 2 * 9
    assert html.count("<code>b('a\\nb | &lt;script&gt;") >= 4
    assert html.index("slower") < html.index("<details>") < html.rindex("same")
    text = rendering.as_text(result)
    assert "a\\nb | <script>" in text and "\x1b" not in text


def test_a_huge_report_fits_in_a_comment():
    row = sample().cases[0]
    text = markdown.as_markdown(sample(cases=[row, dataclasses.replace(row, verdict="same")] * 3000))
    assert len(text) < 65_536
    assert "more, which the JSON report lists" in text


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"shards": [1]}, "each of the 2 shards"),
        ({"threshold": 0.1}, "threshold differs"),
        ({"cases": [{}]}, "damaged"),
        ({"cases": [vars(row("same"))]}, "the same -b"),
    ],
)
def test_shards_that_do_not_fit(tmp_path, second, message):
    paths = [tmp_path / "1.json", tmp_path / "2.json"]
    paths[0].write_text(sample(shard_count=2).to_json())
    paths[1].write_text(json.dumps(json.loads(sample(shard_count=2, shards=[2]).to_json()) | second))
    with pytest.raises(ValueError, match=message):
        shards.merge(paths)
