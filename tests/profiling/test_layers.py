"""Billing each of an env's wrappers its own time, on a fake clock."""

import copy
import pickle

import gymnasium as gym
import mlx.core as mx
import pytest

from rlperf.profiling.layers import Ledger
from rlperf.timing.env_workloads import stepping
from tests.support.toy_envs import MODES, Counting


class Costly(gym.Wrapper):
    def __init__(self, env, clock, seconds):
        super().__init__(env)
        self.spend = lambda: clock.advance(seconds)

    def step(self, action):
        self.spend()
        return self.env.step(action)


@pytest.mark.parametrize("copies", [0, 2])
def test_each_layer_is_billed_its_own_steps_and_resets(clock, copies):
    def make():
        return Costly(Costly(Counting(4, clock=clock, costs={"step": 1, "reset": 8}), clock, 2), clock, 5)

    env = gym.vector.SyncVectorEnv([make] * copies, autoreset_mode=MODES[1]) if copies else make()
    steps, ledger = stepping(env), Ledger()
    with ledger.watching(env):
        count = steps.run(8).units
    found = [(a.name, a.step_seconds / count, a.reset_seconds / count) for a in ledger.accounts.values()]
    assert found[-3:] == [("Costly", 5, 0), ("Costly", 2, 0), ("Counting", 1, 2)]
    assert "step" not in vars(env)


def test_lazy_work_goes_to_the_layer_that_built_it(clock, monkeypatch):
    class Lazy(Counting):
        def step(self, action):
            return mx.ones(1) * 2, *super().step(action)[1:]

    monkeypatch.setattr(mx, "eval", lambda _: clock.advance(1))
    env, ledger = gym.wrappers.TransformObservation(Lazy(), lambda obs: obs.tolist(), None), Ledger()
    with ledger.watching(env):
        stepping(env).run(3)
    assert [account.step_seconds for account in ledger.accounts.values()] == [0, 3]


class LooksAhead:
    __slots__ = ("clone", "played")

    def __init__(self, clone):
        self.clone, self.played = clone, 0

    def reset(self):
        self.played = 0

    def step(self, action):
        self.played += 1
        if action:
            self.clone(self).step(0)


class LooksAheadWithADict(LooksAhead):
    pass


def through_pickle(env):
    return pickle.loads(pickle.dumps(env))


@pytest.mark.parametrize("cls", [LooksAhead, LooksAheadWithADict])
@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, through_pickle])
def test_a_copy_that_an_env_steps_is_not_the_env(cls, clone):
    env, ledger, step = cls(clone), Ledger(), cls.step
    with ledger.watching(env):
        env.step(1)
    [account] = ledger.accounts.values()
    assert (env.played, account.calls) == (1, 1)
    assert cls.step is step and "step" not in vars(LooksAheadWithADict)
