"""PPO on CartPole from scratch: 128 steps, 4 epochs of 8 minibatches, two 64x64 tanh networks."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from rlperf._text import counted
from rlperf.kernels import PPO, ActorCritic, make_vec
from tools.peers.contest import Contest, Entry, Wanted

RATE = 1e-3

Actor = Callable[[np.ndarray], Any]


class Run(NamedTuple):
    envs: int = 16
    iterations: int = 40
    width: int = 64
    activation: str = "tanh"
    shared: bool = False

    @property
    def steps(self) -> int:
        return self.iterations * self.envs * 128


# With how many times faster than rejax rlperf should be.
RUNS = {
    "16 envs": (Run(), 3.5),
    "1,024 envs": (Run(1024, 3), 3.5),
    "ReLU, 16 envs": (Run(activation="relu"), 3.5),
    "ReLU, 1,024 envs": (Run(1024, 3, activation="relu"), 3.5),
    "256x256, 16 envs": (Run(iterations=5, width=256), 1.8),
}


def _train_ours(run: Run, seed: int) -> Actor:
    # Under SAME_STEP every call is a real step, as in the peers, so all take as many steps and updates.
    vector = make_vec("CartPole-v1", run.envs, autoreset_mode="SameStep")
    policy = ActorCritic(
        4, 2, hidden=[run.width] * 2, activation=run.activation, shared=run.shared, seed=seed
    )
    ppo = PPO(
        vector, policy, seed=seed, minibatch_size=16 * run.envs, normalize_rewards=False, learning_rate=RATE
    )
    while ppo.steps < run.steps:
        ppo.iterate()
    return ppo.policy.act


def _train_baselines(threads: int, seed: int) -> Actor:
    import stable_baselines3
    import torch
    from stable_baselines3.common.vec_env import DummyVecEnv

    torch.set_num_threads(threads)
    envs = DummyVecEnv([lambda: gym.make("CartPole-v1")] * 16)
    settings = {"n_steps": 128, "batch_size": 256, "n_epochs": 4, "learning_rate": RATE}
    model = stable_baselines3.PPO("MlpPolicy", envs, seed=seed, device="cpu", **settings).learn(Run().steps)
    return lambda obs: model.predict(obs)[0]


def _rejax_trainer(run: Run) -> Callable[[int], Actor]:
    import gymnax
    import jax
    import rejax

    env, params = gymnax.make("CartPole-v1")
    step = env.step

    def with_one_flag(*arguments: Any) -> Any:
        """rejax takes the step of gymnax before 1.0."""
        obs, state, reward, terminated, truncated, info = step(*arguments)
        return obs, state, reward, terminated | truncated, info

    env.step = with_one_flag
    algorithm = rejax.PPO.create(
        env=env,
        env_params=params,
        agent_kwargs={"activation": run.activation, "hidden_layer_sizes": (run.width,) * 2},
        total_timesteps=run.steps,
        eval_freq=run.steps,
        num_envs=run.envs,
        num_steps=128,
        num_epochs=4,
        num_minibatches=8,
        learning_rate=RATE,
        max_grad_norm=0.5,
        ent_coef=0.0,
    ).replace(eval_callback=lambda *_: ())
    train = jax.jit(algorithm.train)

    def trained(seed: int) -> Actor:
        state = jax.block_until_ready(train(jax.random.PRNGKey(seed))[0])
        act, rng = jax.jit(jax.vmap(algorithm.make_act(state))), np.random.default_rng(0)
        return lambda obs: act(obs, rng.integers(2**32, size=(len(obs), 2), dtype=np.uint32))

    return trained


def _mean_return(act: Actor) -> float:
    envs = gym.make_vec("CartPole-v1", 64, "vector_entry_point")
    obs, _ = envs.reset(seed=1)
    playing, returns = np.ones(64, bool), np.zeros(64)
    while playing.any():
        obs, rewards, terminated, truncated, _ = envs.step(np.array(act(obs), np.int64))
        returns += rewards * playing
        playing &= ~(terminated | truncated)
    return float(returns.mean())


def _contest(work: str, run: Run, peers: dict[str, Callable[[int], Actor]], target: float) -> Contest:
    trained: dict[str, list[Actor]] = {}

    def keeping(name: str, train: Callable[[int], Actor]) -> Entry:
        """Each run takes the next seed: one seed's return says little."""
        actors = trained.setdefault(name, [])
        return lambda: actors.append(train(len(actors))), run.steps

    def returns() -> str:
        reached = {name: [_mean_return(act) for act in actors[:10]] for name, actors in trained.items()}
        return "median return: " + ", ".join(
            f"{name} {np.median(r):.0f} ({min(r):.0f} to {max(r):.0f}, {len(r)} seeds)"
            for name, r in reached.items()
        )

    ours = keeping("rlperf", partial(_train_ours, run))
    return Contest(
        work, "step", ours, {name: keeping(name, peers[name]) for name in peers}, target, {}, returns
    )


def contests(wanted: Wanted) -> Iterator[Contest]:
    for name, (run, target) in RUNS.items():
        if wanted(work := f"PPO on CartPole, {name}"):
            yield _contest(work, run, {"rejax": _rejax_trainer(run)}, target)
    if wanted(work := "PPO on CartPole, a shared trunk, 16 envs"):
        yield _contest(work, Run(shared=True), {"rlperf with two networks": partial(_train_ours, Run())}, 1)
    if wanted(work := "PPO on CartPole, against Stable-Baselines3"):
        peers = {f"Stable-Baselines3 ({counted(n, 'thread')})": partial(_train_baselines, n) for n in (1, 2)}
        yield _contest(work, Run(), dict(peers), 3)
