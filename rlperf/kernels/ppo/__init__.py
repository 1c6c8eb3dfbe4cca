"""Proximal policy optimisation."""

from rlperf.kernels.ppo.trainer import PPO

__all__ = ["PPO"]
