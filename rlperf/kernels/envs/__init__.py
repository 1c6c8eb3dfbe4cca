"""Gymnasium's classic-control envs, batched on MLX arrays."""

from rlperf.kernels.envs.vector import make_vec

__all__ = ["make_vec"]
