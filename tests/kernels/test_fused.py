"""Building, caching and launching the fused kernels."""

import ctypes
import os
import re
import subprocess
import sys

import mlx.core as mx
import numpy as np
import pytest

from rlperf.kernels import advantages, forms, gae, make_vec
from rlperf.kernels.envs import steppers
from rlperf.kernels.envs.dynamics import DYNAMICS
from rlperf.kernels.fused import build, metal
from tests.support.traced import METAL_LIBRARY, assert_the_mixture_is_right
from tests.support.versions import needs_metal_source

CASE = [1, 1, 1], [2, 2, 2], [2, 10, 4], [0, 0, 0], [0, 1, 0], 0.5, 0.5
PROGRAM = f"""
import mlx.core as mx
from rlperf.kernels import gae, make_vec
mx.set_default_device(mx.cpu)
print(gae(*{CASE}, form=FORM)[0].tolist())
"""


def python(form, extra="", **environment):
    command = [sys.executable, "-c", PROGRAM.replace("FORM", repr(form)) + extra]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, env=os.environ | environment, **pipes)


def test_cache_survives_a_race_and_damage(tmp_path):
    def run_together(count):
        processes = [python("fused", RLPERF_CACHE_DIR=str(tmp_path)) for _ in range(count)]
        assert [process.communicate() for process in processes] == [("[1.0, 4.0, 1.0]\n", "")] * count

    run_together(4)
    built = {path: path.stat().st_mtime_ns for path in (tmp_path / "kernels").iterdir()}
    run_together(1)
    assert built == {path: path.stat().st_mtime_ns for path in (tmp_path / "kernels").iterdir()}
    for path in built:
        path.write_bytes(path.read_bytes()[:3000])
    run_together(2)


def test_cache_is_keyed_by_source_and_may_be_unwritable(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    for folder in (tmp_path, tmp_path / "file"):
        monkeypatch.setenv("RLPERF_CACHE_DIR", str(folder))
        assert [build.load("k", f'extern "C" int run() {{ return {n}; }}').run() for n in (1, 2)] == [1, 2]


def test_without_a_compiler():
    output, errors = python(None, "print(make_vec('CartPole-v1').form)", CXX="no-such-compiler").communicate()
    assert output == "[1.0, 4.0, 1.0]\nportable\n"
    assert errors.count("no C++ compiler") == 1
    assert (
        "RuntimeError: the fused form cannot run" in python("fused", CXX="no-such-compiler").communicate()[1]
    )


def test_fused_by_name_inside_compile_raises():
    with mx.stream(mx.cpu), pytest.raises(RuntimeError, match=r"inside mx\.compile"):
        mx.compile(lambda rewards: gae(rewards, *CASE[1:], form="fused"))(mx.ones(3))


def run_metal_source_on_host(kernel, inputs, **launch):
    """MLX writes the Metal source even without Metal; this runs it on the CPU, thread by thread."""
    records = []
    mx.export_function(records.append, lambda *arrays: kernel(inputs=list(arrays), **launch), *inputs)
    name, source = next(r["arguments"][:2] for r in records if r.get("name") == "CustomKernel")
    types = re.findall(r"^  (?:const \w+|device) (\w+)\* \w+ \[\[buffer", source, re.MULTILINE)
    arguments = "".join(f"({kind}*)buffers[{index}], " for index, kind in enumerate(types))
    prelude = "#include <cstdint>\n#define __METAL_VERSION__ 1\n#define constant\n#define device\n"
    driver = f"""extern "C" void run(void** buffers, unsigned threads) {{
        for (unsigned x = 0; x < threads; ++x) {name}({arguments}uint3{{x, 0, 0}}); }}"""
    text = prelude + METAL_LIBRARY + re.sub(r"\[\[.*?\]\]", "", source) + driver
    outputs = [
        np.array(mx.ones(s, d)) for s, d in zip(launch["output_shapes"], launch["output_dtypes"], strict=True)
    ]
    buffers = [np.ascontiguousarray(array) for array in inputs] + outputs
    table = (ctypes.c_void_p * len(buffers))(*(buffer.ctypes.data for buffer in buffers))
    build.load("emulated", text).run(table, launch["grid"][0])
    return [mx.array(output) for output in outputs]


@pytest.fixture
def emulated_gpu(monkeypatch):
    if mx.metal.is_available():
        pytest.skip("the real GPU runs these kernels")
    real = metal._compiled
    monkeypatch.setattr(
        metal, "_compiled", lambda k: lambda **launch: run_metal_source_on_host(real(k), **launch)
    )
    monkeypatch.setattr(mx.metal, "is_available", lambda: True)
    monkeypatch.setattr(forms, "_obstacles", {})
    for module in (forms, advantages, steppers):
        monkeypatch.setattr(module, "on_cpu", lambda: False)


@needs_metal_source
def test_metal_gae(emulated_gpu):
    assert gae(*CASE, form="fused")[0].tolist() == [1, 4, 1]


@pytest.mark.parametrize(
    ("env_id", "mode"), [*((i, "NextStep") for i in DYNAMICS), ("CartPole-v1", "SameStep")]
)
@needs_metal_source
def test_metal_envs(emulated_gpu, env_id, mode):
    pair = [make_vec(env_id, 9, autoreset_mode=mode, max_episode_steps=2, form=form) for form in forms.FORMS]
    assert isinstance(pair[0].stepper, steppers.GraphStepper)
    np.testing.assert_allclose(*(envs.reset(seed=0)[0] for envs in pair), atol=1e-6)
    for _ in range(4):
        actions = mx.array(pair[0].action_space.sample())
        for fused, portable in zip(*(envs.step(actions)[:4] for envs in pair), strict=True):
            np.testing.assert_allclose(fused, portable, atol=1e-4)


@needs_metal_source
def test_metal_functions_and_tables(emulated_gpu):
    assert_the_mixture_is_right()


@needs_metal_source
def test_a_gpu_kernel_that_is_wrong_is_not_used(emulated_gpu, monkeypatch):
    launch = metal.launch
    monkeypatch.setattr(metal, "launch", lambda *arguments: [x + 1 for x in launch(*arguments)])
    with pytest.warns(RuntimeWarning, match="disagrees"):
        assert gae(*CASE)[0].tolist() == [1, 4, 1]
    with pytest.raises(RuntimeError, match="disagrees"):
        gae(*CASE, form="fused")


def test_with_no_room_to_compile(tmp_path):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))\n"
    command = [sys.executable, "-B", "-c", limit + PROGRAM.replace("FORM", "None")]
    environment = os.environ | {"RLPERF_CACHE_DIR": str(tmp_path), "TMPDIR": str(tmp_path)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.stdout == "[1.0, 4.0, 1.0]\n", done.stderr
    assert "no room to compile" in done.stderr


def test_big_endian_input(form):
    arrays = [np.array(x, ">f4") for x in CASE[:3]] + [np.array(x, ">i2") for x in CASE[3:5]]
    assert gae(*arrays, *CASE[5:], form=form)[0].tolist() == [1, 4, 1]


def test_a_wide_gae_is_split_among_threads():
    rng = np.random.default_rng(0)
    arrays = [*rng.standard_normal((3, 70, 4099), np.float32), *(rng.random((2, 70, 4099)) < 0.1)]
    parts = [gae(*(x[:, i : i + 1000] for x in arrays))[0] for i in range(0, 4099, 1000)]
    np.testing.assert_allclose(gae(*arrays)[0], np.hstack(parts), atol=1e-5)
