"""Levels on a machine that throttles. Its heat is a file, which the benchmark reads and may write."""

import pytest

from rlperf import _conditions
from rlperf._conditions import Conditions
from rlperf.history import baselines, columns, pairing
from rlperf.history.records import Paired, Unpaired
from rlperf.measuring import cooling
from rlperf.measuring.suites import discover
from tests.support.sides import TODAYS, check, sides

SUITE = """
import os, pathlib
now, heat = [0.0], pathlib.Path(os.environ["LOG"])
timer = lambda: now[0]
with heat.with_name("imports").open("a") as log:
    log.write(".")
    if str(log.tell()) in os.environ.get("HOT_AT", "").split():
        heat.write_text("heavy")
slowness = 1 if heat.read_text() == "nominal" else 3
def time_it():
    now[0] += 1e-3 * slowness
"""


@pytest.fixture
def machine(tmp_path, monkeypatch):
    class Machine:
        heat, waits, cools, low_power = tmp_path / "log", 0, True, None
        points = []

        def sleep(self, _):
            self.waits += 1
            if self.cools:
                self.heat.write_text("nominal")

        def monotonic(self):
            return 100 * self.waits

        def run(self, side, commit="a", baseline=None):
            (case,) = discover(side, TODAYS).cases.values()
            aims = {
                case: pairing.Aim(build=commit, baseline=next(iter(baselines.candidates(self.points)), None))
            }
            sides, measure = (
                ([baseline, side], pairing.measure_paired) if baseline else ([side], pairing.measure_alone)
            )
            (finished,) = measure(*sides, aims, print, cooling.Cooling())
            self.points += [finished.result] * isinstance(finished.result, Paired)
            stored = columns.from_results([finished.result])
            return next(columns.to_results(stored, 1, was_run=True))

    found = Machine()
    found.heat.write_text("nominal")
    monkeypatch.setattr(
        _conditions, "current", lambda: Conditions(found.heat.read_text(), "mains", found.low_power)
    )
    monkeypatch.setattr(cooling, "time", found)
    return found


def test_heat_is_waited_out_and_hot_visits_are_in_no_level(machine, tmp_path, monkeypatch):
    monkeypatch.setenv("HOT_AT", "2 3")  # the first import only lists the benchmarks
    machine.heat.write_text("moderate")
    result = machine.run(sides(tmp_path, SUITE)[0])
    assert isinstance(result, Paired) and result.level == pytest.approx(1e-3, rel=1e-3)
    assert (result.thermal, result.power, machine.waits) == ("nominal", "mains", 3)


@pytest.mark.parametrize(("heat", "low_power", "waits"), [("heavy", None, 7), ("nominal", True, 0)])
def test_no_series_begins_while_the_machine_throttles(machine, tmp_path, heat, low_power, waits):
    machine.heat.write_text(heat)
    machine.cools, machine.low_power = False, low_power
    result = machine.run(sides(tmp_path, SUITE)[0])
    assert isinstance(result, Unpaired) and "throttles" in result.reason
    assert (result.thermal, result.low_power, machine.waits) == (heat, low_power, waits)


def test_a_hot_run_keeps_its_ratio_and_gives_no_level(machine, tmp_path):
    base, head = sides(tmp_path, SUITE)
    first = machine.run(base)
    machine.heat.write_text("heavy")
    machine.cools = False
    for result in machine.run(head, "b", base), machine.run(base):
        assert (result.value, result.series) == (first.value, first.series)
        assert (result.thermal, result.alone) == ("heavy", None)


def test_a_check_says_so_and_does_not_wait(machine, tmp_path):
    machine.heat.write_text("heavy")
    report, _ = check(sides(tmp_path, SUITE), "")
    assert "throttled by heat" in report.warnings[0] and not machine.waits
