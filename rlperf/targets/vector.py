"""Adapters for envs that play many episodes at once."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array

from . import masks, results
from .actions import RandomActions
from .kinds import sub_env_count
from .single import Adapter


class Vector(Adapter):
    """Gymnasium's VectorEnv, or an Env that is batched inside."""

    def __init__(self, env: Any, seed: int | None, use_masks: bool) -> None:
        self.count = sub_env_count(env) or 1
        self._mask = None
        self.is_one_env = False  # by what its step returns, whatever `num_envs` says
        super().__init__(env, seed, use_masks)

    @property
    def meaning(self) -> str:
        if self.is_one_env:
            return super().meaning
        return (
            f"one step of one of its {self.count:,} sub-envs" if self.count > 1 else "one step of its sub-env"
        )

    def read_step(self, result: Any) -> Any:
        """The rewards, and the two kinds of flag."""
        obs, reward, terminated, truncated, info = results.step_values(result)
        self.see(obs, info)
        return reward, terminated, truncated

    def outcome(self, result: Any) -> tuple[Any, ...]:
        obs, reward, *flags = super().outcome(result)
        return obs, list(self.env.call("last_reward")) if self._sub_envs_draw else reward, *flags

    def see(self, obs: Any, info: Any) -> None:
        earlier = self._mask
        super().see(obs, info)
        if not self.use_masks:
            return
        if isinstance(info, list):  # a dict for each sub-env
            found = [masks.find_mask(None, own) for own in info]
            if all(source for _, source in found) and found:
                self._mask, self.mask_source = [mask for mask, _ in found], found[0][1]
        elif self._mask is not None:
            # A masked reset speaks only for the sub-envs that it reset.
            given = next((info[f"_{key}"] for key in masks.KEYS if f"_{key}" in info), None)
            if isinstance(self._mask, np.ndarray) and given is not None and not given.all():
                known = np.ones_like(self._mask) if earlier is None else np.array(earlier)
                known[given] = self._mask[given]
                self._mask = known

    @functools.cached_property
    def _spaces(self) -> tuple[Any, Any]:
        """One sub-env's action space, if it is known, and the batch's, unless that is the env's own."""
        single: Any = getattr(self.env, "single_action_space", None)
        space = getattr(self.env, "action_space", None)
        if single is None and self._space_is_for_one_sub_env(space):
            single = space
        needs_batching = single is not None and (space is None or space is single)
        return single, batch_space(single, self.count) if needs_batching else None

    @property
    def single_action_space(self) -> Any:
        """None if it is not known."""
        return self._spaces[0]

    def _space_is_for_one_sub_env(self, space: Any) -> bool:
        obs, obs_space = self.obs, getattr(self.env, "observation_space", None)
        while isinstance(obs, Mapping) and obs and isinstance(obs_space, spaces.Dict):
            obs, obs_space = obs[key := next(iter(obs_space))], obs_space[key]
        shape = tuple(getattr(obs, "shape", ()))
        if shape[:1] != (self.count,):
            return False
        action_shape = getattr(space, "shape", None)
        if shape[1:] == getattr(obs_space, "shape", None):  # the observation's space is for one
            is_box_of_one = isinstance(space, spaces.Box) and len(space.shape) == 1
            return is_box_of_one or (action_shape or ())[:1] != (self.count,)
        return len(shape) > 1 and action_shape is not None and action_shape[:1] != (self.count,)

    @functools.cached_property
    def actions(self) -> RandomActions:
        batched = self._spaces[1]
        return RandomActions(lambda: self.env.action_space if batched is None else batched, self.seed)

    def draw(self) -> Any:
        if self._sub_envs_draw:
            return self.env.call("draw_action")
        self.actions.notice_change(in_place=False)
        mask, single = self._current_mask(), self._spaces[0]
        if mask is None or single is None:
            return self.actions.draw(mask)
        if isinstance(single, spaces.Discrete):
            rows = [results.to_numpy(row) for row in mask] if _is_ragged(mask) else mask
            return masks.legal_actions(single, rows, self.count, self.actions.rng)
        drawn = [masks.legal_action(single, _row(mask, n), self.actions.rng) for n in range(self.count)]
        batch: Any = create_empty_array(single, self.count)
        return concatenate(single, drawn, batch)

    @functools.cached_property
    def _sub_envs_draw(self) -> bool:
        return bool((getattr(self.env, "metadata", None) or {}).get("draws_actions"))

    def _find_mask_method(self) -> Any:
        inner = getattr(self.env, "unwrapped", self.env)
        if own := masks.mask_method(self.env) or masks.mask_method(inner):
            return own
        # Asking for a method that is not there would end an async env's workers.
        if isinstance(inner, (SyncVectorEnv, AsyncVectorEnv)) and all(
            inner.call("has_wrapper_attr", masks.METHOD)
        ):
            return functools.partial(inner.call, masks.METHOD)
        return None


def _is_ragged(mask: Any) -> bool:
    return isinstance(mask, (tuple, list)) or (isinstance(mask, np.ndarray) and mask.dtype == object)


def _row(mask: Any, index: int) -> Any:
    if isinstance(mask, Mapping):
        return {key: _row(part, index) for key, part in mask.items()}
    return mask[index]


class StableBaselines(Vector):
    def seeded_reset(self) -> Any:
        self.env.seed(self.seed)
        return self.reset

    def read_reset(self, result: Any) -> None:
        self.see(result, self._reset_infos())

    def _reset_infos(self) -> list[Any]:
        return list(getattr(self.env.unwrapped, "reset_infos", [{}] * self.count))

    def read_step(self, result: Any) -> Any:
        obs, reward, done, infos = result
        # Where an episode ended, the observation is the next one's, and the info is not.
        fresh = self._reset_infos()
        self.see(obs, [fresh[n] if over else infos[n] for n, over in enumerate(done)])
        return reward, done, done

    def outcome(self, result: Any) -> tuple[Any, ...]:
        obs, reward, done, infos = result
        truncated = np.array([bool(info.get("TimeLimit.truncated")) for info in infos])
        return obs, reward, np.logical_and(done, ~truncated), truncated

    def _space_is_for_one_sub_env(self, space: Any) -> bool:
        return True

    def _find_mask_method(self) -> Any:
        has_masks = hasattr(self.env, "has_attr") and self.env.has_attr(masks.METHOD)
        return functools.partial(self.env.env_method, masks.METHOD) if has_masks else None
