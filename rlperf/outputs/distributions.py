"""Whether two envs' episodes could come from one distribution. docs/compare.md gives the method.

Each episode is summed up in many statistics, and the n-th episode of one env is paired with the other's. If
the envs are alike, each difference is as likely to have one sign as the other. Their sum over the root of
their sum of squares is then beyond z with a chance under 2 exp(-z² / 2) (Hoeffding, 1963).
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .transitions import Played, Transitions
from .verdicts import Coverage

FALSE_ALARMS = 5e-5  # at one look
LEAST_EPISODES = 50  # with fewer, not even a difference in every one of them reaches the limit
_SUSPICIOUS, _SUSPICIOUS_END = 3.7, 2.2  # the z from which a second, longer look is worth its time
_MOST_STEPS = 100_000  # of each env, in the fit; but for those of its first episodes
_KEPT_EPISODES = 200
_ROUNDING = 1e-5  # of a quantity's size
_FAR = 1e9  # in place of what is no number
_FEATURES = 64  # random ones, for the fit
_WEIGHTS = 16  # the features of each sort that a residual is tested with
START, STEP, END = "start", "step", "end"


class _Statistics(NamedTuple):
    """Those of one quantity. The first is the quantity itself, or its residual."""

    name: str
    part: str
    values: np.ndarray  # a row for each of the first env's episodes, and then as many for the other's
    rounding: float
    spread: float  # of the quantity

    @property
    def differences(self) -> np.ndarray:
        old, new = np.split(self.values, 2)
        return new - old

    @property
    def gap(self) -> float:
        """The largest mean difference, as a share of the spread."""
        return float(np.abs(self.differences.mean(0)).max() / (self.spread or 1))


class Finding(NamedTuple):
    coverage: Coverage  # of the second env
    difference: str  # none if they are alike
    could_hide: str
    is_suspicious: bool


def _standardised(values: np.ndarray) -> np.ndarray:
    spread = values.std(0)
    return (values - values.mean(0)) / np.where(spread > _ROUNDING * np.abs(values).max(0), spread, np.inf)


def _features(obs: np.ndarray, action: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Those for the fit, and those with which its residuals are tested."""
    if action.shape[1] == 1 and len(kinds := np.unique(action)) <= _WEIGHTS:
        action = 1.0 * (action == kinds)
    obs, action, rng = _standardised(obs), _standardised(action)[:, :_WEIGHTS], np.random.default_rng(0)
    both = np.hstack([obs, action]).astype(np.float32)
    scales = np.geomspace(0.3, 4, _FEATURES) / math.sqrt(both.shape[1])
    waves = np.cos(
        both @ np.float32(rng.normal(size=(both.shape[1], _FEATURES)) * scales)
        + np.float32(rng.uniform(0, 7, _FEATURES))
    )
    ones = np.ones((len(obs), 1))
    weights = np.hstack(
        [ones, obs[:, :: 1 + (obs.shape[1] - 1) // _WEIGHTS], action, waves[:, :: _FEATURES // _WEIGHTS]]
    )
    return np.hstack([ones, obs, action, waves]), weights


def _residuals(features: np.ndarray, targets: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Of a least-squares fit to the `known` rows, which are both envs'. The others' are zero."""
    x, y = features[known], targets[known]
    fit = np.linalg.lstsq(x.T @ x, x.T @ y, rcond=1e-12)[0]
    return np.where(known[:, None], targets - features @ fit, 0)


def _plain(name: str, part: str, values: np.ndarray, size: float) -> _Statistics:
    columns = np.stack([values, np.abs(values - np.median(values))], 1)
    return _Statistics(name, part, columns, _ROUNDING * size, values.std())


def _starts(old: np.ndarray, new: np.ndarray, names: Sequence[str], count: int) -> Iterator[_Statistics]:
    both = np.nan_to_num(np.concatenate([old[:count], new[:count]]), nan=_FAR, posinf=_FAR, neginf=-_FAR)
    for name, column in zip(names, both.T, strict=True):
        yield _plain(f"{name} at the start", START, column, np.abs(column).max())


def _statistics(all: Transitions, names: Sequence[str]) -> Iterator[_Statistics]:
    starts, obs = np.flatnonzero(all.is_first), all.observation
    lengths, is_last = np.diff(starts, append=len(obs)), np.append(all.is_first[1:], True)

    def means(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, starts) / lengths[:, None]

    sizes, (features, weights) = np.abs(obs).max(0), _features(obs, all.action)
    changes, outcomes = (
        (np.roll(obs, -1, 0) - obs) * ~is_last[:, None],
        np.stack([all.reward, all.terminated], 1),
    )
    targets = [
        *zip(
            (f"the change of {name} in a step" for name in names),
            changes.T,
            _residuals(features, changes, ~is_last).T,
            sizes,
            strict=True,
        ),
        (
            "the reward",
            all.reward,
            (left := _residuals(features, outcomes, np.ones_like(is_last)))[:, 0],
            np.abs(all.reward).max(),
        ),
        ("the chance to terminate", all.terminated, left[:, 1], 1),
    ]
    for name, values, residual, size in targets:
        columns = np.hstack([means(residual[:, None] * weights), np.sqrt(means(residual[:, None] ** 2))])
        spread = math.sqrt(np.mean(values**2.0))
        yield _Statistics(name, END if values is all.terminated else STEP, columns, _ROUNDING * size, spread)
    yield _plain("an episode's length", END, 1.0 * lengths, 1)
    yield _plain(
        "an episode's return",
        END,
        np.add.reduceat(all.reward, starts),
        np.abs(all.reward).max() * lengths.max(),
    )
    for name, column, size in zip(names, obs[is_last].T, sizes, strict=True):
        yield _plain(f"{name} before an episode's last step", END, column, size)
    yield _Statistics("the share of steps in some states", END, means(weights[:, 1:]), 1e-3, 1)


def _z(differences: np.ndarray, rounding: float) -> float:
    """The largest, of the differences as they are, and with the far ones drawn in."""
    real = np.sign(differences) * np.maximum(np.abs(differences) - rounding, 0)
    both = np.hstack([real, np.tanh(real / np.maximum(np.abs(real).mean(0), 1e-300))])
    return float(np.max(np.abs(both.sum(0)) / np.maximum(np.sqrt((both**2).sum(0)), 1e-300)))


def _described(found: _Statistics) -> str:
    if found.part == STEP:
        return f"{found.name} differs for the same state and action, by {found.gap:.2%} of its size or more"
    if found.values.shape[1] > 2:
        return f"{found.name} differs"
    a, b = (f"{own.mean():.3g} ± {own.std():.2g}" for own in np.split(found.values[:, 0], 2))
    return f"{found.name} is {a} in A and {b} in B"


def _could_hide(found: Sequence[_Statistics], count: int, limit: float) -> str:
    def largest(part: str) -> float:
        own = [(one.differences[:, 0], one.spread) for one in found if one.part == part and one.spread]
        return max(
            ((abs(d.mean()) + limit * np.linalg.norm(d) / len(d)) / size for d, size in own), default=0
        )

    bias = np.format_float_positional(100 * max(largest(STEP), _ROUNDING), 2, fractional=False, trim="-")
    shift = f"a shift of the starts by {largest(START):.0%} of their spread, " * bool(largest(START))
    share = min(limit**2 / count, 1)
    rare = f"a fault that under {share:.0%} of the episodes meet"
    return f"a bias of {bias}% in a step or its reward, {shift}or {rare}"


def _endings(old: Transitions, new: Transitions) -> Iterator[tuple[float, str]]:
    """For each way to end: a z by Chernoff's bound, and the shares. All of each env's episodes count."""
    episodes = [int(one.is_first.sum()) for one in (old, new)]
    for name in "truncated", "terminated":
        ends = [int(getattr(one, name).sum()) for one in (old, new)]
        a, b = (f"{some:,} of {all:,}" for some, all in zip(ends, episodes, strict=True))
        text = f"{a} episodes are {name} in A, and {b} in B"
        for counts in ends, [all - some for all, some in zip(episodes, ends, strict=True)]:
            shares = zip(counts, episodes, strict=True)
            gain = sum(k * math.log(k * sum(episodes) / (sum(counts) * n)) for k, n in shares if k)
            yield math.sqrt(2 * max(gain, 0)), text


def _reaches(old: Transitions, new: Transitions, names: Sequence[str]) -> Iterator[tuple[float, str]]:
    """Of equally many episodes, the k that go furthest are all one env's with a chance under 2^-k."""
    count = min(int(one.is_first.sum()) for one in (old, new))
    for sign in 1, -1:
        peaks = [
            np.fmax.reduceat(sign * one.observation, np.flatnonzero(one.is_first))[:count]
            for one in (old, new)
        ]
        for (own, other), (side, other_side) in (peaks, ("A", "B")), (peaks[::-1], ("B", "A")):
            for name, values, bound in zip(names, own.T, other.max(0), strict=True):
                beyond = int((values > bound + 100 * _ROUNDING * np.abs(values).max()).sum())
                yield (
                    math.sqrt(2 * math.log(2) * beyond),
                    f"{name} never passes {sign * bound:.3g} in {other_side}, "
                    f"but does in {beyond:,} episodes of {side}, up to {sign * values.max():.3g}",
                )


def _first_episodes(found: Transitions, count: int) -> Transitions:
    end = np.append(np.flatnonzero(found.is_first), len(found.is_first))[count]
    return Transitions(*(column[:end] for column in found))


def compare(played: Sequence[Played], names: Sequence[str], least: int) -> Finding:
    """`names` are those of an observation's entries. It uses at `least` so many episodes, if it can."""
    (old_starts, old), (new_starts, new) = played
    endings, reaches = list(_endings(old, new)), list(_reaches(old, new, names))
    count = min(
        min(int(one.is_first.sum()), max(int(one.is_first[:_MOST_STEPS].sum()), least, _KEPT_EPISODES))
        for one in (old, new)
    )
    old, new = _first_episodes(old, count), _first_episodes(new, count)
    both = Transitions(*map(np.concatenate, zip(old, new, strict=True)))
    for column in both.observation, both.reward:
        np.nan_to_num(column, copy=False, nan=_FAR, posinf=_FAR, neginf=-_FAR)
    found = [
        *_starts(old_starts, new_starts, names, min(len(old_starts), len(new_starts))),
        *_statistics(both, names),
    ]
    found += _starts(old_starts, new_starts, names, count)  # half of these came from an autoreset
    limit = math.sqrt(
        2 * math.log(4 * (sum(one.values.shape[1] for one in found) + len(endings + reaches)) / FALSE_ALARMS)
    )
    scores = [(_z(one.differences, one.rounding), one) for one in found]
    # Other starts lead to other steps and ends, so they are named first; and else the largest clear gap.
    clear = max(limit, 0.8 * max(z for z, _ in (*scores, *endings, *reaches)))
    beyond: list[tuple[float, float, str]]
    beyond = [(2, z, _described(one)) for z, one in scores if z > limit and one.part == START]
    beyond += [(1, z, text) for z, text in endings if z > clear]
    beyond += [(-0.5, z, text) for z, text in reaches if z > clear]
    beyond += [(-(one.part != STEP), one.gap, _described(one)) for z, one in scores if z > clear]
    return Finding(
        Coverage(count, len(new.reward), int(new.terminated.sum()), bool(np.ptp(new.reward))),
        max(beyond, key=lambda one: one[:2])[2] if beyond else "",
        _could_hide(found[: -len(names)], count, limit),
        not beyond
        and (max(z for z, _ in (*scores, *reaches)) > _SUSPICIOUS or max(endings)[0] > _SUSPICIOUS_END),
    )
