"""Train PPO on an env, and say where the time went."""

import contextlib
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium as gym

from rlperf._text import error_text, rate_text
from rlperf.monitor import VectorTrainMonitor
from rlperf.targets import Target
from rlperf.timing.provenance import provenance

RETURN_EPISODES = 100
TRIAL_SECONDS = 0.5


@dataclass(frozen=True)
class Job:
    target: Target
    num_envs: int = 16
    seed: int = 0
    form: str | None = None
    gymnasium: bool = False
    hidden: tuple[int, ...] = (64, 64)
    activation: str = "tanh"
    shared: bool = False

    def make_envs(self) -> tuple[Any, str]:
        from rlperf.kernels import make_vec
        from rlperf.kernels.envs.dynamics import DYNAMICS

        env_id = self._registered_id(DYNAMICS)
        if env_id in DYNAMICS and not self.target.kwargs and not self.gymnasium:
            envs = make_vec(env_id, self.num_envs, form=self.form)
            return envs, f"MLX, {envs.form}"
        return gym.vector.SyncVectorEnv([self._flat_env] * self.num_envs), "Gymnasium sync"

    def _registered_id(self, known: Any) -> str:
        module, _, name = self.target.text.rpartition(":")
        if not module and name in known:
            return name
        try:
            spec = self.target.spec()  # which imports the module, and that may call `register_env`
        except ValueError:
            if name in known:
                return name
            raise
        return spec.id if spec else ""

    def _flat_env(self) -> Any:
        env = self.target()
        if not isinstance(env, gym.Env) or getattr(env, "num_envs", 1) > 1:
            raise ValueError(f"train needs a single Gymnasium env, and {self.target.text} is not one")
        space = env.observation_space
        if isinstance(space, gym.spaces.Box):
            return env
        with contextlib.suppress(NotImplementedError):
            if isinstance(gym.spaces.flatten_space(space), gym.spaces.Box):
                return gym.wrappers.FlattenObservation(env)
        env.close()
        raise ValueError(
            f"observations must flatten to a row of numbers, and {_unflattenable(space)} does not; "
            "wrap the env in FilterObservation or TransformObservation"
        )

    def make_ppo(self, envs: Any) -> Any:
        from rlperf.kernels import PPO, ActorCritic
        from rlperf.kernels.rollout import space_sizes

        obs_size, action_size, continuous = space_sizes(envs)
        network: dict[str, Any] = {
            "hidden": self.hidden,
            "activation": self.activation,
            "shared": self.shared,
        }
        policy = ActorCritic(obs_size, action_size, continuous=continuous, seed=self.seed, **network)
        return PPO(envs, policy, seed=self.seed, minibatch_size=16 * max(self.num_envs, 16), form=self.form)


def _unflattenable(space: Any, path: str = "observation") -> str:
    parts = space.items() if isinstance(space, gym.spaces.Dict) else ()
    for key, part in enumerate(space) if isinstance(space, gym.spaces.Tuple) else parts:
        with contextlib.suppress(NotImplementedError):
            if isinstance(gym.spaces.flatten_space(part), gym.spaces.Box):
                continue
        return _unflattenable(part, f"{path}[{key!r}]")
    return f"the {type(space).__name__} space of {path}"


@dataclass(frozen=True)
class TrainingReport:
    env: str
    env_form: str
    num_envs: int
    seed: int
    steps: int
    episodes: int
    mean_return: float | None
    mean_return_episodes: int
    steps_per_second: float
    training_seconds: float
    seconds: dict[str, float]  # "compile" is apart; the rest add up to training_seconds
    rollout: str  # "fused", "device" or "stepwise"
    update: str  # "fused" or "portable"
    why_not_faster: str | None
    device_choice: str
    interrupted: bool
    context: dict[str, Any]


