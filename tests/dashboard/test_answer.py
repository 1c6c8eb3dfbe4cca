"""The overall answer, releases and the table of envs, on small made-up histories in a real browser."""

import json
import math
import random
import re
import statistics

import pytest
from playwright.sync_api import expect

from tests.support import made_up
from tests.support.browser import axis_labels, download, lines, visit
from tests.support.made_up import paired
from tests.support.repos import git, run, write

BYTES = {"unit": "bytes", "type": "memory"}


def test_the_mean_is_geometric_and_its_interval_holds_the_truth(publish, tmp_path):
    rng, truths = random.Random(0), {"env.a": 1.2, "env.b": 1.2, "net.a": 0.5, "net.b": 1, "io.a": 1}

    def row(is_after):
        return {
            name: [made_up.noisy(rng, 1e-6 * truth**is_after, 0.004) for _ in range(10)]
            for name, truth in truths.items()
        }

    hashes = made_up.history(tmp_path, [row(False), row(False), row(True), row(True)])
    page, truth = publish(), 100 / statistics.geometric_mean(truths.values()) - 100
    for view in "overview", "compare":
        answer = visit(page, f"{view}?old={hashes[0]}").locator(".answer")
        expect(answer).to_contain_text("faster overall; 20 cases got slower")
        expect(answer).to_contain_text("50 cases compared: 10 faster, 20 slower.")
        found = re.search(r"is (\S+)% faster \(99% interval: (\S+)% to (\S+)% faster", answer.inner_text())
        mean, least, most = map(float, found.groups())
        assert mean == pytest.approx(truth, abs=0.3) and truth - 2 < least < truth < most < truth + 2
        groups = page.get_by_role("group", name="By group").locator("tbody tr")
        patterns = [
            r"env(19|20)\.\d% slower.*20 slower",
            r"io.*0 faster, 0 slower",
            r"net4[12]\.\d% faster.*10 faster",
        ]
        expect(groups).to_contain_text(list(map(re.compile, patterns)))
    groups.get_by_role("link", name="net").click()
    expect(page.get_by_role("status")).to_have_text("20 of 50 cases shown, of which 10 changed.")


@pytest.mark.parametrize("cell", [paired(1e-6, 0.6), 1e-6], ids=["wide", "unpaired"])
def test_noisy_cases_give_no_all_clear(publish, tmp_path, cell):
    """However many they are: they share their benchmark's error, or their day's."""
    made_up.history(tmp_path, [{"step": [cell] * 100}] * 3)
    page = publish()
    expect(page.locator(".verdict")).to_contain_text(
        re.compile(r"a typical case could hide a change of [23]\.\d\dx")
    )
    expect(page.locator(".answer")).to_contain_text(re.compile(r"[12]\.\d\dx slower to [12]\.\d\dx faster"))


def test_the_answer_says_how_little_a_partial_run_covers(publish, tmp_path):
    whole = {"core": paired(1e-6), "rare": [paired(1e-6)] * 9}
    made_up.history(tmp_path, [{"core": paired(1e-6)}, whole, {"core": paired(1e-6)}])
    answer = publish().locator(".answer")
    expect(answer).to_contain_text("in the 1 case that could be compared")
    expect(answer).to_contain_text("9 cases could not be compared")
    expect(answer).to_contain_text("The most common reason is “not measured on either side”")


@pytest.mark.parametrize(
    "first",
    [{"dropped": paired(1e-6)}, {"step": [1e-6] * 3}, {"reset": paired(1e-6)}],
    ids=["another benchmark", "unpaired results", "a trial run"],
)
def test_the_answer_passes_over_a_first_commit_with_little_to_compare(publish, tmp_path, first):
    later = [{"reset": paired(1e-6), "step": [paired(time)] * 3} for time in (1e-6, 1e-6, 1.2e-6, 1.2e-6)]
    commits = made_up.history(tmp_path, [first, *later])
    answer = publish().locator(".answer")
    expect(answer).to_contain_text(f"Since the first comparable commit, {commits[1][:8]}")
    expect(answer).to_contain_text("4 cases compared: 0 faster, 3 slower.")


def core(*times):
    return [{"core": [paired(time * 1e-6)] * 4, "other": paired(1e-6)} for time in times]


