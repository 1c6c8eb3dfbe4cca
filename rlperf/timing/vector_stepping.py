"""Stepping many envs at once, and counting their real steps under autoreset."""

from typing import Any

import numpy as np

from ..targets.autoreset import Autoreset
from ..targets.kinds import Kind, kind_of
from ..targets.results import to_numpy
from .stepping import Policy, Stepping, timed
from .workloads import Batch


class VectorStep(Stepping):
    """`envs.step`, counting one unit for each sub-env that really stepped."""

    def __init__(
        self,
        envs: Any,
        seed: int | None = 0,
        policy: Policy | None = None,
        masks: bool | None = True,
        autoreset: Any = None,
        *,
        lengths: bool = False,
    ) -> None:
        """`lengths`: keep `episode_length`, which takes a pass over all sub-envs after each call."""
        if not kind_of(envs).has_sub_envs:
            raise TypeError("this is a single env; use measure_step")
        self._autoreset = Autoreset(envs, autoreset)
        self._keep_lengths, self._any_ended = lengths, False
        self._forget_episodes()
        super().__init__(envs, seed, policy, masks)
        self.sub_envs = self.adapter.count

    @property
    def mode(self) -> str:
        return self._autoreset.mode

    def _forget_episodes(self) -> None:
        self._autoreset.forget_episodes()
        self.resetting = 0
        self._ended: Any = None  # the sub-envs that ended in the last call, or that wait for a reset
        self._played: Any = 0

    def restart(self) -> None:
        super().restart()
        self._forget_episodes()

    @property
    def caveats(self) -> list[str]:
        if not (self._autoreset.is_assumed and self._any_ended):
            return super().caveats
        return [
            *super().caveats,
            f"the env declares no autoreset mode and shows none, so steps were counted as under {self.mode}; "
            'say which with metadata["autoreset_mode"], autoreset= or --autoreset',
        ]

    def _learn_from_failure(self) -> bool:
        if self._autoreset.may_be_disabled and self._ended is not None:
            self._autoreset.settle("DISABLED")
            self._episodes = self._steps_in_episodes = 0
            return True
        return super()._learn_from_failure()

    def _read(self, result: Any) -> tuple[Any, np.ndarray, bool]:
        """The rewards, a flag for each row that came back, and whether one flag ended them all."""
        reward, *flags = self.adapter.read_step(result)
        terminated, truncated = map(to_numpy, flags)
        if terminated.ndim == truncated.ndim == 1:
            return reward, np.logical_or(terminated, truncated), False
        rows = next((len(values) for values in (terminated, truncated, to_numpy(reward)) if values.ndim), 1)
        self.adapter.is_one_env = rows == 1 < self.sub_envs
        ended_as_one = any(flag.ndim == 0 and flag for flag in (terminated, truncated))
        columns = [flag.reshape(rows if flag.ndim else 1, -1) for flag in (terminated, truncated)]
        return reward, np.broadcast_to(np.logical_or(*columns).all(axis=1), rows), ended_as_one

    def _run(self, calls: int) -> Batch:
        adapter, step = self.adapter, self.adapter.step
        seconds, reset_seconds, steps, episodes = 0.0, 0.0, 0, 0
        for _ in range(calls):
            result, elapsed = timed(step, self._next_action())
            seconds += elapsed
            reward, done, ended_as_one = self._read(result)
            mode, before = self.mode, self._ended
            if before is not None and before.shape != done.shape:
                before = None
            idle = self._autoreset.resetting(before, reward, done, adapter.info)
            if self.mode != mode:  # the lengths so far were counted under the wrong mode
                self._episodes = self._steps_in_episodes = 0
            # An Env has no masked reset, so its sub-envs wait, in no episode, until all have ended.
            if waits := self.mode == "DISABLED" and adapter.kind is Kind.BATCHED:
                idle = before
            fresh = done & ~idle if waits and idle is not None else done
            ended = int(np.count_nonzero(fresh))
            stepped = done.size - (0 if idle is None else int(np.count_nonzero(idle)))
            steps, episodes, self.steps = steps + stepped, episodes + ended, self.steps + stepped
            if self._keep_lengths:
                self._count_lengths(fresh, idle)
            self._ended = done | idle if waits and idle is not None else done.copy() if ended else None
            self.resetting = ended if self.mode == "NEXT_STEP" else 0
            if (ended_as_one and adapter.kind is Kind.BATCHED) or (waits and np.all(self._ended)):
                reset_seconds += self._reset(adapter.reset)
                self._forget_episodes()
            elif self.mode == "DISABLED" and ended and not waits:
                reset_seconds += self._reset(adapter.reset, options={"reset_mask": np.array(done)})
                self._ended = None
            self._any_ended |= self._ended is not None
        visible = reset_seconds if self.mode == "DISABLED" or reset_seconds else None
        return Batch(seconds + reset_seconds, steps, episodes, visible)

    def _count_lengths(self, ended: np.ndarray, idle: np.ndarray | None) -> None:
        played = self._played + (np.ones(ended.size, int) if idle is None else ~idle)
        self._episodes += int(np.count_nonzero(ended))
        self._steps_in_episodes += int(played[ended].sum())
        self._played = np.where(ended, 0, played)
