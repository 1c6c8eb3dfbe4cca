"""What Linux can show of a Mac. Each check also has to catch a fault that is planted for it."""

import io
import itertools
import re
import subprocess
import sys

import mlx.core as mx
import pytest
from mlx.utils import tree_flatten

from rlperf.kernels import PPO, ActorCritic, activations, advantages, gae, make_vec, networks
from rlperf.kernels.envs import portable, steppers
from rlperf.kernels.envs.dynamics import DYNAMICS
from rlperf.kernels.envs.fused import kernel_for
from rlperf.kernels.fused import build, host, metal
from rlperf.kernels.fused.generating import translation_unit
from rlperf.kernels.fused.kernel import Kernel, source
from rlperf.kernels.ppo import fused as update
from rlperf.kernels.ppo.portable import Coefficients, PortableLearner
from rlperf.kernels.rollout import fused as rollout
from tests.support.repos import ROOT
from tests.support.traced import METAL_LIBRARY, MIXTURE
from tests.support.versions import needs_metal_source

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="a Mac runs the real thing")

ZIG = [sys.executable, "-m", "ziglang"]  # a recent clang, with macOS's headers
CARTPOLE = DYNAMICS["CartPole-v1"]


def traced_on_gpu(function, *inputs):
    """The graph of the code's GPU path. In export_function, MLX builds Metal nodes without a GPU."""
    records = []
    with pytest.MonkeyPatch.context() as patch:
        for module in (activations, advantages):
            patch.setattr(module, "on_cpu", lambda: False)
        mx.export_function(records.append, function, *inputs)
    primitives = [record for record in records if record["type"] == "primitive"]
    if any(dtype == mx.float64 for record in primitives for *_, dtype in record["outputs"]):
        raise ValueError("a GPU has no float64")
    return primitives


def metal_sources(primitives):
    return [record["arguments"][1] for record in primitives if record["name"] == "CustomKernel"]


def env_source(dynamics, same_step):
    state = [
        mx.zeros(4, mx.uint32),
        mx.zeros((dynamics.variables, 9)),
        mx.zeros((2, 9), mx.int32),
        mx.zeros(9),
    ]
    return metal_sources(traced_on_gpu(steppers.metal_transition(dynamics, same_step), *state))[0]


@pytest.fixture
def traced_gae(monkeypatch):
    monkeypatch.setattr(advantages, "use_fused", lambda *_: True)
    floats, flags = mx.ones((5, 3, 9)), mx.zeros((3, 9), mx.bool_)
    return lambda function: traced_on_gpu(function, floats, flags)


@needs_metal_source
def test_gae_on_the_gpu_under_vmap(traced_gae):
    def mapped(form):
        return traced_gae(
            lambda floats, flags: mx.vmap(lambda x: gae(x, x, x, flags, flags, form=form))(floats)
        )

    assert mapped(None) and not metal_sources(mapped(None))
    with pytest.raises(ValueError, match="vmap"):
        mapped("fused")


class Doubling(ActorCritic):
    def __call__(self, obs):
        return super().__call__(obs.astype(mx.float64) * 2)


class Peeking(ActorCritic):
    def __call__(self, obs):
        mx.eval(obs)
        return super().__call__(obs)


@needs_metal_source
def test_a_rollout_and_an_update_are_gpu_graphs_with_no_wait_inside(uncompiled):
    envs = make_vec("CartPole-v1", 67, form="portable")
    ppo = PPO(envs, rollout_steps=20, form="portable")
    collector, learner = ppo._collector, ppo._learner
    envs.stepper.transition = steppers.metal_transition(CARTPOLE, False)

    def play(obs, *state):
        return collector.graph(list(state), obs, 5, lambda *_: None)

    def learn(rows, *data):
        weights = dict(tree_flatten(ppo.policy.parameters()))
        scalars = [mx.array(1.0)] * 5
        return list(
            learner._pure_step(weights, learner.moments, list(weights), scalars, data, rows)[0].values()
        )

    inputs = mx.array(collector.obs), *envs.state
    assert len(metal_sources(traced_on_gpu(play, *inputs))) == 5
    assert traced_on_gpu(learn, mx.arange(9), mx.zeros((9, 4)), *(mx.zeros(9) for _ in range(4)))
    for faulty, error in ((Peeking, "during function transformations"), (Doubling, "float64")):
        learner.agent.policy = faulty(4, 2)
        with pytest.raises(ValueError, match=error):
            traced_on_gpu(play, *inputs)


