"""Acrobot-v1."""

import math
from typing import Any

import mlx.core as mx

from rlperf.kernels.envs.classic.pendulum import wrapped
from rlperf.kernels.envs.dynamics import Fields, Outcome, Uniform

STATE = ("shoulder", "elbow", "shoulder_velocity", "elbow_velocity")


def start(uniform: Uniform) -> Fields:
    return {name: uniform(draw, -0.1, 0.1) for draw, name in enumerate(STATE)}


def observe(s: Any) -> list[mx.array]:
    directions = [mx.cos(s.shoulder), mx.sin(s.shoulder), mx.cos(s.elbow), mx.sin(s.elbow)]
    return [*directions, s.shoulder_velocity, s.elbow_velocity]


def _derivative(state: list[mx.array], torque: mx.array) -> list[mx.array]:
    # Sutton and Barto's equations, with unit masses, lengths and inertias folded in.
    shoulder, elbow, shoulder_velocity, elbow_velocity = state
    sine, cosine = mx.sin(elbow), mx.cos(elbow)
    per_inertia, coupling = 1 / (3.5 + cosine), 1.25 + 0.5 * cosine
    lower = 4.9 * (mx.sin(shoulder) * cosine + mx.cos(shoulder) * sine)
    coriolis = sine * elbow_velocity * (0.5 * elbow_velocity + shoulder_velocity)
    upper = lower + 14.7 * mx.sin(shoulder) - coriolis
    drive = (
        torque + coupling * per_inertia * upper - 0.5 * shoulder_velocity * shoulder_velocity * sine - lower
    )
    acceleration = drive / (1.25 - coupling * coupling * per_inertia)
    return [shoulder_velocity, elbow_velocity, -(coupling * acceleration + upper) * per_inertia, acceleration]


def advance(s: Any, action: mx.array) -> Outcome:
    state, torque, dt = [getattr(s, name) for name in STATE], action.astype(mx.float32) - 1, 0.2
    rates = [_derivative(state, torque)]
    for reach in (dt / 2, dt / 2, dt):
        rates.append(_derivative([x + reach * k for x, k in zip(state, rates[-1], strict=True)], torque))
    raw = [x + dt / 6 * (a + d + 2 * (b + c)) for x, a, b, c, d in zip(state, *rates, strict=True)]
    shoulder, elbow = wrapped(raw[0]), wrapped(raw[1])
    velocities = mx.clip(raw[2], -4 * math.pi, 4 * math.pi), mx.clip(raw[3], -9 * math.pi, 9 * math.pi)
    up = -mx.cos(shoulder) - mx.cos(shoulder + elbow) > 1
    return dict(zip(STATE, (shoulder, elbow, *velocities), strict=True)), mx.where(up, 0.0, -1.0), up
