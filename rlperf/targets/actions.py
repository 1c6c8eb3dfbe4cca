"""Seeded random actions from a space that may change, or be the user's own."""

import copy
import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from .masks import legal_action
from .naming import TargetError


def is_standard(space: Any) -> bool:
    """Whether it is made of Gymnasium's own spaces alone."""
    if not type(space).__module__.startswith("gymnasium.spaces.") or type(space) is spaces.Space:
        return False
    parts = getattr(space, "spaces", [space.feature_space] if hasattr(space, "feature_space") else [])
    return all(map(is_standard, parts.values() if isinstance(parts, Mapping) else parts))


class RandomActions:
    """`current` gives the space as it is now."""

    def __init__(self, current: Callable[[], Any], seed: int | None) -> None:
        self.current, self.rng = current, np.random.default_rng(seed)
        self._first = current()
        # A custom space may ask its env what is legal, and a copy of it would ask a copy.
        self.custom = not is_standard(self._first)
        self.changing = False
        # Otherwise a copy, so that seeding leaves the caller's space alone.
        self.space = self._first if self.custom else copy.deepcopy(self._first)
        if hasattr(self.space, "seed"):
            self.space.seed(seed)

    def notice_change(self, *, in_place: bool = True) -> None:
        """Looking for a change in place is slow, so a caller may do that less often."""
        if not self.changing:
            now = self.current()
            self.changing = now is not self._first or (in_place and not self.custom and now != self.space)

    def draw(self, mask: Any = None) -> Any:
        if not (self.changing or self.custom):
            return legal_action(self.space, mask, self.rng)
        space = self.current()
        if type(space) is spaces.Discrete and mask is None:
            return space.start + self.rng.integers(space.n)
        if is_standard(space):
            space = copy.deepcopy(space)
            space.seed(int(self.rng.integers(2**31)))
        elif mask is None and getattr(type(space), "sample", spaces.Space.sample) is spaces.Space.sample:
            raise TargetError(
                f"the action space, a {type(space).__name__}, has no sample(); give it one, or pass a policy"
            )
        return legal_action(space, mask, self.rng)


def converter_like(obs: Any) -> Callable[[Any], Any] | None:
    """A function that turns actions into the kind of array that `obs` is; None for NumPy."""
    while isinstance(obs, (Mapping, tuple, list)) and len(obs):
        obs = next(iter(obs.values() if isinstance(obs, Mapping) else obs))
    torch, jax, mx = map(sys.modules.get, ("torch", "jax", "mlx.core"))
    if torch and isinstance(obs, torch.Tensor):
        return _mapped(lambda action: torch.as_tensor(action, device=obs.device))
    if jax and isinstance(obs, jax.Array):
        return _mapped(jax.numpy.asarray)
    if mx and isinstance(obs, mx.array):
        return _mapped(lambda action: mx.array(np.asarray(action)))
    return None


def _mapped(convert: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def apply(action: Any) -> Any:
        if isinstance(action, Mapping):
            return {key: apply(part) for key, part in action.items()}
        return tuple(map(apply, action)) if isinstance(action, tuple) else convert(action)

    return apply
