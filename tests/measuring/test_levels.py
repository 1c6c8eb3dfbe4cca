"""The estimate of a level, on a simulated machine that has a fast and a slow state, and neighbours."""

import numpy as np
import pytest

from rlperf.model.outcomes import Sample, Turn
from rlperf.stats import levels
from rlperf.timing.turns import Batch

REFERENCE = 1e-4  # at full speed


def visit(rng, power, cpu_share=1.0, reset=0.0, stalls=0.3, fast=0.5):
    """Eight turns of a case that takes 1 s a unit at the machine's full speed, and `reset` more in all."""
    state, stretch = (
        rng.choice([1, 1.8], p=[fast, 1 - fast]),
        rng.uniform(1.3, 3) if rng.random() < stalls else 1,
    )
    turns = []
    for number in range(8):
        state = rng.choice([1, 1.8], p=[fast, 1 - fast]) if rng.random() < 0.2 else state
        work = (1 + 8 * reset * (number == 5)) * state**power * rng.lognormal(0, 0.03)
        reference = REFERENCE * state * rng.lognormal(0, 0.03)
        turns.append(Turn(Batch(work * stretch, 1), work * stretch, work * cpu_share, reference))
    return Sample(np.mean([turn.batch.seconds for turn in turns]), turns=turns)


def errors(count, truth=1.0, **options):
    rng = np.random.default_rng(0)
    found = [levels.estimate([visit(rng, **options) for _ in range(count)], REFERENCE) for _ in range(200)]
    return np.log([level.seconds / truth for level in found]), np.array([level.error for level in found])


@pytest.mark.parametrize("power", [0, 0.5, 1])
def test_the_machines_speed_and_its_neighbours_are_taken_out(power):
    found, stated = errors(8, power=power)
    assert np.mean(abs(found) < 0.03) > 0.9 and np.mean(abs(found) < 2.6 * stated) > 0.95


def test_waiting_and_resets_are_kept():
    assert abs(np.median(errors(8, power=0, cpu_share=0.05, stalls=0)[0])) < 0.005
    assert abs(np.median(errors(8, truth=1.5, power=1, reset=0.5)[0])) < 0.01


def test_a_level_does_not_drift_with_the_number_of_visits():
    medians = [np.median(errors(count, power=0.7)[0]) for count in (3, 6, 16)]
    assert max(medians) - min(medians) < 0.006


def test_a_mostly_slow_run_gives_the_levels_of_a_mostly_fast_one_and_leaves_a_wait_as_it_is():
    rng, powers = np.random.default_rng(0), [0, 0.5, 1] * 8
    slow, fast = (
        np.log([level.seconds for level in (levels.estimate(own, REFERENCE) for own in cases)])
        for share in (0.1, 0.9)
        for cases in [[[visit(rng, power, fast=share) for _ in range(16)] for power in powers]]
    )
    assert np.median(abs(slow - fast)) < 0.03 and np.median(abs(slow[::3])) < 0.01


def test_a_case_that_never_met_the_full_speed_says_so():
    rng = np.random.default_rng(0)
    assert levels.estimate([visit(rng, 1.2, fast=0) for _ in range(8)], REFERENCE).error > 0.1


def test_a_clock_that_cannot_see_the_fixed_workload_changes_nothing():
    visits = [Sample(2.0, turns=[Turn(Batch(2.0, 1), 2.0, 0.0, 0.0)])] * 5
    level = levels.estimate(visits, None)
    assert (level.seconds, level.reference) == (2, None) and levels.is_precise(visits)
