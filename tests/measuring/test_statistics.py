"""The estimator against SciPy, and the stopping rule on simulated noise."""

import dataclasses

import numpy as np
import pytest
from asv.commands.compare import _is_result_better
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from rlperf.builds import comparing
from rlperf.check.verdicts import Limits
from rlperf.history.precision import Settings
from rlperf.history.records import Paired, Statistics
from rlperf.model.cases import script_case
from rlperf.model.outcomes import Outcome, Sample, Traits
from rlperf.scripts.script import PRINTED, RUNNING_TIME, Quantity, Script
from rlperf.stats.estimates import TRIM, estimate, trimmed_mean
from rlperf.stats.stopping import history_estimate, is_in_doubt
from rlperf.timing.statistics import t_quantile

RULE = Settings().rule
CASE = script_case("b", Quantity(Script(("a.py",)), RUNNING_TIME))


def outcome(ratios, seconds=0, case=CASE, **traits):
    samples = tuple((Sample(1), Sample(ratio)) for ratio in ratios)
    return Outcome(case, samples=samples, seconds=seconds, traits=Traits(**traits))


def until_done(rule, draw, pair_seconds=0, **options):
    ratios = [draw() for _ in range(5)]
    while not rule.is_done(found := outcome(ratios, pair_seconds * len(ratios), **options)):
        ratios.append(draw())
    return found


def settle(rng, rule, slowdown, spread, pair_seconds=0):
    """Heavy tails, and one pair in twenty far off."""

    def draw():
        return (1 + slowdown) * np.exp(
            spread * (rng.standard_t(5) + (rng.random() < 0.05) * rng.normal(0, 8))
        )

    return until_done(rule, draw, pair_seconds)


def verdict(rng, slowdown, spread, threshold=0.05, cases=40):
    limits = Limits(threshold, cases)
    return limits.judge(settle(rng, limits, slowdown, spread))[0]


def point(rng, slowdown, spread, pair_seconds=0):
    return history_estimate(settle(rng, RULE, slowdown, spread, pair_seconds))


@pytest.mark.filterwarnings("ignore:Precision loss")
@pytest.mark.parametrize("count", [5, 6, 8, 12, 27, 60])
def test_the_trimmed_mean_is_scipys(count):
    values = np.random.default_rng(count).standard_t(3, count)
    centre, interval = trimmed_mean(list(values), 0.01)
    assert centre == pytest.approx(stats.trim_mean(values, TRIM))
    # Yuen's test against a constant is the same test, so each end of the interval is just significant.
    for end in interval:
        found = stats.ttest_ind(values, np.full(count, end), equal_var=False, trim=TRIM)
        assert found.pvalue == pytest.approx(0.01, rel=1e-4)


@pytest.mark.parametrize(("spread", "threshold"), [(0.02, 0.05), (0.08, 1e-9)])
def test_identical_code_is_flagged_in_at_most_1_suite_of_20(spread, threshold):
    rng = np.random.default_rng(0)
    suites = [{verdict(rng, 0, spread, threshold, 5) for _ in range(5)} for _ in range(60)]
    assert sum(bool(verdicts & {"slower", "faster"}) for verdicts in suites) <= 3


@pytest.mark.parametrize(
    ("slowdown", "expected"), [(0.15, "slower"), (0.10, "slower"), (-0.15, "faster"), (0, "same")]
)
def test_changes_are_caught(slowdown, expected):
    rng = np.random.default_rng(0)
    assert sum(verdict(rng, slowdown, 0.02) == expected for _ in range(200)) >= 190


@pytest.mark.parametrize(("slowdown", "most"), [(0.05, 0.12), (0.1, 0.005)])
@pytest.mark.parametrize("spread", [0.01, 0.05])
def test_how_often_a_loss_is_called_the_same(slowdown, spread, most):
    rng = np.random.default_rng(0)
    assert sum(verdict(rng, slowdown, spread) == "same" for _ in range(200)) <= 200 * most


def test_a_verdict_of_same_takes_no_more_pairs_in_a_large_suite():
    def pairs(cases, slowdown, spread):
        rng = np.random.default_rng(0)
        return np.median([len(settle(rng, Limits(0.05, cases), slowdown, spread).samples) for _ in range(30)])

    assert pairs(1, 0, 0.02) == pairs(635, 0, 0.02) < 8
    assert pairs(40, 1, 0.01) < pairs(40, 0, 0.04) < pairs(40, 0.05, 0.03)


@given(count=st.integers(5, 60), factor=st.floats(1e-3, 1e3))
def test_one_disturbed_process_raises_no_alarm_and_is_not_overlooked(count, factor):
    ratios = [factor] + [1 + 0.001 * (n % 3 - 1) for n in range(count - 1)]
    found, estimated = Limits(0.05).judge(outcome(ratios))
    assert estimated.ratio == pytest.approx(1, abs=0.0011) and found in ("same", "inconclusive")
    assert found != "same" or abs(np.log(ratios).mean()) <= np.log(1.0501)


@pytest.mark.parametrize(("factor", "one_in"), [(5, 5), (3, 10)])
def test_a_cost_in_a_few_processes_is_not_the_same(factor, one_in):
    ratios = iter(([1, factor] + [1] * (one_in - 2)) * 20)
    found, estimated = Limits(0.05).judge(until_done(Limits(0.05), ratios.__next__))
    assert found == "inconclusive" and is_in_doubt(estimated, 0.05, False, None) == (factor == 5)


