"""The list of changes, on small made-up histories in a real browser."""

from playwright.sync_api import expect

from tests.support import made_up
from tests.support.dashboard_site import visit
from tests.support.repos import commit as add_commit
from tests.support.repos import git, run


def test_the_front_page_says_where_it_would_miss_a_change(browser, tmp_path):
    hashes = made_up.repository(tmp_path, "abc")
    for n, commit in enumerate(hashes):
        cells = {
            "errors": {"result": 5 * (n == 2)},
            "zero": {"result": 0},
            "restarted": made_up.paired(1e-6) if n < 2 else made_up.paired(9e-6, series="s2"),
        } | ({"filtered": 1.0} if n < 2 else {})
        values = {name: {(): cell} for name, cell in cells.items()}
        made_up.store(tmp_path / "results", made_up.result_file(commit, values, date=made_up.date(n)))
    suite = {name: made_up.benchmark(name, {}) for name in [*cells, "filtered"]}
    made_up.configure(tmp_path, suite)
    run("asv", "publish", cwd=tmp_path)
    with browser.new_page() as page:
        page.goto((tmp_path / "html/index.html").as_uri())
        for text in (
            "errors unpaired, one run so far5 s slower",
            "Not measured at the latest commit: 1 case.",
            f"a new series starts there: {hashes[2][:8]} (1 case).",
        ):
            expect(page.locator("main")).to_contain_text(text)
        expect(page.locator(".card").first).to_contain_text("errors")
        expect(visit(page, "compare?only=clear").locator("tbody tr")).to_contain_text(["5 s slower"])


def test_each_change_follows_its_benchmarks_direction(browser, tmp_path):
    """The files record no direction, as those of earlier releases do not."""
    changes = {"rate": (1000, 500), "score": (10, 20), "reward": (-100, -150), "drops": (8, 4)}
    for n, commit in enumerate(made_up.repository(tmp_path, "abcdefghijkl")):
        values = {name: {(): {"result": ends[n > 8]}} for name, ends in changes.items()}
        made_up.store(tmp_path / "results", made_up.result_file(commit, values, date=made_up.date(n)))
    declared = {
        "rate": {"unit": "steps/s"},
        "score": {"unit": "points", "higher_is_better": True},
        "reward": {"unit": "return", "higher_is_better": True},
        "drops": {"unit": "drops/s", "higher_is_better": False},
    }
    suite = {name: made_up.benchmark(name, {}, type="track", **more) for name, more in declared.items()}
    made_up.configure(tmp_path, suite)
    run("asv", "publish", cwd=tmp_path)
    losses, gains = ["2.00x slower", "50 return lower"], ["2.00x higher", "2.00x smaller"]
    with browser.new_page() as page:
        page.goto((tmp_path / "html/index.html").as_uri())
        expect(page.locator("div.change .loss")).to_have_text(losses)
        assert sorted(page.locator("div.change .gain").all_inner_texts()) == gains
        old, new = (git(tmp_path, "rev-parse", name)[:8] for name in ("HEAD~5", "HEAD"))
        rows = visit(page, f"compare?old={old}&new={new}").locator("tbody")
        expect(rows.locator(".loss")).to_have_count(2)
        assert sorted(rows.locator(".loss").all_inner_texts()) == losses
        assert sorted(rows.locator(".gain").all_inner_texts()) == gains
        expect(visit(page, "history?case=rate")).to_contain_text("2.00x slower")


def test_changed_outputs_and_accepted_slowdowns(browser, tmp_path):
    hashes = made_up.repository(tmp_path, "ab")
    hashes += [
        add_commit(tmp_path, {}, "Check\n\nAccept-slowdown: step|reset 2.5x <b>safe</b>") for _ in "cd"
    ]
    for n, commit in enumerate(hashes):
        known = [[hashes[0], "differs", "at step 9 of seed 0, <i>reward</i> is 1 at base and 2 at head"]]
        output = {"output": f"8:0000000{[0, 1, 1, 2][n]}", "output_changes": known if n == 1 else None}
        cells = {
            "step": made_up.paired(2e-6 if n > 1 else 1e-6) | output,
            "reset": made_up.paired(3e-6 if n > 1 else 1e-6),
        }
        values = {name: {(): cell} for name, cell in cells.items()}
        made_up.store(tmp_path / "results", made_up.result_file(commit, values, date=made_up.date(n)))
    made_up.configure(tmp_path, {name: made_up.benchmark(name, {}) for name in cells})
    run("asv", "publish", cwd=tmp_path)
    with browser.new_page() as page:
        page.goto((tmp_path / "html/index.html").as_uri())
        expect(page.locator("article")).to_contain_text(
            [
                f"step is not identical: rlperf check {hashes[2][:8]} {hashes[3][:8]}",
                "Accepted for 1 case: <b>safe</b>",
                "step differs: at step 9 of seed 0, <i>reward</i> is 1",
            ]
        )
        expect(page.locator("div.change", has_text="accepted")).to_contain_text(["2.00x slower"])
