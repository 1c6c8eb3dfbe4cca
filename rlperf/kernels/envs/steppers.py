"""The state of a batch of envs, and the three ways to move it on: portable, Metal and host."""

import math
from collections.abc import Iterable
from typing import Any

import mlx.core as mx
import numpy as np

from rlperf.kernels.arrays import host_array, mlx_array, on_cpu
from rlperf.kernels.envs import portable
from rlperf.kernels.envs.dynamics import Dynamics
from rlperf.kernels.envs.fused import kernel_for, output_shapes
from rlperf.kernels.forms import use_fused
from rlperf.kernels.fused import host, metal


def metal_transition(dynamics: Dynamics, same_step: bool) -> portable.Transition:
    def step(*inputs: mx.array) -> list[mx.array]:
        n = inputs[1].shape[1]
        return metal.launch(kernel_for(dynamics, same_step), n, inputs, output_shapes(dynamics, same_step, n))

    return step


def _stray_action(dynamics: Dynamics) -> ValueError:
    return ValueError(f"actions must be whole numbers from 0 to {dynamics.choices - 1}")


class GraphStepper:
    """Keeps the state in MLX arrays, and steps it with a pure function."""

    def __init__(self, dynamics: Dynamics, transition: portable.Transition, form: str) -> None:
        self.dynamics, self.transition, self.form = dynamics, transition, form
        self.device = mx.default_device()

    def load(self, settings: np.ndarray, state: np.ndarray, clock: np.ndarray) -> None:
        self.arrays = [mx.array(settings), mx.array(state), mx.array(clock)]

    def dump(self) -> list[mx.array]:
        return [mx.array(array) for array in self.arrays]

    def step(self, actions: Any) -> Iterable[mx.array]:
        choices = self.dynamics.choices
        with mx.stream(self.device):
            if isinstance(actions, mx.array) and not on_cpu():
                # Reading them would stall the GPU, so they are clipped, not checked.
                actions = mlx_array(actions, mx.float32, "actions")
                actions = mx.clip(actions, 0, choices - 1) if choices else actions
            else:
                actions = host_array(actions).astype(np.float32)
                if choices and not np.array_equal(actions, actions.round().clip(0, choices - 1)):
                    raise _stray_action(self.dynamics)
                actions = mx.array(actions)
            results = self.transition(*self.arrays, actions.reshape(-1))  # type: ignore[call-arg]
            mx.async_eval(results)  # or a loop that reads nothing would pile up an endless graph
        self.arrays[1:] = results[:2]
        return results[2:]

    def step_to_numpy(self, actions: Any) -> Iterable[np.ndarray]:
        return map(np.array, self.step(actions))


class HostStepper:
    """Steps the state in place with the compiled loop, and hands out copies of what it wrote.

    On the CPU a copy is the cheapest new MLX array: any MLX operation pays for a trip to its scheduler.
    """

    form = "fused"

    def __init__(self, dynamics: Dynamics, same_step: bool, action_shape: tuple[int, ...]) -> None:
        self.kernel, n = kernel_for(dynamics, same_step), action_shape[0]
        shapes = output_shapes(dynamics, same_step, n)
        outputs = list(map(host.aligned_zeros, shapes, self.kernel.outputs.values()))
        self.dynamics = dynamics
        self.arrays = [np.array([n, 0, 0, 0], np.uint32), *outputs[:2]]
        self.actions = host.aligned_zeros(action_shape)
        self.results = [output.data for output in outputs[2:]]  # MLX reads a memoryview fastest
        self.buffers = [*self.arrays, self.actions, *outputs]
        sizes = [4, dynamics.variables * n, 2 * n, dynamics.action_size * n, *map(math.prod, shapes)]
        self.launch = host.bind(self.kernel, self.buffers, sizes)

    def load(self, settings: np.ndarray, state: np.ndarray, clock: np.ndarray) -> None:
        for own, given in zip(self.arrays, (settings, state, clock), strict=True):
            own[...] = given
        self.arrays[0][0] = len(self.actions)  # the loop's bound is never the caller's to set

    def dump(self) -> list[mx.array]:
        return [mx.array(array) for array in self.arrays]

    def step(self, actions: Any, copy: Any = mx.array) -> Iterable[Any]:
        self.actions[...] = actions if type(actions) is np.ndarray else host_array(actions)
        if self.launch():
            raise _stray_action(self.dynamics)
        return map(copy, self.results)

    def step_to_numpy(self, actions: Any) -> Iterable[np.ndarray]:
        return self.step(actions, np.array)


Stepper = GraphStepper | HostStepper


def _fused_stepper(dynamics: Dynamics, same_step: bool, action_shape: tuple[int, ...]) -> Stepper:
    if on_cpu():
        return HostStepper(dynamics, same_step, action_shape)
    return GraphStepper(dynamics, metal_transition(dynamics, same_step), "fused")


def forms_agree(dynamics: Dynamics, same_step: bool) -> bool:
    """On a few steps of random play, with resets, both forms starting each step from the same state."""
    n, rng, space = 131, np.random.default_rng(0), dynamics.action_space
    shape = n, *(space.shape or ())
    fused = _fused_stepper(dynamics, same_step, shape)
    reference = GraphStepper(dynamics, portable.uncompiled_transition(dynamics, same_step), "portable")
    clock = np.zeros((2, n), np.int32) - np.array([[1], [0]], np.int32)
    reference.load(
        np.array([n, 13, 123, 456], np.uint32), np.zeros((dynamics.variables, n), np.float32), clock
    )
    for _ in range(16):
        fused.load(*map(np.array, reference.dump()))
        actions = rng.integers(dynamics.choices, size=n) if dynamics.choices else rng.uniform(-2, 2, shape)
        ours, theirs = (
            [*form.step_to_numpy(actions), np.array(form.dump()[1]).T] for form in (fused, reference)
        )
        close = [
            np.isclose(a, b, 1e-3, 1e-4, equal_nan=True).reshape(n, -1).all(1)
            for a, b in zip(ours[:4] + ours[-1:], theirs[:4] + theirs[-1:], strict=True)
        ]
        if np.sum(~np.all(close, 0)) > 1:  # rounding may put one env on the other side of a threshold
            return False
    return True


def make_stepper(
    dynamics: Dynamics, same_step: bool, action_shape: tuple[int, ...], form: str | None
) -> Stepper:
    if dynamics.source is None and form == "fused":
        raise ValueError(f"{dynamics.id} has no fused form: it was registered without `source`")
    form = form or (None if dynamics.source else "portable")
    kernel = kernel_for(dynamics, same_step)
    if use_fused(form, kernel, lambda: forms_agree(dynamics, same_step), check_cpu=dynamics.verify):
        return _fused_stepper(dynamics, same_step, action_shape)
    return GraphStepper(dynamics, portable.transition(dynamics, same_step), "portable")
