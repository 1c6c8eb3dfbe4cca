"""Whether the start of an episode tells what the whole one does, so that later pairs need not play it out."""

import math
from collections.abc import Sequence
from statistics import median

from rlperf.model.outcomes import Episode
from rlperf.timing.turns import Batch

_FEWEST_TURNS = 100  # in a shorter episode, there is little to save and too little to judge by
_MOST_TRIES = 5  # more would give noise more chances to hide a real cost
_TOLERANCE = 0.01  # of an episode's time
_DRIFT = 1.5  # the most by which a side's episode may differ from its start; the machine does as much
_SPIKE = 2.5  # times the usual turn


def _per_unit(batches: Sequence[Batch]) -> float:
    return sum(batch.seconds for batch in batches) / sum(batch.units for batch in batches)


def _added(batches: Sequence[Batch], usual: float, total: float) -> float:
    return sum(batch.seconds - usual * batch.units for batch in batches) / total


def describe(sides: Sequence[Sequence[Batch]], first_turns: int) -> Episode | None:
    """From the two sides' turns. None if they are too few to tell."""
    rounds = [turns for turns in zip(*sides, strict=True) if all(t.units and t.seconds > 0 for t in turns)]
    if len(rounds) < _FEWEST_TURNS:
        return None
    start = median(_per_unit([b]) / _per_unit([a]) for a, b in rounds[:first_turns])
    drift, resets, spikes = [], [], []
    for side, timed in zip(sides, zip(*rounds, strict=True), strict=True):
        times, total = [_per_unit([turn]) for turn in timed], sum(turn.seconds for turn in side)
        usual = median(times)
        drift.append(abs(math.log(_per_unit(side) / median(times[:first_turns]))))
        # A vector env may reset in the call after an episode's end. If most turns have one, the start does.
        ends = [
            turn for last, turn in zip([side[0], *side], side, strict=False) if last.episodes or turn.episodes
        ]
        resets.append(_added(ends, usual, total) if 2 * len(ends) < len(side) else 0)
        spikes.append(_added([t for t in side if t.seconds > _SPIKE * usual * t.units], usual, total))
    gap = math.log(_per_unit(sides[1]) / _per_unit(sides[0]) / start)
    return Episode(gap, max(drift), max(resets), max(spikes))


def is_uniform(episodes: Sequence[Episode]) -> bool:
    """A stall on one side could cancel a rare cost on the other, so an episode with spikes needs two more."""
    for count in range(1, min(len(episodes), _MOST_TRIES) + 1):
        gap, drift, resets, _ = map(median, zip(*episodes[:count], strict=True))
        is_clear = count >= 3 or all(episode.spikes < 2 * _TOLERANCE for episode in episodes[:count])
        if is_clear and max(abs(gap), resets) < _TOLERANCE and drift < math.log(_DRIFT):
            return True
    return False
