"""Whether two envs behave alike: step by step where equal seeds allow that, and else by distributions."""

import os
import tempfile
from collections.abc import Sequence

from rlperf.measuring import long_run, runners
from rlperf.measuring.long_run import LongRun
from rlperf.model.cases import Case
from rlperf.model.compared import Facts
from rlperf.model.errors import BenchmarkError
from rlperf.model.outcomes import Outcome
from rlperf.model.sides import Side
from rlperf.outputs.plans import Plan
from rlperf.outputs.stretches import Stretch
from rlperf.outputs.verdicts import ALIKE, DIFFERS, Output

_EPISODES = 64
_LOOKS = 1.5, 8  # seconds of play until each; the second is only for a suspicious result
_LONGEST, _UNDECLARED = 2000, 500  # the most steps of an episode that count; and where no env has a limit
_PLAYED = "observation", "reward", "terminated", "truncated"


def _agree(stretches: Sequence[Stretch], fields: tuple[str, ...]) -> bool:
    old, new = (
        {
            name: value
            for name, value in one.checksums.items()
            if name.startswith(fields) and "_space" not in name
        }
        for one in stretches
    )
    return old == new


def _not_compared(cause: str) -> LongRun:
    return LongRun(Output(note=f"their behaviour was not compared, since {cause}"))


def _mismatch(old: Facts, new: Facts) -> str | None:
    for name in (name for name in old.spaces if name in new.spaces):
        if old.spaces[name][:-1] != new.spaces[name][:-1]:
            return f"their {name} do not match: {old.spaces[name][-1]} in A, and {new.spaces[name][-1]} in B"
    return None


def _by_distribution(
    sides: Sequence[Side], case: Case, facts: Sequence[Facts], plan: Plan, seed: int
) -> LongRun:
    from rlperf.outputs import distributions, transitions

    limits = [one.time_limit for one in facts if one.time_limit]
    if len(set(limits)) > 1:
        return LongRun(Output(DIFFERS, note=f"the time limit is {limits[0]:,} in A and {limits[1]:,} in B"))
    longest = min(limits[0] + 1, _LONGEST) if limits else _UNDECLARED
    has_masks, acts_for_each = all(one.has_masks for one in facts), facts[0].form != "vector"
    with runners.opened_apart(sides, case) as both:
        memory = both[0].memory() or 0, both[1].memory() or 0
        paths = [os.path.join(tempfile.mkdtemp(dir=side.temp), "episodes") for side in sides]
        names, _ = (
            one.call("start_episodes", seed, plan.policy, has_masks, longest, acts_for_each) for one in both
        )
        for seconds in _LOOKS:
            playing, episodes = both, max(plan.episodes, _EPISODES * round(seconds / _LOOKS[0]))
            while playing:
                for runner in playing:
                    runner.process.send("play_episodes", seconds, episodes, plan.most_seconds + seconds)
                playing = [runner for runner in playing if not runner.receive()]
            for runner, path in zip(both, paths, strict=True):
                runner.call("save_episodes", path)
            played = list(map(transitions.load, paths))
            if not (found := distributions.compare(played, names, episodes)).is_suspicious:
                break
    output = Output(DIFFERS, found.coverage.steps, "step", found.difference, coverage=found.coverage)
    if found.difference:
        return LongRun(output, memory=memory)
    if (count := found.coverage.episodes) < distributions.LEAST_EPISODES:
        return _not_compared(f"{count} episodes are too few for distributions; give --episodes {_EPISODES}")
    note = (
        f"equal seeds give other episodes, so distributions were compared. That could hide {found.could_hide}"
    )
    note += "" if played[0].steps.truncated.any() or len(limits) > 1 else "; no episode reached a time limit"
    note += ". --episodes narrows that, and --policy reaches other states"
    return LongRun(output._replace(verdict=ALIKE, note=note), memory=memory)


def compare(sides: Sequence[Side], found: Outcome, plan: Plan, limit: float) -> LongRun:
    """`found` has the first pair, with its recordings. `limit` is as for a long run."""
    old, new = facts = [sample.facts for sample in found.samples[0] if sample.facts]
    if mismatch := _mismatch(old, new):
        return _not_compared(mismatch)
    firsts, totals = zip(*((one.stretches[0], one.total) for one in found.recordings), strict=True)
    is_one_form = (old.form, old.sub_envs) == (new.form, new.sub_envs)
    if _agree(totals, ("",)) or (is_one_form and _agree(firsts, _PLAYED[:1])):
        exact = long_run.play(sides[0], sides[1], found.case, plan, limit)
        # From equal starts, random numbers in another order part the episodes at once.
        may_be_order = (old.draws_in_step or new.draws_in_step) and not _agree(totals, _PLAYED)
        if exact.output.verdict != DIFFERS or not may_be_order:
            return exact
    if obstacle := old.obstacle or new.obstacle:
        return _not_compared(f"equal seeds give other episodes, and {obstacle}")
    try:
        return _by_distribution(sides, found.case, facts, plan, found.first_seed)
    except BenchmarkError as error:
        return LongRun(error=str(error), broke=error.side is sides[1])
