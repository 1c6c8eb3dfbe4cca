import importlib
import os
import sys
import tempfile
import time

import pytest
from hypothesis import settings

import rlperf

rlperf.use_openblas()
os.environ.setdefault("MLX_ENABLE_TF32", "0")  # from the M5 on, float32 products are TF32 by default
os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # the tests start hundreds of processes
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # or its threads would spin as each of those starts
os.environ["RLPERF_CONDITIONS"] = "ignore"  # so that the tests also pass on a hot laptop, or on battery
os.environ["RLPERF_ALL"] = "1"  # the tests of unaffected cases unset it; the others are about measuring
os.environ["PIP_COMPILE"] = "false"  # the tests' environments run a few modules of many
if worker := os.environ.get("PYTEST_XDIST_WORKER"):
    # MLX keeps its compiled kernels here, and two writers can spoil them.
    os.environ["TMPDIR"] = os.path.join(tempfile.gettempdir(), f"rlperf-tests-{os.getuid()}-{worker}")
    os.makedirs(os.environ["TMPDIR"], exist_ok=True)

# On a Mac the default is the GPU. A test runs there only through the `device` fixture.
mx = importlib.import_module("mlx.core")  # after the BLAS is chosen
mx.set_default_device(mx.cpu)
if worker and sys.platform == "linux":
    importlib.import_module("tests.support.mlx_preamble").precompile(os.environ["TMPDIR"])

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


# A file runs on one worker, and so do files that build the same environment or compile the same kernels.
TOGETHER = [
    ("test_check", "test_bisect", "test_accepting"),
    ("test_sides", "test_building", "test_kept"),
    ("test_asv_run", "test_series", "test_life", "test_unaffected"),
    ("test_fused", "test_envs", "test_apple_silicon", "test_suite"),
    ("test_ppo", "test_ppo_runs", "test_policy", "test_rollout", "test_gae", "test_own_policies"),
]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        group = next((files[0] for files in TOGETHER if item.path.stem in files), item.path.stem)
        item.add_marker(pytest.mark.xdist_group(group))
    # The files that build environments go first, or one worker would end the run alone.
    building = ("builds", "check", "dependencies", "history", "scaffold")
    items.sort(key=lambda item: item.path.parent.name not in building)


@pytest.fixture(scope="module")
def toy_cache(tmp_path_factory):
    """One cache for a worker's toy repositories, so that asv makes their environment once."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RLPERF_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "cache"))
        yield patch


class FakeClock:
    """Moves only when told to."""

    def __init__(self):
        self.now = 0.0

    def __call__(self):
        return self.now

    def advance(self, seconds):
        self.now += seconds


@pytest.fixture
def clock(monkeypatch):
    fake = FakeClock()
    monkeypatch.setattr(time, "perf_counter", fake)
    return fake


@pytest.fixture(params=["cpu", "gpu"])
def device(request):
    if request.param == "gpu" and not mx.metal.is_available():
        pytest.skip("no Metal GPU")
    with mx.stream(getattr(mx, request.param)):
        yield request.param


@pytest.fixture(params=["portable", "fused"])
def form(request):
    return request.param


@pytest.fixture
def uncompiled():
    """On the CPU, mx.compile runs the C++ compiler for each new expression, which takes seconds."""
    mx.disable_compile()
    yield
    mx.enable_compile()
