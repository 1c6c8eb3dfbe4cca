"""PPO on CartPole from scratch: 16 envs x 128 steps, 4 epochs, minibatches of 256, two 64x64 tanh networks.

Run as a module, this trains once for each line of its input: the contender with another BLAS.
"""

import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from rlperf.kernels import PPO, make_vec
from tools.peers.contest import Contest

STEPS = 40 * 2048
RATE = 1e-3

Actor = Callable[[np.ndarray], Any]


def _train_ours(seed: int) -> Actor:
    ppo = PPO(make_vec("CartPole-v1", 16), seed=seed, normalize_rewards=False, learning_rate=RATE)
    while ppo.steps < STEPS:
        ppo.iterate()
    return ppo.policy.act


def _train_baselines(threads: int, seed: int) -> Actor:
    import stable_baselines3
    import torch
    from stable_baselines3.common.vec_env import DummyVecEnv

    torch.set_num_threads(threads)
    envs = DummyVecEnv([lambda: gym.make("CartPole-v1")] * 16)
    settings = {"n_steps": 128, "batch_size": 256, "n_epochs": 4, "learning_rate": RATE}
    model = stable_baselines3.PPO("MlpPolicy", envs, seed=seed, device="cpu", **settings).learn(STEPS)
    return lambda obs: model.predict(obs)[0]


def _rejax_trainer() -> Callable[[int], Actor]:
    import jax
    import rejax

    algorithm = rejax.PPO.create(
        env="CartPole-v1",
        agent_kwargs={"activation": "tanh", "hidden_layer_sizes": (64, 64)},
        total_timesteps=STEPS,
        eval_freq=STEPS,
        num_envs=16,
        num_steps=128,
        num_epochs=4,
        num_minibatches=8,
        learning_rate=RATE,
        max_grad_norm=0.5,
        ent_coef=0.0,
    ).replace(eval_callback=lambda *_: ())
    train = jax.jit(algorithm.train)

    def run(seed: int) -> Actor:
        state = jax.block_until_ready(train(jax.random.PRNGKey(seed))[0])
        act, rng = jax.jit(jax.vmap(algorithm.make_act(state))), np.random.default_rng(0)
        return lambda obs: act(obs, rng.integers(2**32, size=(len(obs), 2), dtype=np.uint32))

    return run


def _mean_return(act: Actor) -> float:
    envs = gym.make_vec("CartPole-v1", 64, "vector_entry_point")
    obs, _ = envs.reset(seed=1)
    playing, returns = np.ones(64, bool), np.zeros(64)
    while playing.any():
        obs, rewards, terminated, truncated, _ = envs.step(np.array(act(obs), np.int64))
        returns += rewards * playing
        playing &= ~(terminated | truncated)
    return float(returns.mean())


def contests() -> Iterator[Contest]:
    trained: dict[str, list[Actor]] = {}

    def keeping(name: str, train: Callable[[int], Actor]) -> tuple[Callable[[], None], int]:
        """Each run takes the next seed: one seed's return says little."""
        actors = trained.setdefault(name, [])
        return lambda: actors.append(train(len(actors))), STEPS

    def returns() -> str:
        reached = {name: [_mean_return(act) for act in actors] for name, actors in trained.items()}
        return "median return: " + ", ".join(
            f"{name} {np.median(r):.0f} ({min(r):.0f} to {max(r):.0f}, {len(r)} seeds)"
            for name, r in reached.items()
        )

    command = [sys.executable, "-m", __name__]  # which does not load OpenBLAS
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as bundled:

        def train_without_openblas() -> None:
            assert bundled.stdin is not None and bundled.stdout is not None
            print(file=bundled.stdin, flush=True)
            if not bundled.stdout.readline():
                raise RuntimeError("the contender with MLX's bundled BLAS died")

        peers = {
            "Stable-Baselines3 (1 thread)": keeping("Stable-Baselines3", partial(_train_baselines, 1)),
            "Stable-Baselines3 (2 threads)": keeping("Stable-Baselines3", partial(_train_baselines, 2)),
        }
        others = {"rejax": keeping("rejax", _rejax_trainer())}
        if sys.platform == "linux":
            others["rlperf without OpenBLAS"] = train_without_openblas, STEPS
        yield Contest("PPO on CartPole", "step", keeping("rlperf", _train_ours), peers, 3, others, returns)


if __name__ == "__main__":
    for seed, _ in enumerate(sys.stdin):
        _train_ours(seed)
        print(flush=True)
