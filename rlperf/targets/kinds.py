"""Telling the kinds of env apart by their shape, so that none of their libraries is imported."""

import enum
import numbers
import re
import sys
from collections.abc import Iterator
from typing import Any

_LIBRARIES = {"gymnasium", "gym", "pettingzoo", "dm_env"}
_ENV_NAME = re.compile(r"Env|Game|World|Simulator")


class Kind(enum.StrEnum):
    SINGLE = "single"
    VECTOR = "vector"  # Gymnasium's VectorEnv, or anything else with `num_envs` that is no Env
    BATCHED = "batched"  # an Env with `num_envs`
    SB3 = "sb3"
    PARALLEL = "parallel"
    AEC = "aec"

    @property
    def has_sub_envs(self) -> bool:
        return self in (Kind.VECTOR, Kind.BATCHED, Kind.SB3)


def is_env(env: Any) -> bool:
    return not isinstance(env, type) and all(callable(getattr(env, name, None)) for name in ("step", "reset"))


def is_env_class(cls: type) -> bool:
    """For a class that nobody has named as an env. Optimizers and schedulers have `step` and `reset` too."""
    return all(hasattr(cls, name) for name in ("step", "reset")) and any(
        base.__module__.partition(".")[0] in _LIBRARIES or _ENV_NAME.search(base.__name__)
        for base in cls.__mro__
    )


def sub_env_count(env: Any) -> int | None:
    for layer in (env, getattr(env, "unwrapped", env)):
        if isinstance(count := getattr(layer, "num_envs", None), numbers.Integral):
            return int(count)
    return None


def time_limit(env: Any) -> int | None:
    """The most steps of an episode, if it declares that."""
    spec = getattr(env, "spec", None) or getattr(next(iter(getattr(env, "envs", ())), None), "spec", None)
    limit = getattr(spec, "max_episode_steps", None) or getattr(env, "max_episode_steps", None)
    return limit if isinstance(limit, int) else None


def kind_of(env: Any) -> Kind:
    if not is_env(env):
        raise TypeError(f"expected an env, got {env!r}; make one with gymnasium.make")
    if hasattr(env, "agent_iter"):
        return Kind.AEC
    if callable(getattr(type(env), "action_space", None)) and (
        hasattr(env, "possible_agents") or hasattr(env, "agents")
    ):
        return Kind.PARALLEL
    if hasattr(env, "step_wait") and hasattr(env, "env_method"):
        return Kind.SB3
    if sub_env_count(env) is None:
        return Kind.SINGLE
    return Kind.BATCHED if isinstance(env, getattr(sys.modules.get("gymnasium"), "Env", ())) else Kind.VECTOR


def layers(env: Any, depth: int = 0) -> Iterator[tuple[int, Any]]:
    """Each wrapper and env in this process with its depth, outermost first."""
    yield depth, env
    own = getattr(env, "__dict__", {})  # not getattr, which wrappers pass down
    inner = [own.get(name) for name in ("env", "venv", "aec_env")]
    if isinstance(own.get("envs"), (list, tuple)):
        inner += own["envs"]
    for layer in inner:
        if layer is not env and is_env(layer):
            yield from layers(layer, depth + 1)
