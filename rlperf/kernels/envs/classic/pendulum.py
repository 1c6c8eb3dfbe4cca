"""Pendulum-v1. The angle is from upright."""

import math
from typing import Any

import mlx.core as mx

from rlperf.kernels.envs.dynamics import Fields, Outcome, Uniform

STATE = ("angle", "velocity")


def wrapped(angle: mx.array) -> mx.array:
    return angle - 2 * math.pi * mx.round(angle * (0.5 / math.pi))


def start(uniform: Uniform) -> Fields:
    return {"angle": uniform(0, -math.pi, math.pi), "velocity": uniform(1, -1.0, 1.0)}


def observe(s: Any) -> list[mx.array]:
    return [mx.cos(s.angle), mx.sin(s.angle), s.velocity]


def advance(s: Any, action: mx.array) -> Outcome:
    angle, torque, dt = wrapped(s.angle), mx.clip(action[0], -2.0, 2.0), 0.05
    cost = angle * angle + 0.1 * s.velocity * s.velocity + 0.001 * torque * torque
    velocity = mx.clip(s.velocity + dt * (15 * mx.sin(angle) + 3 * torque), -8.0, 8.0)
    return {"angle": angle + dt * velocity, "velocity": velocity}, -cost, False
