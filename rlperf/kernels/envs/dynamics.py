"""What defines an MLX env, and the registry that `make_vec` reads."""

import contextlib
import functools
import inspect
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

from rlperf._checks import whole_number

MAX_VARIABLES = 4096  # a state lives on a thread's stack
MAX_CHOICES = 2**24  # as far as float32 counts

Fields = Mapping[str, Any]
Outcome = tuple[Fields, Any, Any]  # the next state, the reward, terminated
Uniform = Callable[[int, float, float], Any]


@dataclass(frozen=True, eq=False)
class Dynamics:
    """The arguments of `register_env`."""

    id: str
    state: dict[str, int]
    observation_space: spaces.Box
    action_space: spaces.Box | spaces.Discrete
    max_episode_steps: int
    start: Callable[[Uniform], Fields]
    advance: Callable[..., Outcome]
    observe: Callable[[Any], Any]
    source: str | None
    verify: bool

    @functools.cached_property
    def draws(self) -> bool:
        """Whether `advance` takes `uniform`. A third parameter with a default is its own, unless so named."""
        try:
            third = list(inspect.signature(self.advance).parameters.values())[2]
        except (IndexError, ValueError):
            return False
        is_plain = third.kind <= third.POSITIONAL_OR_KEYWORD
        return is_plain and (third.default is third.empty or third.name == "uniform")

    @property
    def variables(self) -> int:
        return sum(self.state.values())

    @property
    def obs_size(self) -> int:
        return self.observation_space.shape[0]

    @property
    def choices(self) -> int:
        """0 where the action is continuous."""
        return int(self.action_space.n) if isinstance(self.action_space, spaces.Discrete) else 0

    @property
    def action_size(self) -> int:
        return math.prod(self.action_space.shape or ())

    def fields(self) -> Iterator[tuple[str, int, int]]:
        """Each field's name, first row and size."""
        row = 0
        for name, size in self.state.items():
            yield name, row, size
            row += size


DYNAMICS: dict[str, Dynamics] = {}


def register_env(
    env_id: str,
    *,
    state: Mapping[str, int],
    observation_space: spaces.Space[Any],
    action_space: spaces.Space[Any],
    max_episode_steps: int,
    start: Callable[[Uniform], Fields],
    advance: Callable[..., Outcome],
    observe: Callable[[Any], Sequence[Any]],
    source: str | Path | None = None,
    verify: bool = True,
) -> None:
    """Let `make_vec(env_id, N)` build this env. Registering an id again replaces it.

    The three functions work on all N envs at once, in MLX. They read a state's fields as attributes, and
    return one as a dict. A field is float32: `[N]` if its size is 1, and else `[size, N]` or a list of rows.

    Args:
        env_id: the env's name.
        state: each field's name and size, in order.
        observation_space: one env's; a float32 Box with one axis.
        action_space: one env's; a Discrete that starts at 0, or a Box with one axis.
        max_episode_steps: the time limit, at which an episode is truncated.
        start: `start(uniform)` gives an episode's first state. `uniform(draw, low, high)` is the episode's
            random number of index `draw`.
        advance: `advance(state, action)` gives the next state, the reward and `terminated`. A discrete
            action is int32 `[N]`, and a continuous one float32 `[size, N]`, not clipped. As
            `advance(state, action, uniform)`, it gets random numbers too, which are new in each step.
        observe: `observe(state)` gives the observation, as a list of rows.
        source: the three functions in C++, in place of those that are traced: the text, or a `Path` to it.
        verify: on first use, check on the CPU too that the two forms agree. A GPU always checks.
    """
    if not isinstance(state, Mapping) or not state:
        raise ValueError("state must be a dict of each field's name and size, such as {'position': 2}")
    for name in state:
        if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
            raise ValueError(f"a state field needs a name that C++ accepts, not {name!r}")
    sizes = {name: whole_number(f"the size of {name!r}", size) for name, size in state.items()}
    whole_number("the state's total size", sum(sizes.values()), 1, MAX_VARIABLES)
    if not _is_row(observation_space) or observation_space.dtype != np.float32:
        raise ValueError(f"observation_space must be a float32 Box with one axis, not {observation_space}")
    if isinstance(action_space, spaces.Discrete) and action_space.start == 0:
        whole_number("the number of actions", int(action_space.n), 1, MAX_CHOICES)
    elif not _is_row(action_space):
        raise ValueError(f"action_space must be a Discrete from 0 or a Box with one axis, not {action_space}")
    assert isinstance(observation_space, spaces.Box) and isinstance(
        action_space, spaces.Box | spaces.Discrete
    )
    for name, function in {"start": start, "advance": advance, "observe": observe}.items():
        if not callable(function):
            raise ValueError(f"{name} must be a function, not a {type(function).__name__}")
    if isinstance(source, str) and "(" not in source:
        source = Path(source)  # no C++ function lacks a bracket, so this is a file's name
    text = source.expanduser().read_text(encoding="utf-8-sig") if isinstance(source, Path) else source
    limit = whole_number("max_episode_steps", max_episode_steps, 1, 2**31 - 2)
    DYNAMICS[env_id] = Dynamics(
        env_id, sizes, observation_space, action_space, limit, start, advance, observe, text, verify
    )
    # Gymnasium's registry is where rlperf's commands look for an env. It refuses some ids.
    with contextlib.suppress(gym.error.Error):
        entry_point = "rlperf.kernels:make_vec"
        gym.registry.setdefault(
            env_id, EnvSpec(env_id, vector_entry_point=entry_point, kwargs={"env_id": env_id})
        )


def _is_row(space: Any) -> bool:
    return isinstance(space, spaces.Box) and len(space.shape) == 1 and 0 < space.shape[0] <= MAX_VARIABLES
