"""Replays recorded pairs through the estimator and the stopping rule, and through variants of them."""

import argparse
import contextlib
import json
import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

from rlperf.check.gate import stopping_rule
from rlperf.check.verdicts import Limits
from rlperf.history.precision import Settings
from rlperf.paired import estimates, stopping
from rlperf.paired.estimates import Estimate
from rlperf.paired.stopping import LOOKS, StoppingRule

_CASES = 20  # in the suite that a check is taken to have
_PAIR_SECONDS = 0.11  # of measuring


def total(pair: Any) -> float:
    """What rlperf uses: the ratio of total time per unit."""
    return pair["values"][1] / pair["values"][0]


def without_stalls(pair: Any) -> float:
    """Time in which a process waited for a core is taken out, but never to below its median turn."""
    kept = []
    for turns in pair["turns"]:
        usual = statistics.median(seconds for seconds, *_ in turns)
        rest = sum(max(seconds - waited, min(seconds, usual)) for seconds, *_, waited in turns)
        kept.append(rest / sum(seconds for seconds, *_ in turns))
    return total(pair) * kept[1] / kept[0]


def typical_turn(pair: Any) -> float:
    """The median ratio of turns, taken separately for those in which an episode ends."""
    kinds = defaultdict(list)
    for (old, old_units, old_ends, _), (new, new_units, new_ends, _) in zip(*pair["turns"], strict=True):
        if old_units and new_units:
            kinds[bool(old_ends), bool(new_ends)].append((old, new / new_units / (old / old_units)))
    medians = [(len(turns), *map(statistics.median, zip(*turns, strict=True))) for turns in kinds.values()]
    return statistics.fmean(
        [ratio for *_, ratio in medians], [count * seconds for count, seconds, _ in medians]
    )


def _untrimmed(pairs: Any, alpha: float, _: float) -> Estimate:
    return estimates.estimate(pairs, alpha, trim=0)


def _uncorrected(rule: StoppingRule, pairs: Any, _: float) -> Estimate:
    return estimates.estimate(pairs, rule.error_rate)


VARIANTS: dict[str, tuple[Callable[[Any], float], Any]] = {
    "as it is": (total, contextlib.nullcontext()),
    "without trimming": (total, mock.patch.object(stopping, "estimate", _untrimmed)),
    "without the correction for looks": (total, mock.patch.object(StoppingRule, "_estimate", _uncorrected)),
    "with stall removal": (without_stalls, contextlib.nullcontext()),
    "with the typical turn": (typical_turn, contextlib.nullcontext()),
}


def _replays(rule: StoppingRule, ratios: list[float]) -> Iterator[tuple[Estimate, int]]:
    """From each starting point, with the pairs in the order in which they were recorded."""
    for start in range(len(ratios)):
        pairs: list[tuple[float, float]] = []
        while not rule.is_done(pairs, len(pairs) * _PAIR_SECONDS):
            pairs.append((1, ratios[(start + len(pairs)) % len(ratios)]))
        yield rule.estimate(pairs), len(pairs)


def _row(cases: dict[str, list[float]]) -> list[str]:
    check, same, slower = stopping_rule(Limits(0.05), _CASES), Counter[str](), Counter[str]()
    pairs, errors, missed = [], [], []
    for name, ratios in cases.items():
        for found, count in _replays(check, ratios):
            (slower if name.startswith("planted") else same)[found.verdict(0.05)] += 1
            pairs.append(count)
        if not name.startswith("planted"):
            points = [found for found, _ in _replays(Settings().rule, ratios)]
            logs, half = [math.log(found.ratio or 1) for found in points], len(points) // 2
            errors += [abs(a - b) for a, b in zip(logs[:half], logs[half:], strict=False)]
            missed += [
                not low <= 1 <= high for low, high in filter(None, (found.interval for found in points))
            ]
    return [
        f"{same['same'] / same.total():.1%}; {same['slower'] + same['faster']}",
        f"{slower['slower'] / slower.total():.1%}; {slower['same']}",
        f"{statistics.fmean(pairs):.1f}",
        f"{statistics.median(errors):.2%}; {statistics.fmean(missed):.1%}",
    ]


def replay(variant: str, recorded: list[Any]) -> list[str]:
    ratio, change = VARIANTS[variant]
    by_case = defaultdict(list)
    for one in recorded:
        by_case[one["case"]].append(ratio(one))
    with change:
        return _row(by_case)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m tools.calibrate.ablate", description=__doc__)
    parser.add_argument(
        "file", type=Path, help=f"from tools.calibrate.record, with {LOOKS[-1]} rounds or more"
    )
    recorded = list(map(json.loads, parser.parse_args().file.read_text().splitlines()))
    print(
        "| Variant | Machine | Identical: `same`; alarms | 10%: caught; `same` | Pairs "
        "| History: median error; missed |"
    )
    print("|---|---|---|---|---|---|")
    for variant in VARIANTS:
        for busy in False, True:
            cells = replay(variant, [one for one in recorded if one["busy"] == busy])
            print(f"| {' | '.join([variant, 'busy' if busy else 'quiet', *cells])} |", flush=True)
