"""CartPole-v1."""

import math
from typing import Any

import mlx.core as mx

from rlperf.kernels.envs.dynamics import Fields, Outcome, Uniform

STATE = ("position", "velocity", "angle", "angular_velocity")


def start(uniform: Uniform) -> Fields:
    return {name: uniform(draw, -0.05, 0.05) for draw, name in enumerate(STATE)}


def observe(s: Any) -> list[mx.array]:
    return [s.position, s.velocity, s.angle, s.angular_velocity]


def advance(s: Any, action: mx.array) -> Outcome:
    per_mass, pole_moment, dt = 1 / 1.1, 0.05, 0.02
    sine, cosine = mx.sin(s.angle), mx.cos(s.angle)
    push = (mx.where(action > 0, 10.0, -10.0) + pole_moment * mx.square(s.angular_velocity) * sine) * per_mass
    angular_acceleration = (9.8 * sine - cosine * push) / (2 / 3 - pole_moment * per_mass * cosine * cosine)
    acceleration = push - pole_moment * per_mass * angular_acceleration * cosine
    state = {
        "position": s.position + dt * s.velocity,
        "velocity": s.velocity + dt * acceleration,
        "angle": s.angle + dt * s.angular_velocity,
        "angular_velocity": s.angular_velocity + dt * angular_acceleration,
    }
    return state, 1.0, (mx.abs(state["position"]) > 2.4) | (mx.abs(state["angle"]) > math.pi / 15)
