"""An env's episodes as arrays of transitions, which are the same whether it has sub-envs or not."""

import random
import time
import warnings
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from ..targets.kinds import Kind, kind_of
from ..targets.results import to_numpy, total_reward
from ..timing.stepping import Policy, Step, Stepping
from ..timing.vector_stepping import VectorStep
from .playing import HOLDS

_MOST_ENTRIES = 64  # of an observation or an action; more are averaged in as many runs
_MOST_SUB_ENVS = 256  # that are recorded
_MORE_STARTS = 10_000
_ENOUGH_BYTES = 24 * 2**20  # in a second
_BY_RISE, _BY_SUM = 0, -1  # how an episode steers; any other style is for how long it holds its actions
_STYLES = *HOLDS, *[_BY_RISE, _BY_SUM] * len(HOLDS)
_LEAST_RISE = 1e-4  # beyond rounding
_PLAIN = np.ndarray, np.number, int, float


class Transitions(NamedTuple):
    """A row for each step. An episode's rows follow one another."""

    is_first: np.ndarray
    observation: np.ndarray  # before the step
    action: np.ndarray
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray  # and not terminated


class Played(NamedTuple):
    starts: np.ndarray  # first observations; those of `steps` come first
    steps: Transitions


def _leaves(name: str, value: Any) -> Iterator[tuple[str, np.ndarray]]:
    if isinstance(value, Mapping | tuple):
        for key in sorted(value) if isinstance(value, Mapping) else range(len(value)):
            yield from _leaves(f"{name}[{key!r}]", value[key])
    elif (array := to_numpy(value)).dtype.kind in "biuf":
        yield name, array


def _bins(size: int) -> np.ndarray:
    return np.arange(min(size, _MOST_ENTRIES)) * size // min(size, _MOST_ENTRIES)


def _entries(value: Any, count: int) -> np.ndarray:
    """A row of numbers for each sub-env."""
    if isinstance(value, _PLAIN):
        rows = np.array(value, np.float64).reshape(count, -1)[:_MOST_SUB_ENVS]
    else:
        parts = (leaf.reshape(count, -1)[:_MOST_SUB_ENVS] for _, leaf in _leaves("", value))
        rows = np.hstack([np.zeros((min(count, _MOST_SUB_ENVS), 0)), *parts])
    if (size := rows.shape[1]) <= _MOST_ENTRIES:
        return rows
    return np.add.reduceat(rows, _bins(size), 1) * _MOST_ENTRIES / size


