"""Reading what an env's `step` and `reset` return."""

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np

from .naming import TargetError

_OLD_GYM = "port it, or wrap it in shimmy's GymV21CompatibilityV0"


def to_numpy(values: Any) -> np.ndarray:
    # NumPy cannot read a tensor that is on a GPU, or has a gradient.
    return np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)


def _described(result: Any) -> str:
    if inspect.iscoroutine(result):
        result.close()
    return f"{len(result)} values" if isinstance(result, (tuple, list)) else f"a {type(result).__name__}"


def step_values(result: Any) -> Any:
    if isinstance(result, (tuple, list)) and len(result) == 5:
        return result
    found = _described(result)
    fix = f"that is old Gym's API: {_OLD_GYM}" if found == "4 values" else "wrap it in a gymnasium.Env"
    raise TargetError(
        f"step returned {found}, not the five of (obs, reward, terminated, truncated, info); {fix}"
    )


def reset_values(result: Any) -> Any:
    if isinstance(result, (tuple, list)) and len(result) == 2:
        return result
    raise TargetError(
        f"reset returned {_described(result)}, not (obs, info); if that is old Gym's API, {_OLD_GYM}"
    )


def check_reset_takes_seed(env: Any) -> None:
    try:
        inspect.signature(env.reset).bind_partial(seed=0)
    except ValueError:
        return  # a native method, which has no signature
    except TypeError:
        raise TargetError(
            f"reset takes no `seed`, as in old Gym's API; add the argument, or {_OLD_GYM}"
        ) from None


def has_flag_per_agent(flags: Any) -> bool:
    return isinstance(flags, (tuple, list, Mapping)) or bool(getattr(flags, "ndim", 0))


def episode_over(terminated: Any, truncated: Any) -> bool:
    """With a flag for each agent, the episode is over once all of them are done."""
    if not (has_flag_per_agent(terminated) or has_flag_per_agent(truncated)):
        return bool(terminated or truncated)
    named = [flags for flags in (terminated, truncated) if isinstance(flags, Mapping)]
    if not named:
        return bool(np.logical_or(to_numpy(terminated), to_numpy(truncated)).all())
    agents = {agent for flags in named for agent in flags}
    # RLlib lists only the agents that moved, and speaks for all under one key.
    return all(
        any(flags.get(agent) if isinstance(flags, Mapping) else flags for flags in (terminated, truncated))
        for agent in (["__all__"] if "__all__" in agents else agents)
    )


def total_reward(reward: Any) -> float:
    """Over all agents or objectives."""
    if isinstance(reward, Mapping):
        return sum(map(total_reward, reward.values()))
    return float(to_numpy(reward).sum())
