import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    mac = "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome"
    path = next(
        filter(None, map(shutil.which, [os.environ.get("CHROMIUM", "chromium"), "google-chrome", mac])), None
    )
    if not path:
        (pytest.fail if os.environ.get("RLPERF_REQUIRE_BROWSER") else pytest.skip)(
            "no Chromium; set CHROMIUM"
        )
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)
