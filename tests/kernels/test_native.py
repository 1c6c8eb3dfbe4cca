"""The way from Python into the kernels: its checks, its references and its memory."""

import os
import subprocess
import sys

import mlx.core as mx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlperf import _machine
from rlperf.kernels import ReplayBuffer, advantages, gae, make_vec, rings
from rlperf.kernels.fused import build, host
from rlperf.kernels.fused.kernel import source
from tests.support.repos import ROOT

FLOATS, FLAGS = np.zeros((2, 2), np.float32), np.zeros((2, 2), bool)
ARGUMENTS = dict.fromkeys(["rewards", "values", "next_values", "advantages", "returns"], FLOATS)
ARGUMENTS |= {"terminated": FLAGS, "truncated": FLAGS, "gamma": 0.5, "decay": 0.5}


@pytest.mark.parametrize(
    ("name", "bad"),
    [
        ("values", FLOATS[:1]),
        ("values", FLOATS.reshape(2, 1, 2)),
        ("values", FLOATS.astype(np.int32)),
        ("values", FLOATS.astype(">f4")),
        ("values", np.zeros((2, 4), np.float32)[:, ::2]),
        ("values", np.zeros(17, np.uint8)[1:].view(np.float32).reshape(2, 2)),
        ("values", mx.zeros((2, 2)).T),
        ("values", None),
        ("truncated", mx.zeros((2, 2), mx.uint8)),
        ("returns", np.frombuffer(bytes(16), np.float32).reshape(2, 2)),
        ("gamma", "0.5"),
    ],
)
def test_a_wrong_argument_is_named(name, bad):
    host.run(advantages.KERNEL, **ARGUMENTS)
    with pytest.raises(ValueError, match=f"gae: {name} must be"):
        host.run(advantages.KERNEL, **ARGUMENTS | {name: bad})


def test_arguments_go_by_name():
    with pytest.raises(TypeError, match=r"\['decay', 'lam'\]"):
        host.run(advantages.KERNEL, lam=0.5, **{name: x for name, x in ARGUMENTS.items() if name != "decay"})


