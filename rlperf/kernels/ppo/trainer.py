"""The training loop."""

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from rlperf._checks import number_within, whole_number
from rlperf.kernels.advantages import gae
from rlperf.kernels.arrays import host_array, on_cpu
from rlperf.kernels.forms import use_fused
from rlperf.kernels.policy import ActorCritic
from rlperf.kernels.ppo import fused
from rlperf.kernels.ppo.portable import DIAGNOSTICS, Batch, Coefficients, PortableLearner
from rlperf.kernels.ppo.rollout import Player, Rollout

MAX_ROLLOUT_NUMBERS = 2**30


def make_learner(
    policy: ActorCritic, coefficients: Coefficients, seed: int | None, form: str | None
) -> fused.FusedLearner | PortableLearner:
    if on_cpu() and form == "fused" and not fused.supports(policy):
        raise ValueError("the fused form trains only a plain float32 ActorCritic with nothing frozen")
    if (
        on_cpu()
        and fused.supports(policy)
        and use_fused(form, fused.UPDATE)
        and use_fused(form, fused.FORWARD)
    ):
        return fused.FusedLearner(policy, coefficients, seed)
    return PortableLearner(policy, coefficients)


class PPO:
    """Trains `policy` on a vector env with Box observations and Discrete or Box actions.

    `seconds` says where the time has gone, and `steps` counts real env steps. With `normalize_rewards`,
    rewards are divided by the running size of the discounted returns, and values are in those units.
    """

    def __init__(
        self,
        envs: Any,
        policy: ActorCritic | None = None,
        *,
        seed: int | None = 0,
        rollout_steps: int = 128,
        epochs: int = 4,
        minibatch_size: int = 256,
        learning_rate: float = 1e-3,
        gamma: float = 0.99,
        lam: float = 0.95,
        clip: float = 0.2,
        value_coef: float = 0.5,
        entropy_coef: float = 0.0,
        max_grad_norm: float = 0.5,
        normalize_rewards: bool = True,
        form: str | None = None,
    ) -> None:
        started = time.perf_counter()
        self._rollout_steps = whole_number("rollout_steps", rollout_steps)
        self._epochs = whole_number("epochs", epochs)
        self._minibatch_size = whole_number("minibatch_size", minibatch_size)
        self._learning_rate = number_within("learning_rate", learning_rate, 0, 10)
        self._gamma, self._lam = number_within("gamma", gamma, 0, 1), number_within("lam", lam, 0, 1)
        coefficients = Coefficients(
            number_within("clip", clip, 0, 10, above=True),
            number_within("value_coef", value_coef, 0, 1e6),
            number_within("entropy_coef", entropy_coef, 0, 1e6),
            number_within("max_grad_norm", max_grad_norm, 0, math.inf, above=True),
        )
        self._player = player = Player(envs, seed)
        if self._rollout_steps * envs.num_envs * player.obs_size > MAX_ROLLOUT_NUMBERS:
            raise ValueError(f"a rollout may hold {MAX_ROLLOUT_NUMBERS:,} numbers; use fewer envs or steps")
        sizes = player.obs_size, player.action_size, player.continuous
        if policy is None:
            policy = ActorCritic(*sizes[:2], continuous=player.continuous, seed=seed)
        if (policy.observation_size, policy.action_size, policy.continuous) != sizes:
            raise ValueError(
                f"the env needs a policy with (observation_size, action_size, continuous) = {sizes}"
            )
        self.policy = policy
        self.steps = 0
        self._form, self._learner = form, make_learner(policy, coefficients, seed, form)
        self._rng = np.random.default_rng(seed)
        self._normalize_rewards = normalize_rewards
        self._squared_returns, self._return_count = 0.0, 0
        self.seconds = dict.fromkeys(["env", "policy", "gae", "update", "compile"], 0.0)
        self._compile()
        self.seconds = dict.fromkeys(self.seconds, 0.0) | {"compile": time.perf_counter() - started}

    def learn(
        self, steps: int, callback: Callable[[dict[str, float]], Any] | None = None
    ) -> dict[str, float]:
        """Iterate for at least `steps` more steps, while the learning rate falls linearly to zero."""
        steps = whole_number("steps", steps)
        goal = self.steps + steps
        while self.steps < goal:
            diagnostics = self.iterate(self._learning_rate * (goal - self.steps) / steps)
            if callback:
                callback(diagnostics)
        return diagnostics

    def iterate(self, learning_rate: float | None = None) -> dict[str, float]:
        """One rollout, and the epochs of updates on it. Returns the diagnostics."""
        start = time.perf_counter()
        self._learner.load()
        rollout = self._player.play(self._learner.act, self._rollout_steps)
        while not rollout.valid.any():  # a one-step rollout can be all resets
            rollout = self._player.play(self._learner.act, self._rollout_steps)
        self.seconds["env"] += time.perf_counter() - start - rollout.policy_seconds
        self.seconds["policy"] += rollout.policy_seconds
        if not (np.isfinite(rollout.rewards).all() and np.isfinite(rollout.next_obs).all()):
            raise ValueError(f"the env returned NaN or infinity in the rollout after step {self.steps:,}")
        batch, explained_variance = self._prepare(rollout)

        start = time.perf_counter()
        rate = (
            self._learning_rate
            if learning_rate is None
            else number_within("learning_rate", learning_rate, 0, 10)
        )
        means = self._learner.update(batch, self._minibatches(rollout.valid), rate)
        self.seconds["update"] += time.perf_counter() - start
        self.steps += int(rollout.valid.sum())
        return {**dict(zip(DIAGNOSTICS, means, strict=True)), "explained_variance": explained_variance}

    def _prepare(self, rollout: Rollout) -> tuple[Batch, float]:
        start = time.perf_counter()
        obs, next_obs, actions = (
            x.reshape(-1, *x.shape[2:]) for x in (rollout.obs, rollout.next_obs, rollout.actions)
        )
        # In one batch each, which is far cheaper than step by step.
        log_probs = self._learner.log_prob(obs, actions)
        values, next_values = (self._learner.value(x).reshape(rollout.rewards.shape) for x in (obs, next_obs))
        evaluated = time.perf_counter()

        rewards = rollout.rewards / self._reward_scale(rollout)
        advantages, returns = self._gae(rollout, rewards, values, next_values, self._lam)
        errors, targets = (x[rollout.valid].var() for x in (advantages, returns))
        explained_variance = float(1 - errors / targets) if targets else math.nan
        self.seconds["policy"] += evaluated - start
        self.seconds["gae"] += time.perf_counter() - evaluated
        return Batch(obs, actions, log_probs, advantages.ravel(), returns.ravel()), explained_variance

    def _gae(
        self, rollout: Rollout, rewards: Any, values: Any, next_values: Any, lam: float
    ) -> list[np.ndarray]:
        ends = rollout.terminated, rollout.truncated
        return list(
            map(host_array, gae(rewards, values, next_values, *ends, self._gamma, lam, form=self._form))
        )

    def _reward_scale(self, rollout: Rollout) -> float:
        if not self._normalize_rewards or not (rollout.rewards.any() or self._squared_returns):
            return 1.0
        zeros = np.zeros_like(rollout.rewards)
        returns = self._gae(rollout, rollout.rewards, zeros, zeros, lam=1.0)[1][rollout.valid]
        self._squared_returns += float(np.square(returns, dtype=np.float64).sum())
        self._return_count += returns.size
        return math.sqrt(self._squared_returns / self._return_count) or 1.0

    def _minibatches(self, valid: np.ndarray) -> np.ndarray:
        """Shuffled indices of the real steps. A few repeat in place of the resets, so shapes stay fixed."""
        size = min(self._minibatch_size, valid.size)
        shape = math.ceil(valid.size / size), size
        rows = np.flatnonzero(valid).astype(np.uint32)
        return np.concatenate([np.resize(self._rng.permutation(rows), shape) for _ in range(self._epochs)])

    def _compile(self) -> None:
        """Run every compiled function on blank data, so that compiling is timed apart."""
        blank = self._player.empty_rollout(self._rollout_steps)
        self._learner.act(blank.obs[0])
        self._learner.compile(self._prepare(blank)[0], self._minibatches(blank.valid))
