"""Dealing cases to shards, and ending a shard in time."""

import itertools
import time
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlperf.check import checking, rendering, shards
from rlperf.check.deadline import DeadlinePassed
from rlperf.check.selection import shard_of
from rlperf.model.cases import script_case
from rlperf.scripts.script import RUNNING_TIME, Quantity, Script
from tests.support.sides import check, sides

CASE = script_case("b", Quantity(Script(("a.py",)), RUNNING_TIME))


def dealt(count, *axes):
    cases = [replace(CASE, params=params) for params in itertools.product(*axes)]
    return cases, [shard_of(cases, index + 1, count) for index in range(count)]


@given(st.integers(1, 9), st.lists(st.sampled_from(["a", "ab", "abc", "abcde"]), max_size=3))
def test_each_case_is_in_one_shard_and_all_shards_are_of_one_size(count, axes):
    cases, parts = dealt(count, *axes)
    assert sorted(case.name for shard in parts for case in shard) == [case.name for case in cases]
    assert max(map(len, parts)) - min(map(len, parts)) <= 1


def test_the_slow_cases_of_a_grid_whose_period_is_the_number_of_shards_are_spread():
    _, parts = dealt(4, "abcde", "12345", ["cpu", "gpu"], ["fused", "portable"])
    for slow, most in ({"cpu", "portable"}, 7), ({"5", "cpu", "portable"}, 2):
        assert max(sum(slow <= set(case.params) for case in shard) for shard in parts) <= most


SUITE = """
import os
def track_slower():
    return 2 if os.environ["SIDE"] == "head" else 1
"""


def test_measuring_stops_before_the_deadline_and_never_passes(tmp_path):
    report, rows = check(sides(tmp_path, SUITE), "", deadline=time.monotonic())
    assert report.outcome().status == 2 and rows["b.track_slower"].pairs == 0
    assert report.warnings[0].endswith("raise --deadline, or use more shards") and not report.met_deadline


def test_a_deadline_in_the_profiles_keeps_the_verdict(tmp_path, monkeypatch):
    def late(*_):
        raise DeadlinePassed

    monkeypatch.setattr(checking, "largest_changes", late)
    report, _ = check(sides(tmp_path, SUITE), "", profile=True)
    assert report.outcome().status == 1 and not report.interrupted and "profiled" in report.warnings[0]


def test_shards_of_two_selections_of_one_size_do_not_merge(tmp_path):
    suite = "def track_a(): return 1\ndef track_b(): return 1\ndef track_c(): return 1"
    pair, paths = sides(tmp_path, suite), [tmp_path / "1.json", tmp_path / "2.json"]
    for index, pattern in (1, "track_[ab]"), (2, "track_[ac]"):
        report, _ = check(pair, pattern, shard=(index, 2))
        paths[index - 1].write_text(report.to_json())
    assert "1 same in shard 2 of 2" in rendering.as_text(report)
    with pytest.raises(ValueError, match="the same -b"):
        shards.merge(paths)
