"""A rollout that stays on MLX's device, with one wait at its end."""

import time
from typing import Any

import mlx.core as mx
import numpy as np
from gymnasium.vector import AutoresetMode

from rlperf.kernels.rollout.collector import Collector, Rollout

_STEPS_PER_SUBMISSION = 16  # the device works on these while Python builds the next


class DeviceCollector(Collector):
    """One wait hides how policy and env share the time, so `warm_up` measures that: it times whole rollouts,
    and the env alone on their actions.
    """

    method = "device"
    _env_share: float | None = None

    def _step(self, state: list[mx.array], actions: mx.array) -> list[mx.array]:
        if self.continuous:
            space = self.envs.single_action_space
            actions = mx.clip(actions, mx.array(space.low, mx.float32), mx.array(space.high, mx.float32))
        return self.inner.stepper.transition(*state, actions.astype(mx.float32).reshape(-1))

    def graph(self, state: list[mx.array], obs: mx.array, steps: int, submit: Any) -> list[mx.array]:
        """Lazily: the physics and clock at the end, then a Rollout's arrays up to `truncated`."""
        policy, all_obs, drawn, results = self.networks.agent, [obs], [], []
        for t in range(1, steps + 1):
            drawn.append(policy.act(all_obs[-1]))
            physics, clock, obs, *others = self._step(state, drawn[-1])
            state = [state[0], physics, clock]
            all_obs.append(obs)
            results.append(others[:4])
            if t % _STEPS_PER_SUBMISSION == 0:
                submit(state, obs, results[-_STEPS_PER_SUBMISSION:])
        rewards, terminated, truncated, *final = (mx.stack(list(x)) for x in zip(*results, strict=True))
        seen, actions = mx.stack(all_obs), mx.stack(drawn)
        log_probs = policy.log_prob(seen[:-1].flatten(0, 1), actions.flatten(0, 1)).reshape(rewards.shape)
        floats = [
            x.astype(mx.float32) for x in (actions, log_probs, rewards, final[0] if final else seen[1:])
        ]
        return [*state[1:], seen, *floats, terminated, truncated]

    def _play(self, steps: int) -> tuple[list[mx.array], float]:
        start = time.perf_counter()
        with mx.stream(self.inner.stepper.device):
            arrays = self.graph(self.inner.stepper.arrays, mx.array(self.obs), steps, mx.async_eval)
            mx.eval(arrays)
        return arrays, time.perf_counter() - start

    def _replay(self, actions: list[mx.array]) -> float:
        start, state, results = time.perf_counter(), self.inner.stepper.arrays, []
        with mx.stream(self.inner.stepper.device):
            for t, row in enumerate(actions, 1):
                results.append(self._step(state, row))
                state = [state[0], *results[-1][:2]]
                if t % _STEPS_PER_SUBMISSION == 0:
                    mx.async_eval(results[-_STEPS_PER_SUBMISSION:])
            mx.eval(results)
        return time.perf_counter() - start

    def warm_up(self, steps: int) -> None:
        key = self.networks.agent.keys["_key"]
        drawn = np.array(self._play(steps)[0][3])
        actions = [mx.array(row) for row in drawn[: 2 * _STEPS_PER_SUBMISSION]]
        whole, env = np.min([(self._play(len(actions))[1], self._replay(actions)) for _ in range(3)], 0)
        self._env_share = min(float(env / whole), 1.0) if whole else 0.0
        self.networks.agent.keys["_key"] = key

    def collect(self, steps: int) -> Rollout:
        if self._env_share is None:
            self.warm_up(steps)
        arrays, seconds = self._play(steps)
        self.inner.stepper.arrays[1:] = arrays[:2]
        rollout = Rollout._make([*map(np.asarray, arrays[2:]), np.ones((steps, len(self.obs)), bool)])
        if self.mode is AutoresetMode.NEXT_STEP:
            rollout = rollout._replace(next_obs=rollout.all_obs[1:])
        return self._finish_whole(rollout, seconds, self._env_share or 0.0)
