"""Benchmarks that do more of their own real work when the commit's percent.json says so. No spins."""

import hashlib
import json
import math
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from rlperf.tracking import Benchmark

PERCENT = json.loads(Path(os.environ["ASV_ENV_DIR"], "project", "percent.json").read_text())


class Pendulum(gym.Env):
    """A step integrates 100 substeps, and an episode has 100 steps."""

    observation_space = action_space = gym.spaces.Discrete(2)

    def __init__(self, substeps: int = 100, settling_steps: int = 0) -> None:
        self.substeps, self.settling_steps = substeps, settling_steps

    def reset(self, **_: Any) -> Any:
        self.angle, self.speed, self.steps = 1.0, 0.0, -self.settling_steps
        for _step in range(self.settling_steps):
            self.step(0)
        return 0, {}

    def step(self, action: Any) -> Any:
        for _ in range(self.substeps):
            self.speed -= 1e-3 * (
                math.sin(self.angle) + 0.1 * math.tanh(self.speed) + 0.01 * math.cos(self.angle)
            )
            self.angle += 1e-3 * self.speed
        self.steps += 1
        return 0, 0.0, False, self.steps == 100, {}


class Work(Benchmark):
    version, work_unit = "1", "step"

    def workload(self) -> Any:
        return self.step(Pendulum(substeps=100 + PERCENT["work"]))


class Reset(Benchmark):
    version, work_unit = "1", "step"

    def workload(self) -> Any:
        return self.step(Pendulum(settling_steps=PERCENT["reset"]))


class Copy(Benchmark):
    """A frame that is copied 20 times on its way."""

    version = "1"

    def workload(self) -> Any:
        frame = np.ones((210, 160, 3), np.uint8)

        def hand_on() -> None:
            for _ in range(20 + PERCENT["copy"] // 5):
                frame.copy()

        return self.call(hand_on)


class Threads(Benchmark):
    """A second thread does a tenth as much work as the first. Once it is planted, the first does it all."""

    version = "1"

    def workload(self) -> Any:
        most, tenth = bytes(5_000_000), bytes(500_000)
        pool = self.enter(ThreadPoolExecutor(1))

        def work() -> None:
            # Hashing releases the GIL.
            beside = None if PERCENT["threads"] else pool.submit(hashlib.md5, tenth)
            hashlib.md5(most)
            beside.result() if beside else hashlib.md5(tenth)

        return self.call(work)


class Device(Benchmark):
    """Ten small products in MLX, each of which is waited for. On a GPU, that is ten round trips."""

    version = "1"
    grid = {"device": ["cpu", "gpu"]}

    def workload(self, device: str) -> Any:
        import mlx.core as mx

        matrix = mx.random.normal((64, 64), key=mx.random.key(0))

        def multiply() -> None:
            for _ in range(10 + PERCENT["device"] // 10):
                mx.eval(matrix @ matrix)

        return self.call(multiply)


class Memory:
    def peakmem_buffer(self) -> None:
        import psutil

        np.ones(int(2e8 * (1 + PERCENT["memory"] / 100)) - psutil.Process().memory_info().rss, np.uint8)
