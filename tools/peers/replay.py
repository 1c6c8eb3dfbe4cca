"""A full buffer of 100,000 transitions with 8 observations and 4 actions."""

import itertools
from collections.abc import Iterator
from functools import partial

import gymnasium as gym
import mlx.core as mx
import numpy as np

from rlperf.kernels import ReplayBuffer
from tools.peers.contest import Contest, Entry

CAPACITY = 100_000
SHAPES = {"obs": (8,), "next_obs": (8,), "act": (4,), "rew": (), "done": ()}
_RLOX_FIELDS = ("obs", "next_obs", "actions", "rewards", "terminated")


def contests() -> Iterator[Contest]:
    import cpprb
    from rlox import _rlox_core as rlox
    from stable_baselines3.common import buffers

    rng = np.random.default_rng(0)
    rows = {name: rng.standard_normal((CAPACITY, *shape), np.float32) for name, shape in SHAPES.items()}
    ours = ReplayBuffer(CAPACITY)
    ours.add(rows)
    cpp = cpprb.ReplayBuffer(CAPACITY, {name: {"shape": shape or 1} for name, shape in SHAPES.items()})
    cpp.add(**rows)
    spaces = gym.spaces.Box(-9, 9, (8,)), gym.spaces.Box(-9, 9, (4,))
    baselines = buffers.ReplayBuffer(CAPACITY, *spaces, device="cpu", handle_timeout_termination=False)
    for index in range(CAPACITY):
        baselines.add(*(column[index : index + 1] for column in rows.values()), [{}])
    rust, never = rlox.ReplayBuffer(CAPACITY, 8, 4), np.zeros(CAPACITY, np.uint8)
    flat = (rows[name].ravel() for name in ("obs", "next_obs", "act", "rew"))
    rust.push_batch(*flat, never, never)
    seeds = itertools.count()

    def from_rlox(size: int) -> dict[str, mx.array]:
        """Five fields as MLX arrays, as ours gives."""
        batch = rust.sample(size, next(seeds))
        return {name: mx.array(batch[name].data) for name in _RLOX_FIELDS}

    for size, target in [(32, 1.2), (512, 1.5)]:
        peers: dict[str, Entry] = {
            "rlox": (partial(from_rlox, size), 1),
            "cpprb": (partial(cpp.sample, size), 1),
            "Stable-Baselines3": (partial(baselines.sample, size), 1),
        }
        yield Contest(f"replay sample, {size}", "call", (partial(ours.sample, size), 1), peers, target)
    one = {name: column[0, ...] for name, column in rows.items()}
    batch_of_one = [column[:1] for column in rows.values()]
    peers = {
        "rlox": (partial(rust.push, one["obs"], one["act"], 0.5, False, False, one["next_obs"]), 1),
        "cpprb": (partial(cpp.add, **one), 1),
        "Stable-Baselines3": (partial(baselines.add, *batch_of_one, [{}]), 1),
    }
    yield Contest("replay add, one row", "call", (partial(ours.add_one, one), 1), peers, 0.7)
