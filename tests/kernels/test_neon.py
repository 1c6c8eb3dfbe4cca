"""The kernels, built by clang for an M1's instructions and run under qemu, against the usual references."""

import ctypes
import functools
import math
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from rlperf.kernels import advantages, gae
from rlperf.kernels.envs.dynamics import DYNAMICS
from rlperf.kernels.fused import build, host
from rlperf.kernels.fused.generating import parameters, translation_unit
from tests.kernels import test_envs, test_gae, test_ppo, test_rollout
from tests.support.traced import assert_the_mixture_is_right

pytestmark = [
    pytest.mark.long,
    pytest.mark.skipif(platform.machine() != "x86_64", reason="NEON runs natively"),
]

ZIG, TARGET = [sys.executable, "-m", "ziglang"], ["-target", "aarch64-linux-gnu.2.31", "-mcpu=apple_m1"]

LIBC = Path("/usr/aarch64-linux-gnu")  # Debian's, since zig would take over a minute to build its own

# It reads the arguments and the memory that their arrays lie in, runs the kernel, and writes that back.
# It also has the little of the C++ library that the kernels call.
MAIN = """
#include <chrono>
#include <stdio.h>
std::chrono::steady_clock::time_point std::chrono::steady_clock::now() noexcept { return {}; }
void std::__libcpp_verbose_abort(const char*, ...) noexcept { abort(); }
void* operator new(size_t size) { return malloc(size); }
void operator delete(void* address, size_t) noexcept { free(address); }
void* __dso_handle;
extern "C" __attribute__((weak)) void env_lanes(const void*, rl::index, rl::index);
int main() {
  enum { COUNT = sizeof PARAMETERS / sizeof *PARAMETERS };
  long slots[COUNT], size;
  fread(slots, 8, COUNT, stdin), fread(&size, 8, 1, stdin);
  char* memory = (char*)aligned_alloc(64, size / 64 * 64 + 64);
  fread(memory, 1, size, stdin);
  for (int k = 0; k < COUNT; ++k)
    if (PARAMETERS[k].role >= rl::INPUT) slots[k] += (long)memory;
  STEP_ENVS
  putchar(run(slots)), fwrite(memory, 1, size, stdout);
}
"""
Run = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(ctypes.c_long))


class Signature(ctypes.Structure):
    _fields_ = [("run", Run), ("refusal", ctypes.c_void_p), ("parameters", ctypes.c_void_p)]


class Emulator:
    """The host's own entry point checks and lays out the arguments; then qemu runs the kernel on them."""

    def __init__(self, folder, edit=lambda text: text):
        self.folder, self.edit, self.address = folder, edit, host.address
        self.envs, self.ran, self.signatures = {}, set(), {}
        self.program = functools.cache(self.program)

    def compiled(self, text, *flags):
        (self.folder / "kernel.cpp").write_text(self.edit(text))
        path = self.folder / f"{len(os.listdir(self.folder))}.o"
        command = [*ZIG, "c++", *TARGET, *build.FLAGS, "-fno-exceptions", "-g0", *flags, "-c", "kernel.cpp"]
        subprocess.run([*command, "-o", path], cwd=self.folder, check=True)
        return path

    def program(self, kernel, env):
        """A rollout's has the env's loop linked in."""
        step_envs = "((Arguments*)slots)->step_envs = (rl::index)env_lanes;" if env else ""
        parts = [self.compiled(translation_unit(kernel) + MAIN.replace("STEP_ENVS", step_envs))]
        renamed = [f"-D{name}=env_{name}" for name in ("lanes", "signature", "share_pool")]
        parts += [self.compiled(translation_unit(env), *renamed)] if env else []
        libraries = [
            LIBC / "lib/crt1.o",
            f"-L{LIBC}/lib",
            "-lc",
            "-lm",
            "--dynamic-linker=/lib/ld-linux-aarch64.so.1",
        ]
        subprocess.run([*ZIG, "ld.lld", *parts, *libraries, "-o", parts[0].with_suffix("")], check=True)
        return parts[0].with_suffix("")

    def run(self, kernel, slots):
        values = dict(zip(parameters(kernel), slots, strict=False))
        spans = sorted(
            (values[name], np.dtype(array.dtype).itemsize * math.prod(shape), name)
            for name, array in kernel.arrays.items()
            for shape in [[int(axis) if axis.isdecimal() else values[axis] for axis in array.axes]]
        )
        memory, end = bytearray(), 0
        for address, size, name in spans:  # arrays that overlap here do so there too
            if address >= end:
                memory += bytes((address - len(memory)) % 64)
                end = address
            values[name] = len(memory) - (end - address)
            memory += ctypes.string_at(end, max(address + size - end, 0))
            end = max(end, address + size)
        program = self.program(kernel, self.envs.get(values.get("step_envs")))
        given = np.array([*values.values(), len(memory)]).tobytes() + memory
        reply = subprocess.check_output(["qemu-aarch64", "-cpu", "max", "-L", LIBC, program], input=given)
        for address, size, name in spans:
            if name in kernel.outputs:
                ctypes.memmove(address, reply[1 + values[name] :], size)
        self.ran.add(kernel.name)
        return reply[0]

    def redirected(self, kernel, symbol):
        address = self.address(kernel, symbol)
        if symbol == "lanes":
            self.envs[address] = kernel
            return address
        if kernel not in self.signatures:
            own = Signature.from_address(address)
            self.signatures[kernel] = Signature(
                Run(functools.partial(self.run, kernel)), own.refusal, own.parameters
            )
        return ctypes.addressof(self.signatures[kernel])