def entry_names(value: Any, count: int) -> list[str]:
    leaves = [(name, leaf.size // count) for name, leaf in _leaves("observation", value)]
    names = [name + f"[{at}]" * (size > 1) for name, size in leaves for at in range(size)]
    if len(names) <= _MOST_ENTRIES:
        return names
    return [
        f"the mean of {len(names) // _MOST_ENTRIES:,} entries from {names[at]} on" for at in _bins(len(names))
    ]


def _single_space(steps: Stepping, name: str) -> Any:
    env, adapter = steps.env, steps.adapter
    if not adapter.kind.has_sub_envs:
        return getattr(env, name, None)
    return adapter.single_action_space if name == "action_space" else getattr(env, f"single_{name}", None)


def obstacle(steps: Stepping) -> str | None:
    """Why its episodes cannot be had as transitions. It has played some steps."""
    adapter = steps.adapter
    if adapter.kind in (Kind.PARALLEL, Kind.AEC) or adapter.flag_per_agent:
        return "there are several agents"
    return None if any(_leaves("", adapter.obs)) else "an observation holds no numbers"


def spaces_of(steps: Stepping) -> dict[str, list[Any]]:
    """What two envs have to agree in for their episodes to be compared. Dtypes are no part of that."""
    from gymnasium import spaces

    obs, found = steps.adapter.obs, {}
    size = sum(leaf.size for _, leaf in _leaves("", obs)) // steps.sub_envs
    keys = sorted(map(str, obs)) if isinstance(obs, Mapping) else []
    found["observations"] = [size, keys, f"{size:,} numbers" + f" under {', '.join(keys)}" * bool(keys)]
    if isinstance(space := _single_space(steps, "observation_space"), spaces.Discrete):
        found["observation spaces"] = [int(space.start), int(space.n), str(space)]
    if isinstance(space := _single_space(steps, "action_space"), spaces.Space):
        bounds = (getattr(space, key) for key in ("low", "high", "n", "start", "nvec") if hasattr(space, key))
        found["action spaces"] = [*(np.float32(one).ravel().tolist() for one in bounds), str(space)]
    return found


class _Player(Stepping):
    """Each sub-env plays two episodes in a round, so that short ones count no more than long ones."""

    _before: tuple[np.ndarray, np.ndarray]  # the observation and the action of the last call
    _action: Any

    def begin(self, seed: int, longest: int, acts_for_each: bool) -> None:
        """`longest` is the most steps of an episode that count. The policy may act for each sub-env alone."""
        self._chance, self._longest, self._acts_for_each = random.Random(seed), longest, acts_for_each
        self._rng = np.random.default_rng([seed, 1])  # apart from the one that draws the actions
        adapter, read_step = self.adapter, self.adapter.read_step
        self.restart()
        has_masks = adapter.mask_source and adapter.use_masks
        self._may_hold = not (self.policy or has_masks or adapter.space_varies) and isinstance(
            adapter.draw(), _PLAIN
        )

        def keep(result: Any) -> Any:
            found, (_, reward, *flags) = read_step(result), adapter.outcome(result)
            self._rows.append((*self._before, *self._outcome(reward, *flags)))
            return found

        adapter.read_step = keep

    def restart(self) -> None:
        super().restart()
        self._rows: list[tuple[Any, ...]] = []
        self._is_new: Any = np.ones(self.sub_envs, bool)  # its episode
        self._done: Any = np.zeros(self.sub_envs, bool)
        self._style: Any = None

    def _outcome(self, reward: Any, terminated: Any, truncated: Any) -> tuple[Any, ...]:
        raise NotImplementedError

    def _explored(self, obs: np.ndarray) -> Any:
        """A random action, in a style that is drawn for each episode.

        It is held for a while; or it is one of two, by whether some entry of the observation rises, or by the
        sign of a weighted sum. That can swing a pendulum up, or balance it, and so reaches rare ends.
        """
        raise NotImplementedError

    def _two_actions(self) -> tuple[Any, Any]:
        """They mostly differ."""
        first, second = self.adapter.draw(), self.adapter.draw()
        for _ in range(2):
            second = np.where(second == first, self.adapter.draw(), second)[()]
        return first, second

    def _next_action(self) -> Any:
        adapter, obs = self.adapter, _entries(self.adapter.obs, self.sub_envs)
        if self.policy and self._acts_for_each and adapter.kind.has_sub_envs:
            action = np.array([self.policy(row, {}) for row in to_numpy(adapter.obs)])
        elif self.policy:
            action = self.policy(adapter.obs, adapter.info)
        else:
            action = self._action = self._explored(obs) if self._may_hold else adapter.draw()
        self._before = obs, _entries(action, self.sub_envs)
        return adapter.convert(action) if adapter.convert else action

    def play_round(self) -> Transitions:
        self.restart()
        endings, longest = np.zeros(self.sub_envs, int), self._longest
        while (calls := len(self._rows) + 1) <= 2 * longest + 1:
            if self.run(1).episodes or calls == longest:
                endings += self._done
                if endings.min() > 1 or (calls >= longest and 1 not in endings):
                    break
        obs, action, reward, terminated, truncated = (
            np.array(column).swapaxes(0, 1)[:_MOST_SUB_ENVS] for column in zip(*self._rows, strict=True)
        )
        done, mode = terminated | truncated, getattr(self, "mode", None)
        step, first = (
            np.arange(done.shape[1]),
            np.where(done.any(1), done.argmax(1) + 1, done.shape[1])[:, None],
        )
        # Under NEXT_STEP, the call after an episode's end is its reset. A batched Env's sub-envs may wait.
        age = np.where(step < first, step, step - first - (mode == "NEXT_STEP"))
        has_second = (first <= longest) & (mode != "DISABLED" or self.adapter.kind is not Kind.BATCHED)
        kept = (age >= 0) & (age < longest) & (done.cumsum(1) - done < 1 + has_second)
        columns = age == 0, obs, action, reward, terminated, truncated & ~terminated
        return Transitions(*(column[kept] for column in columns))


def _rises(now: Any, before: Any) -> Any:
    return now - before > _LEAST_RISE * abs(before)


class _Single(_Player, Step):
    def _can_draw_ahead(self) -> bool:
        return False

    def _outcome(self, reward: Any, terminated: Any, truncated: Any) -> tuple[Any, ...]:
        self._is_new = self._done = bool(terminated or truncated)
        reward = reward if isinstance(reward, float) else total_reward(reward)
        return [reward], [bool(terminated)], [bool(truncated)]

    def _explored(self, obs: np.ndarray) -> Any:
        chance, draw = self._chance, self.adapter.draw
        if self._is_new:
            entry, weights = chance.randrange(obs.shape[1]), self._rng.normal(size=obs.shape[1])
            self._style = chance.choice(_STYLES), entry, weights, *self._two_actions()
            return self._style[3]
        style, entry, weights, otherwise, if_so = self._style
        if style > 0:
            return draw() if chance.random() * style < 1 else self._action
        if style == _BY_SUM:
            return if_so if obs[0].dot(weights) > 0 else otherwise
        return if_so if _rises(obs.item(entry), self._before[0].item(entry)) else otherwise


def _where(choice: np.ndarray, chosen: np.ndarray, other: np.ndarray) -> np.ndarray:
    """By sub-env."""
    return np.where(choice, chosen.T, other.T).T


class _Vector(_Player, VectorStep):
    def _outcome(self, reward: Any, terminated: Any, truncated: Any) -> tuple[Any, ...]:
        flags = [
            np.logical_or(to_numpy(one).ravel(), np.zeros(self.sub_envs)) for one in (terminated, truncated)
        ]
        was_idle, self._done = self._done & (self.mode == "NEXT_STEP"), flags[0] | flags[1]
        self._is_new = self._done | was_idle
        return _entries(reward, self.sub_envs).sum(1), *flags

    def _explored(self, obs: np.ndarray) -> Any:
        rng, draw, count, is_new = self._rng, self.adapter.draw, self.sub_envs, self._is_new
        if self._style is None or is_new.any():
            entry, weights = rng.integers(obs.shape[1], size=count), rng.normal(size=(count, obs.shape[1]))
            drawn = rng.choice(_STYLES, count), entry, weights, *self._two_actions()
            if self._style is None:
                self._style = drawn
                return drawn[3]
            self._style = [_where(is_new, *both) for both in zip(drawn, self._style, strict=True)]
        style, entry, weights, otherwise, if_so = self._style
        rows = np.arange(count) % len(obs)
        rises = _rises(obs[rows, entry], self._before[0][rows, entry])
        steered = _where(
            np.where(style == _BY_SUM, (obs[rows] * weights).sum(1) > 0, rises), if_so, otherwise
        )
        held = _where(rng.random(count) * style < 1, draw(), self._action)
        return _where(is_new, otherwise, _where(style > 0, held, steered))


class Episodes:
    """Those of one env, which are played a while at a time."""

    def __init__(
        self, env: Any, seed: int, policy: Policy | None, masks: bool, autoreset: Any, *more: Any
    ) -> None:
        """`more` is for the player's `begin`."""
        kind = kind_of(env)
        with warnings.catch_warnings(action="ignore"):
            self._player = (
                _Vector(env, seed, policy, masks, autoreset)
                if kind.has_sub_envs
                else _Single(env, seed, policy, masks)
            )
        self._player.begin(seed, *more)
        self._rounds: list[Transitions] = []
        self._episodes = self._bytes = 0
        self._seconds = 0.0
        self.names = entry_names(self._player.adapter.obs, self._player.sub_envs)

    def play(self, seconds: float, episodes: int, most_seconds: float) -> bool:
        """For a second or a round. Returns whether it has played for `seconds`, and that many episodes."""
        end = self._seconds + 1
        while self._seconds < end:
            start = time.monotonic()
            self._rounds.append(found := self._player.play_round())
            self._seconds += time.monotonic() - start if len(self._rounds) > 1 else 0  # the first may compile
            self._episodes += int(found.is_first.sum())
            self._bytes += sum(column.nbytes for column in found)
            is_long = self._seconds > seconds or self._bytes > seconds * _ENOUGH_BYTES
            if (is_long and self._episodes >= episodes) or self._seconds > most_seconds:
                return True
        return False

    def played(self) -> Played:
        """Resets tend to be cheap, so it adds many more starts."""
        steps, player = Transitions(*map(np.concatenate, zip(*self._rounds, strict=True))), self._player
        starts, end = [steps.observation[steps.is_first]], time.monotonic() + self._seconds / 10
        while time.monotonic() < end and len(starts) * player.sub_envs < _MORE_STARTS:
            player.restart()
            starts.append(_entries(player.adapter.obs, player.sub_envs))
        return Played(np.concatenate(starts), steps)

    def save(self, path: str) -> None:
        starts, steps = self.played()
        with open(path, "wb") as file:
            np.savez(file, starts, *steps)


def load(path: str) -> Played:
    with np.load(path, allow_pickle=False) as arrays:
        starts, *columns = arrays.values()
    return Played(starts, Transitions(*columns))
