"""The state of a batch of envs, and the three ways to move it on: portable, Metal and host."""

from collections.abc import Iterable
from typing import Any

import mlx.core as mx
import numpy as np

from rlperf.kernels.arrays import host_array, mlx_array, on_cpu
from rlperf.kernels.envs import portable, traced
from rlperf.kernels.envs.dynamics import Dynamics
from rlperf.kernels.envs.fused import NUMBERS, kernel_for, output_shapes, stray_action_text
from rlperf.kernels.forms import fall_back, use_fused
from rlperf.kernels.fused import host, metal


def metal_transition(dynamics: Dynamics, same_step: bool) -> portable.Transition:
    kernel = kernel_for(dynamics, same_step)

    def step(settings: mx.array, state: mx.array, clock: mx.array, actions: mx.array) -> list[mx.array]:
        inputs, n = {"settings": settings, "state": state, "clock": clock, "actions": actions}, state.shape[1]
        return metal.launch(kernel, n, inputs, output_shapes(kernel, n))

    return step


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
                    raise ValueError(stray_action_text(self.dynamics))
                actions = mx.array(actions)
            results = self.transition(*self.arrays, actions.reshape(-1))  # type: ignore[call-arg]
            mx.async_eval(results)  # or a loop that reads nothing would pile up an endless graph
        self.arrays[1:] = results[:2]
        return results[2:]

    def step_to_numpy(self, actions: Any) -> Iterable[np.ndarray]:
        return map(np.array, self.step(actions))


class HostStepper:
    """Steps the state in place with the compiled loop, and hands out copies of what it wrote."""

    form = "fused"

    def __init__(self, dynamics: Dynamics, same_step: bool, n: int) -> None:
        self.dynamics, self.kernel = dynamics, kernel_for(dynamics, same_step)
        self.outputs = {
            name: host.aligned_zeros(shape, self.kernel.arrays[name].dtype)
            for name, shape in output_shapes(self.kernel, n).items()
        }
        self.state, self.clock = self.outputs["next_state"], self.outputs["next_clock"]
        self._settings = np.array([n, 0, 0, 0], np.uint32)
        self.numbers = [0] * len(NUMBERS)
        fixed = {"state": self.state, "clock": self.clock, **self.outputs}
        returns = dict.fromkeys(list(self.outputs)[2:])
        self._to_mlx, self._to_numpy = (
            host.bind(self.kernel, fixed, ("actions", *NUMBERS), returns, copy)
            for copy in (mx.array, np.array)
        )

    def load(self, settings: np.ndarray, state: np.ndarray, clock: np.ndarray) -> None:
        self._settings[1:], self.state[...], self.clock[...] = settings[1:], state, clock
        self.numbers = self._settings[1:].tolist()

    def dump(self) -> list[mx.array]:
        return [mx.array(array) for array in (self._settings, self.state, self.clock)]

    def step(self, actions: Any, launch: Any = None) -> Iterable[Any]:
        launch = launch or self._to_mlx
        try:
            return launch(actions, *self.numbers)
        except ValueError:
            pass  # they are strided, or of a rare dtype; or one is no action, which is refused again
        return launch(host_array(actions).astype(np.float32, order="C"), *self.numbers)

    def step_to_numpy(self, actions: Any) -> Iterable[np.ndarray]:
        return self.step(actions, self._to_numpy)


Stepper = GraphStepper | HostStepper


def _fused_stepper(dynamics: Dynamics, same_step: bool, action_shape: tuple[int, ...]) -> Stepper:
    if on_cpu():
        return HostStepper(dynamics, same_step, action_shape[0])
    return GraphStepper(dynamics, metal_transition(dynamics, same_step), "fused")


def _is_close(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """For each env. The tolerance shrinks with a column's size, or small numbers would always agree."""
    sizes = np.abs(np.nan_to_num(theirs.astype(float))).max(0)
    return np.isclose(ours, theirs, 1e-3, (0.05 * sizes).clip(1e-7, 1e-4), equal_nan=True).all(1)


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
            _is_close(a.reshape(n, -1), b.reshape(n, -1))
            for a, b in zip(ours[:4] + ours[-1:], theirs[:4] + theirs[-1:], strict=True)
        ]
        if np.sum(~np.all(close, 0)) > 1:  # rounding may put one env on the other side of a threshold
            return False
    return True


def make_stepper(
    dynamics: Dynamics, same_step: bool, action_shape: tuple[int, ...], form: str | None
) -> Stepper:
    portable.check_shapes(dynamics)
    if isinstance(source := traced.source_of(dynamics), Exception):
        fall_back(form, str(source))
    elif use_fused(
        form,
        kernel_for(dynamics, same_step),
        lambda: forms_agree(dynamics, same_step),
        # MLX checks no index, so the portable form could crash where the trace takes the nearest entry.
        check_cpu=dynamics.verify and "op::place" not in source,
    ):
        return _fused_stepper(dynamics, same_step, action_shape)
    return GraphStepper(dynamics, portable.transition(dynamics, same_step), "portable")