@pytest.fixture(scope="module")
def emulator(tmp_path_factory):
    if not (shutil.which("qemu-aarch64") and (LIBC / "lib/crt1.o").exists()) and not os.environ.get(
        "RLPERF_REQUIRE_QEMU"
    ):
        pytest.skip("needs Debian's qemu-user and libc6-dev-arm64-cross")
    return Emulator(tmp_path_factory.mktemp("neon"))


@pytest.fixture
def neon(emulator, monkeypatch, uncompiled):
    """The names of the kernels that qemu has run in this test."""
    monkeypatch.setattr(host, "address", emulator.redirected)
    # A bound function must not outlive the emulator that it calls.
    monkeypatch.setattr(advantages, "_on_host", None)
    monkeypatch.setattr(advantages, "_to_numpy", functools.cache(advantages._to_numpy.__wrapped__))
    emulator.ran.clear()
    return emulator.ran


@pytest.mark.parametrize("env_id", DYNAMICS)
def test_env_steps(neon, env_id):
    test_envs.test_parity_with_gymnasium(env_id, "fused")
    assert len(neon) == 1


def test_traced_functions_and_tables(neon):
    assert_the_mixture_is_right()
    assert len(neon) == 1


def assert_gae_matches_its_definition():
    for shape in (40, 1), (7, 165):
        inputs = test_gae.random_inputs(shape)
        expected = test_gae.forward_sums(*inputs, 0.9, 0.8)
        np.testing.assert_allclose(gae(*inputs, 0.9, 0.8, form="fused"), expected, atol=1e-4)


def test_advantages(neon):
    assert_gae_matches_its_definition()
    assert neon == {"gae"}


@pytest.mark.parametrize("network", [(False, "tanh", False), (True, "relu", True)])
def test_update(neon, network, request):
    test_ppo.test_loss_gradient_clipping_and_adam_match_the_reference("fused", *network, request)
    test_ppo.test_forms_agree_on_wide_networks((100, 17))
    assert neon == {"forward", "ppo_update"}


def test_rollout_and_shuffle(neon):
    test_rollout.test_a_whole_rollout_is_what_stepping_gives("cpu", "fused", "CartPole-v1", "NextStep")
    learner = test_ppo.make_learner(test_ppo.ActorCritic(4, 2), test_ppo.Coefficients(1, 1, 1, 1), 0, "fused")
    rows = np.arange(100, dtype=np.uint32)
    order = learner.shuffle(rows, 2, 100, np.random.default_rng(0))
    assert (np.sort(order) == rows).all() and (order[0] != order[1]).any() and {"rollout", "shuffle"} <= neon


def test_a_fault_that_only_arm_has_is_caught(neon, monkeypatch, emulator, tmp_path):
    def edit(text):
        fault = "#ifdef __ARM_NEON\nreturns[0] += 1;\n#endif\n"
        return text.replace(
            "if (team.size() == 1) return lanes(arguments, 0, n), 0;",
            f"lanes(arguments, 0, n);\n{fault}return 0;",
        )

    faulty = Emulator(tmp_path, edit)
    faulty.address = emulator.address
    monkeypatch.setattr(host, "address", faulty.redirected)
    with pytest.raises(AssertionError, match="Not equal to tolerance"):
        assert_gae_matches_its_definition()
