"""Timers, monitors, rollouts and the profiler count the same steps of an env that declares no mode."""

import json

import numpy as np
import pytest
from gymnasium import spaces

from rlperf.kernels import PPO
from rlperf.monitor import VectorTrainMonitor
from rlperf.timing.env_workloads import stepping
from tests.support.odd_envs import Undeclared
from tests.support.repos import ROOT, run, write

pytestmark = pytest.mark.filterwarnings("ignore:this vector env declares no autoreset mode")

CALLS = 24
SCRIPT = f"""
import sys, time
import numpy as np
from tests.support.odd_envs import Undeclared
env = Undeclared(resets=sys.argv[1])
env.reset()
for _ in range({CALLS}):
    env.step(np.zeros(4, int))
    time.sleep(0.005)
"""


def timer(env, _):
    return stepping(env).run(CALLS).units


def monitor(env, _):
    watched = VectorTrainMonitor(env)
    watched.reset()
    for _ in range(CALLS):
        watched.step(np.zeros(4, int))
    return watched.steps


def rollout(env, _):
    return PPO(env, rollout_steps=CALLS, form="portable")._collector.collect(CALLS).valid.sum()


def profiler(env, folder):
    write(folder, {"loop.py": SCRIPT})
    command = "rlperf", "profile", "--json", "--script", "loop.py", env.resets
    return json.loads(run(*command, cwd=folder, PYTHONPATH=str(ROOT))[0])["steps"]


@pytest.mark.parametrize("count", [timer, monitor, rollout, profiler])
@pytest.mark.parametrize(("resets", "steps"), [("same", 4 * CALLS), ("next", 3 * CALLS)])
def test_real_steps(count, resets, steps, tmp_path, uncompiled):
    env = Undeclared(resets=resets)
    env.single_observation_space, env.single_action_space = spaces.Box(0, 99, (2,)), spaces.Discrete(2)
    assert count(env, tmp_path) == steps
