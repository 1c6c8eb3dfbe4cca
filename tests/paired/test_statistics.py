"""The estimator against SciPy, and the stopping rule on simulated noise."""

from types import SimpleNamespace

import numpy as np
import pytest
from asv.commands.compare import _is_result_better
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from rlperf.builds import comparing
from rlperf.check.gate import stopping_rule
from rlperf.check.verdicts import Limits
from rlperf.history.acceptances import Acceptance
from rlperf.history.precision import Settings
from rlperf.history.records import Paired, Statistics
from rlperf.paired.estimates import TRIM, estimate, trimmed_mean
from rlperf.paired.stopping import LOOKS, StoppingRule
from rlperf.paired.trials import Trial
from rlperf.timing.statistics import t_quantile

RULE = Settings().rule


def settle(rng, rule, slowdown, spread, pair_seconds=0):
    """Heavy tails, a drift that leaves a trace in the ratio, and one pair in twenty far off."""
    pairs, phase = [], rng.uniform(0, 7)
    while not rule.is_done(pairs, pair_seconds * len(pairs)):
        outlier = rng.normal(0, 0.3) if rng.random() < 0.05 else 0
        noise = spread * rng.standard_t(5) + 0.01 * np.sin(phase + len(pairs)) + outlier
        pairs.append((1, (1 + slowdown) * np.exp(noise)))
    return rule.estimate(pairs), len(pairs)


def verdict(rng, slowdown, spread, threshold=0.05):
    return settle(rng, stopping_rule(Limits(threshold), 40), slowdown, spread)[0].verdict(threshold)


@pytest.mark.filterwarnings("ignore:Precision loss")
@pytest.mark.parametrize("count", LOOKS)
def test_the_trimmed_mean_is_scipys(count):
    values = np.random.default_rng(count).standard_t(3, count)
    centre, interval = trimmed_mean(list(values), 0.01)
    assert centre == pytest.approx(stats.trim_mean(values, TRIM))
    # Yuen's test against a constant is the same test, so each end of the interval is just significant.
    for end in interval:
        found = stats.ttest_ind(values, np.full(count, end), equal_var=False, trim=TRIM)
        assert found.pvalue == pytest.approx(0.01, rel=1e-4)


@pytest.mark.parametrize(("spread", "threshold"), [(0.02, 0.05), (0.08, 0.05), (0.08, 1e-9)])
def test_identical_code_is_flagged_in_at_most_1_suite_of_20(spread, threshold):
    rng = np.random.default_rng(0)
    suites = [{verdict(rng, 0, spread, threshold) for _ in range(40)} for _ in range(60)]
    assert sum(bool(verdicts & {"slower", "faster"}) for verdicts in suites) <= 3


@pytest.mark.parametrize(
    ("slowdown", "expected"), [(0.15, "slower"), (0.10, "slower"), (-0.15, "faster"), (0, "same")]
)
def test_changes_are_caught(slowdown, expected):
    rng = np.random.default_rng(0)
    assert sum(verdict(rng, slowdown, 0.02) == expected for _ in range(200)) >= 190


def test_the_historys_intervals_hold_the_truth_although_it_stops_on_them():
    rng = np.random.default_rng(0)
    intervals = [settle(rng, RULE, 0, 0.02)[0].interval for _ in range(1000)]
    assert sum(not low <= 1 <= high for low, high in intervals) <= 10


def test_clear_cases_stop_early_and_close_ones_get_more_pairs():
    rng, rule = np.random.default_rng(0), stopping_rule(Limits(0.05), 40)
    clear, noisy, close = (
        np.median([settle(rng, rule, *case)[1] for _ in range(30)])
        for case in [(1, 0.01), (0, 0.03), (0.05, 0.03)]
    )
    assert clear < noisy < close


@given(count=st.integers(1, 60), factor=st.floats(1e-3, 1e3), seconds=st.sampled_from([0, 1e6]))
def test_one_disturbed_process_sways_no_result_that_is_stopped_on(count, factor, seconds):
    pairs = [(0.15, 0.15 * factor)] + [(0.15, 0.15 * (1 + 0.001 * (n % 3 - 1))) for n in range(count - 1)]
    for rule in RULE, stopping_rule(Limits(0.05), 1):
        if rule.is_done(pairs, seconds):
            assert rule.estimate(pairs).ratio == pytest.approx(1, abs=0.0011)
        assert rule.estimate(pairs).verdict(0.05) in ("same", "inconclusive")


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


