"""Finding an env's action mask, and drawing a legal move from it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from .naming import TargetError
from .results import to_numpy

KEYS = ("action_mask", "action_masks")
METHOD = "action_masks"


class UnfitMask(TargetError):
    pass


def find_mask(obs: Any, info: Any) -> tuple[Any, str | None]:
    """The mask, and where it was."""
    for place, holder in (("info", info), ("obs", obs)):
        if isinstance(holder, Mapping):
            for key in KEYS:
                if holder.get(key) is not None:
                    return holder[key], f'{place}["{key}"]'
    return None, None


def mask_method(env: Any) -> Any:
    try:
        method = env.get_wrapper_attr(METHOD) if hasattr(env, "get_wrapper_attr") else getattr(env, METHOD)
    except AttributeError:
        return None
    return method if callable(method) else None


def _flags(mask: Any, size: int, space: Any) -> np.ndarray:
    values = to_numpy(mask).ravel()
    if values.size != size or (values.dtype != bool and not ((values == 0) | (values == 1)).all()):
        raise UnfitMask(f"an action mask for {space} needs {size:,} values, each 0 or 1")
    return values.astype(bool)


def _choose(flags: np.ndarray, rng: np.random.Generator) -> Any:
    """A true position in each row. With none it is the first, as in Gymnasium."""
    return np.argmax(flags * (1 + rng.random(flags.shape)), axis=-1)


def legal_actions(space: spaces.Discrete, masks: Any, count: int, rng: np.random.Generator) -> np.ndarray:
    """One for each of `count` sub-envs."""
    flags = _flags(masks, count * int(space.n), f"{count:,} x {space}").reshape(count, -1)
    return (space.start + _choose(flags, rng)).astype(space.dtype)


def legal_action(space: Any, mask: Any, rng: np.random.Generator) -> Any:
    """Masks may be laid out as Gymnasium's `sample` takes them, or flat, as sb3-contrib does."""
    if mask is None:
        return space.sample()
    if isinstance(space, spaces.Discrete):
        return space.start + _choose(_flags(mask, int(space.n), space), rng)
    if isinstance(space, spaces.MultiDiscrete):
        sizes = space.nvec.ravel()
        flat = np.concatenate([np.ravel(part) for part in mask]) if isinstance(mask, (tuple, list)) else mask
        parts = np.split(_flags(flat, int(sizes.sum()), space), np.cumsum(sizes)[:-1])
        return (space.start + np.reshape([_choose(part, rng) for part in parts], space.shape)).astype(
            space.dtype
        )
    if isinstance(space, spaces.MultiBinary):
        values, size = to_numpy(mask), int(np.prod(space.shape))
        if values.size == size and values.dtype != bool:
            return space.sample(values.reshape(space.shape).astype(np.int8))
        return _choose(_flags(mask, 2 * size, space).reshape(*space.shape, 2), rng).astype(space.dtype)
    if isinstance(space, spaces.Dict) and isinstance(mask, Mapping):
        return {key: legal_action(part, mask.get(key), rng) for key, part in space.items()}
    if isinstance(space, spaces.Tuple) and len(mask) == len(space):
        return tuple(legal_action(part, own, rng) for part, own in zip(space, mask, strict=True))
    raise UnfitMask(f"the env gives an action mask that cannot be applied to {space}")
