"""Exact conversion between NumPy and MLX, and codecs for tensors, steps and trajectories."""

from rlperf.arrays.conversion import to_mlx, to_numpy
from rlperf.serialization.codec import decode, encode
from rlperf.serialization.formats import DecodeError
from rlperf.serialization.records import Step, Trajectory

__all__ = ["DecodeError", "Step", "Trajectory", "decode", "encode", "to_mlx", "to_numpy"]
