"""GAE, from arrays already on each library's device. rlox's results become MLX arrays, as ours are."""

from collections.abc import Iterator
from functools import partial

import mlx.core as mx
import numpy as np

from rlperf.kernels import gae
from tools.peers.contest import Contest


def contests() -> Iterator[Contest]:
    import jax
    import rlax
    from rlox._rlox_core import compute_gae_batched_f32

    @jax.jit
    def with_rlax(
        rewards: jax.Array, values: jax.Array, terminated: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        estimate = jax.vmap(rlax.truncated_generalized_advantage_estimation, (1, 1, None, 1), 1)
        advantages = estimate(rewards, 0.99 * ~terminated, 0.95, values)
        return advantages, advantages + values[:-1]

    def with_rlox(*arrays: np.ndarray, steps: int) -> tuple[mx.array, mx.array]:
        advantages, returns = compute_gae_batched_f32(*arrays, steps, 0.99, 0.95)
        return mx.array(advantages.data), mx.array(returns.data)  # MLX reads a memoryview fastest

    rng = np.random.default_rng(0)
    for steps, count in [(2048, 1), (128, 16), (128, 4096)]:
        rewards = rng.standard_normal((steps, count), np.float32)
        values = rng.standard_normal((steps + 1, count), np.float32)
        terminated = rng.random((steps, count)) < 0.02
        # rlax has one kind of episode end, so there are no time-outs here.
        ours = partial(
            gae, *map(mx.array, (rewards, values[:-1], values[1:], terminated, terminated & False))
        )
        theirs = partial(with_rlax, *map(jax.numpy.asarray, (rewards, values, terminated)))
        np.testing.assert_allclose(np.array(ours()), np.array(theirs()), atol=1e-4)
        # rlox takes one env's steps after another's, and gets them that way at no cost.
        by_env = (x.T.astype(np.float32).ravel() for x in (rewards, values[:-1], terminated, values[-1]))
        rlox = partial(with_rlox, *by_env, steps=steps)
        np.testing.assert_allclose(np.array(ours()), np.array(rlox()).reshape(2, count, steps).mT, atol=1e-4)
        peers = {"rlax": (theirs, 1), "rlox": (rlox, 1)}
        yield Contest(f"GAE, {steps:,} x {count:,}", "call", (ours, 1), peers, 2)
