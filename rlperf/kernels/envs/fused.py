"""An env's C++ as a kernel."""

import dataclasses
import functools
import re

from rlperf.kernels.envs import traced
from rlperf.kernels.envs.dynamics import Dynamics
from rlperf.kernels.fused.kernel import Kernel

SETTINGS = ("n", "time_limit", "key0", "key1")  # the entries of a state's `settings`
NUMBERS = SETTINGS[1:]  # on the CPU, a call passes these, and the arrays give the number of envs

_ENVS_PER_TASK = 8192  # waking a thread takes about as long as stepping these


def _each(size: int, arguments: str = "{0}") -> str:
    """Written out if short: clang turns a copying loop into a call, and gives up vectorising."""
    if size <= 32:
        return " ".join(f"DO({arguments.format(k)})" for k in range(size))
    return f"for (int k_ = 0; k_ < {size}; ++k_) {{ DO({arguments.format('k_')}) }}"


def _definitions(dynamics: Dynamics, same_step: bool) -> str:
    """The types come from the registration, so the C++ cannot disagree with the buffers about a size."""
    if isinstance(source := traced.source_of(dynamics), Exception):
        raise source
    members, variables = [], []
    for field, row, size in dynamics.fields():
        name = field if dynamics.source else traced.member(field)
        members.append(f"float {name};" if size == 1 else f"float {name}[{size}];")
        variables.append(f"DO({name}, {row})" if size == 1 else _each(size, f"{name}[{{0}}], {row} + {{0}}"))
    return f"""
#define SAME_STEP {int(same_step)}
#define RL_DISCRETE {int(dynamics.choices > 0)}
#define RL_DRAWS {int(dynamics.draws)}
#define RL_EACH_VARIABLE(DO) {" ".join(variables)}
#define RL_EACH_OBS(DO) {_each(dynamics.obs_size)}
#define RL_EACH_ACTION(DO) {_each(dynamics.action_size)}
namespace rl {{ namespace env {{
enum {{ OBS = {dynamics.obs_size}, CHOICES = {dynamics.choices}, ACTIONS = {dynamics.action_size} }};
struct State {{ {" ".join(members)} }};
struct Outcome {{ State state; float reward; int terminated; }};
typedef Values<OBS> Observation;
typedef {"int" if dynamics.choices else "Values<ACTIONS>"} Action;
#line 1 "source"
{source}
#line 1 "rlperf"
}} }}
namespace Env = rl::env;
"""


def declaration(variables: int, obs_size: int, action_shape: tuple[int, ...], same_step: bool) -> Kernel:
    """An env's arguments. All envs have the same struct of them, with two more at its end under SAME_STEP."""
    state, clock, obs = f"float32[{variables}, n]", "int32[2, n]", f"float32[n, {obs_size}]"
    outputs = {"next_state": state, "next_clock": clock, "obs": obs, "rewards": "float32[n]"}
    outputs |= {"terminated": "bool[n]", "truncated": "bool[n]"}
    return Kernel(
        name="env",
        headers=("arithmetic.h", "functions.h"),
        body="env_step.inc",
        inputs={
            "state": state,
            "clock": clock,
            "actions": f"float32[{', '.join(map(str, ['n', *action_shape]))}]",
        },
        outputs=outputs | ({"final_obs": obs, "done": "bool[n]"} if same_step else {}),
        wholes=SETTINGS,
        guard="env_guard.inc",
        tasks=f"n < {4 * _ENVS_PER_TASK} ? 1 : n / {_ENVS_PER_TASK}",
    )


def stray_action_text(dynamics: Dynamics) -> str:
    return f"actions must be whole numbers from 0 to {dynamics.choices - 1}"


@functools.cache
def kernel_for(dynamics: Dynamics, same_step: bool) -> Kernel:
    """Raises Untraceable."""
    return dataclasses.replace(
        declaration(dynamics.variables, dynamics.obs_size, dynamics.action_space.shape or (), same_step),
        name=f"{re.sub('[^A-Za-z0-9]+', '_', dynamics.id)[:60]}_{'same' if same_step else 'next'}_step",
        definitions=_definitions(dynamics, same_step),
        refusal=stray_action_text(dynamics),
    )


def output_shapes(kernel: Kernel, n: int) -> dict[str, tuple[int, ...]]:
    return {
        name: tuple(n if axis == "n" else int(axis) for axis in kernel.arrays[name].axes)
        for name in kernel.outputs
    }
