"""The list of changes, on small made-up histories: in a real browser, and from the command line."""

import json
import math
import re

from markdown_it import MarkdownIt
from playwright.sync_api import expect

from tests.support import made_up
from tests.support.browser import visit
from tests.support.made_up import paired
from tests.support.repos import SAMPLES, run

FAILED = {"result": None, "error": "ZeroDivisionError: <b>by</b> zero"}


def test_the_front_page_says_where_it_would_miss_a_change(publish, tmp_path):
    def row(n):
        restarted = paired(1e-6) if n < 2 else paired(9e-6, series="s2")
        cells = {"errors": {"result": 5 * (n == 2)}, "zero": {"result": 0}, "restarted": restarted}
        return cells | ({"filtered": 1.0} if n < 2 else {})

    hashes = made_up.history(tmp_path, list(map(row, range(3))))
    page = publish()
    for text in (
        "errors unpaired, rests on one run5 s slower",
        "Not measured at the latest commit: 1 case.",
        f"a new series starts there: {hashes[2][:8]} (1 case).",
    ):
        expect(page.locator("main")).to_contain_text(text)
    expect(page.locator(".card").first).to_contain_text("errors")
    expect(visit(page, "compare?only=clear").locator(".cases tbody tr")).to_contain_text(["5 s slower"])


def test_each_change_follows_its_benchmarks_direction(publish, tmp_path):
    """The files record no direction, as those of earlier releases do not."""
    changes = {"rate": (1000, 500), "score": (10, 20), "reward": (-100, -150), "drops": (8, 4)}
    declared = {
        "rate": {"unit": "steps/s"},
        "score": {"unit": "points", "higher_is_better": True},
        "reward": {"unit": "return", "higher_is_better": True},
        "drops": {"unit": "drops/s", "higher_is_better": False},
    }
    rows = [{name: {"result": ends[n > 8]} for name, ends in changes.items()} for n in range(12)]
    hashes = made_up.history(tmp_path, rows, attributes=declared)
    page, losses, gains = publish(), ["2.00x slower", "50 return lower"], ["2.00x higher", "2.00x lower"]
    expect(page.locator("div.change .loss")).to_have_text(losses)
    assert sorted(page.locator("div.change .gain").all_inner_texts()) == gains
    expect(page.locator(".answer")).to_contain_text("2.00x slower overall; 2 cases got worse")
    expect(page.locator(".answer")).to_contain_text("0 faster, 1 slower, 2 better, 1 worse")
    table = visit(page, f"compare?old={hashes[6]}").locator(".cases")
    assert sorted(table.locator(".loss").all_inner_texts()) == losses
    assert sorted(table.locator(".gain").all_inner_texts()) == gains
    expect(visit(page, "history?case=rate")).to_contain_text("2.00x slower")


def eventful(folder):
    """An output changes; a loss is accepted; some commits are left out; and a case fails."""

    def row(n):
        known = [[first, "differs", "at step 9 of seed 0, <i>reward</i> is 1 at base and 2 at head"]]
        output = {"output": f"8:0000000{[0, 1, 1, 2, 2, 2][n]}", "output_changes": known if n == 1 else None}
        return {
            "step": paired(2e-6 if n > 1 else 1e-6) | output,
            "reset": paired(3e-6 if n > 1 else 1e-6),
            "render": FAILED if n == 5 else paired(1e-6),
            "init": paired(5e-7 if n == 5 else 1e-6),
        }

    subjects = ["a", "b | <b>@all</b>", "Check\n\nAccept-slowdown: step|reset 2.5x <b>safe</b>", *"def"]
    (folder / "dry").mkdir()
    first = made_up.repository(folder / "dry", subjects)[0]
    return made_up.history(folder, [None if n == 4 else row(n) for n in range(6)], subjects)


def test_changed_outputs_accepted_slowdowns_and_failures_are_on_every_page(publish, tmp_path):
    hashes = eventful(tmp_path)
    page, differs = publish(), "differs: at step 9 of seed 0, <i>reward</i> is 1"
    expect(page.locator("article")).to_contain_text(
        [
            f"step is not identical: rlperf check {hashes[2][:8]} {hashes[3][:8]}",
            "Accepted for 1 case: <b>safe</b>",
            f"step {differs}",
            "init rests on one run2.00x faster",
        ]
    )
    expect(page.locator("div.change", has_text="accepted")).to_contain_text(["2.00x slower"])
    expect(page.locator(".failures")).to_contain_text(f"render at {hashes[5][:8]}: {FAILED['error']}")
    expect(page.locator(".verdict")).to_contain_text(
        "2 cases got slower, and 1 case failed; an output changed"
    )
    expect(page.locator(".card", has_text="render")).to_contain_text(
        re.compile(f"failed.*as of {hashes[3][:8]}")
    )

    rows = visit(page, f"compare?old={hashes[0]}").locator(".cases tbody tr")
    expect(rows).to_contain_text([FAILED["error"], "3.00x slower", "accepted: <b>safe</b>"])
    expect(rows.filter(has_text="accepted")).to_contain_text(differs)
    expect(visit(page, "history?case=step").locator(".changes")).to_contain_text("Accepted: <b>safe</b>")
    expect(page.locator(".changes")).to_contain_text(differs)
    expect(visit(page, "history?case=render").locator(".events")).to_contain_text(FAILED["error"])


