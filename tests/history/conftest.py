import pytest

from tests.support.repos import wheel


@pytest.fixture(scope="module")
def home(tmp_path_factory, toy_cache):
    home = tmp_path_factory.mktemp("history")
    for version, cost in ("1.0", 1), ("2.0", 1.5):
        wheel(home, "toydep", version, f"COST = {cost}")
    toy_cache.setenv("PIP_FIND_LINKS", str(home))
    toy_cache.setenv("RLPERF_MACHINE", "box")
    return home
