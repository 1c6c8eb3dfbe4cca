"""One way to play every kind of env."""

from typing import Any

from .kinds import Kind, kind_of
from .single import Adapter, Parallel, TurnBased
from .vector import StableBaselines, Vector

_ADAPTERS = {
    Kind.SINGLE: Adapter,
    Kind.PARALLEL: Parallel,
    Kind.AEC: TurnBased,
    Kind.VECTOR: Vector,
    Kind.BATCHED: Vector,
    Kind.SB3: StableBaselines,
}


def adapt(env: Any, seed: int | None = 0, use_masks: bool = True) -> Any:
    return _ADAPTERS[kind_of(env)](env, seed, use_masks)