def test_it_builds_and_runs_with_pythons_headers_hidden(tmp_path):
    (tmp_path / "Python.h").write_text("#error Python's headers were asked for")
    program = """
import mlx.core as mx
from rlperf.kernels import gae
mx.set_default_device(mx.cpu)
print(gae([1], [0], [0], [0], [0], form="fused")[0].item())"""
    variables = {"RLPERF_CACHE_DIR": str(tmp_path), "CPLUS_INCLUDE_PATH": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", program], env=os.environ | variables, capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == ("1.0\n", "")
    command = [*_machine.compiler()[0], *build.FLAGS, "-M", "-x", "c++", "-"]
    text = "\n".join(map(source, host.ENTRY_SOURCES))
    included = subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout
    assert "vector" in included and "python" not in included.lower() and "numpy" not in included


def calls():
    """Each way in, with what it takes, what it converts and what it refuses."""
    floats, flags = mx.ones((3, 2)), mx.zeros((3, 2), mx.bool_)
    wide, actions, stray, reward = np.ones((3, 2)), np.ones(3, int), mx.array([0, 1, 7]), float("1.5")
    envs, buffer = make_vec("CartPole-v1", 3), ReplayBuffer(4)
    envs.reset(seed=0)
    rows, row = {"x": floats, "r": actions * 1.0}, {"x": wide[0], "r": reward}
    buffer.add(rows)
    mask = actions > 0

    def refused(call, *arguments):
        with pytest.raises(ValueError, match=r"shape|whole numbers|fields"):
            call(*arguments)

    def run():
        gae(floats, wide, floats, flags, flags)
        refused(gae, floats, wide[:2], floats, flags, flags)
        envs.step(actions)
        refused(envs.step, stray)
        buffer.add(rows, mask, skip=(mask,))
        buffer.add_one(row)
        refused(buffer.add_one, rows)
        buffer.sample(5)
        ReplayBuffer(2).add_one(row)
        host.run(advantages.KERNEL, **ARGUMENTS)

    return run, [floats, flags, wide, actions, stray, reward, mask, rows, row, FLOATS, mx.array, True, False]


def growth(run, watched, times=300):
    import gc

    def counts():
        gc.collect()
        return np.array([*map(sys.getrefcount, watched), sys.getallocatedblocks(), mx.get_active_memory()])

    readings = [counts()]
    for _ in range(3):
        for _ in range(times):
            run()
        readings.append(counts())
    # A leak shows in every stretch, and the filling of one of Python's caches does not.
    return np.abs(np.diff(readings, axis=0)).min(axis=0).max() / times


def test_no_reference_is_leaked_or_lost():
    with mx.stream(mx.cpu):
        run, watched = calls()
        assert growth(run, watched) < 0.5
        kept = []
        assert growth(lambda: kept.append(watched[0]), watched) >= 1


SANITIZED = """
import sys, mlx.core as mx, numpy as np
from rlperf.kernels.fused import build, host
build.FLAGS += ["-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
from rlperf.kernels import PPO, ActorCritic, ReplayBuffer, make_vec, networks
from tests.kernels.test_native import calls
run, _ = calls()
run(), run()
from tests.support.traced import EDGES, by_kernel, mixture
by_kernel(mixture, np.reshape(np.meshgrid(EDGES, EDGES), (2, -1)))
buffer = ReplayBuffer(5)
for count in range(1, 14):
    buffer.add({"a": np.ones((count, 3), np.uint8), "b": mx.ones(count)}, np.arange(count) % 4 > 0)
    buffer.add_one({"a": [1, 2, 3], "b": count})
    buffer.sample(count)
for options in {"hidden": (17, 3)}, {"hidden": (70,), "shared": True, "activation": "relu"}:
    ppo = PPO(make_vec("CartPole-v1", 67), ActorCritic(4, 2, **options), rollout_steps=5, minibatch_size=131)
    ppo.iterate()
print("clean", flush=True)
# A planted fault: the layers say that there are more weights than these.
short = {"layers": ppo._learner.actor, "weights": np.zeros(8, np.float32), "activation": 0}
host.run(networks.FORWARD, **short, obs=np.zeros((1, 4), np.float32), heads=np.zeros((1, 3), np.float32))
"""


@pytest.mark.skipif(
    sys.platform != "linux", reason="macOS does not let a library be preloaded into its Python"
)
@pytest.mark.long
def test_under_the_address_and_undefined_behaviour_sanitizers():
    def library(name):
        command = [*_machine.compiler()[0], f"-print-file-name={name}"]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()

    if not os.path.isabs(library("libasan.so")):
        pytest.skip("this compiler has no libasan")
    # The C++ library comes early too, or the sanitizer cannot follow an exception.
    variables = {"LD_PRELOAD": f"{library('libasan.so')} {library('libstdc++.so')}", "PYTHONMALLOC": "malloc"}
    variables["ASAN_OPTIONS"] = "detect_leaks=0"  # Python never frees much of its own
    done = subprocess.run(
        [sys.executable, "-c", SANITIZED],
        cwd=ROOT,
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )
    assert done.stdout == "clean\n", done.stderr[-3000:]
    assert "heap-buffer-overflow" in done.stderr


def test_an_array_that_cannot_be_evaluated_is_an_error_and_no_crash():
    envs, buffer = make_vec("CartPole-v1", 3, form="fused"), ReplayBuffer(4)
    envs.reset(seed=0)
    buffer.add({"x": mx.ones(3)})
    for call in (lambda x: buffer.add({"x": x}), envs.step)[: 2 if mx.default_device() == mx.cpu else 1]:
        with pytest.raises(ValueError, match="transformation"):
            mx.compile(call)(mx.ones(3))


DTYPES = st.sampled_from(["float32", "float64", "float16", "int64", "int32", "uint8", "bool", "complex64"])
SHAPES = st.sampled_from([(), (1,), (3,), (8,), (2, 5)])


@given(
    st.integers(1, 9), DTYPES, SHAPES, st.lists(st.tuples(st.integers(0, 20), st.integers(0, 7)), max_size=6)
)
def test_the_native_ring_holds_and_draws_what_numpys_does(capacity, dtype, shape, adds):
    def samples(is_native):
        rng, buffer = np.random.default_rng(0), ReplayBuffer(capacity, seed=3)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(rings, "has_entry_points", lambda: is_native)
            buffer.add_one({"x": np.ones(shape, dtype), "r": 0.5})
        assert isinstance(buffer._ring, rings.NativeRing) == is_native
        for count, way in adds:
            x, flags = rng.integers(0, 99, (2 * count, *shape)).astype(dtype), rng.random((3, count)) < 0.3
            rows = {"r": rng.random(count), "x": x[::2] if way & 1 else x[:count]}
            buffer.add(rows, ~flags[0] if way & 2 else None, skip=tuple(flags[1:]) if way & 4 else ())
            buffer.add_one(
                {"x": np.ones(shape, dtype)[()], "r": [count, True, np.float32(2), -(2**40)][way % 4]}
            )
            yield len(buffer), {name: (x.dtype, x.tolist()) for name, x in buffer.sample(13).items()}

    assert list(samples(True)) == list(samples(False))


def test_a_bool_may_hold_any_byte(form):
    flags = mx.array([0, 2, 0], mx.uint8).view(mx.bool_)
    assert gae([1, 1, 1], [0, 0, 0], [8, 8, 8], flags, flags, 0.5, 1.0, form=form)[0].tolist() == [5.5, 1, 5]