def test_the_command_prints_the_same_list(tmp_path):
    hashes = eventful(tmp_path)
    (tmp_path / "elsewhere").mkdir()
    printed, _ = run(
        "rlperf", "results", "changes", "--json", "--config=../asv.conf.json", cwd=tmp_path / "elsewhere"
    )
    released = json.loads(
        printed,
        object_hook=lambda own: {key: own[key] for key in own.keys() - {"confirmed", "track", "levels"}},
    )
    assert released == json.loads((SAMPLES / "changes-v1.json").read_text())
    (found,) = json.loads(printed)["histories"]
    assert [entry["commit"] for entry in found["entries"]] == [hashes[n] for n in (5, 3, 2, 1)]
    assert [(one["case"], one["ratio"], one["accepted"]) for one in found["entries"][2]["changes"]] == [
        ("reset", 3, None),
        ("step", 2, "<b>safe</b>"),
    ]
    html = MarkdownIt("gfm-like", {"linkify": False}).render(
        run("rlperf", "results", "changes", cwd=tmp_path)[0]
    )
    assert not re.search("<[bi]>", html) and "<code>b | &lt;b&gt;@all&lt;/b&gt;</code>" in html
    for text in (
        f"Somewhere in {hashes[3][:8]}..{hashes[5][:8]}",
        "<td>3.000x</td>",
        "ZeroDivisionError",
        "could hide",
    ):
        assert text in html


def test_the_command_does_not_pass_what_it_cannot_compare(tmp_path):
    made_up.history(tmp_path, [{"step": paired(1e-6)}, None])
    output, error = run("rlperf", "results", "changes", "--json", cwd=tmp_path, status=2)
    assert not output and "no case has two results" in error
    (tmp_path / "results/benchmarks.json").unlink()
    assert "benchmarks.json missing" in run("rlperf", "results", "changes", cwd=tmp_path, status=2)[1]


def test_a_group_gives_its_range_and_counts_only_measured_cases(publish, tmp_path):
    skipped = {"result": math.nan, "skipped": "this machine has no Metal GPU"}

    def row(factors):
        return {"fill": [paired(1e-6 / factor, 0.002) for factor in factors] + [skipped] * 5}

    made_up.history(tmp_path, [row([1] * 5)] * 3 + [row([1.036, 2.03, 1, 2.06, 1.041])] * 3)
    page = publish()
    expect(page.locator(".entry summary")).to_have_text("fill 4 of 5 measured cases3.6% to 2.06x faster")
    sizes = ["2.06x faster", "2.03x faster", "4.1% faster", "3.6% faster"]
    expect(page.locator("div.change .gain")).to_have_text(sizes)


def test_an_outlying_first_point_is_marked_and_a_threshold_is_kept(publish, tmp_path):
    rows = [
        {"odd": paired(1.3e-6 if n else 1e-6), "loose": paired(1.1e-6 if n > 3 else 1e-6)} for n in range(8)
    ]
    made_up.history(tmp_path, rows, attributes={"loose": {"threshold": "20%"}})
    page = publish()
    expect(page.locator("div.change")).to_contain_text(["odd rests on one run before it30.0% slower"])
    expect(page.locator(".answer")).to_contain_text("0 faster, 0 slower, 1 unconfirmed")


def test_each_range_has_an_entry_that_opens_its_own_cases(publish, tmp_path):
    both = [{"core": paired(1e-6 * factor), "rare": paired(2e-6 * factor)} for factor in (1, 2)]
    hashes = made_up.history(tmp_path, [both[0], both[0], None, {"core": paired(1e-6)}, both[1]])
    page, short = publish(), [commit[:8] for commit in hashes]
    titles = [f"{short[4]} Commit 4", f"Somewhere in {short[1]} .. {short[4]} (3 commits)"]
    expect(page.locator(".entry h4")).to_have_text(titles)
    page.get_by_role("link", name="compare all cases").last.click()
    expect(page.locator(".verdict")).to_contain_text(f"{short[4]} against {short[1]}")
    expect(page.locator(".cases tr", has_text="rare")).to_contain_text("2.00x slower")
