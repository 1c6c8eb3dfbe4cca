"""An env's operations as workloads."""

import time
from collections.abc import Callable
from typing import Any

from .._text import error_text
from ..targets.adapters import adapt
from ..targets.copies import make_copies
from ..targets.kinds import kind_of, layers, sub_env_count
from ..targets.naming import Target, closing
from . import lazy
from .stepping import Policy, Step, Stepping, timed
from .vector_stepping import VectorStep
from .workloads import Batch, Call, Workload

__all__ = ["Init", "Policy", "Render", "Reset", "Step", "VectorStep", "copies", "stepping"]

_TRIAL_STEPS = 20


def stepping(
    env: Any,
    seed: int | None = 0,
    policy: Policy | None = None,
    masks: bool | None = True,
    autoreset: Any = None,
    *,
    lengths: bool = False,
) -> Stepping:
    """The step workload for an env of any kind."""
    if kind_of(env).has_sub_envs:
        return VectorStep(env, seed, policy, masks, autoreset, lengths=lengths)
    return Step(env, seed, policy, masks)


def copies(make_env: Callable[[], Any], kind: str, count: int, masks: bool = True) -> Any:
    """A "sync" or "async" vector env, set up to suit what a short trial of one env shows."""
    with closing(make_env()) as env:
        trial = Step(env, masks=masks)
        trial.run(1)
        trial.run(_TRIAL_STEPS)
    return make_copies(make_env, kind, count, trial.adapter)


def describe(target: Target) -> dict[str, Any]:
    """What kind of env it is, how it renders, and the packages that define it, from a short trial."""
    with closing(target()) as env:
        steps = stepping(env)
        steps.run(1)
        packages = sorted({type(layer).__module__.partition(".")[0] for _, layer in layers(env)})
    has_sub_envs = steps.adapter.kind.has_sub_envs
    found = {"has_sub_envs": has_sub_envs, "count_keyword": has_sub_envs and target.count_keyword()}
    try:
        found["render_mode"] = options = target.render_options()
        with closing(target(**options)) as env:
            Render(env).run(1)
        found["render"] = options
    except Exception as error:
        found["no_render"] = error_text(error)
    return found | {"packages": packages}


class Reset(Call):
    def __init__(self, env: Any, seed: int | None = 0) -> None:
        adapter = adapt(env, seed)
        lazy.finish(adapter.seeded_reset()())  # seeding is slow, and training does it once
        super().__init__(adapter.reset if adapter.kind == "aec" else env.reset, "reset")


class Init(Workload):
    """Making an env and its first reset. Each is closed after the clock has stopped."""

    unit = "init"

    def __init__(self, make_env: Callable[[], Any], seed: int | None = 0) -> None:
        if not callable(make_env):
            raise TypeError("expected a function that makes an env, such as `lambda: gymnasium.make(...)`")
        self.make_env, self.seed = make_env, seed

    def run(self, calls: int) -> Batch:
        seconds = 0.0
        for _ in range(calls):
            start = time.perf_counter()
            env = self.make_env()
            seconds += time.perf_counter() - start
            with closing(env):
                seconds += timed(adapt(env, self.seed).seeded_reset())[1]
        return Batch(seconds, calls)


class Render(Workload):
    unit = "frame"

    def __init__(self, env: Any, seed: int | None = 0) -> None:
        adapter, mode = adapt(env, seed), getattr(env, "render_mode", None)
        problem = None
        if mode is None:
            problem = "the env has no render mode, so render() draws nothing"
        elif mode == "human":
            problem = "render mode 'human' waits for the screen's frame rate"
        elif mode.endswith("_list"):
            problem = f"render mode {mode!r} draws in step(), and render() only hands the frames over"
        if problem:
            raise ValueError(f"{problem}; make it with render_mode='rgb_array'")
        adapter.seeded_reset()()
        self.frames = Call(env.render, units=sub_env_count(env) or 1)

    def run(self, calls: int) -> Batch:
        return self.frames.run(calls)
