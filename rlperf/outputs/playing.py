"""An env's seeded episodes as rows. The timers play them, so each row has the time that the env took."""

import itertools
import random
import warnings
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ..targets.adapters import adapt
from ..targets.kinds import kind_of, sub_env_count, time_limit
from ..timing.stepping import Policy, Step, Stepping
from ..timing.turns import Batch
from ..timing.vector_stepping import VectorStep
from .fields import ENDED, INFO, MASK, OTHER, Fields, Row, flatten, text

_RESET_SEEDS = 64
_LONGEST_EPISODE = 4096  # calls of step, unless the env declares a limit
_FRAME_BYTES = 100_000  # for each step; a larger frame is drawn only every few steps
HOLDS = 1, 4, 1, 16, 2, 64  # by seed, the mean number of steps for which a random action is held
_OUTCOME = "observation", "reward", "terminated", "truncated"
_OF_A_SPACE = "shape", "low", "high", "n", "start", "nvec", "min_length", "max_length"
_EARLIER = {True: text("intact"), False: text("overwritten")}


class _Player(Stepping):
    """It plays one seed, and keeps what each step gave before a reset can overwrite that."""

    ended: Any  # in the last step; for a vector env, a flag for each sub-env

    def begin(self, seed: int, has_output: bool) -> None:
        self._chance, self._hold = random.Random(seed), HOLDS[seed // self.sub_envs % len(HOLDS)]
        self._action, self._has_output = None, has_output
        self.fields: Fields = {}
        if not has_output:
            return
        read_step = self.adapter.read_step
        self._seen = [(self.adapter.obs, flatten("observation", self.adapter.obs))]
        self._infos = deque([(self.adapter.info, _info(self.adapter.info))], 2)
        self.fields = self._seen[0][1] | self._infos[0][1]

        def keep(result: Any) -> Any:
            found, outcome = read_step(result), self.adapter.outcome(result)
            observation, *others = map(flatten, _OUTCOME, outcome)
            self._seen.append((outcome[0], observation))
            self._infos.append((self.adapter.info, _info(self.adapter.info)))
            for part in observation, *others, self._infos[-1][1]:
                self.fields |= part
            return found

        self.adapter.read_step = keep

    def _next_action(self) -> Any:
        adapter = self.adapter
        may_hold = self.steps and not (self.policy or adapter.mask_source or adapter.space_varies)
        if not may_hold or self._chance.random() * self._hold < 1:
            self._action = super()._next_action()
        if self._has_output:
            self.fields = flatten(MASK, adapter.mask_method()) if adapter.mask_method else {}
            self.fields |= flatten("action", self._action)
        return self._action

    def check_earlier(self, is_last: bool) -> None:
        """A learner keeps what a step gave, so no later step or reset may write into that."""
        due = self._seen if is_last else self._seen[-2:-1]
        is_intact = all(flatten("observation", value) == fields for value, fields in due)
        self.fields |= {"an earlier observation": _EARLIER[is_intact], **flatten(ENDED, self.ended)}
        info, before = self._infos[0]
        now = _info(info)
        self.fields |= {
            f"{name} of the step before": _EARLIER[now.get(name) == before[name]] for name in before
        }
        del self._seen[2:-1]  # the first two stay, for an env that cycles through a few buffers


class _Single(_Player, Step):
    def _can_draw_ahead(self) -> bool:
        return False

    def play(self) -> Batch:
        batch = self.run(1)
        self.ended = bool(batch.episodes)
        return batch


class _Vector(_Player, VectorStep):
    def _read(self, result: Any) -> Any:
        found = super()._read(result)
        self.ended = np.array(found[1])
        return found

    def play(self) -> Batch:
        return self.run(1)


def _info(info: Any) -> Fields:
    """Without what is empty, so that a new key changes no field."""
    found = flatten(INFO, info, opens_objects=False) if info else {}
    return {name: field for name, field in found.items() if field.data or field.dtype == OTHER}


def _space(name: str, space: Any) -> Fields:
    found = {f"{name}.dtype": text(str(space.dtype))} if hasattr(space, "dtype") else {}
    for key in _OF_A_SPACE:
        found |= flatten(f"{name}.{key}", getattr(space, key, None), opens_objects=False)
    parts = getattr(space, "spaces", [space.feature_space] if hasattr(space, "feature_space") else ())
    for index, part in parts.items() if isinstance(parts, Mapping) else enumerate(parts):
        found |= _space(f"{name}[{index!r}]", part)
    return found


def _declared(env: Any) -> Fields:
    found = flatten("the time limit", time_limit(env))
    for name in "observation_space", "action_space":
        if callable(space := getattr(env, name, None)):
            for agent in getattr(env, "possible_agents", ()):
                found |= _space(f"{name}({agent!r})", space(agent))
        else:
            found |= _space(name, space)
    return found


def _player(env: Any, seed: int, policy: Policy | None, masks: bool | None, autoreset: Any) -> Any:
    if policy:  # it may draw from any of these
        random.seed(seed)
        np.random.seed(seed)
        getattr(getattr(env, "action_space", None), "seed", int)(seed)
    with warnings.catch_warnings(action="ignore"):
        if kind_of(env).has_sub_envs:
            return _Vector(env, seed, policy, masks, autoreset)
        return _Single(env, seed, policy, masks)


def episodes(
    env: Any,
    policy: Policy | None = None,
    masks: bool | None = True,
    autoreset: Any = None,
    *,
    frames: bool = False,
    has_output: bool = True,
) -> Iterator[Row]:
    """Without end. A vector env goes on with a seed until its sub-envs average two episodes."""
    count = sub_env_count(env) or 1
    wanted = 2 if kind_of(env).has_sub_envs else 1
    longest = max(_LONGEST_EPISODE, wanted * ((time_limit(env) or 0) + 1))
    for episode in itertools.count():
        player = _player(env, episode * count, policy, masks, autoreset)
        player.begin(episode * count, has_output)
        frame = flatten("frame", env.render()) if frames else {}
        stride = 1 + sum(len(field.data) for field in frame.values()) // _FRAME_BYTES
        declared = _declared(env) if has_output and not episode else {}
        yield Row(episode, 0, declared | player.fields | frame, count, is_last=False)
        endings: Any = 0
        for step in range(1, longest + 1):
            batch = player.play()
            endings = endings + player.ended
            mean, least = (endings.mean(), endings.min()) if wanted > 1 else (endings, endings)
            is_last = bool(mean >= wanted and least) or step == longest
            if has_output:
                player.check_earlier(is_last)
            if frames and not is_last and not step % stride:
                player.fields |= flatten("frame", env.render())
            is_cut = step == longest and not batch.episodes
            ended = count if is_cut else batch.episodes
            yield Row(episode, step, player.fields, count, is_last, ended, batch.seconds, is_cut)
            if is_last:
                break


def resets(env: Any) -> Iterator[Row]:
    """For each seed, a reset with it and then one without."""
    count = sub_env_count(env) or 1
    for episode in range(_RESET_SEEDS):
        adapter, fields = adapt(env, episode * count), Fields()
        for name, reset in ("observation", adapter.seeded_reset()), ("next observation", adapter.reset):
            adapter.read_reset(reset())
            fields |= flatten(name, adapter.obs)
        yield Row(episode, 0, fields, count, ended=count)


def rewind(env: Any, adapter: Any = None) -> None:
    """Leave the env, and its workload's adapter, as the workload's own first reset did."""
    adapter = adapter or adapt(env)
    adapter.read_reset(adapter.seeded_reset()())
