"""What runs in a worker, so that an env which crashes or hangs takes nothing else with it."""

import contextlib
import dataclasses
import functools
import gc
import os
import sys
import time
from collections.abc import Iterator
from typing import Any

import gymnasium as gym

import rlperf
from rlperf.profiling.env import profile_steps
from rlperf.survey import soak as soaking
from rlperf.survey.runner import Settings
from rlperf.targets import Target, TargetError
from rlperf.targets.kinds import Kind, kind_of, layers
from rlperf.targets.naming import closing, use_device
from rlperf.targets.policies import load_policy
from rlperf.timing.comparison import judge
from rlperf.timing.env_workloads import copies, stepping
from rlperf.timing.provenance import mlx_device
from rlperf.timing.sampling import sample, sample_episodes, sample_in_turns
from rlperf.timing.stepping import Stepping

os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
rlperf.use_openblas()

Fields = dict[str, Any]


def run(job: str, text: str, fields: Fields, *arguments: Any) -> Any:
    settings = Settings(**fields)
    use_device(settings.device)
    return globals()[job](Target(text, settings.kwargs, any_kind=True), settings, *arguments)


def _made_on(device: str | None, target: Target) -> Any:
    """An async env's worker is a new process, which would start on MLX's default device."""
    use_device(device)
    return target()


def libraries(target: Target, settings: Settings) -> Fields:
    """Those that the env loads. It has to be a worker's first job, with no device, which would load MLX."""
    with _playing(target(), settings) as steps:
        steps.run(1)
    uses_mlx, has_other = "mlx.core" in sys.modules, "torch" in sys.modules or "jax" in sys.modules
    try:
        import mlx.core as mx
    except ImportError:
        return {"uses_mlx": False, "has_other": has_other, "has_gpu": False}
    return {"uses_mlx": uses_mlx, "has_other": has_other, "has_gpu": mx.is_available(mx.gpu)}


@contextlib.contextmanager
def _playing(env: Any, settings: Settings, *, lengths: bool = False) -> Iterator[Stepping]:
    with closing(env):
        if getattr(env, "render_mode", None) == "human":
            raise TargetError("render mode 'human' slows each step to the screen's frame rate; leave it out")
        policy = load_policy(settings.policy) if settings.policy else None
        yield stepping(env, settings.seed, policy, settings.masks, settings.autoreset, lengths=lengths)


def _description(steps: Stepping) -> Fields:
    adapter = steps.adapter
    return {
        "kind": adapter.kind,
        "step_means": adapter.meaning,
        "num_envs": steps.sub_envs,
        "masks": adapter.mask_source if adapter.use_masks and not steps.policy else None,
        "warnings": steps.caveats,
        "mlx_device": mlx_device(),
    }


def step(target: Target, settings: Settings, patience: float) -> Fields:
    with _playing(target(), settings, lengths=True) as steps:
        sizes: list[int] = []
        timed, _ = sample_episodes(
            steps, settings.duration, patience, lambda: sizes.append(soaking.memory() or 0)
        )
        facts = _description(steps)
        facts["warnings"] += soaking.signs_of_wear(timed, (soaking.memory() or 0) - sizes[0])
        return {
            "measurement": dataclasses.asdict(timed),
            "episode_length": steps.episode_length,
            "policy_seconds": steps.policy_seconds / steps.steps if steps.policy else None,
            **facts,
        }


def reset(target: Target, settings: Settings) -> Fields:
    with closing(target()) as env:
        return dataclasses.asdict(rlperf.measure_reset(env, settings.duration, settings.seed))


def init(target: Target, settings: Settings) -> Fields:
    return dataclasses.asdict(rlperf.measure_init(target, settings.duration, settings.seed))


def render(target: Target, settings: Settings) -> Fields:
    with closing(target(**target.render_options())) as env:
        return dataclasses.asdict(rlperf.measure_render(env, settings.duration, settings.seed))


def soak(target: Target, settings: Settings, seconds: float) -> Fields:
    with _playing(target(), settings) as steps:
        return dataclasses.asdict(
            soaking.soak(steps.env, seconds, steps.policy, settings.masks, settings.autoreset)
        )


def profile(target: Target, settings: Settings) -> Fields:
    with _playing(target(), settings) as steps:
        return {"profile": profile_steps(steps, settings.duration, settings.patience), **_description(steps)}


