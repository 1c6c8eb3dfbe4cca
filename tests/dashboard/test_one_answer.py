"""The list of changes, Compare and the charts give one answer, and chance gives none."""

import math
import random
import re

import pytest
from playwright.sync_api import expect

from tests.support import made_up
from tests.support.browser import lines, visit
from tests.support.made_up import paired
from tests.support.repos import run

STEP, CASES = 30, 60


@pytest.fixture
def noisy(tmp_path):
    """Forty commits. One makes 20 cases 1.5x slower, and the last has one stray point."""
    rng = random.Random(1)

    def row(n):
        cases = [made_up.noisy(rng, 1e-6 * (1.5 if n >= STEP and k < 20 else 1), 0.012) for k in range(CASES)]
        return {
            "policy.Act": cases[:20],
            "env.Step": cases[20:],
            "env.Odd": paired(2e-6 if n == 39 else 1e-6),
        }

    subjects = [f"Commit {n}" + "\n\nAccept-slowdown: Act.0 2x safer" * (n == STEP) for n in range(40)]
    return [commit[:8] for commit in made_up.history(tmp_path, list(map(row, range(40))), subjects)]


def test_a_noisy_history_has_one_answer(publish, noisy, tmp_path):
    page = publish()
    sure, doubtful = page.locator(".entry").all()
    expect(sure).to_contain_text(f"{noisy[STEP]} Commit {STEP}20 cases slower")
    expect(page.locator(".unconfirmed .entry")).to_contain_text("env.Odd rests on one run2.00x slower")
    expect(doubtful.locator(".loss")).to_have_count(0)
    expect(page.locator(".verdict")).to_contain_text("20 cases got slower; 1 change unconfirmed")
    assert len(re.findall(r"typical (one of the other cases|case) could", page.inner_text("main"))) == 1
    text = run("rlperf", "results", "changes", cwd=tmp_path)[0]
    assert text.index("policy.Act") < text.index("## Unconfirmed") < text.rindex("env.Odd")

    sure.locator("summary").click()
    expect(sure.locator("div.change")).to_have_count(20)
    listed = sorted(sure.locator("div.change > span:last-child").all_inner_texts())
    sure.get_by_role("link", name="compare all cases").click()
    expect(page.locator(".verdict .loss").last).to_have_text("20 cases got slower")
    cells = page.locator(".cases tr:has(.loss) td:nth-child(2)").all_inner_texts()
    assert sorted(cell.partition("\n")[0] for cell in cells) == listed
    for row in page.locator(".cases tbody tr").all()[::9]:
        old, new, ratio = (text.split()[0] for text in row.locator("td").all_inner_texts()[2:])
        old, new = (float(rate.replace("k", "e3").replace("M", "e6")) for rate in (old, new))
        assert math.isclose(float(ratio), new / old, rel_tol=0.01)

    for commit in noisy[1:STEP] + noisy[STEP + 1 :]:
        page.evaluate("(commit) => location.hash = `#!compare?new=${commit}`", commit)
        before = noisy[noisy.index(commit) - 1]
        expect(page.locator(".verdict")).to_contain_text(f"{commit} against {before}: no ")
        expect(page.locator(".verdict .loss, .verdict .gain")).to_have_count(0)

    visit(page, "compare").get_by_label("New commit").select_option(noisy[STEP])
    expect(page.locator(".verdict")).to_contain_text(f"{noisy[STEP]} against {noisy[STEP - 1]}: 1")
    page.get_by_role("link", name="policy", exact=True).click()
    expect(page.locator(".verdict")).to_contain_text(
        re.compile(r"The group policy.*: (49\.\d%|1\.5\dx) slower")
    )

    expect(visit(page, "history?case=policy.Act(n=0)").locator(".events li")).to_have_text(
        re.compile(rf"{noisy[STEP]} .* slower with “Commit {STEP}”, accepted: safer")
    )

    page.set_viewport_size({"width": 360, "height": 640})
    visit(page, "overview")
    expect(page.get_by_role("link", name="What changed").first).to_be_in_viewport()
    for key in "Tab", "Tab", "Enter":
        page.keyboard.press(key)
    expect(page.locator(".entry").first).to_be_in_viewport()


