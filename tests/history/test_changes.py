"""What the dashboard makes of result files: histories, changes and figures."""

import dataclasses
import math
import random
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rlperf.builds.publishing import detect_steps
from rlperf.dashboard import commits, suite
from rlperf.dashboard.figures import Figures
from rlperf.dashboard.history import load
from rlperf.history import changes, series, tracks
from tests.support import made_up
from tests.support.repos import git

POSITIONS = {str(n): n for n in range(200)}


def measured(n, cells, blas="a", started=None, pins=None, **notes):
    file = made_up.result_file(str(n), {"b": {(k,): c for k, c in enumerate(cells)}}, date=started or n)
    made_up.pinned(file, **pins or {"mlx": "1"})
    file.header = dataclasses.replace(
        file.header, env_vars={"RLPERF_BLAS": blas}, env_name=file.header.env_name + blas
    )
    vars(file).update(notes)
    return series.summarise(file, {"b": {"version": "1"}}, "toy")


def entries(runs, timed=("b",)):
    (history,) = series.histories(runs, POSITIONS)
    return changes.find(history, timed, detect_steps, {}).entries


def found(runs, **options):
    return [(e.since and int(e.since.commit), int(e.run.commit)) for e in entries(runs, **options)]


def paired_runs(truths, noise=0.007, seed=0):
    rng = random.Random(seed)
    return [measured(n, [made_up.noisy(rng, 1e-6 * t, noise) for t in row]) for n, row in enumerate(truths)]


def stretch(first, last, mlx, later=0, numpy="1", **options):
    pins = {"mlx": mlx, "numpy": numpy}
    return [measured(n, [1.0], pins=pins, started=n + later, **options) for n in range(first, last + 1)]


@pytest.mark.parametrize(
    ("runs", "lengths"),
    [
        (stretch(0, 4, "1") + stretch(5, 9, "2"), [10]),
        (stretch(0, 2, "1") + stretch(3, 5, "2") + stretch(6, 9, "1"), [10]),
        (stretch(0, 4, "1") + stretch(2, 9, "2", later=100), [10]),
        (stretch(0, 4, "1") + stretch(5, 9, "2", lineage="x"), [10]),
        (stretch(0, 4, "1") + stretch(5, 9, "2", blas="b"), [5, 5]),
        (stretch(0, 9, "1") + stretch(5, 9, "2"), [5, 10]),
        (stretch(0, 6, "1") + stretch(3, 9, "2"), [7, 7]),
        (stretch(0, 4, "1", lineage="x") + stretch(5, 9, "2", lineage="y"), [5, 5]),
        (stretch(0, 4, "1") + stretch(1, 4, "1", numpy="2") + stretch(5, 9, "2", numpy="2"), [5, 9]),
    ],
    ids=["raised", "put back", "remeasured", "upgraded", "blas", "added", "overlap", "named", "matrix"],
)
def test_which_environments_are_one_history(runs, lengths):
    histories = series.histories(runs, POSITIONS)
    assert sorted(len(history.points["b", ("0",)]) for history in histories) == lengths


def test_a_backfill_does_not_move_a_pins_effect():
    def run(n, mlx, **notes):
        cell = made_up.paired(1.8e-6 if mlx == "2" else 1e-6)
        return measured(n, [cell], pins={"mlx": mlx}, lineage="x", **notes)

    own = [run(n, "1" if n < 8 else "2") for n in (2, 3, 5, 6, 8, 9)]
    (entry,) = entries(own + [run(n, "2", backfill=True) for n in (0, 1, 4, 6, 7)])
    (change,) = entry.changes
    assert (change.before.commit, change.after.commit) == ("6", "8")
    assert series.changed_versions(change.before, change.after) == [("mlx", "1", "2")]


def test_a_series_that_was_quarantined_is_not_current():
    other = made_up.paired(5e-6, series="s0") | {"apart": True}
    runs = [measured(n, [other if n == 3 else made_up.paired(1e-6)]) for n in range(4)]
    (history,) = series.histories(runs, POSITIONS)
    assert [point.value for point in history.points["b", ("0",)]] == pytest.approx([1e-6] * 3 + [5e-6])
    assert figures(runs)[0].latest.run.commit == "2" and not entries(runs)


