"""Benchmarks that take the pair's seed, or set their own threshold, on real processes."""

from rlperf.check import rendering
from tests.support.sides import check, sides

SUITE = """
import os, random
HEAD = os.environ["SIDE"] == "head"

def seed():
    return int(os.environ["RLPERF_SEED"])

def track_logged():
    with open(os.environ["LOG"], "a") as log:
        log.write(f"{seed()} ")
    return (1 + seed() % 7) * (1 + HEAD)

def track_collapsing():
    return 1000 if HEAD and seed() % 6 == 0 else 100
track_collapsing.gives_up_at = 1000

def track_fixed():
    dict(os.environ)
    return 150 - 49 * HEAD

def track_nan():
    return float("nan") if seed() == 3 else 1 + 9 * HEAD

class Goal:
    threshold = 0.95
    def track_it(self):
        return self.threshold * (1 + 0.9 * HEAD)

class Tolerant:
    threshold = 0.3
    def track_within(self):
        return 100 + 20 * HEAD
    def track_strict(self):
        return 100 + 2 * HEAD
    track_strict.threshold = "1%"
    def track_nonsense(self):
        return 100 + 20 * HEAD
    track_nonsense.threshold = 195
"""


def test_each_pair_has_a_new_seed_and_both_sides_have_the_same(tmp_path):
    report, rows = check(sides(tmp_path, SUITE), "logged|fixed", first_seed=40)
    assert (tmp_path / "log").read_text().split() == [str(seed) for seed in range(40, 45) for _ in "ab"]
    logged, fixed = rows["b.track_logged"], rows["b.track_fixed"]
    assert (logged.verdict, logged.ratio, logged.first_seed, logged.note) == ("slower", 2, 40, "")
    assert (fixed.verdict, fixed.first_seed) == ("faster", None) and "rests on one seed" in fixed.note
    assert "over 5 seeds, from 40 on" in rendering.as_text(report)


def test_a_collapse_at_a_few_seeds_does_not_pass_although_the_first_five_are_fine(tmp_path, monkeypatch):
    monkeypatch.setattr("rlperf.stats.stopping.MAX_PAIRS", 12)
    report, rows = check(sides(tmp_path, SUITE), "collapsing", first_seed=1)
    row = rows["b.track_collapsing"]
    assert (row.verdict, row.gave_up, report.outcome().status) == ("inconclusive", (0, 2), 2)
    text = rendering.as_text(report)
    assert "could hide" in text and "0 runs at base and 2 at head gave up" in text


def test_a_seed_that_fails_on_both_sides_is_named_and_does_not_pass(tmp_path):
    report, rows = check(sides(tmp_path, SUITE), "nan|fixed", first_seed=0)
    assert report.outcome().status == 2 and "(with the seed 3)" in rows["b.track_nan"].note


def test_a_threshold_that_the_benchmark_reads_is_not_the_checks(tmp_path):
    assert check(sides(tmp_path, SUITE), "Goal")[0].outcome().status == 1


def test_a_seed_that_is_read_at_import(tmp_path):
    suite = "import os\nSEED = int(os.environ['RLPERF_SEED'])\ndef track_it(): return 1 + SEED"
    (row,) = check(sides(tmp_path, suite), "it", first_seed=10)[1].values()
    assert (row.base, row.first_seed) == (16.5, 10)


def test_a_benchmarks_own_threshold(tmp_path):
    report, rows = check(sides(tmp_path, SUITE), "Tolerant")
    found = {name.rpartition("_")[2]: (row.verdict, row.threshold) for name, row in rows.items()}
    assert found == {"within": ("same", 0.3), "strict": ("slower", 0.01), "nonsense": ("slower", 0.05)}
    assert "track_nonsense is not used: 195 is ambiguous" in report.warnings[0]
