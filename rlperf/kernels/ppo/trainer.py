"""The training loop."""

import math
import time
from collections.abc import Callable
from typing import Any

import mlx.nn as nn
import numpy as np

from rlperf._checks import number_within, whole_number
from rlperf._files import PathLike
from rlperf.kernels import networks
from rlperf.kernels.advantages import gae_on_host
from rlperf.kernels.agents import first_key
from rlperf.kernels.arrays import on_cpu
from rlperf.kernels.forms import ASKED_FOR, known_obstacle, use_fused, warn_once
from rlperf.kernels.policy import ActorCritic
from rlperf.kernels.ppo import checkpoint, fused, state
from rlperf.kernels.ppo.portable import DIAGNOSTICS, Batch, Coefficients, PortableLearner
from rlperf.kernels.ppo.settings import Settings
from rlperf.kernels.ppo.targets import RewardScale, explained_variance, values_of
from rlperf.kernels.rollout import Rollout, env_obstacle, make_collector, space_sizes

MAX_ROLLOUT_NUMBERS = 2**30
PARTS = ("env", "policy", "gae", "update", "monitor", "bookkeeping")


_KERNELS = networks.FORWARD, fused.UPDATE, fused.SHUFFLE


def make_learner(
    policy: nn.Module, coefficients: Coefficients, seed: int | None, form: str | None
) -> fused.FusedLearner | PortableLearner:
    if on_cpu() and form != "portable":
        if not (obstacle := networks.obstacle_in(policy)):
            if all(use_fused(form, kernel) for kernel in _KERNELS):
                return fused.FusedLearner(policy, coefficients, seed)
        elif form == "fused":
            raise ValueError(f"the fused form trains only an ActorCritic's own networks, and {obstacle}")
    return PortableLearner(policy, coefficients, seed)


