"""Stepping an env that plays one episode at a time, and what vector envs share with that."""

import time
import warnings
from collections.abc import Callable
from operator import length_hint
from typing import Any

from ..targets.actions import converter_like
from ..targets.adapters import adapt
from ..targets.kinds import Kind, kind_of
from ..targets.masks import UnfitMask
from ..targets.naming import TargetError
from ..targets.policies import Policy
from . import lazy
from .workloads import Batch, Workload

__all__ = ["Policy", "Step", "Stepping", "timed"]


def timed(fn: Callable[..., Any], *args: Any, **kwargs: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    result = fn(*args, **kwargs)
    searching = lazy.finish(result)
    return result, time.perf_counter() - start - searching


class Stepping(Workload):
    """`masks=None` ignores masks, as benchmarks did that predate them, unless the env then raises."""

    unit = "step"
    sub_envs = 1
    resetting = 0  # sub-envs that spend the next call on a reset

    def __init__(self, env: Any, seed: int | None, policy: Policy | None, masks: bool | None) -> None:
        self.env, self.policy, self._masks = env, policy, masks
        self.adapter = adapt(env, seed, bool(masks))
        self.policy_seconds = 0.0
        self._unfit_mask = ""
        self.steps = self._episodes = self._steps_in_episodes = 0
        self._reset(self.adapter.seeded_reset())
        if masks is None and policy is None and self.adapter.mask_source:
            warnings.warn(
                f"the env offers {self.adapter.mask_source}, which this benchmark ignores; in its "
                "class, set masks = True and raise the version to play legal moves, or set masks = False",
                stacklevel=4,
            )

    @property
    def episode_length(self) -> float | None:
        """The mean over the episodes that have ended."""
        return self._steps_in_episodes / self._episodes if self._episodes else None

    @property
    def caveats(self) -> list[str]:
        """What may make the figure wrong, each with its fix."""
        if not self._unfit_mask:
            return []
        return [
            f"{self._unfit_mask}, so moves were drawn without it and may be illegal; "
            "pass a policy, or turn masks off (--no-masks, or masks=False)"
        ]

    def restart(self) -> None:
        """Begin new episodes, off the clock."""
        self._reset(self.adapter.reset)

    def run(self, calls: int) -> Batch:
        try:
            return self._run(calls)
        except UnfitMask as error:
            self._unfit_mask, self.adapter.use_masks = str(error), False
            self._masks = False
            return self.run(calls)
        except Exception as error:
            if isinstance(error, TargetError) or self.policy or not self._learn_from_failure():
                raise
            try:
                self.restart()
            except Exception:
                raise error from None
            return self.run(calls)

    def _run(self, calls: int) -> Batch:
        raise NotImplementedError

    def _learn_from_failure(self) -> bool:
        """Whether the env may have raised because of how it was played, which is now put right."""
        adapter = self.adapter
        if self._masks is None and adapter.mask_source and not adapter.use_masks:
            adapter.use_masks = True
            return True
        if not self.steps and not adapter.convert:
            adapter.convert = converter_like(adapter.obs)
            return bool(adapter.convert)
        return False

    def _reset(self, reset: Callable[..., Any], **options: Any) -> float:
        result, seconds = timed(reset, **options)
        self.adapter.read_reset(result)
        return seconds

    def _next_action(self) -> Any:
        adapter = self.adapter
        if self.policy:
            action, seconds = timed(self.policy, adapter.obs, adapter.info)
            self.policy_seconds += seconds
            return action
        if not adapter.convert:
            return adapter.draw()
        action = adapter.convert(adapter.draw())
        lazy.finish(action)
        return action


class Step(Stepping):
    """`env.step`, with the reset at each episode's end.

    A plain env gets a whole batch of actions drawn ahead, and one reading of the clock. Where an action
    depends on the step before it, the clock stops between steps.
    """

    def __init__(
        self, env: Any, seed: int | None = 0, policy: Policy | None = None, masks: bool | None = True
    ) -> None:
        if kind_of(env).has_sub_envs:
            raise TypeError("this is a vector env; use measure_vector_step")
        self._played = 0  # steps of this episode
        self._drew_ahead = False
        super().__init__(env, seed, policy, masks)

    def restart(self) -> None:
        super().restart()
        self._played = 0

    def _can_draw_ahead(self) -> bool:
        adapter = self.adapter
        if self.policy or adapter.kind is not Kind.SINGLE or adapter.flag_per_agent or adapter.convert:
            return False
        adapter.actions.notice_change()
        return not (adapter.space_varies or (adapter.use_masks and adapter.mask_source))

    def _draw_ahead(self, calls: int) -> list[Any]:
        sample = self.adapter.actions.space.sample
        return [sample() for _ in range(calls)]

    def _run(self, calls: int) -> Batch:
        self._drew_ahead = self._can_draw_ahead() and self.steps > 0  # the first step shows what it returns
        if not self._drew_ahead:
            return self._play_each(calls)
        batch = self._play(self._draw_ahead(calls))
        if self._can_draw_ahead():
            return batch
        # A mask or another space came up on the way, so some of those moves may have been illegal.
        self._episodes = self._steps_in_episodes = 0
        self.restart()
        return self._run(calls)

    def _learn_from_failure(self) -> bool:
        return (self._drew_ahead and not self._can_draw_ahead()) or super()._learn_from_failure()

    def _play_each(self, calls: int) -> Batch:
        adapter, step = self.adapter, self.adapter.step
        seconds, resetting, episodes = 0.0, 0.0, 0
        for _ in range(calls):
            action = self._next_action()
            start = time.perf_counter()
            result = step(action)
            returned = time.perf_counter()
            seconds += returned - start + lazy.waiting(result)
            self.steps += 1
            self._played += 1
            if adapter.read_step(result):
                resetting += self._reset(adapter.reset)
                episodes += 1
                self._episodes += 1
                self._steps_in_episodes, self._played = self._steps_in_episodes + self._played, 0
        return Batch(seconds + resetting, calls, episodes, resetting)

    def _play(self, actions: list[Any]) -> Batch:
        step, plain, watch = self.env.step, lazy.PLAIN, lazy.library_loaded()
        episodes, resetting, searching = 0, 0.0, 0.0
        remaining, unfinished = iter(actions), 0
        obs, info = self.adapter.obs, self.adapter.info
        obs_type = reward_type = None  # the last plain ones; `is` costs less than looking in a set
        start = time.perf_counter()
        try:
            for action in remaining:
                obs, reward, terminated, truncated, info = step(action)
                if watch and (info or type(obs) is not obs_type or type(reward) is not reward_type):
                    if info or type(obs) not in plain or type(reward) not in plain:
                        searching += lazy.finish((obs, reward, info))
                    else:
                        obs_type, reward_type = type(obs), type(reward)
                if terminated or truncated:
                    ended = time.perf_counter()
                    obs, info = self.env.reset()
                    search = lazy.finish((obs, info)) if watch else 0.0
                    resetting += time.perf_counter() - ended - search
                    searching += search
                    episodes, unfinished = episodes + 1, length_hint(remaining)
            seconds = time.perf_counter() - start - searching
        finally:
            self.adapter.see(obs, info)
        self.steps += len(actions)
        self._played += len(actions)
        if episodes:
            self._episodes += episodes
            self._steps_in_episodes += self._played - unfinished
            self._played = unfinished
        return Batch(seconds, len(actions), episodes, resetting)