@pytest.mark.parametrize(
    ("history", "is_left_out"),
    [
        (core(1, 1, 1, 2, 2) + [run | {"new": [paired(1e-6)] * 9} for run in core(2, 2, 2)], True),
        ([*core(1, 1, 1, 2, 2, 2), {"other": paired(1e-06)}], True),
        (core(1, 1, 1, 2, 2, 2), False),
        (core(1, 1, 2, 2, 1) + [run | {"new": [paired(1e-6)] * 9} for run in core(1, 1, 1)], False),
    ],
    ids=["before the suite grew", "before a partial run", "within the comparison", "undone"],
)
def test_the_answer_counts_the_losses_that_it_leaves_out(publish, tmp_path, history, is_left_out):
    made_up.history(tmp_path, history)
    answer = publish().locator(".answer")
    expect(answer).to_contain_text("Since the first")
    assert ("leaves out a loss in 4 cases" in answer.inner_text()) == is_left_out


def test_compare_puts_real_changes_first_and_never_scales_bytes(publish, tmp_path):
    def row(n):
        return {
            "wild": paired([1e-6, 6e-5][n], 700),
            "held": {"result": 1_000_000 + 100 * n},
            "real": made_up.measured_twice([1e-6, 1.2e-6][n]),
            "sized": [paired(2048, level=2048, day=2) | {"reference": 1e-4 * (1 + n)}] * 2,
        }

    sized = BYTES | {"chart": "Bytes", "axis": "n", "headline": {}}
    made_up.history(tmp_path, [row(0), row(1)], attributes={"held": BYTES, "sized": sized})
    page = publish()
    expect(page.locator(".card strong")).to_have_text(["2.00 KiB"] * 2)
    rows = visit(page, "compare").locator(".cases tbody tr")
    expect(rows).to_contain_text(
        ["real20.0% slower", "wildtoo noisy to tell", "heldwithin ±", "2.00 KiB2.00 KiB"]
    )
    expect(page.get_by_role("status")).to_have_text("5 cases shown, of which 1 changed.")
    for view in "scaling", "history?case=sized(n=1)":
        visit(page, view)
        assert {*lines(page)[0]["y"], *(float(one["value"]) for one in download(page)[1])} == {2048}


def test_releases(publish, tmp_path):
    """The env's file is as `rlperf init` writes it."""
    times = [1, 1, 2, None, 2, 3, 3]
    rows = [time and {"maze.Step": paired(time * 1e-6), "maze.Other": paired(1e-6)} for time in times]
    hashes = made_up.history(tmp_path, rows, attributes={"maze.Step": {"pretty_source": "make(ENV)"}})
    write(tmp_path, {"benchmarks/maze.py": "ENV = 'envs/maze.py:Maze-v0'\nKWARGS = {'size': 9}"})
    git(tmp_path, "tag", "v1.0", hashes[1])
    git(tmp_path, "tag", "--annotate", "--message=Release", "v1.1", hashes[3])
    git(tmp_path, "tag", "v1.1rc1", hashes[3])
    git(tmp_path, "tag", "nightly", hashes[5])
    page = publish()
    expect(page.locator(".verdict")).to_contain_text(
        f"Since {hashes[2][:8]} (before v1.1): 22.5% slower overall"
    )
    expect(page.locator(".answer")).to_contain_text(
        f"v1.1 itself was not measured. {hashes[2][:8]}, 1 commit before"
    )
    expect(page.locator(".envs tbody tr")).to_have_text(
        re.compile(r"^Maze-v0 \(size=9\)333k steps/s.*1\.50x slower$")
    )
    expect(page.locator(".envs .sparkline")).to_have_attribute("aria-label", "Its last 6 results")

    page.get_by_role("link", name="Compare v1.1 with v1.0").click()
    expect(page.locator(".cases .loss")).to_have_text("2.00x slower")
    page.get_by_label("New commit").select_option("nightly")
    expect(page.locator(".cases .loss")).to_have_text("3.00x slower")
    expect(page.get_by_label("Old commit")).to_have_value("v1.0")
    page.set_viewport_size({"width": 420, "height": 700})
    visit(page, "history?case=maze.Step")
    assert {"v1.0", "v1.1", "nightly"} <= {label for label, *_ in axis_labels(page)}

    # A release of the newest commit is compared with the one before.
    git(tmp_path, "tag", "v2.0", hashes[6])
    expect(publish().locator(".verdict")).to_contain_text("(before v1.1):")


