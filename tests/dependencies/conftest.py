import pytest

from rlperf.dependencies import tools


@pytest.fixture(autouse=True)
def fresh_pip_settings():
    tools.pip_settings.cache_clear()
    yield
    tools.pip_settings.cache_clear()
