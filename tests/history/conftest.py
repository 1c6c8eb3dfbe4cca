import pytest

from tests.support.repos import commit, wheel
from tests.support.toy_projects import HISTORY_SUITE, config


@pytest.fixture(scope="module")
def home(tmp_path_factory, toy_cache):
    home = tmp_path_factory.mktemp("history")
    for version, cost in ("1.0", 1), ("2.0", 1.5):
        wheel(home, "toydep", version, f"COST = {cost}")
    toy_cache.setenv("PIP_FIND_LINKS", str(home))
    toy_cache.setenv("RLPERF_MACHINE", "box")
    return home


@pytest.fixture
def repo(home, tmp_path):
    files = {
        "benchmarks/__init__.py": "",
        "benchmarks/b.py": HISTORY_SUITE,
        ".gitignore": "results\nhtml\n__pycache__",
    }
    (repo := tmp_path / "repo").mkdir()
    commit(repo, files | config(home) | {"toy.py": "a = b = 1"}, str(tmp_path))
    return repo
