import mlx.core as mx
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from rlperf.kernels import gae

pytestmark = pytest.mark.usefixtures("device")


def forward_sums(rewards, values, next_values, terminated, truncated, gamma, lam):
    """The definition: each advantage is a discounted sum of the errors up to the episode's end."""
    errors = rewards + gamma * next_values * ~terminated - values
    advantages = np.zeros(rewards.shape)
    for t in range(len(rewards)):
        weight = np.ones(rewards.shape[1:])
        for later in range(t, len(rewards)):
            advantages[t] += weight * errors[later]
            weight = weight * gamma * lam * ~(terminated[later] | truncated[later])
    return advantages, advantages + values


def random_inputs(shape, seed=0):
    rng = np.random.default_rng(seed)
    return [*rng.standard_normal((3, *shape)), *(rng.random((2, *shape)) < 0.1)]


@pytest.mark.parametrize(
    ("terminated", "truncated", "expected"),
    [(0, 1, [1, 4, 1]), (1, 0, [-0.25, -1, 1]), (1, 1, [-0.25, -1, 1])],
)
def test_episode_ends(form, terminated, truncated, expected):
    ends = [0, terminated, 0], [0, truncated, 0]
    advantages, returns = gae([1, 1, 1], [2, 2, 2], [2, 10, 4], *ends, gamma=0.5, lam=0.5, form=form)
    assert advantages.tolist() == expected
    assert returns.tolist() == [value + 2 for value in expected]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    steps=st.integers(1, 40),
    rest=st.sampled_from([(), (1,), (3,), (4,), (70,), (165,), (2, 5)]),
    gamma=st.floats(0, 1),
    lam=st.floats(0, 1),
    seed=st.integers(0, 999),
)
def test_matches_the_definition(form, steps, rest, gamma, lam, seed):
    inputs = random_inputs((steps, *rest), seed)
    np.testing.assert_allclose(
        gae(*inputs, gamma, lam, form=form), forward_sums(*inputs, gamma, lam), atol=1e-4
    )


@pytest.mark.parametrize(
    "view", [lambda x: x.T, lambda x: x[::2], lambda x: x[::-1], lambda x: mx.broadcast_to(x[:1], x.shape)]
)
def test_any_strides_and_inputs_unchanged(form, view):
    arrays = [view(mx.array(array)) for array in random_inputs((8, 6))]
    before = [np.array(array) for array in arrays]
    np.testing.assert_allclose(gae(*arrays, form=form), forward_sums(*before, 0.99, 0.95), atol=1e-5)
    assert all(np.array_equal(array, copy) for array, copy in zip(arrays, before, strict=True))


def test_nan_stays_in_its_episode(form):
    advantages, _ = gae([1, 1, np.nan], [0, 0, 0], [0, np.nan, 0], [0, 1, 0], [0, 0, 0], 1, 1, form=form)
    np.testing.assert_equal(np.array(advantages), [2, 1, np.nan])


def test_inside_compile_and_grad(form):
    inputs = [mx.array(array) for array in random_inputs((9, 3))]
    np.testing.assert_allclose(mx.compile(gae)(*inputs), gae(*inputs), atol=1e-5)
    assert not mx.grad(lambda rewards: gae(rewards, *inputs[1:], form=form)[0].sum())(inputs[0]).any()


def test_empty(form):
    assert gae(*random_inputs((0, 3)), form=form)[0].shape == (0, 3)


def test_bad_input(form):
    inputs = random_inputs((4, 2))
    with pytest.raises(ValueError, match=r"truncated has shape \(4,\)"):
        gae(*inputs[:4], inputs[4][:, 0], form=form)
    with pytest.raises(ValueError, match="time axis"):
        gae(1, 1, 1, 0, 0, form=form)
    with pytest.raises(ValueError, match="gamma"):
        gae(*inputs, gamma=99, form=form)
    with pytest.raises(ValueError, match="form must be"):
        gae(*inputs, form="fast")


def test_a_reversed_axis_of_length_one():
    ones, never = np.ones((1, 3), np.float32)[::-1], np.zeros((1, 3), bool)[::-1]
    assert gae(ones, ones, ones, never, never, gamma=0.5)[0].tolist() == [[0.5] * 3]


def test_a_large_rollout_on_several_threads(monkeypatch):
    monkeypatch.setenv("RLPERF_THREADS", "3")
    inputs = random_inputs((3, 700_003))
    np.testing.assert_allclose(gae(*inputs, form="fused"), forward_sums(*inputs, 0.99, 0.95), atol=1e-4)


def test_a_reversed_axis_of_length_one_in_mlx(form):
    inputs = random_inputs((2, 3))
    found = gae(*(mx.array(array)[::-1][:1] for array in inputs), form=form)
    expected = forward_sums(*(array[1:] for array in inputs), 0.99, 0.95)
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("values", [None, ["1"], [None], [1j], mx.array([1j]), [[1], [1, 2]]])
def test_what_is_not_real_numbers_is_named(values):
    with pytest.raises(ValueError, match=r"^next_values (is not an array of numbers|must be real)"):
        gae([1], [1], values, [0], [0])
