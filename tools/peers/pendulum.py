"""PPO on Pendulum beside RLtools, which takes only continuous actions: two 64x64 ReLU networks."""

import contextlib
import itertools
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rlperf.kernels import PPO, ActorCritic, make_vec
from tools.peers.contest import Contest, Wanted

ENVS, ROLLOUT_STEPS, ITERATIONS, EPOCHS, MINIBATCH = 16, 128, 20, 4, 256
STEPS = ENVS * ROLLOUT_STEPS * ITERATIONS

# RLtools' own Pendulum, in C++, so that it calls no Python.
_ENVIRONMENT = """
#include <rl_tools/rl/environments/pendulum/operations_cpu.h>
namespace pendulum = rl_tools::rl::environments::pendulum;
template <typename T, typename TI>
using ENVIRONMENT_FACTORY = rl_tools::rl::environments::Pendulum<pendulum::Specification<T, TI>>;
"""


def _train_ours(seed: int) -> None:
    envs = make_vec("Pendulum-v1", ENVS, autoreset_mode="SameStep")
    policy = ActorCritic(3, 1, continuous=True, activation="relu", seed=seed)
    ppo = PPO(envs, policy, seed=seed, epochs=EPOCHS, minibatch_size=MINIBATCH, normalize_rewards=False)
    for _ in range(ITERATIONS):
        ppo.iterate()


def _compiled_rltools() -> Any:
    import rltools

    # It refuses MKL beside PyTorch, which other rows import.
    os.environ.setdefault("RL_TOOLS_IGNORE_TORCH_WARNING", "1")
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(sys.stderr):
        Path(folder, "environment.h").write_text(_ENVIRONMENT)
        return rltools.PPO(
            {"path": folder},
            enable_evaluation=False,
            STEP_LIMIT=ITERATIONS,
            N_ENVIRONMENTS=ENVS,
            ON_POLICY_RUNNER_STEPS_PER_ENV=ROLLOUT_STEPS,
            N_EPOCHS=EPOCHS,
            BATCH_SIZE=MINIBATCH,
        )


def contests(wanted: Wanted) -> Iterator[Contest]:
    if not wanted(work := f"PPO on Pendulum, ReLU, {ENVS} envs"):
        return
    module, seeds = _compiled_rltools(), itertools.count()

    def train_theirs() -> None:
        state = module.State(next(seeds))
        for _ in range(ITERATIONS):
            state.step()

    yield Contest(
        work, "step", (lambda: _train_ours(next(seeds)), STEPS), {"RLtools": (train_theirs, STEPS)}, None
    )