# Metal has 31 buffers, of which strides and shapes take some. MLX tries to stop at 24, but can overshoot.
MOST_ARRAYS = 24


def most_arrays_in_a_kernel(results):
    """Among the kernels that mx.compile has made for these lazy results."""
    mx.export_to_dot(dot := io.StringIO(), *(array for _, array in tree_flatten(results)))
    kernels = re.findall(r'(\d+) \[label ="Compiled', dot.getvalue())
    assert kernels
    return max(
        len(re.findall(rf"-> {kernel}\n|^{kernel} ->", dot.getvalue(), re.MULTILINE)) for kernel in kernels
    )


def test_no_compiled_kernel_has_more_buffers_than_metal(monkeypatch):
    """Nothing is evaluated, since on the CPU that would run the C++ compiler for each kernel."""
    monkeypatch.setattr(activations, "on_cpu", lambda: False)
    graphs, floats, flags = [], mx.ones((70, 9)), mx.zeros((70, 9), mx.bool_)
    for dynamics, same_step in itertools.product(DYNAMICS.values(), (False, True)):
        state = mx.zeros(4, mx.uint32), mx.zeros((dynamics.variables, 9)), mx.zeros((2, 9), mx.int32)
        graphs.append(mx.compile(portable.uncompiled_transition(dynamics, same_step))(*state, mx.zeros(9)))
    graphs.append(gae(floats, floats, floats, flags, flags, form="portable"))
    for continuous, shared in itertools.product((False, True), repeat=2):
        policy, obs = (
            ActorCritic(5, 3, continuous=continuous, shared=shared, hidden=(8, 8, 8)),
            mx.ones((9, 5)),
        )
        graphs.append(policy.act(obs))
        learner = PortableLearner(policy, Coefficients(0.2, 0.5, 0.01, 0.5), 0)
        weights, scalars = dict(tree_flatten(policy.parameters())), [mx.array(float(n)) for n in range(5)]
        data = [obs, mx.zeros((9, 3) if continuous else 9), *(mx.zeros(9) for _ in range(3))]
        graphs.append(learner._step(weights, learner.moments, list(weights), scalars, data, mx.arange(9)))
    assert max(map(most_arrays_in_a_kernel, graphs)) <= MOST_ARRAYS


def test_a_compiled_kernel_with_too_many_buffers_is_caught():
    def sums_of_pairs(*arrays):
        sums = [a + b for a, b in zip(arrays[::2], arrays[1::2], strict=True)]
        return sums + (sums_of_pairs(*sums) if sums[1:] else [])

    assert most_arrays_in_a_kernel(mx.compile(sums_of_pairs)(*(mx.ones(3) for _ in range(32)))) > MOST_ARRAYS


@needs_metal_source
def test_no_fused_kernel_has_more_buffers_than_metal(traced_gae):
    def fits(metal_source):
        return 0 < len(re.findall(r"\[\[buffer\(\d+\)\]\]", metal_source)) <= 31

    (own,) = metal_sources(traced_gae(lambda x, flags: gae(x[0], x[0], x[0], flags, flags, form="fused")))
    assert fits(own) and all(fits(env_source(dynamics, True)) for dynamics in DYNAMICS.values())
    wide = Kernel("wide", (), "gae.inc", {f"x{n}": "float32[n]" for n in range(30)}, {"y": "float32[n]"})

    def launch(x):
        return metal.launch(wide, 1, dict.fromkeys(wide.inputs, x) | metal.numbers(wide, n=1), {"y": (1,)})

    assert not fits(*metal_sources(traced_on_gpu(launch, mx.ones(9))))