class _Limited:
    """The least that ends episodes where the wrappers' time limit does."""

    def __init__(self, env: Any, limit: int) -> None:
        self.env, self.limit = env, limit
        self._step, self._left = env.step, limit

    @property
    def action_space(self) -> Any:
        return self.env.action_space

    def get_wrapper_attr(self, name: str) -> Any:
        return getattr(self.env, name)

    def reset(self, **options: Any) -> Any:
        self._left = self.limit
        return self.env.reset(**options)

    def step(self, action: Any) -> Any:
        self._left -= 1
        return self._step(action) if self._left else (*self._step(action)[:3], True, {})


def wrappers(target: Target, settings: Settings) -> Fields | None:
    """What the wrappers add to each step. The two take turns, since the difference is often small."""
    with _playing(target(), settings) as wrapped, closing(target()) as other:
        bare = getattr(other, "unwrapped", other)
        if bare is other:
            return None
        names = []
        for _, layer in layers(other):
            if layer is bare:
                break
            names.append(type(layer).__name__)
        if kind_of(bare) is not kind_of(other):
            raise TargetError("they change what a step is; `rlperf profile` splits it among them")
        if kind_of(bare) is Kind.SINGLE and (
            limit := getattr(getattr(other, "spec", 0), "max_episode_steps", 0)
        ):
            bare = _Limited(bare, limit)  # or it would play other episodes than the wrapped one
        unwrapped = stepping(bare, settings.seed, wrapped.policy, settings.masks, settings.autoreset)
        if settings.masks and unwrapped.adapter.mask_source != wrapped.adapter.mask_source:
            raise TargetError("they give the action mask; `rlperf profile` splits a step among them")
        first, second = sample_in_turns([unwrapped, wrapped], settings.duration / 2)
        result = judge(first.measurement(), second.measurement(), 0, paired=True)
        return {
            "names": names,
            "bare_seconds": result.old.seconds,
            "seconds": result.new.seconds - result.old.seconds,
            "interval": [result.old.seconds * (ratio - 1) for ratio in result.interval],
        }


def vector_kinds(target: Target, settings: Settings, has_sub_envs: bool) -> list[str]:
    if has_sub_envs:
        return ["native"] if target.count_keyword() else []
    spec = target.spec()
    kinds = ["sync", "async", *(["native"] if spec and spec.vector_entry_point else [])]
    with contextlib.suppress(ImportError):
        from rlperf.kernels.envs.dynamics import DYNAMICS

        kinds += ["mlx"] if spec and spec.id in DYNAMICS and not target.kwargs else []
    return kinds


def _make_vector(target: Target, settings: Settings, kind: str, count: int, has_sub_envs: bool) -> Any:
    if has_sub_envs:
        return target(**{target.count_keyword() or "num_envs": count})
    if kind in ("sync", "async"):
        return copies(functools.partial(_made_on, settings.device, target), kind, count, settings.masks)
    if kind == "native":
        return gym.make_vec(target.spec().id, count, "vector_entry_point", **target.kwargs)
    from rlperf.kernels import make_vec

    return make_vec(target.spec().id, count)


def vector_step(
    target: Target, settings: Settings, kind: str, count: int, has_sub_envs: bool, patience: float
) -> Fields:
    import psutil

    start, free = time.perf_counter(), psutil.virtual_memory().available
    try:
        envs = _make_vector(target, settings, kind, count, has_sub_envs)
        setup_seconds = time.perf_counter() - start
        # A mode that the user gave is the env's own, and not that of Gymnasium's or rlperf's vector forms.
        autoreset = settings.autoreset if kind == "native" else None
        steps = stepping(envs, settings.seed, None, settings.masks, autoreset)
        if has_sub_envs and steps.sub_envs != count:
            raise TargetError(f"asked for {count:,} envs, it made {steps.sub_envs:,}")
        timed, whole = (
            sample_episodes(steps, settings.duration, patience)
            if patience
            else (sample(steps, settings.duration), True)
        )
    except (EOFError, ConnectionError):
        raise TargetError("a worker died") from None  # the parent ends the others
    left, seconds, warnings = psutil.virtual_memory().available, time.perf_counter() - start, steps.caveats
    other_observations = False
    if kind in ("native", "mlx") and not has_sub_envs:
        with closing(target()) as single:
            other_observations = envs.single_observation_space.shape != single.observation_space.shape
    with closing(envs):
        del envs, steps
    gc.collect()  # frees the workers' semaphores
    return {
        "measurement": dataclasses.asdict(timed),
        "setup_seconds": max(setup_seconds, (seconds - settings.duration) / 2),
        "memory_share": max(free - left, 0) / free,
        "other_observations": other_observations,
        "whole_episodes": whole,
        "warnings": warnings,
    }
