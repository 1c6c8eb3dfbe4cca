"""The env of one side of `rlperf compare`. Nothing heavy is imported before its cold start is timed."""

from __future__ import annotations

import functools
import os
import random
import time
from typing import Any

from ..model.compared import EnvArgument, Facts
from ..targets.kinds import kind_of, layers, sub_env_count, time_limit
from ..targets.naming import Target, TargetError, closing, use_device
from ..timing.cold_start import FIRST_STEPS


def _generators(env: Any) -> str:
    """The state of each of Python's and NumPy's generators that it may draw from."""
    import numpy as np

    found = [value for _, layer in layers(env) for value in getattr(layer, "__dict__", {}).values()]
    states: list[Any] = [random.getstate(), np.random.get_state()]
    states += [one.getstate() for one in found if isinstance(one, random.Random)]
    states += [one.get_state() for one in found if isinstance(one, np.random.RandomState)]
    states += [one.bit_generator.state for one in found if isinstance(one, np.random.Generator)]
    return repr(states)


class Compared:
    def __init__(self, settings: list[Any]) -> None:
        self.argument = argument = EnvArgument(*settings)
        self._target = Target(argument.text, dict(argument.kwargs), argument.folder, any_kind=True)
        self._form = "single"

    def _make(self, count: int | None) -> Any:
        """A single env is copied, and a vector env gets the count."""
        from ..timing.env_workloads import copies

        keyword = count and self._target.count_keyword()
        env = self._target(**{keyword: count} if keyword else {})
        self._form = "vector" if kind_of(env).has_sub_envs else "single"
        if count in (None, sub_env_count(env) or 1):
            return env
        with closing(env):
            if self._form == "vector":
                raise TargetError(
                    f"it has {sub_env_count(env):,} sub-envs, and not {count:,}; let it take num_envs"
                )
        self._form = "copies"
        return copies(self._target, "sync", count or 1, self.argument.masks)

    def workload(self, benchmark: Any, count: int | None) -> Any:
        argument, start = self.argument, time.monotonic()
        os.chdir(argument.folder)
        use_device(argument.device)
        from ..targets.policies import load_policy
        from ..timing.env_workloads import stepping

        env = benchmark.enter(closing(self._make(count)))
        if getattr(env, "render_mode", None) == "human":
            raise TargetError("render mode 'human' slows each step to the screen's frame rate; leave it out")
        autoreset = argument.autoreset if self._form == "vector" else None
        policy = load_policy(argument.policy) if argument.policy else None
        play = functools.partial(stepping, env, argument.seed, policy, argument.masks, autoreset)
        (trial := play()).run(FIRST_STEPS)
        seconds = time.monotonic() - start
        from ..outputs.transitions import obstacle, spaces_of

        trial.restart()
        before = _generators(env)
        trial.run(FIRST_STEPS)
        draws = self._form == "vector" or _generators(env) != before
        has_masks = bool(trial.adapter.mask_source)
        benchmark.rlperf_facts = Facts(
            seconds,
            self._form,
            trial.sub_envs,
            spaces_of(trial),
            time_limit(env),
            has_masks,
            draws,
            obstacle(trial),
        )
        self.sub_envs = trial.sub_envs
        return play()

    def for_episodes(self) -> tuple[Any, str | None]:
        """An env that plays many soon, and its autoreset mode if that was given."""
        if self._form != "vector":
            return self._target(), None
        count = min(max(self.sub_envs, 64), 256) if self._target.count_keyword() else None
        return self._make(count), self.argument.autoreset