def _trial_rate(job: Job, device: str) -> float:
    import mlx.core as mx

    with mx.stream(getattr(mx, device)), contextlib.closing(job.make_envs()[0]) as envs:
        ppo = job.make_ppo(envs)  # which compiles
        start = time.perf_counter()
        while not ppo.steps or time.perf_counter() - start < TRIAL_SECONDS:
            ppo.iterate()
        return ppo.steps / (time.perf_counter() - start)


def choose_device(job: Job, asked: str | None) -> tuple[str, str]:
    """The device, and why."""
    import mlx.core as mx

    has_gpu = mx.is_available(mx.gpu)
    if asked == "gpu" and not has_gpu:
        raise ValueError("this machine has no GPU that MLX can use; use --device cpu")
    if asked or not has_gpu:
        return asked or "cpu", "as asked" if asked else "there is no GPU"
    rates = {"cpu": _trial_rate(job, "cpu")}
    try:
        rates["gpu"] = _trial_rate(job, "gpu")
    except (RuntimeError, ValueError) as error:
        return "cpu", f"a trial on the GPU failed: {error_text(error)}"
    figures = ", ".join(f"{device} {rate_text(rate, 'step')}" for device, rate in rates.items())
    return max(rates, key=rates.__getitem__), f"faster in a short trial: {figures}"


class RecentReturns:
    """A sink that keeps just enough records to cover the last RETURN_EPISODES."""

    def __init__(self) -> None:
        self._records: deque[tuple[int, float]] = deque()
        self.episodes = 0

    def __call__(self, record: dict[str, Any]) -> None:
        if record["kind"] == "episodes":
            self._records.append((record["episodes_in_record"], record["return"]))
            self.episodes += record["episodes_in_record"]
            while self.episodes - self._records[0][0] >= RETURN_EPISODES:
                self.episodes -= self._records.popleft()[0]

    def mean(self) -> float | None:
        return sum(count * mean for count, mean in self._records) / self.episodes if self.episodes else None


def train(
    job: Job,
    steps: int,
    device: str | None,
    sinks: list[Any],
    on_iteration: Callable[[int, float | None], Any],
) -> tuple[TrainingReport, Any]:
    """The report and the policy. After Ctrl-C, they are of the part that was done."""
    import mlx.core as mx

    start, recent = time.perf_counter(), RecentReturns()
    device, reason = choose_device(job, device)

    def after_iteration(diagnostics: dict[str, float]) -> None:
        start = time.perf_counter()
        monitor.record_metrics(diagnostics)
        ppo.seconds["monitor"] += time.perf_counter() - start
        on_iteration(ppo.steps, recent.mean())

    with mx.stream(getattr(mx, device)):
        envs, env_form = job.make_envs()
        monitor = VectorTrainMonitor(
            envs, [recent, *sinks], every=max(20, job.num_envs), action_samples=200 if sinks else 0
        )
        with contextlib.closing(monitor):
            ppo = job.make_ppo(monitor)
            ready, interrupted = time.perf_counter(), False
            try:
                ppo.learn(steps, after_iteration)
            except KeyboardInterrupt:
                interrupted = True
            seconds = time.perf_counter() - ready
        parts = {name: value for name, value in ppo.seconds.items() if name not in ("bookkeeping", "compile")}
        report = TrainingReport(
            env=job.target.text,
            env_form=env_form,
            num_envs=job.num_envs,
            seed=job.seed,
            steps=ppo.steps,
            episodes=monitor.episodes,
            mean_return=recent.mean(),
            mean_return_episodes=recent.episodes,
            steps_per_second=ppo.steps / seconds,
            training_seconds=seconds,
            seconds=parts | {"bookkeeping": seconds - sum(parts.values()), "compile": ready - start},
            rollout=ppo.rollout_method,
            update=ppo.update_method,
            why_not_faster=ppo.why_not_faster,
            device_choice=reason,
            interrupted=interrupted,
            context=provenance(),
        )
    return report, ppo.policy