def test_only_the_measuring_after_the_first_pair_uses_up_a_cases_time():
    rule = StoppingRule(0.01, lambda _: False, seconds=5)
    trial = Trial(None, rule, pairs=[(1, 1)] * 6, seconds=400, measuring=[20] + [0.1] * 5)
    assert not trial.is_done
    trial.measuring[-1] = 5
    assert trial.is_done


@pytest.mark.parametrize(("spread", "pair_seconds"), [(0.22, 3), (0.12, 18)])
def test_the_noise_of_a_few_slow_pairs_neither_fails_the_check_nor_hides_a_large_loss(spread, pair_seconds):
    rng, rule = np.random.default_rng(0), stopping_rule(Limits(0.05), 800)

    def alarms(slowdown):
        return sum(settle(rng, rule, slowdown, spread, pair_seconds)[0].ratio > 1.1 for _ in range(200))

    assert alarms(0) <= 3 and alarms(0.2) >= 190


def test_only_a_case_that_could_fail_the_check_earns_more_time():
    def is_done(ratios, seconds, takes_seed=False, **limits):
        rule = stopping_rule(Limits(0.05, **limits), 1)
        case = SimpleNamespace(is_printed=False, timed=True)
        trial = Trial(case, rule, pairs=[(1, ratio) for ratio in ratios], measuring=[0, seconds])
        trial.state.takes_seed = takes_seed
        trial.note_seeds()
        return trial.is_done

    close_call, large = [1.02, 1.04, 1.05, 1.06, 1.08], [1, 1.1, 1.2, 1.3, 1.4]
    assert not is_done(close_call, 29) and is_done(close_call, 31)
    assert not is_done(large, 299) and is_done(large, 301)
    assert is_done(large, 31, higher_is_better=True) and is_done(large, 31, takes_seed=True)
    for size, is_within in (1.3, False), (10, True):
        assert is_done(large, 31, acceptance=Acceptance("b", size, "why", "c")) == is_within


def test_pairs_grow_where_starting_them_costs_much_and_they_disagree():
    def seconds(overhead, ratio):
        return Trial(None, RULE, pairs=[(1, 1), (1, ratio)], overheads=[99, overhead]).next_pair_seconds

    assert seconds(10, 1.001) == 0 and seconds(0.01, 1.05) < 0.08 < seconds(1, 1.05) < seconds(10, 1.05)
    assert seconds(1e6, 1.05) < RULE.seconds / 5


@pytest.mark.parametrize(("spread", "pair_seconds"), [(0.02, 0.11), (0.03, 0.4), (0.08, 1), (0.15, 3)])
def test_the_historys_intervals_hold_the_truth_when_its_time_runs_out(spread, pair_seconds):
    rng = np.random.default_rng(1)
    intervals = [settle(rng, RULE, 0, spread, pair_seconds)[0].interval for _ in range(1000)]
    assert sum(not low <= 1 <= high for low, high in intervals) <= 20


@pytest.mark.parametrize(("slowdown", "least", "most"), [(0.1, 180, 200), (0, 0, 2)])
def test_asv_compare_tells_a_step_between_two_points_of_a_busy_machine(slowdown, least, most):
    rng = np.random.default_rng(2)

    def point(slowdown):
        found, pairs = settle(rng, RULE, slowdown, 0.025, pair_seconds=0.2)
        statistics = Statistics(*found.interval, repeat=pairs)
        result = Paired(found.ratio, statistics, None, "series", "base", "head", 1.0, found.ratio, 0)
        row = comparing._as_row("case", (), comparing._Stored(result, "1", None), False, False)
        return row[2][0], (row[3][0], None)

    def is_marked():
        (old, old_statistics), (new, new_statistics) = point(0), point(slowdown)
        return comparing.is_better(_is_result_better, old, new, old_statistics, new_statistics, 1.01)

    assert least <= sum(is_marked() for _ in range(200)) <= most


def test_a_set_precision_or_budget_takes_the_place_of_the_default():
    def pairs(settings, spread):
        rng = np.random.default_rng(0)
        return np.median([settle(rng, settings.rule, 0, spread, 0.4)[1] for _ in range(30)])

    assert pairs(Settings(), 0.03) < pairs(Settings(budget=30), 0.03) < pairs(Settings(precision=0.01), 0.03)
    assert pairs(Settings(budget=1), 0.15) == 5 and pairs(Settings(), 0.15) > 12


def test_the_advice_on_a_wide_point_does_not_take_todays_budget_for_its_own():
    point = Paired(1.0, Statistics(), None, "series", "base", "head", 1.0, 1.0, 0, 0.8, 1.25, pairs=5)
    for settings in Settings(), Settings(budget=300):
        assert settings.complaint(point, {}) == "±22.3%; raise RLPERF_BUDGET, whose default is 30 s"