def test_small_steps_are_found_and_noise_is_not():
    at = {case: 10 + 4 * case for case in range(20)}
    truths = [[1.05 if n >= at.get(case, 100) else 1 for case in range(100)] for n in range(100)]
    listed = entries(paired_runs(truths))
    right = [e.changes[0] for e in listed if at.get(int(e.changes[0].case[1][0])) == int(e.run.commit)]
    assert len(right) >= 19 and len(listed) - len(right) <= 1
    assert sum(change.low < 1.05 < change.high for change in right) >= 18


def test_noisy_cases_that_move_together_are_one_entry():
    truths = [[1.05 if n >= 30 else 1] * 12 for n in range(60)]
    assert found(paired_runs(truths, noise=0.025)) == [(None, 30)]


@pytest.mark.parametrize(
    ("truth", "expected"),
    [
        (lambda n: 1.02 if n >= 30 else 1, []),
        (lambda n: 1.2 if n == 59 else 1, [(None, 59)]),
        (lambda n: 2 if n == 30 else 1, [(None, 31), (None, 30)]),
        (lambda n: 1.06 ** min(max(n - 29, 0), 3), [(None, 32), (None, 31), (None, 30)]),
        (lambda n: 1.02 ** (n // 15), [(14, 45)]),
    ],
    ids=["under the margin", "the newest", "reverted", "three in a row", "small steps that add up"],
)
def test_shapes(truth, expected):
    assert found(paired_runs([[truth(n)] for n in range(60)], noise=0.004)) == expected


@pytest.mark.parametrize(("commits_", "each"), [(10, 1.01), (100, 1.001)])
def test_a_creep_is_one_entry(commits_, each):
    truths = [[each ** min(max(n - 20, 0), commits_)] * 3 for n in range(commits_ + 40)]
    (entry,) = entries(paired_runs(truths))
    assert [change.size for change in entry.changes] == pytest.approx([1.105] * 3, abs=0.02)
    assert (int(entry.since.commit), int(entry.run.commit)) == pytest.approx(
        (20, 20 + commits_), abs=commits_ / 5
    )


def test_a_step_within_a_creep_of_noisy_cases_has_an_entry_and_they_have_none():
    def cells(n):
        crept = 1.01 ** min(max(n - 20, 0), 10)
        noisy = [made_up.noisy(rng, crept, noise) for noise in [0.005] * 5 + [0.02] * 15]
        return [*noisy, made_up.noisy(rng, 1.05 if n >= 25 else 1, 0.005)]

    rng = random.Random(0)
    listed = entries([measured(n, cells(n)) for n in range(50)])
    creep, step = (entry for entry in listed if 15 <= int(entry.run.commit) <= 35)
    assert (len(creep.changes), step.run.commit, len(step.changes)) == (20, "25", 1)


def test_a_short_history_in_which_every_commit_changes_something():
    runs = paired_runs([[truth] for truth in (1, 1.2, 1.5, 1.1, 2, 1)])
    assert found(runs) == [(None, n) for n in (5, 4, 3, 2, 1)]


def test_changes_in_a_noisy_unpaired_history():
    rng = random.Random(0)

    def history(step):
        days = [rng.uniform(1, 1.4) for _ in range(30)]
        times = [day * rng.lognormvariate(0, 0.05) * (step if n >= 22 else 1) for n, day in enumerate(days)]
        return found([measured(n, [{"result": times[n], "reference": days[n]}]) for n in range(30)])

    assert sum(bool(history(1)) for _ in range(300)) <= 3
    assert sum(history(2) == [(None, 22)] for _ in range(100)) >= 90


def test_unpaired_results_keep_a_wider_margin():
    def sizes(step):
        return [measured(n, [{"result": 1000 * (step if n >= 5 else 1)}]) for n in range(10)]

    assert (found(sizes(1.05), timed=()), found(sizes(1.15), timed=())) == ([], [(None, 5)])


@settings(max_examples=100)
@given(st.lists(st.sampled_from([0, -1, 1e-9, 1, 1.02, 1.1, 3, 1e9]), min_size=1, max_size=25), st.booleans())
def test_any_values_give_ordered_changes(values, paired):
    cells = [made_up.paired(value, width=0) if paired else {"result": value} for value in values]
    for entry in entries([measured(n, [cell]) for n, cell in enumerate(cells)]):
        for change in entry.changes:
            assert change.low < change.size < change.high and (change.is_difference or change.low > 0)
            assert int(change.before.commit) < int(change.after.commit)


@settings(max_examples=40)
@given(st.integers(1, 12), st.sampled_from([0.003, 0.01, 0.1]), st.sampled_from([1, -1]), st.integers(0, 99))
def test_a_step_well_beyond_what_could_hide_is_listed(length, noise, sign, seed):
    def findings(factor):
        (history,) = series.histories(paired_runs([[1]] * length + [[factor]], noise, seed), POSITIONS)
        return changes.find(history, "b", detect_steps, {})

    (size,) = findings(1).unlisted.values()
    assert size >= math.log(tracks.PAIRED_MARGIN)
    assert findings(math.exp(sign * 1.5 * size)).entries[0].run.commit == str(length)


def figures(runs):
    (history,) = series.histories(runs, POSITIONS)
    (benchmark,) = suite.describe({"b": made_up.benchmark("b", {})}, Path()).values()
    return [Figures(history).of(case, benchmark) for case in sorted(history.points)]


def test_a_commit_in_two_series_has_one_figure():
    older = [measured(n, [made_up.paired(1e-6)], lineage="x") for n in range(3)]
    cell = made_up.paired(5e-6, level=5e-6, series="s2") | {"follows": ["s1"]}
    (found,) = figures(older + [measured(n, [cell], started=9 + n, lineage="x") for n in (2, 3)])
    assert [one.value for one in found.shown] == pytest.approx([1e-6, 1e-6, 5e-6, 5e-6])
    assert [(one.run.commit, one.series) for one in found.links] == [("2", 1)]


def timed_alone(seconds, level=1.0, reference=1e-4, sensitivity=1, error=0.01):
    notes = {"alone": seconds, "alone_error": error, "reference": reference, "sensitivity": sensitivity}
    return made_up.paired(level, level=level) | notes


def test_a_line_is_given_at_one_speed_of_the_machine():
    usual = timed_alone(1.0)
    # Two cases were added on a day when the machine was slow. One waits for a device, and did not notice.
    late = [timed_alone(2.0, 2.0, reference=2e-4), timed_alone(1.0, reference=2e-4, sensitivity=0)]
    runs = [measured(n, [usual]) for n in range(4)] + [measured(4, [timed_alone(2.0, reference=2e-4), *late])]
    assert [one.latest.value for one in figures(runs)] == pytest.approx([1, 1, 1])


def test_later_runs_refine_a_rate_and_its_interval():
    def scale(cells):
        figure = figures([measured(n, [cell]) for n, cell in enumerate(cells)])[0].latest
        return SimpleNamespace(factor=figure.value / 2, margin=math.log(figure.high / figure.value))

    released, true = made_up.paired(2.0, level=2.0), timed_alone(1.0, 2.0)
    first, second, tenth = (scale([released] + [true] * count) for count in (0, 1, 9))
    assert (first.factor, second.factor, tenth.factor) == pytest.approx((1, 0.5, 0.5), rel=0.03)
    assert first.margin > second.margin > tenth.margin > 0
    assert scale([true] * 5 + [timed_alone(9.0, 2.0)]).factor == pytest.approx(0.5)
    apart = scale([true, timed_alone(1.5, 2.0)])
    assert apart.factor / math.exp(apart.margin) < 0.5 and apart.factor * math.exp(apart.margin) > 0.75


def test_a_rates_interval_holds_the_errors_of_its_ratio_and_its_level():
    def bounds(width, error):
        cell = timed_alone(1.0, 2.0, error=error) | made_up.paired(4.0, width, level=2.0)
        figure = figures([measured(0, [cell | {"alone": 1.0}])])[0].latest
        return figure.value, figure.low, figure.high

    assert bounds(0.5, 0.001) == pytest.approx((2, 2 / 1.5, 3), rel=0.01)
    assert bounds(0.001, 0.2) == pytest.approx((2, 2 / 1.69, 2 * 1.69), rel=0.01)


def test_a_shallow_clone_keeps_older_commits_and_drops_amended_ones(tmp_path):
    hashes = made_up.repository(tmp_path, "abcd")
    git(tmp_path, "clone", "--depth=2", tmp_path.as_uri(), "clone")
    conf = SimpleNamespace(repo=str(tmp_path / "clone"), project="toy", dvcs="git", branches=["HEAD"])
    dates = {commit: made_up.date(n) for n, commit in enumerate(hashes)} | {"0" * 40: made_up.date(3)}
    positions = commits.Log(conf, None).positions("HEAD", dates)
    assert sorted(positions, key=positions.get) == hashes


def test_two_branches_are_two_histories(tmp_path):
    hashes = made_up.repository(tmp_path, "abcd")
    git(tmp_path, "checkout", "-b", "stable", hashes[1])
    git(tmp_path, "commit", "--allow-empty", "--message", "e")
    hashes.append(git(tmp_path, "rev-parse", "HEAD"))
    for commit in hashes:
        made_up.store(tmp_path / "results", made_up.result_file(commit, {"b": {(): 1.0}}))
    made_up.configure(tmp_path, {"b": made_up.benchmark("b", {})})
    folders = {"repo": str(tmp_path), "results_dir": tmp_path / "results", "benchmark_dir": tmp_path}
    loaded = load(SimpleNamespace(project="toy", dvcs="git", branches=["main", "stable"], **folders))
    shown = {one.branch: [run.commit for run in one.history.runs] for one in loaded.histories}
    assert shown == {"main": hashes[:4], "stable": hashes[:2] + hashes[4:]}


@pytest.mark.parametrize(
    ("remote", "url"), [("git@host.test:a/b.git", "https://host.test/a/b/commit/"), ("/srv/b", None)]
)
def test_commit_urls(remote, url):
    assert commits.commit_url(remote) == url


def test_a_clear_change_at_the_newest_commit_is_listed_in_a_large_suite():
    usual = made_up.paired(1e-6, 0.022)
    newest = [made_up.paired(1.08e-6, 0.022), made_up.paired(0.96e-6, 0.022), *[usual] * 598]
    (entry,) = entries([*(measured(n, [usual] * 600) for n in range(6)), measured(6, newest)])
    assert [(change.case[1], change.runs_after) for change in entry.changes] == [(("0",), 1)]


@pytest.mark.parametrize(
    ("values", "expected"), [([1.06], []), ([1.06] * 3, [(None, 20)]), ([1.2], [(None, 20)])]
)
def test_one_wide_point_needs_more_evidence_in_a_small_suite(values, expected):
    runs = [measured(n, [made_up.paired(1e-6 * value, 0.04)]) for n, value in enumerate([1] * 20 + values)]
    assert found(runs) == expected


def test_the_baselines_own_point_is_no_outlier():
    cells = [made_up.paired(1e-6, 0), *[made_up.paired(1.18e-6, 0.09)] * 2]
    assert found([measured(n, [cell]) for n, cell in enumerate(cells)]) == [(None, 1)]


def test_one_uncertain_point_does_not_split_a_benchmarks_change_over_two_commits():
    truths = [[1, 1]] * 30 + [[1.05, 1.019]] + [[1.05, 1.05]] * 29
    runs = [measured(n, [made_up.paired(1e-6 * t, 0.035) for t in row]) for n, row in enumerate(truths)]
    assert found(runs) == [(None, 30)]
