import ast
import subprocess
import sys

import pytest

from tests.repos import ROOT

MAY_IMPORT = {
    "timing": set(),
    "performance": {"timing"},
    "serialization": set(),
    "kernels": {"serialization"},
    "monitor": {"serialization"},
    "tracking": {"timing"},
    "dashboard": {"tracking", "timing"},
    "survey": {"kernels", "monitor", "timing", "tracking"},
    "cli": {"dashboard", "monitor", "serialization", "survey", "timing", "tracking"},
    "__init__": {"timing"},
    "__main__": {"cli"},
}


def imported_names(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_point_one_way():
    for path in (ROOT / "rlperf").rglob("*.py"):
        own = path.relative_to(ROOT / "rlperf").parts[0].removesuffix(".py")
        for name in imported_names(path):
            top, _, rest = name.partition(".")
            package = rest.partition(".")[0]
            assert top not in ("benchmarks", "tools", "tests"), path
            assert top != "asv" or own in ("tracking", "dashboard"), path
            if top == "rlperf" and package in MAY_IMPORT and package != own:
                assert package in MAY_IMPORT.get(own, ()), f"{path} imports {name}"


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("import rlperf.performance; print(rlperf.measure(int, 0.01))", ["mlx", "asv"]),
        ("import rlperf.monitor, rlperf.serialization", ["mlx", "asv", "tensorboard", "wandb"]),
        ("import rlperf.tracking.plugin, rlperf.dashboard.plugin", ["numpy", "gymnasium", "psutil", "tqdm"]),
    ],
)
def test_works_without(code, absent):
    program = f"import sys; sys.modules.update(dict.fromkeys({absent})); {code}"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


@pytest.mark.skipif(sys.platform != "linux", reason="a Mac has Accelerate")
def test_blas_changes_only_on_request():
    program = """
import os, rlperf, rlperf._blas as blas
from threadpoolctl import threadpool_info
before = dict(os.environ)
assert blas.in_use() == "bundled"
assert rlperf.use_openblas() == blas.preferred()
assert dict(os.environ) == before
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
