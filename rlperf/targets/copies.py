"""Many copies of an env, as one of Gymnasium's vector envs."""

import functools
from collections.abc import Callable
from typing import Any

import gymnasium as gym
from gymnasium import spaces

from .actions import converter_like
from .adapters import adapt
from .single import Adapter


class _Anything(gym.Space):
    """Gymnasium's vector envs pass the values of a custom space on as they are."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Anything)

    def contains(self, x: Any) -> bool:
        return True


class _Hosted(gym.Env):
    """An env that Gymnasium could not batch. It draws its own actions, when asked off the clock."""

    metadata = {"render_modes": [], "draws_actions": True, "keeps_rewards": True}

    def __init__(self, make_env: Callable[[], Any], use_masks: bool, converts: bool) -> None:
        self.observation_space, self.action_space = _Anything(), _Anything()
        self._adapter, self._converts = adapt(make_env(), None, use_masks), converts
        self._over = False
        self._result: Any = None  # of the last step

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        if seed is not None:
            self._adapter.seed = seed
        self._adapter.read_reset(self._adapter.reset(seed=seed))
        self._over, self._result = False, None
        return self._adapter.obs, {}

    def step(self, action: Any) -> Any:
        self._result = self._adapter.step(action)
        self._over = self._adapter.read_step(self._result)
        return self._adapter.obs, 0.0, self._over, False, {}

    def last_reward(self) -> Any:
        """As the env gave it, which may be one for each agent."""
        return self._adapter.outcome(self._result)[1] if self._result else 0.0

    def draw_action(self) -> Any:
        if self._over:
            return None
        convert = converter_like(self._adapter.obs) if self._converts else None
        return convert(self._adapter.draw()) if convert else self._adapter.draw()

    def close(self) -> None:
        getattr(self._adapter.env, "close", lambda: None)()


def _fits_shared_memory(space: Any) -> bool:
    if isinstance(space, (spaces.Dict, spaces.Tuple)):
        return all(map(_fits_shared_memory, space.values() if isinstance(space, spaces.Dict) else space))
    return isinstance(space, (spaces.Box, spaces.Discrete, spaces.MultiBinary, spaces.MultiDiscrete))


def make_copies(make_env: Callable[[], Any], kind: str, count: int, tried: Adapter) -> Any:
    """`kind` is "sync" or "async". `tried` has played a few steps of one such env."""
    env = tried.env
    hosted = bool(tried.convert) or tried.space_varies or tried.flag_per_agent or not isinstance(env, gym.Env)
    if hosted:
        make_env = functools.partial(_Hosted, make_env, tried.use_masks, bool(tried.convert))
    if kind == "sync":
        return gym.vector.SyncVectorEnv([make_env] * count)
    shared = not hosted and _fits_shared_memory(env.observation_space)
    # Spawned, because a fork after MLX has run hangs the child. A daemon could start no process of its own.
    return gym.vector.AsyncVectorEnv([make_env] * count, shared_memory=shared, context="spawn", daemon=False)