class PPO:
    """Proximal policy optimisation (Schulman et al. 2017), with the clipped surrogate objective.

    Args:
        envs: a vector env with Box observations and Discrete or Box actions.
        policy: the module to train; by default a new `ActorCritic`. Frozen weights stay. Its `__call__` takes
            observations `[rows, size]`, and returns logits or a Gaussian's means, `[rows, action_size]`. It
            has `value(obs)`, or returns the values second; and for continuous actions, an array `log_std`.
        seed: of the envs, the first weights, the sampled actions and the minibatches.
        rollout_steps: the horizon: how often each env is stepped in one iteration.
        epochs: passes over each rollout.
        minibatch_size: transitions in each gradient step.
        learning_rate: Adam's step size; `learn` anneals it.
        gamma: the discount factor.
        lam: GAE's lambda, from 0 (one-step TD errors) to 1 (Monte Carlo returns).
        clip: epsilon: the objective gains nothing from a probability ratio further than this from 1.
        value_coef: the weight of the critic's mean squared error in the loss.
        entropy_coef: the weight of the entropy bonus.
        max_grad_norm: the gradient is scaled down to this global L2 norm.
        normalize_rewards: divide rewards by the running root mean square of the discounted returns.
            Values are then in those units.
        form: "fused" or "portable"; by default fused where it can run.

    `steps` counts real env steps, and `seconds` says where the time has gone.
    """

    def __init__(
        self,
        envs: Any,
        policy: nn.Module | None = None,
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
        loss = clip, value_coef, entropy_coef, max_grad_norm
        settings = Settings(
            rollout_steps, epochs, minibatch_size, learning_rate, gamma, lam, *loss, normalize_rewards, form
        )
        sizes = space_sizes(envs)
        if settings.rollout_steps * envs.num_envs * max(sizes[0], sizes[1] * sizes[2]) > MAX_ROLLOUT_NUMBERS:
            raise ValueError(f"a rollout may hold {MAX_ROLLOUT_NUMBERS:,} numbers; use fewer envs or steps")
        if policy is None:
            policy = ActorCritic(*sizes[:2], continuous=sizes[2], seed=seed)
        self._assemble(envs, policy, settings, seed)
        self._learner.agent.check(*sizes)
        if form is None and on_cpu() and (obstacle := networks.obstacle_in(policy)):
            warn_once(f'{obstacle}; form="portable" says that you know')
        self._collector.reset(seed)
        self._compile()
        self.seconds = dict.fromkeys(PARTS, 0.0) | {"compile": time.perf_counter() - started}

    def _assemble(self, envs: Any, policy: nn.Module, settings: Settings, seed: int | None) -> None:
        self.policy, self._settings, self.steps = policy, settings, 0
        self._learner = make_learner(policy, settings.coefficients, seed, settings.form)
        self._collector = make_collector(envs, self._learner, settings.form)
        self._obstacles = [obstacle] if (obstacle := env_obstacle(envs)) else []
        if on_cpu() and self._learner.method != "fused":
            own = networks.obstacle_in(policy) or known_obstacle(*_KERNELS) or ASKED_FOR
            self._obstacles += [own] if own not in self._obstacles else []
        self._rng, self._reward_scale = np.random.default_rng(seed), RewardScale()
        self._schedule = [0, 0]  # the step at which the last `learn` ends, and its length
        self.seconds = dict.fromkeys([*PARTS, "compile"], 0.0)

    @property
    def rollout_method(self) -> str:
        """How rollouts are collected: "fused", "device" or "stepwise"."""
        return self._collector.method

    @property
    def update_method(self) -> str:
        """How the networks and the update run: "fused" or "portable"."""
        return self._learner.method

    @property
    def why_not_faster(self) -> str | None:
        """What keeps this run off its device's fastest path; None if it is on it."""
        return "; ".join(self._obstacles) or None

    def learn(
        self, steps: int | None = None, callback: Callable[[dict[str, float]], Any] | None = None
    ) -> dict[str, float]:
        """Iterate, while the learning rate falls linearly to zero. Returns the last diagnostics.

        Args:
            steps: at least this many more env steps. Without it, the last `learn` goes on where it stopped.
            callback: gets each iteration's diagnostics.
        """
        if steps is not None:
            steps = whole_number("steps", steps)
            self._schedule = [self.steps + steps, steps]
        goal, length = self._schedule
        if not length:
            raise ValueError("learn needs a number of steps: there is no earlier call to go on with")
        diagnostics: dict[str, float] = {}
        while self.steps < goal:
            diagnostics = self.iterate(self._settings.learning_rate * (goal - self.steps) / length)
            if callback:
                callback(diagnostics)
        return diagnostics

    def iterate(self, learning_rate: float | None = None) -> dict[str, float]:
        """One rollout, and the updates on it, at `learning_rate` if given. Returns the diagnostics."""
        started, counted = time.perf_counter(), sum(self.seconds.values())
        rate = self._settings.learning_rate if learning_rate is None else learning_rate
        rate = number_within("learning_rate", rate, 0, 10)
        try:
            self._learner.load()
            rollout = self._collect()
            batch, rows = self._prepare(rollout), np.flatnonzero(rollout.valid).astype(np.uint32)
            start = time.perf_counter()
            means = self._learner.update(batch, self._minibatches(rows, rollout.valid.size), rate)
            self.seconds["update"] += time.perf_counter() - start
            self.steps += len(rows)
            explained = explained_variance(batch.advantages, batch.returns, rows)
            return {**dict(zip(DIAGNOSTICS, means, strict=True)), "explained_variance": explained}
        finally:
            for part, seconds in self._collector.seconds.items():
                self.seconds[part] += seconds
                self._collector.seconds[part] = 0.0
            self.seconds["bookkeeping"] += (
                time.perf_counter() - started - (sum(self.seconds.values()) - counted)
            )

    def _collect(self) -> Rollout:
        rollout = self._collector.collect(self._settings.rollout_steps)
        while not rollout.valid.any():  # a one-step rollout can be all resets
            rollout = self._collector.collect(self._settings.rollout_steps)
        where = f"in the rollout after step {self.steps:,}"
        if not all(
            np.isfinite(x).all()
            for x in (rollout.rewards, rollout.next_obs, rollout.log_probs, rollout.actions)
        ):
            # Whichever came first spoiled the other.
            env = ~(np.isfinite(rollout.rewards) & np.isfinite(rollout.next_obs).all(2)).all(1)
            policy = ~np.isfinite(
                rollout.log_probs + rollout.actions.reshape(*rollout.valid.shape, -1).sum(2)
            ).all(1)
            first = (env | policy).argmax()
            if policy[first] and np.isfinite(rollout.obs[first]).all():
                raise ValueError(
                    f"PPO has diverged: the policy gave NaN or infinity {where}; lower learning_rate"
                )
            raise ValueError(f"the env returned NaN or infinity {where}")
        return rollout

    def _prepare(self, rollout: Rollout) -> Batch:
        start, settings = time.perf_counter(), self._settings
        values = values_of(self._learner, rollout)
        evaluated, rewards = time.perf_counter(), rollout.rewards
        if settings.normalize_rewards:
            rewards = rewards / self._reward_scale.update(rollout, settings.gamma, settings.form)
        ends = rollout.terminated, rollout.truncated
        targets = gae_on_host(rewards, *values, *ends, settings.gamma, settings.lam, settings.form)
        self.seconds["policy"] += evaluated - start
        self.seconds["gae"] += time.perf_counter() - evaluated
        columns = rollout.obs, rollout.actions, rollout.log_probs, *targets
        return Batch._make(x.reshape(-1, *x.shape[2:]) for x in columns)

    def _minibatches(self, rows: np.ndarray, calls: int) -> np.ndarray:
        """Shuffled indices of the real steps. A few repeat in place of the resets, so shapes stay fixed."""
        size = min(self._settings.minibatch_size, calls)
        length = math.ceil(calls / size) * size
        return self._learner.shuffle(rows, self._settings.epochs, length, self._rng).reshape(-1, size)

    def _compile(self) -> None:
        """Run every compiled function on blank data, so that compiling is timed apart."""
        self._collector.warm_up(self._settings.rollout_steps)
        blank = self._collector.blank(self._settings.rollout_steps)
        size = min(self._settings.minibatch_size, blank.valid.size)
        self._learner.compile(self._prepare(blank), np.arange(size, dtype=np.uint32)[None])

    def save(self, path: PathLike) -> None:
        """Write the run to `path`, atomically, as versioned safetensors. Call it between iterations."""
        checkpoint.write(path, *state.snapshot(self))

    @classmethod
    def load(cls, path: PathLike, envs: Any, policy: nn.Module | None = None, **changes: Any) -> "PPO":
        """The run that `save` wrote. On the same MLX envs it goes on exactly; others start new episodes.

        Args:
            path: the file.
            envs: the saved run's kind of env, in any number.
            policy: takes the weights; needed only if the run's was not a plain `ActorCritic`.
            changes: arguments of `PPO` to use in place of the saved ones, such as `form`. With a `seed`, the
                episodes and all later random numbers come from that.
        """
        try:
            document, arrays = checkpoint.read(path)
            policy = state.policy_for(document, arrays, envs, policy)
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None
        ppo = cls(envs, policy, **{"seed": document["steps"], **document["settings"], **changes})
        state.restore_progress(ppo, document, arrays)
        if "seed" in changes:
            ppo._learner.agent.keys["_key"] = first_key(changes["seed"])
        else:
            are_same_envs = "id" in document["envs"] and document["envs"] == state.describe(envs)
            state.restore_chance(ppo, document, arrays, episodes=are_same_envs)
        return ppo

    def __getstate__(self) -> dict[str, Any]:
        # The learner and the collector hold raw pointers and compiled functions, so a copy builds its own.
        kept = {name: value for name, value in vars(self).items() if name not in ("_learner", "_collector")}
        return {"kept": kept, "envs": self._collector.envs, "snapshot": state.snapshot(self)}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        self._assemble(saved["envs"], saved["kept"]["policy"], saved["kept"]["_settings"], 0)
        vars(self).update(saved["kept"])
        state.restore_progress(self, *saved["snapshot"])
        state.restore_chance(self, *saved["snapshot"], episodes=True)
