"""`rlperf train`: its device, its breakdown, and envs that it cannot train."""

import json

import gymnasium as gym
import mlx.core as mx
import pytest

from rlperf.cli import main
from rlperf.survey import training
from rlperf.targets import Target

JOB = training.Job(Target("CartPole-v1"))


@pytest.mark.parametrize(
    ("gpu_rate", "device", "reason"),
    [(3e4, "cpu", "gpu 30.0k"), (9e5, "gpu", "gpu 900k"), (RuntimeError("no memory"), "cpu", "no memory")],
)
def test_the_faster_device_is_chosen_and_named(monkeypatch, gpu_rate, device, reason):
    def rate(job, device):
        if device == "gpu" and isinstance(gpu_rate, Exception):
            raise gpu_rate
        return gpu_rate if device == "gpu" else 4e5

    monkeypatch.setattr(mx, "is_available", lambda device: True)
    monkeypatch.setattr(training, "_trial_rate", rate)
    chosen, why = training.choose_device(JOB, None)
    assert chosen == device and reason in why
    assert training.choose_device(JOB, "gpu") == ("gpu", "as asked")


def test_a_trial_trains(monkeypatch, device):
    monkeypatch.setattr(training, "TRIAL_SECONDS", 0)
    assert training._trial_rate(JOB, device) > 0


def test_the_parts_add_up_and_the_split_is_explained(capsys):
    arguments = ["train", "CartPole-v1", "--steps", "9k", "--device", "cpu"]
    assert main([*arguments, "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    parts = [seconds for name, seconds in report["seconds"].items() if name != "compile"]
    assert min(parts) > 0 and sum(parts) == pytest.approx(report["training_seconds"])
    assert report["rollout"] == "fused"
    main(arguments)
    assert "split by a clock" in capsys.readouterr().out


class Opaque(gym.Env):
    observation_space = gym.spaces.Dict(position=gym.spaces.Box(0, 1), mission=gym.Space())
    action_space = gym.spaces.Discrete(2)


def test_an_observation_that_cannot_be_flattened_is_named(capsys):
    assert main(["train", f"{__name__}:Opaque", "--device", "cpu"]) == 2
    assert "the Space space of observation['mission']" in capsys.readouterr().err
