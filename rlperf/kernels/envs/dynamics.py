"""The physics of the five envs in plain MLX: the reference for fused/source/envs.h.

A state is a list of arrays, one for each variable, with one entry per env.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import mlx.core as mx

State = list[mx.array]
Outcome = tuple[State, mx.array, mx.array]  # next state, reward, terminated


@dataclass(frozen=True, eq=False)
class Dynamics:
    struct: str  # its name in envs.h
    start: list[tuple[float, float]]  # each variable is uniform in its range
    advance: Callable[[State, mx.array], Outcome]
    observe: Callable[[State], State]
    obs_size: int
    choices: int  # 0 where the action is continuous


def _wrapped(angle: mx.array) -> mx.array:
    return angle - 2 * math.pi * mx.round(angle / (2 * math.pi))


def _cart_pole(state: State, action: mx.array) -> Outcome:
    position, speed, tilt, spin = state
    mass, pole_moment, dt = 1.1, 0.05, 0.02
    sine, cosine = mx.sin(tilt), mx.cos(tilt)
    push = (mx.where(action > 0.5, 10.0, -10.0) + pole_moment * spin * spin * sine) / mass
    spin_up = (9.8 * sine - cosine * push) / (2 / 3 - pole_moment / mass * cosine * cosine)
    speed_up = push - pole_moment / mass * spin_up * cosine
    position, tilt = position + dt * speed, tilt + dt * spin
    fallen = (mx.abs(position) > 2.4) | (mx.abs(tilt) > math.pi / 15)
    return [position, speed + dt * speed_up, tilt, spin + dt * spin_up], mx.ones_like(action), fallen


def _pendulum(state: State, action: mx.array) -> Outcome:
    angle, spin, torque, dt = _wrapped(state[0]), state[1], mx.clip(action, -2.0, 2.0), 0.05
    cost = angle * angle + 0.1 * spin * spin + 0.001 * torque * torque
    spin = mx.clip(spin + dt * (15 * mx.sin(angle) + 3 * torque), -8.0, 8.0)
    return [angle + dt * spin, spin], -cost, mx.zeros(action.shape, mx.bool_)


def _roll(state: State, thrust: mx.array, goal: float) -> tuple[State, mx.array]:
    speed = mx.clip(state[1] + thrust - 0.0025 * mx.cos(3 * state[0]), -0.07, 0.07)
    position = mx.clip(state[0] + speed, -1.2, 0.6)
    speed = mx.where((position <= -1.2) & (speed < 0), 0.0, speed)
    return [position, speed], (position >= goal) & (speed >= 0)


def _mountain_car(state: State, action: mx.array) -> Outcome:
    state, arrived = _roll(state, 0.001 * (action - 1), goal=0.5)
    return state, -mx.ones_like(action), arrived


def _mountain_car_continuous(state: State, action: mx.array) -> Outcome:
    state, arrived = _roll(state, 0.0015 * mx.clip(action, -1.0, 1.0), goal=0.45)
    return state, mx.where(arrived, 100.0, 0.0) - 0.1 * action * action, arrived


def _acrobot_slope(state: State, torque: mx.array) -> State:
    # Sutton and Barto's equations, with unit masses, lengths and inertias folded in.
    shoulder, elbow, shoulder_spin, elbow_spin = state
    sine, cosine = mx.sin(elbow), mx.cos(elbow)
    inertia, coupling = 3.5 + cosine, 1.25 + 0.5 * cosine
    lower = 4.9 * mx.sin(shoulder + elbow)
    upper = lower + 14.7 * mx.sin(shoulder) - sine * elbow_spin * (0.5 * elbow_spin + shoulder_spin)
    drive = torque + coupling / inertia * upper - 0.5 * shoulder_spin * shoulder_spin * sine - lower
    elbow_spin_up = drive / (1.25 - coupling * coupling / inertia)
    return [shoulder_spin, elbow_spin, -(coupling * elbow_spin_up + upper) / inertia, elbow_spin_up]


def _acrobot(state: State, action: mx.array) -> Outcome:
    torque, dt = action - 1, 0.2
    slopes = [_acrobot_slope(state, torque)]
    for reach in (dt / 2, dt / 2, dt):
        slopes.append(_acrobot_slope([x + reach * k for x, k in zip(state, slopes[-1], strict=True)], torque))
    raw = [x + dt / 6 * (a + d + 2 * (b + c)) for x, a, b, c, d in zip(state, *slopes, strict=True)]
    shoulder, elbow = _wrapped(raw[0]), _wrapped(raw[1])
    spins = [mx.clip(raw[2], -4 * math.pi, 4 * math.pi), mx.clip(raw[3], -9 * math.pi, 9 * math.pi)]
    up = -mx.cos(shoulder) - mx.cos(shoulder + elbow) > 1
    return [shoulder, elbow, *spins], mx.where(up, 0.0, -1.0), up


def _see_pendulum(state: State) -> State:
    return [mx.cos(state[0]), mx.sin(state[0]), state[1]]


def _see_acrobot(state: State) -> State:
    return [mx.cos(state[0]), mx.sin(state[0]), mx.cos(state[1]), mx.sin(state[1]), *state[2:]]


_VALLEY = [(-0.6, -0.4), (0.0, 0.0)]

DYNAMICS = {
    "CartPole-v1": Dynamics("CartPole", [(-0.05, 0.05)] * 4, _cart_pole, list, 4, 2),
    "Pendulum-v1": Dynamics("Pendulum", [(-math.pi, math.pi), (-1.0, 1.0)], _pendulum, _see_pendulum, 3, 0),
    "MountainCar-v0": Dynamics("MountainCar", _VALLEY, _mountain_car, list, 2, 3),
    "MountainCarContinuous-v0": Dynamics(
        "MountainCarContinuous", _VALLEY, _mountain_car_continuous, list, 2, 0
    ),
    "Acrobot-v1": Dynamics("Acrobot", [(-0.1, 0.1)] * 4, _acrobot, _see_acrobot, 6, 3),
}
