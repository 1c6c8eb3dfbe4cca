"""When a vector env resets its sub-envs, and so which of its calls are real steps.

The timers, the profiler, the monitor and the rollouts all ask this. It imports neither Gymnasium nor NumPy
until it is used, since a profiled script must be the first to import them.
"""

import warnings
from collections.abc import Mapping
from typing import Any

from .._stack import first_outside_rlperf
from .kinds import Kind, kind_of

MODES = ("NEXT_STEP", "SAME_STEP", "DISABLED")  # the names of Gymnasium's AutoresetMode
ASSUMED = "autoreset_mode_is_assumed"  # a key of `metadata`, by which a wrapper says that it does not know

_FINAL_KEYS = ("final_obs", "final_observation", "final_info", "terminal_observation")
_STUCK_CALLS = 4  # in a row with the flags up, which show that an env does not reset itself


def parse_mode(mode: Any) -> str:
    """The name of an AutoresetMode, from itself or any usual spelling: "NextStep", "next-step"."""
    letters = "".join(filter(str.isalpha, str(getattr(mode, "name", mode)))).upper()
    for known in MODES:
        if letters == known.replace("_", ""):
            return known
    raise ValueError(f"unknown autoreset mode {mode!r}; use NEXT_STEP, SAME_STEP or DISABLED")


def _declared_mode(envs: Any) -> Any:
    # Before Gymnasium 1.4, vector envs of one class shared their metadata, so the attribute goes first.
    own = getattr(getattr(envs, "unwrapped", envs), "autoreset_mode", None)
    metadata = getattr(envs, "metadata", None) or {}
    return own or (None if metadata.get(ASSUMED) else metadata.get("autoreset_mode"))


class Autoreset:
    """An env's mode, as given or declared. Otherwise its kind's usual one holds, until it shows another.

    Under NEXT_STEP, the call after an episode's end gives neither reward nor flag. Under SAME_STEP, the info
    has a final observation. An env that never resets itself keeps its flags up.
    """

    def __init__(self, envs: Any, given: Any = None) -> None:
        kind = kind_of(envs)
        stated = given or ("SAME_STEP" if kind is Kind.SB3 else _declared_mode(envs))
        self.mode = parse_mode(stated) if stated else "NEXT_STEP" if kind is Kind.VECTOR else "SAME_STEP"
        self.is_stated = bool(stated)
        self.is_assumed = self.may_be_disabled = not stated
        self.forget_episodes()

    def forget_episodes(self) -> None:
        self._calls = self._stuck_calls = 0

    def warn_if_assumed(self, advice: str) -> None:
        if self.is_assumed:
            message = (
                f"this vector env declares no autoreset mode, so {self.mode} is assumed "
                f"until it shows another; {advice}"
            )
            warnings.warn(message, RuntimeWarning, stacklevel=first_outside_rlperf())

    def settle(self, mode: str) -> None:
        self.mode, self.is_assumed = mode, False
        self.may_be_disabled &= mode != "DISABLED"

    def resetting(self, ended: Any, reward: Any, done: Any, info: Any) -> Any:
        """The sub-envs that spent this call on a reset, and so did not step; None if there are none.

        `ended` has those that ended in the call before, as a mask or as indices, or is None.
        """
        if self.is_assumed or self.may_be_disabled:
            self._watch(ended, reward, done, info)
        return ended if self.mode == "NEXT_STEP" else None

    def _watch(self, ended: Any, reward: Any, done: Any, info: Any) -> None:
        from .results import to_numpy

        self._calls += 1
        infos = info if isinstance(info, list) else [info]
        if any(isinstance(one, Mapping) and key in one for one in infos for key in _FINAL_KEYS):
            self.may_be_disabled = False
            self.settle("SAME_STEP")
        elif ended is not None and (stayed := done[ended]).size:
            self._stuck_calls = self._stuck_calls + 1 if stayed.all() else 0
            # Episodes of one step also keep their flags up, but from the very first call.
            if self.may_be_disabled and _STUCK_CALLS <= self._stuck_calls < self._calls - 1:
                self.settle("DISABLED")
            elif self.is_assumed and (stayed.any() or to_numpy(reward).reshape(done.size, -1)[ended].any()):
                self.settle("SAME_STEP")
            self.may_be_disabled &= bool(stayed.all())