def address_space_errors(metal_source):
    """C++ for OpenCL has Metal's rules: address spaces, no doubles, no globals that can change."""
    prelude = """#define __METAL_VERSION__ 1
    #define device __global
    #define constant __constant
    #define thread __private
    #define threadgroup __local
    typedef unsigned uint32_t; typedef int int32_t;
    """
    flags = "-x clcpp -cl-std=clc++2021 -cl-no-stdinc --target=spir64 -fsyntax-only"
    flags += " -Xclang -cl-ext=-all,+__opencl_c_generic_address_space -"
    text = prelude + METAL_LIBRARY + re.sub(r"\[\[.*?\]\]", "", metal_source)
    done = subprocess.run([*ZIG, "clang", *flags.split()], input=text, capture_output=True, text=True)
    return done.stderr if done.returncode else ""


@needs_metal_source
def test_the_metal_source_keeps_metals_rules(traced_gae):
    sources = [
        env_source(dynamics, same_step) for dynamics in DYNAMICS.values() for same_step in (False, True)
    ]
    sources += metal_sources(traced_gae(lambda x, flags: gae(x[0], x[0], x[0], flags, flags, form="fused")))
    sources.append(env_source(MIXTURE, False))
    assert [address_space_errors(source) for source in sources] == [""] * (2 * len(DYNAMICS) + 2)


@pytest.mark.parametrize(
    ("old", "new", "error"),
    [
        ("const float v9 ", "const double v9 ", "double"),
        ("RL_INLINE State start", "float steps_taken = 0;\nRL_INLINE State start", "address space"),
        (
            "const int elapsed",
            "thread float* rows = obs; const int elapsed",
            "address space|cannot initialize",
        ),
    ],
)
@needs_metal_source
def test_a_fault_in_the_metal_source_is_caught(old, new, error):
    assert re.search(error, address_space_errors(env_source(CARTPOLE, False).replace(old, new)))


def m1_assembly(text, folder):
    (folder / "kernel.cpp").write_text(text)
    # Clang warns of a loop that was marked as independent and did not vectorise.
    target = ["-target", "aarch64-macos", "-mcpu=apple_m1", "-Werror=pass-failed", "-g0", "-S"]
    command = [*ZIG, "c++", *target, *build.FLAGS, "kernel.cpp", "-o", "kernel.s"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return (folder / "kernel.s").read_text()


# With the fewest four-lane multiply-adds that each must have; the networks' main tile alone has 24.
KERNELS = [(kernel_for(dynamics, index % 2 == 1), 5) for index, dynamics in enumerate(DYNAMICS.values())]
KERNELS += [(kernel_for(MIXTURE, False), 20), (advantages.KERNEL, 1), (update.SHUFFLE, 0)]
KERNELS += [(kernel, 24) for kernel in (networks.FORWARD, rollout.KERNEL, update.UPDATE)]


@pytest.mark.parametrize(("kernel", "fewest"), KERNELS, ids=[kernel.name for kernel, _ in KERNELS])
def test_host_kernels_build_and_vectorise_for_an_m1(kernel, fewest, tmp_path):
    assembly = m1_assembly(translation_unit(kernel), tmp_path)
    assert len(re.findall(r"fmla(?:\.4s\s|\sv\d+\.4s)", assembly)) >= fewest
    assert "pthread_set_qos_class_self_np" in assembly or not fewest


def test_the_entry_points_build_for_an_m1_and_leave_pythons_functions_to_the_loader(tmp_path):
    assert re.search(
        r"bl\s+_PyCapsule_New", m1_assembly("\n".join(map(source, host.ENTRY_SOURCES)), tmp_path)
    )


@pytest.mark.parametrize(
    ("fault", "error"), [("__builtin_ia32_pause();", "ia32_pause"), ("getpid();", "not vectorized")]
)
def test_a_fault_for_an_m1_is_caught(fault, error, tmp_path):
    text = translation_unit(kernel_for(CARTPOLE, False))
    with pytest.raises(RuntimeError, match=error):
        m1_assembly(text.replace("State next;", f"{fault} State next;"), tmp_path)


def test_mypy_for_darwin_catches_a_call_that_only_linux_has(tmp_path):
    pytest.importorskip("mypy")
    assert "mypy --platform darwin" in (ROOT / "Makefile").read_text()
    command = [
        sys.executable,
        "-m",
        "mypy",
        "--platform",
        "darwin",
        "-c",
        "import os; os.sched_getaffinity(0)",
    ]
    assert "no attribute" in subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
