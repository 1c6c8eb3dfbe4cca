"""What a recording of an env covers: all that a learner sees, and the states that it reaches."""

import functools
import time

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from rlperf.outputs.plans import Plan
from rlperf.outputs.verdicts import Coverage
from rlperf.timing.env_workloads import stepping
from tests.support.chaotic_env import Lorenz, adding
from tests.support.outputs import compare, record


class Board(Lorenz):
    """Each keyword is one way to change what a learner sees."""

    action_space = spaces.Discrete(4672)

    def __init__(self, copies=1, kind=np.float32, high=1, legal=1, lives=3, key="lives", clock=None):
        self.observation_space = spaces.Dict(board=spaces.Box(0, high, (2,), kind))
        self.buffers, self.legal, self.lives, self.key, self.clock = copies, legal, lives, key, clock
        self.boards = [np.zeros(2, kind) for _ in range(copies)]

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return self.observe(), {}

    def observe(self):
        board = self.boards[self.t % self.buffers]
        board[:] = self.t
        return {"board": board.copy() if self.buffers == 1 and self.clock != "shared" else board}

    def action_masks(self):
        return np.arange(4672) != 4000 * self.legal

    def step(self, action):
        self.t += 1
        info = {self.key: self.lives, "wall": self.clock and callable(self.clock) and self.clock()}
        return self.observe(), 0.0, self.t == 9, False, info


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"clock": "shared"}, "an earlier observation is 'intact' at base and 'overwritten' at head"),
        ({"copies": 4}, "an earlier observation is 'intact' at base and 'overwritten' at head"),
        ({"kind": np.float64}, "observation_space['board'].dtype is 'float32' at base and 'float64' at head"),
        ({"high": 2}, "observation_space['board'].high[0] is 1.0 at base and 2.0 at head"),
        ({"legal": 0}, "action mask[0] is True at base and False at head"),
        ({"lives": 2}, "info['lives'] is 3 at base and 2 at head"),
        ({"key": "health"}, "info['lives'] is 3 at base and absent at head"),
    ],
)
def test_all_that_a_learner_sees_is_compared(change, said):
    found = compare(Board, lambda: Board(**change), rows=32)
    assert found.verdict == "differs" and said in found.note


def test_an_observation_of_another_dtype_differs_although_its_space_does_not():
    found = compare(
        Lorenz, lambda: Lorenz(lambda _, result: result.__setitem__(0, result[0].astype("g"))), rows=8
    )
    assert "observation is of dtype float64 at base and of dtype " in found.note


def test_an_array_in_info_differs_by_its_dtype_and_if_a_later_step_overwrites_it():
    def with_mask(kind=np.int8, reuses=False, key="mask"):
        mask = np.zeros(2, kind)

        def edit(t, result):
            mask[:] = t % 2
            result[4] = {"mask": mask.copy(), key: mask if reuses else mask.copy()}

        return lambda: Lorenz(edit)

    assert "info['mask'] is of dtype int8 at base" in compare(with_mask(), with_mask(bool), rows=8).note
    said = "info['mask'] of the step before is 'intact' at base and 'overwritten' at head"
    assert said in compare(with_mask(), with_mask(reuses=True), rows=8).note
    assert compare(with_mask(), with_mask(reuses=True, key="new"), rows=8).verdict == "identical"


def test_the_time_limit_differs_although_no_episode_reaches_it():
    old, new = (functools.partial(gym.make, "CartPole-v1", max_episode_steps=n) for n in (500, 200))
    assert "the time limit is 500 at base and 200 at head" in compare(old, new, rows=8).note


def test_a_final_observation_in_info_is_compared():
    def make(edit=None):
        return gym.vector.SyncVectorEnv([lambda: Lorenz(edit)] * 2, autoreset_mode="SameStep")

    assert "info['final_obs'][0, 2] is" in compare(make, lambda: make(adding(1, "observation", [200]))).note


def test_a_time_in_info_is_no_difference_and_hides_none():
    def timed(lives=3):
        return Board(clock=time.time_ns, lives=lives)

    found = compare(timed, timed, rows=32)
    assert found.verdict == "identical" and found.note.startswith("info['wall'] was not compared")
    assert compare(timed, lambda: timed(2), rows=32).verdict == "differs"
    assert compare(lambda: Board(clock=int), timed, rows=32).verdict == "unrepeatable"


def test_held_actions_reach_what_changing_ones_do_not():
    class Corridor(Lorenz):
        def step(self, action):
            self.state, self.t = (self.state[:1] // 1 + 1) * (action == 1), self.t + 1
            return 0, self.edit * (self.state[0] > 40), False, self.t == 100, {}

    assert compare(lambda: Corridor(1), lambda: Corridor(2), rows=8192).verdict == "differs"


def test_an_env_that_ends_no_episode_is_not_played_for_more_of_them():
    (found,) = record([(stepping(Lorenz(length=10**9)), None)], Plan(0, episodes=30, most_seconds=100))
    assert found.total.episodes == found.total.cut == 1


def test_a_goal_that_no_episode_reaches_shows_in_the_coverage():
    found = compare(*[functools.partial(gym.make, "MountainCar-v0")] * 2, rows=603)
    assert found.coverage == Coverage(episodes=3, steps=600, terminated=0, reward_varied=False)