def test_a_return_that_collapses_for_three_seeds_in_ten_does_not_pass():
    rng, limits = np.random.default_rng(0), Limits(0.05)
    case = dataclasses.replace(CASE, quantity=CASE.quantity._replace(kind=PRINTED), higher_is_better=True)

    def passes():
        found = until_done(limits, lambda: 0.03 if rng.random() < 0.3 else 1, 100, case=case, takes_seed=True)
        said, estimated = limits.judge(found)
        return said == "same" or (
            said != "slower" and not is_in_doubt(estimated, 0.05, True, len(found.samples))
        )

    assert sum(passes() for _ in range(300)) <= 9


@pytest.mark.parametrize(
    ("old", "new", "if_lower_is_better", "if_higher_is_better"),
    [
        (0, 0, "same", "same"),
        (0, 64, "slower", "faster"),
        (-2, -4, "faster", "slower"),
        (-100, -104, "same", "same"),
        (-100, 100, "slower", "faster"),
        (8, 0, "faster", "slower"),
        (8, 4, "faster", "slower"),
    ],
)
def test_direction_and_values_that_are_not_positive(old, new, if_lower_is_better, if_higher_is_better):
    found = estimate([(old, new)] * 5, 0.01)
    assert (found.verdict(0.05), found.verdict(0.05, True)) == (if_lower_is_better, if_higher_is_better)
    assert (found.difference, found.head) == pytest.approx((new - old, new))
    assert (found.ratio is None) == (min(old, new) <= 0)


@pytest.mark.parametrize("degrees", [1, 1.5, 2, 7.3, 59, 500])
@pytest.mark.parametrize("alpha", [0.2, 0.05, 1e-6])
def test_students_quantile(degrees, alpha):
    assert t_quantile(degrees, alpha) == pytest.approx(stats.t.isf(alpha / 2, degrees), rel=1e-6)


def test_the_figures_agree():
    found = estimate([(0.5, 0.479), (0.713, 0.9), (0.9, 0.801), (0.6, 0.57), (0.95, 0.91)], 0.01)
    assert (found.base, found.head / found.base) == pytest.approx((0.713, found.ratio))


def test_only_a_case_that_may_be_a_loss_gets_more_time():
    harmless, close_call, wide = (
        [0.97, 1, 1.02, 1.04, 1.06],
        [1.03, 1.05, 1.06, 1.07, 1.09],
        [0.7, 0.9, 1, 1.1, 1.3],
    )
    done = [
        [Limits(0.05).is_done(outcome(one, seconds)) for seconds in (9, 11, 61)]
        for one in (harmless, close_call, wide)
    ]
    assert done == [[False, True, True], [False, False, True], [False, False, True]]


@pytest.mark.parametrize(
    ("spread", "pair_seconds"), [(0.02, 0), (0.02, 0.11), (0.03, 0.4), (0.08, 1), (0.15, 3)]
)
def test_the_historys_intervals_hold_the_truth_although_it_stops_on_them(spread, pair_seconds):
    rng = np.random.default_rng(1)
    intervals = [point(rng, 0, spread, pair_seconds).interval for _ in range(1000)]
    assert sum(not low <= 1 <= high for low, high in intervals) <= 20


@pytest.mark.parametrize(("slowdown", "least", "most"), [(0.1, 180, 200), (0, 0, 2)])
def test_asv_compare_tells_a_step_between_two_points_of_a_busy_machine(slowdown, least, most):
    rng = np.random.default_rng(2)

    def stored(slowdown):
        found = point(rng, slowdown, 0.025, pair_seconds=0.2)
        statistics = Statistics(*found.interval, repeat=5)
        result = Paired(found.ratio, statistics, None, "series", "base", "head", 1.0, found.ratio, 0)
        row = comparing._as_row("case", (), comparing._Stored(result, "1", None), False, False)
        return row[2][0], (row[3][0], None)

    def is_marked():
        (old, old_statistics), (new, new_statistics) = stored(0), stored(slowdown)
        return comparing.is_better(_is_result_better, old, new, old_statistics, new_statistics, 1.01)

    assert least <= sum(is_marked() for _ in range(200)) <= most


def test_a_set_precision_or_budget_takes_the_place_of_the_default():
    def pairs(settings, spread):
        rng = np.random.default_rng(0)
        return np.median([len(settle(rng, settings.rule, 0, spread, 0.4).samples) for _ in range(30)])

    assert pairs(Settings(), 0.03) < pairs(Settings(budget=30), 0.03) < pairs(Settings(precision=0.01), 0.03)
    assert pairs(Settings(budget=1), 0.15) == 5 and pairs(Settings(), 0.15) > 12


def test_the_advice_on_a_wide_point_does_not_take_todays_budget_for_its_own():
    point = Paired(1.0, Statistics(), None, "series", "base", "head", 1.0, 1.0, 0, 0.8, 1.25, pairs=5)
    for settings in Settings(), Settings(budget=300):
        assert settings.complaint(point, {}) == "±22.3%; raise RLPERF_BUDGET, whose default is 30 s"
