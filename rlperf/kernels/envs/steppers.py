"""The state of a batch of envs, and the three ways to move it on: portable, Metal and host."""

import functools
import math
from collections.abc import Iterable
from typing import Any

import mlx.core as mx
import numpy as np

from rlperf.kernels.arrays import host_array, on_cpu
from rlperf.kernels.envs import portable
from rlperf.kernels.envs.dynamics import Dynamics
from rlperf.kernels.forms import use_fused
from rlperf.kernels.fused import host, metal
from rlperf.kernels.fused.kernel import Kernel


@functools.cache
def kernel_for(dynamics: Dynamics, same_step: bool) -> Kernel:
    outputs = {"next_state": "float32", "next_clock": "int32", "obs": "float32", "rewards": "float32"}
    outputs |= {"terminated": "bool", "truncated": "bool"}
    outputs |= {"final_obs": "float32", "done": "bool"} if same_step else {}
    return Kernel(
        name=f"{dynamics.struct}_{'same' if same_step else 'next'}_step",
        headers=("arithmetic.h", "envs.h"),
        body="env_step.inc",
        guard="env_guard.inc",
        inputs={"settings": "uint32", "state": "float32", "clock": "int32", "actions": "float32"},
        outputs=outputs,
        macros=f"#define Env rl::{dynamics.struct}\n#define SAME_STEP {int(same_step)}",
    )


def _output_shapes(dynamics: Dynamics, same_step: bool, n: int) -> list[tuple[int, ...]]:
    obs = (n, dynamics.obs_size)
    shapes: list[tuple[int, ...]] = [(len(dynamics.start), n), (2, n), obs, (n,), (n,), (n,)]
    return [*shapes, obs, (n,)] if same_step else shapes


def metal_transition(dynamics: Dynamics, same_step: bool) -> portable.Transition:
    def step(*inputs: mx.array) -> list[mx.array]:
        n = inputs[-1].size
        return metal.launch(
            kernel_for(dynamics, same_step), n, inputs, _output_shapes(dynamics, same_step, n)
        )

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
                actions = (mx.clip(actions, 0, choices - 1) if choices else actions).astype(mx.float32)
            else:
                actions = host_array(actions).astype(np.float32)
                if choices and not np.array_equal(actions, actions.round().clip(0, choices - 1)):
                    raise _stray_action(self.dynamics)
                actions = mx.array(actions)
            results = self.transition(*self.arrays, actions.reshape(-1))  # type: ignore[call-arg]
            mx.async_eval(results)  # or a loop that reads nothing would pile up an endless graph
        self.arrays[1:] = results[:2]
        return results[2:]


class HostStepper:
    """Steps the state in place with the compiled loop, and hands out copies of what it wrote.

    On the CPU a copy is the cheapest new MLX array: any MLX operation pays for a trip to its scheduler.
    """

    form = "fused"

    def __init__(self, dynamics: Dynamics, same_step: bool, action_shape: tuple[int, ...]) -> None:
        kernel, n = kernel_for(dynamics, same_step), action_shape[0]
        shapes = _output_shapes(dynamics, same_step, n)
        outputs = list(map(host.aligned_zeros, shapes, kernel.outputs.values()))
        self.dynamics = dynamics
        self.arrays = [np.array([n, 0, 0, 0], np.uint32), *outputs[:2]]
        self.actions = host.aligned_zeros(action_shape)
        self.results = [output.data for output in outputs[2:]]  # MLX reads a memoryview fastest
        sizes = [4, len(dynamics.start) * n, 2 * n, n, *map(math.prod, shapes)]
        self.launch = host.bind(kernel, [*self.arrays, self.actions, *outputs], sizes)

    def load(self, settings: np.ndarray, state: np.ndarray, clock: np.ndarray) -> None:
        for own, given in zip(self.arrays, (settings, state, clock), strict=True):
            own[...] = given
        self.arrays[0][0] = len(self.actions)  # the loop's bound is never the caller's to set

    def dump(self) -> list[mx.array]:
        return [mx.array(array) for array in self.arrays]

    def step(self, actions: Any) -> Iterable[mx.array]:
        self.actions[...] = actions if type(actions) is np.ndarray else host_array(actions)
        if self.launch():
            raise _stray_action(self.dynamics)
        return map(mx.array, self.results)


def _agrees_on_gpu(dynamics: Dynamics, same_step: bool) -> bool:
    n, rng = 131, np.random.default_rng(0)
    inputs = [
        np.array([n, 5, 123, 456], np.uint32),
        rng.uniform(-0.7, 0.7, (len(dynamics.start), n)).astype(np.float32),
        rng.integers(-1, 5, (2, n), np.int32),
        rng.integers(0, dynamics.choices or 2, n).astype(np.float32),
    ]
    forms = metal_transition(dynamics, same_step), portable.transition(dynamics, same_step)
    fused, reference = (step(*map(mx.array, inputs)) for step in forms)
    return all(
        np.allclose(host_array(a), host_array(b), atol=1e-4) for a, b in zip(fused, reference, strict=True)
    )


def make_stepper(
    dynamics: Dynamics, same_step: bool, action_shape: tuple[int, ...], form: str | None
) -> GraphStepper | HostStepper:
    if not use_fused(form, kernel_for(dynamics, same_step), lambda: _agrees_on_gpu(dynamics, same_step)):
        return GraphStepper(dynamics, portable.transition(dynamics, same_step), "portable")
    if on_cpu():
        return HostStepper(dynamics, same_step, action_shape)
    return GraphStepper(dynamics, metal_transition(dynamics, same_step), "fused")
