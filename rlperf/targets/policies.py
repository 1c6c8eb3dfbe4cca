"""From `--policy FILE:NAME` to a function of an observation and its info."""

import inspect
from collections.abc import Callable
from typing import Any

from .naming import TargetError, load

Policy = Callable[[Any, dict[str, Any]], Any]


def load_policy(text: str, *, prefer_installed: bool = False) -> Policy:
    found = load(text, "policy", prefer_installed)
    policy = found() if inspect.isclass(found) else found
    if hasattr(policy, "predict"):  # Stable-Baselines3's models, which also return a state
        return lambda obs, _: policy.predict(obs)[0]
    if not callable(policy):
        raise TargetError(f"{text} is a {type(policy).__name__}, not a function of (obs) or (obs, info)")
    try:
        parameters = inspect.signature(getattr(policy, "forward", policy)).parameters.values()
    except ValueError:  # a native function
        return lambda obs, _: policy(obs)
    needed = [p for p in parameters if p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD]
    if len(needed) == 2 or "info" in [p.name for p in parameters][1:2]:
        return policy
    return lambda obs, _: policy(obs)