def test_a_loss_that_was_undone_is_none_and_two_in_a_row_confirm_each_other(publish, tmp_path):
    times = zip([1, 1, 1, 2, 2, 2, 1, 1, 1], [1, 1, 1, 1, 2, 3, 3, 3, 3], strict=True)
    hashes = made_up.history(
        tmp_path, [{"back": paired(a * 1e-6), "twice": paired(b * 1e-6)} for a, b in times]
    )
    page = publish()
    expect(page.locator(".unconfirmed")).to_have_count(0)
    expect(page.locator(".entry", has_text="fully undone later").locator(".loss")).to_have_count(0)
    rows = visit(page, f"compare?old={hashes[0]}").locator(".cases tbody tr")
    expect(rows).to_contain_text(["twice3.00x slower", "backwithin ±"])


def test_a_loss_that_one_run_takes_back_in_part_says_so(publish, tmp_path):
    made_up.history(tmp_path, [{"step": paired(time * 1e-6)} for time in (1, 1, 1, 4, 4, 4, 2)])
    page = publish()
    expect(page.locator(".verdict")).to_contain_text("1 case got slower; 1 change unconfirmed")
    expect(page.locator(".card")).to_contain_text("2.00x slower, partly unconfirmed")
    expect(page.locator("main")).not_to_contain_text("undone")


def test_copies_are_marked_and_unaffected(publish, tmp_path):
    (tmp_path / "dry").mkdir()
    first = made_up.repository(tmp_path / "dry", ["Commit 0"])[0]
    measured = paired(1e-6) | {"inputs": "a"}
    made_up.history(tmp_path, [{"step": measured}] + [{"step": measured | {"copied_from": first}}] * 2)
    page = publish()
    expect(page.locator(".verdict")).to_contain_text("no case is affected")
    expect(page.locator(".card")).to_contain_text(f"unaffectedcopied from {first[:8]}")
    old, new = visit(page, f"compare?old={first}").locator(".cases tbody td").all_inner_texts()[2:4]
    assert "copied" not in old and "copied" in new
    results = visit(page, "history?case=step").get_by_role("group", name="Results")
    expect(results.locator("tr", has_text="copied")).to_have_count(2)
    expect(page.locator(".terms")).to_contain_text("It is another commit's result")


def test_a_bar_that_is_cut_off_ends_in_an_arrow(publish, tmp_path):
    made_up.history(tmp_path, [{"wide": paired(1e-6, 0.5)}] * 3)
    page = publish()
    page.add_init_script("window.paths = 0; Path2D = class extends Path2D { n = window.paths++ }")
    visit(page, "history?case=wide")
    assert lines(page) and page.evaluate("paths") >= 6


def test_a_gpu_has_its_own_line_and_a_chart_says_what_it_measures(publish, tmp_path):
    grid, times = {"device": ["cpu", "gpu"], "n": [1, 100]}, [1e-6, 1e-6, 1e-5, 1e-7]
    suite = {"a.Add": made_up.benchmark("a.Add", grid, chart="Add", axis="n", summary="Two numbers' sum.")}
    values = {"a.Add": dict(zip(made_up.cases(grid), map(paired, times), strict=True))}
    made_up.store(tmp_path / "results", made_up.result_file(made_up.repository(tmp_path, "a")[0], values))
    made_up.configure(tmp_path, suite)
    main = visit(page := publish(), "scaling")
    assert [line["label"] for line in lines(page)] == ["CPU", "GPU", "crossover"]
    expect(main).to_contain_text("Two numbers' sum.On test-machine.")
    expect(main.locator(".crossover")).to_contain_text("GPU overtakes CPU")
    expect(page).to_have_url(re.compile("machine=test-machine"))
