import contextlib

import pytest

from tests.support.browser import chromium, opened
from tests.support.repos import run


@pytest.fixture(scope="module")
def browser():
    with chromium() as found:
        yield found


@pytest.fixture
def publish(browser, tmp_path):
    """Publishes the results in `tmp_path`, and opens the front page from the disk."""
    with contextlib.ExitStack() as stack:

        def published():
            run("asv", "publish", cwd=tmp_path)
            return stack.enter_context(opened(browser, (tmp_path / "html/index.html").as_uri()))

        yield published