def test_scripts_and_learning(publish, tmp_path):
    def row(n):
        steps = {
            "result": [900, 5000][n],
            "seeds": 12,
            "stats_ci_99_a": [800, 5000][n],
            "stats_ci_99_b": [1000, 5000][n],
        }
        printed = [paired(51089, level=51089, day=1 + n / 5), paired(200, 0, level=200)]
        return {"learn": steps, "prints": printed, "run": paired(2.5, level=2.5)}

    printed = {"rlperf_script": {"kind": "printed"}, "unit": "as printed", "higher_is_better": True}
    attributes = {
        "learn": {"unit": "steps", "gives_up_at": 5000},
        "prints": printed | {"param_names": ["number"]},
        "run": {"work_unit": "run"},
    }
    made_up.history(tmp_path, [row(0), row(1)], attributes=attributes)
    page = publish()
    expect(page.locator(".failures")).to_contain_text("it gave up")
    cards = page.locator(".card")
    expected = [
        r"failed5,000 steps5\.56x higher",
        rf"{51089 * math.sqrt(1.2) // 1000:.0f},\d\d0 0\d+,\d+ to",
        r"200 1equal",
        r"2\.50 s",
    ]
    expect(cards).to_contain_text(list(map(re.compile, expected)))


def test_the_answer_names_a_backfill_and_its_packages(publish, tmp_path):
    hashes = made_up.history(tmp_path, [None, {"step": paired(1e-6)}])
    for path in tmp_path.glob("results/*/*-env.json"):
        path.unlink()
    for n, (mlx, time) in enumerate([("9.9", 3e-6), ("1.0", 1e-6)]):
        file = made_up.pinned(made_up.result_file(hashes[n], {"step": {(): paired(time)}}), mlx=mlx)
        file.backfill, file.lineage = not n, "one"
        made_up.store(tmp_path / "results", file)
    expect(publish().locator(".answer")).to_contain_text(f"mlx 9.9 → 1.0 {hashes[0][:8]} is a backfill")


def test_names_that_look_alike_stay_apart(publish, tmp_path):
    grid = {"machine": ["1", 1], "n": [1, 2]}
    suite = {
        name: made_up.benchmark(name, grid, chart=name, axis="n")
        for name in ("a.track_time", "a.track_bytes")
    }
    values = {
        name: {case: paired(1e-6 * (1 + k + 4 * at)) for k, case in enumerate(made_up.cases(grid))}
        for at, name in enumerate(suite)
    }
    made_up.store(tmp_path / "results", made_up.result_file(made_up.repository(tmp_path, "a")[0], values))
    made_up.configure(tmp_path, suite)
    page = publish()
    assert len(set(visit(page, "benchmarks?q=a.track").locator("td:first-child").all_inner_texts())) == 8
    visit(page, "scaling?chart=a.track_time").get_by_label("machine").select_option(index=1)
    expect(page.locator("tbody")).to_contain_text("333k steps/s")


def test_a_throttled_run_is_marked_and_its_unpaired_loss_is_not_listed(publish, tmp_path):
    hot = {"thermal": "heavy", "power": "battery"}
    rows = [{"a.paired": paired(1e-6), "a.alone": 1e-6} for _ in range(6)]
    rows += [{"a.paired": paired(1e-6) | hot, "a.alone": {"result": 3e-6, "reference": 1e-4} | hot}] * 3
    made_up.history(tmp_path, rows)
    page, text = publish(), "throttled by heat (heavy thermal pressure) and on battery"
    for view in "overview", "compare":
        expect(visit(page, view).locator(".drawbacks").last).to_contain_text(f"was {text} during 2 cases")
    visit(page, "history?case=a.paired")
    expect(page.locator(".events li")).to_contain_text([f"the machine was {text}"] * 3)
    expect(page.get_by_role("group", name="Results").locator("tbody tr", has_text=text)).to_have_count(3)
    (found,) = json.loads(run("rlperf", "results", "changes", "--json", cwd=tmp_path)[0])["histories"]
    assert found["entries"] == []
