"""An env's seeded episodes as rows. They are played by the timers, and so with the timers' actions."""

import random
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..targets.adapters import adapt
from ..targets.kinds import kind_of, sub_env_count
from ..timing.stepping import Policy, Step, Stepping
from ..timing.vector_stepping import VectorStep
from .fields import ENDED, Fields, Row, flatten

_SEEDS = 64
_LONGEST_EPISODE = 4096  # calls of step, unless the env declares a limit
_FRAME_BYTES = 100_000  # for each step; a larger frame is drawn only every few steps


class _Watched(Stepping):
    """It keeps what each step gave, before a reset can overwrite that."""

    def watch(self) -> None:
        read_step = self.adapter.read_step

        def keep(result: Any) -> Any:
            found = read_step(result)
            names = "observation", "reward", "terminated", "truncated"
            for name, value in zip(names, self.adapter.outcome(result), strict=True):
                self.fields |= flatten(name, value)
            return found

        self.adapter.read_step = keep

    def _next_action(self) -> Any:
        action = super()._next_action()
        self.fields: Fields = flatten("action", action)
        return action


class _Single(_Watched, Step):
    def _can_draw_ahead(self) -> bool:
        return False

    def play(self) -> Any:
        return bool(self.run(1).episodes)


class _Vector(_Watched, VectorStep):
    def _read(self, result: Any) -> Any:
        found = super()._read(result)
        self._done = np.array(found[1])
        return found

    def play(self) -> Any:
        self.run(1)
        return self._done


def _player(env: Any, seed: int, policy: Policy | None, masks: bool | None, autoreset: Any) -> Any:
    if policy:  # it may draw from any of these
        random.seed(seed)
        np.random.seed(seed)
        getattr(getattr(env, "action_space", None), "seed", int)(seed)
    with warnings.catch_warnings(action="ignore"):
        has_sub_envs = kind_of(env).has_sub_envs
        player = (
            _Vector(env, seed, policy, masks, autoreset)
            if has_sub_envs
            else _Single(env, seed, policy, masks)
        )
    player.watch()
    return player


def episodes(
    env: Any,
    limit: int | None,
    policy: Policy | None = None,
    masks: bool | None = True,
    autoreset: Any = None,
    *,
    frames: bool = False,
) -> Iterator[Row]:
    """`limit` is the env's own, in steps. A vector env goes on until its sub-envs average two episodes."""
    count = sub_env_count(env) or 1
    wanted = 2 if kind_of(env).has_sub_envs else 1
    longest = max(_LONGEST_EPISODE, wanted * ((limit or 0) + 1))
    for episode in range(_SEEDS):
        player = _player(env, episode * count, policy, masks, autoreset)
        first = flatten("observation", player.adapter.obs)
        frame = flatten("frame", env.render()) if frames else {}
        stride = 1 + sum(len(field.data) for field in frame.values()) // _FRAME_BYTES
        yield Row(episode, 0, first | frame, count, is_last=False, covers_episode=episode > 0)
        endings: Any = 0
        for step in range(1, longest + 1):
            ended = player.play()
            endings = endings + ended
            mean, least = (endings.mean(), endings.min()) if wanted > 1 else (endings, endings)
            is_last = bool(mean >= wanted and least) or step == longest
            frame = flatten("frame", env.render()) if frames and not is_last and not step % stride else {}
            fields = player.fields | flatten(ENDED, ended) | frame
            yield Row(episode, step, fields, count, is_last, bool(episode or mean >= 1 or is_last))
            if is_last:
                break


def resets(env: Any) -> Iterator[Row]:
    """For each seed, a reset with it and then one without."""
    count = sub_env_count(env) or 1
    for episode in range(_SEEDS):
        adapter, fields = adapt(env, episode * count), Fields()
        for name, reset in ("observation", adapter.seeded_reset()), ("next observation", adapter.reset):
            adapter.read_reset(reset())
            fields |= flatten(name, adapter.obs)
        yield Row(episode, 0, fields, count)


def rewind(env: Any, adapter: Any = None) -> None:
    """Leave the env, and its workload's adapter, as the workload's own first reset did."""
    adapter = adapter or adapt(env)
    adapter.read_reset(adapter.seeded_reset()())
