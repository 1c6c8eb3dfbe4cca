import inspect

import gymnasium as gym
import gymnasium.utils.performance
import pytest
from gymnasium.vector import AutoresetMode

import rlperf
from rlperf import performance
from rlperf.timing.env_workloads import Init, VectorStep
from tests.support.toy_envs import MODES, Counting, counting_vector
from tests.support.versions import TAXI, older


def test_drawing_actions_is_off_the_clock(clock, monkeypatch):
    monkeypatch.setattr(gym.spaces.Discrete, "sample", lambda _: clock.advance(1e-3))
    m = rlperf.measure_step(Counting(clock=clock, costs={"step": 1e-6}))
    assert m.seconds == pytest.approx(1e-6)
    assert clock.now < 1.1


def test_rare_slow_reset_counts(clock):
    m = rlperf.measure_step(Counting(2000, clock=clock, costs={"step": 1e-4, "reset": 0.2}), duration=10)
    assert m.seconds == pytest.approx(2e-4, rel=0.03)
    assert m.reset_share == pytest.approx(0.5, abs=0.02)
    assert m.count / m.episodes == pytest.approx(2000, rel=0.05)


def test_actions_follow_the_seed(clock):
    def actions(seed):
        env = Counting(clock=clock, costs={"step": 1e-3})
        rlperf.measure_step(env, 0.1, seed)
        assert env.resets[:2] == [(seed, None), (None, None)]
        return env.actions[:50]

    assert actions(1) == actions(1) != actions(2)


def test_policy_sees_each_observation_and_is_off_the_clock(clock):
    def policy(obs, info):
        clock.advance(0.01)
        return int(obs[0])

    env = Counting(clock=clock, costs={"step": 1e-3})
    assert rlperf.measure_step(env, policy=policy).seconds == pytest.approx(1e-3)
    assert env.actions[:7] == [0, 1, 2, 0, 1, 2, 0]


def test_masked_actions_on_taxi():
    env = gym.make(TAXI)
    m = rlperf.measure_step(env, 0.05, policy=lambda _, info: env.action_space.sample(info["action_mask"]))
    assert m.count > 0


def test_nested_action_space():
    env = Counting()
    spaces = gym.spaces
    env.action_space = spaces.Dict(
        a=spaces.Tuple([spaces.Text(3), spaces.MultiBinary(2)]), b=spaces.Box(0, 1)
    )
    rlperf.measure_step(env, 0.02)
    assert env.actions
    assert all(action in env.action_space for action in env.actions)


def test_reset(clock):
    m = rlperf.measure_reset(Counting(clock=clock, costs={"reset": 0.002}))
    assert (m.unit, m.seconds) == ("reset", pytest.approx(0.002))


def test_init_closes_each_env_off_the_clock(clock):
    made = []

    def make():
        made.append(Counting(clock=clock, costs={"init": 1, "reset": 2, "close": 50}))
        return made[-1]

    assert Init(make).run(100)[:2] == (300, 100)
    assert [env.closed for env in made] == [True] * 100
    assert rlperf.measure_init(make).seconds == 3


def test_render_resets_first(clock):
    env = Counting(clock=clock, costs={"render": 0.01, "reset": 1}, render_mode="rgb_array")
    assert rlperf.measure_render(env).seconds == pytest.approx(0.01)


@pytest.mark.parametrize(
    ("mode", "message"), [(None, "no render mode"), ("human", "frame rate"), ("rgb_array_list", "in step")]
)
def test_render_modes_that_cannot_be_timed(mode, message):
    with pytest.raises(ValueError, match=message):
        rlperf.measure_render(Counting(render_mode=mode))


@pytest.mark.parametrize("mode", MODES)
def test_vector_steps_are_counted_per_mode(mode):
    envs = counting_vector(mode)
    workload = VectorStep(envs)
    steps = workload.run(3).units + workload.run(9).units
    assert steps == (18 if mode is AutoresetMode.NEXT_STEP else 24)
    assert steps == sum(len(env.actions) for env in envs.envs)


@pytest.mark.parametrize("mode", MODES)
def test_vector_rate_includes_resets(clock, mode):
    envs = counting_vector(mode, (1, 1), clock=clock, costs={"step": 0.01, "reset": 0.01})
    assert rlperf.measure_vector_step(envs, 5).seconds == pytest.approx(0.02, rel=0.02)


def test_wrong_kind_of_env():
    with pytest.raises(TypeError, match="use measure_vector_step"):
        rlperf.measure_step(counting_vector(MODES[0]))
    with pytest.raises(TypeError, match="use measure_step"):
        rlperf.measure_vector_step(Counting())
    with pytest.raises(TypeError, match=r"gymnasium\.make"):
        rlperf.measure_step("CartPole-v1")


@pytest.mark.parametrize("name", performance.__all__)
def test_signatures_match_gymnasium(name):
    if name == "benchmark_vector_step" and older("gymnasium", "1.4"):
        pytest.skip("this Gymnasium has no such function")

    def signature(module):
        return [(p.name, p.default) for p in inspect.signature(getattr(module, name)).parameters.values()]

    assert signature(performance) == signature(gymnasium.utils.performance)


def test_performance_returns_rates(clock):
    settings = {"clock": clock, "costs": {"step": 0.01, "init": 0.1, "render": 0.5}}
    assert performance.benchmark_step(Counting(**settings), 0) == pytest.approx(100)
    assert performance.benchmark_vector_step(counting_vector(MODES[0], **settings)) == pytest.approx(100)
    assert performance.benchmark_init(lambda: Counting(**settings)) == pytest.approx(10)
    assert performance.benchmark_render(Counting(render_mode="rgb_array", **settings)) == pytest.approx(2)
