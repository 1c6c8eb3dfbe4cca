"""Gymnasium's vector-env contract over the steppers."""

import copy
import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import mlx.core as mx
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from rlperf._checks import whole_number
from rlperf.kernels.arrays import host_array, mlx_array, on_cpu
from rlperf.kernels.envs import portable
from rlperf.kernels.envs.dynamics import DYNAMICS
from rlperf.kernels.envs.steppers import make_stepper
from rlperf.targets.autoreset import parse_mode

MAX_ENVS = 2**24

Step = tuple[Any, Any, Any, Any, dict[str, Any]]


class EnvState(NamedTuple):
    """All that decides a batch's future."""

    settings: mx.array  # uint32 [4]: env count, time limit, and the two halves of the random key
    physics: mx.array  # float32 [variables, N], the fields in order; as `env.unwrapped.state` in Gymnasium
    clock: mx.array  # int32 [2, N]: steps in this episode (-1 if a reset is due), and episodes begun


def make_vec(
    env_id: str,
    num_envs: int = 1,
    *,
    autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    max_episode_steps: int | None = None,
    form: str | None = None,
    output: str = "mlx",
) -> "MlxVectorEnv":
    """A vector env on the device that is MLX's default now.

    Args:
        env_id: a classic-control env's id, or one given to `register_env`.
        num_envs: how many copies step together.
        autoreset_mode: whether an env whose episode has ended is reset by the NEXT_STEP, or in the SAME_STEP.
        max_episode_steps: the time limit, in place of the env's own.
        form: "fused" or "portable"; by default fused where it can run.
        output: "mlx" arrays, or "numpy" ones, which Gymnasium's vector wrappers need.
    """
    if output not in ("mlx", "numpy"):
        raise ValueError(f"output must be 'mlx' or 'numpy', not {output!r}")
    if env_id not in DYNAMICS:
        raise ValueError(f"there is no MLX form of {env_id!r}; there are {', '.join(DYNAMICS)}")
    mode = AutoresetMode[parse_mode(autoreset_mode)]
    if mode is AutoresetMode.DISABLED:
        raise ValueError("the MLX envs reset by themselves: use NEXT_STEP or SAME_STEP")
    limit = DYNAMICS[env_id].max_episode_steps if max_episode_steps is None else max_episode_steps
    limit = whole_number("max_episode_steps", limit, 1, 2**31 - 2)
    return MlxVectorEnv(env_id, whole_number("num_envs", num_envs, 1, MAX_ENVS), mode, limit, form, output)


class MlxVectorEnv(VectorEnv):
    """Returns arrays that never change afterwards; takes NumPy or MLX actions."""

    spec: EnvSpec

    def __init__(
        self, env_id: str, num_envs: int, mode: AutoresetMode, limit: int, form: str | None, output: str
    ) -> None:
        self.num_envs, self.dynamics = num_envs, DYNAMICS[env_id]
        self.metadata = {"autoreset_mode": mode, "render_modes": []}
        self.spec = dataclasses.replace(gym.registry.get(env_id) or EnvSpec(env_id), max_episode_steps=limit)
        self.single_observation_space = copy.deepcopy(self.dynamics.observation_space)
        self.single_action_space = copy.deepcopy(self.dynamics.action_space)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._limit, self._on_cpu, self._numpy = limit, on_cpu(), output == "numpy"
        self._same_step = mode is AutoresetMode.SAME_STEP
        self._action_shape = (num_envs, *(self.single_action_space.shape or ()))
        self.stepper = make_stepper(self.dynamics, self._same_step, self._action_shape, form)
        self._started = False
        self.form = self.stepper.form

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, Any]:
        if options:
            raise ValueError(f"the MLX envs take no reset options (got {list(options)}); set `state` instead")
        super().reset(seed=None if seed is None else whole_number("seed (one for all envs)", seed, 0))
        n, key = self.num_envs, self.np_random.integers(2**32, size=2)
        clock = np.zeros((2, n), np.int32)
        clock[0] = -1  # a reset is a step with every env due for one
        physics = np.zeros((self.dynamics.variables, n), np.float32)
        self.stepper.load(np.array([n, self._limit, *key], np.uint32), physics, clock)
        self._started = True
        return self.step(np.zeros(self._action_shape, np.float32))[0], {}

    def step(self, actions: Any) -> Step:
        if getattr(actions, "shape", None) != self._action_shape or not self._started:
            actions = self._checked(actions)
        results = self.stepper.step_to_numpy(actions) if self._numpy else self.stepper.step(actions)
        if self._same_step:
            return _with_info(list(results))
        obs, rewards, terminated, truncated = results
        return obs, rewards, terminated, truncated, {}

    def _checked(self, actions: Any) -> Any:
        self._require_reset()
        actions = actions if isinstance(actions, mx.array) else np.asarray(actions)
        if actions.shape != self._action_shape:
            raise ValueError(f"actions must have shape {self._action_shape}, not {actions.shape}")
        return actions

    def _require_reset(self) -> None:
        if not self._started:
            raise gym.error.ResetNeeded("call reset() first")

    @property
    def state(self) -> EnvState:
        self._require_reset()
        return EnvState(*self.stepper.dump())

    @state.setter
    def state(self, state: Sequence[Any]) -> None:
        n = self.num_envs
        layout = ((4,), np.uint32), ((self.dynamics.variables, n), np.float32), ((2, n), np.int32)
        arrays = []
        for name, value, (shape, dtype) in zip(EnvState._fields, state, layout, strict=True):
            arrays.append(host_array(value).astype(dtype, order="C"))
            if arrays[-1].shape != shape:
                raise ValueError(f"state.{name} must have shape {shape}, not {arrays[-1].shape}")
        if arrays[0][0] != n:
            raise ValueError(f"state.settings is for {arrays[0][0]} envs, not {n}")
        self.stepper.load(*arrays)
        self._started = True

    def transition(self, state: Sequence[mx.array], actions: mx.array) -> tuple[EnvState, Step]:
        """`step` as a pure function, for use inside `mx.compile`. It does not check the actions' values."""
        step = portable.transition(self.dynamics, self._same_step)
        settings, physics, clock = state
        physics, clock, *results = step(
            settings,
            physics,
            clock,
            mlx_array(actions, mx.float32, "actions").reshape(self._action_shape).flatten(),
        )
        return EnvState(settings, physics, clock), _with_info(results)

    def __getstate__(self) -> dict[str, Any]:
        # The stepper holds raw pointers, which a copy must not share.
        arrays = [np.array(array) for array in self.state] if self._started else None
        return {**vars(self), "stepper": arrays, "dynamics": self.spec.id}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        if saved["dynamics"] not in DYNAMICS:
            raise ValueError(f"call register_env for {saved['dynamics']!r} before this env is loaded")
        vars(self).update(saved, dynamics=DYNAMICS[saved["dynamics"]])
        with mx.stream(mx.cpu if self._on_cpu else mx.gpu):
            self.stepper = make_stepper(self.dynamics, self._same_step, self._action_shape, self.form)
        if self._started:
            self.state = saved["stepper"]


def _with_info(results: list[Any]) -> Step:
    obs, rewards, terminated, truncated, *final = results
    # Always there under SAME_STEP, since asking whether any episode ended would stall the GPU.
    info = {"final_obs": final[0], "_final_obs": final[1]} if final else {}
    return obs, rewards, terminated, truncated, info
