"""Commands on an imitation of a machine whose default device is a GPU."""

import json
import sys

import pytest

from tests.support import fake_mac
from tests.support.repos import run, write

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="a Mac has the real thing")

ENVS = """
import os, time
import gymnasium as gym
import mlx.core as mx

class Uses(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)
    def reset(self, **options):
        device = "gpu" if mx.default_device().type == mx.gpu else "cpu"
        self.pause = 0.005 * (device == "cpu")
        with open("devices", "a") as log:
            log.write(f"{os.getpid()} {device}\\n")
        return 0, {}
    def step(self, action):
        time.sleep(self.pause)
        return 0, 0.0, False, False, {}

class Insists(Uses):
    def __init__(self):
        mx.set_default_device(mx.cpu)
"""


@pytest.fixture
def rlperf(tmp_path):
    write(tmp_path, {"own.py": ENVS})
    variables = fake_mac.customised(tmp_path, fake_mac.GPU)
    return lambda *arguments: run("rlperf", *arguments, "--duration", "0.02", cwd=tmp_path, **variables)


def devices(output):
    return [(row["kind"], row["device"]) for row in json.loads(output)["rows"]]


def test_scale_tries_both_devices_for_the_rows_that_use_mlx(rlperf):
    arguments = ["scale", "CartPole-v1", "--kinds", "mlx", "sync", "--counts", "2", "--json"]
    rows = [("single", "cpu"), ("mlx", "cpu"), ("mlx", "gpu"), ("sync", "cpu")]
    assert devices(rlperf(*arguments)[0]) == rows
    assert devices(rlperf(*arguments, "--device", "gpu")[0]) == [rows[0], *rows[2:]]


def test_scale_recommends_a_device_and_async_workers_take_theirs(rlperf, tmp_path):
    output, _ = rlperf("scale", "own:Uses", "--kinds", "async", "--counts", "2", "--plot", "a.svg")
    assert "Recommended: async with 2 envs on the GPU" in output and "On the other device" in output
    assert "async on the GPU" in (tmp_path / "a.svg").read_text()
    by_process = dict(line.split() for line in (tmp_path / "devices").read_text().splitlines())
    assert list(by_process.values()).count("cpu") == 3  # the worker, and its two sub-envs


def test_an_env_that_sets_its_own_device_is_labelled_with_that(rlperf):
    output, errors = rlperf("scale", "own:Insists", "--kinds", "sync", "--counts", "2", "--json")
    assert devices(output) == [("single", "cpu"), ("sync", "cpu")] and "to the CPU by itself" in errors


def test_env_names_the_device_only_where_mlx_is_used(rlperf):
    output, _ = rlperf("env", "own:Uses", "FrozenLake-v1")
    assert [line for line in output.splitlines() if "device" in line] == [
        "own:Uses: MLX's device is the GPU."
    ]
