"""A real browser, and ways to read the dashboard's pages."""

import contextlib
import csv
import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=30_000)


@contextlib.contextmanager
def chromium():
    mac = "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome"
    names = [os.environ.get("CHROMIUM", "chromium"), "google-chrome", mac]
    if not (path := next(filter(None, map(shutil.which, names)), None)):
        give_up = pytest.fail if os.environ.get("RLPERF_REQUIRE_BROWSER") else pytest.skip
        give_up("no Chromium; set CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@contextlib.contextmanager
def opened(browser, url):
    """A page, which may neither raise an error nor load anything from elsewhere."""
    page, problems = browser.new_page(has_touch=True), []
    page.on("pageerror", lambda error: problems.append(error))

    def refuse(route):
        problems.append(route.request.url)
        route.abort()

    page.route(lambda other: other.startswith("http") and not other.startswith(url), refuse)
    page.goto(url)
    loaded(page)
    yield page
    assert page.evaluate("window.hacked") is None
    assert problems == []
    page.close()


def loaded(page):
    page.locator("main[aria-busy=false], #lost:visible").wait_for()
    return page.locator("main")


def visit(page, view):
    """As from a shared link."""
    address = f"{page.url.partition('#')[0]}#!{view}"
    page.goto("about:blank")
    page.goto(address)
    return loaded(page)


def lines(page):
    """The chart's datasets."""
    expect(page.locator(".chart.drawn")).to_be_visible()
    return page.evaluate("""Object.values(Chart.instances)[0].data.datasets.map((line) => ({
        label: line.label, hidden: line.hidden, colour: line.borderColor,
        hollow: line.borderColor != line.backgroundColor,
        ...Object.fromEntries(["x", "y", "low", "high", "noise"].map((key) => [key, line.data.map((p) => p[key])])),
    }))""")  # noqa: E501


def axis_labels(page):
    """Those of the chart's x axis, each with the pixels at which it starts and ends."""
    lines(page)
    return page.evaluate("""() => {
        const { ctx, scales: { x } } = Object.values(Chart.instances)[0];
        ctx.font = "12px system-ui, sans-serif";
        return x.ticks.map(({ label, value }) => {
            const [at, width] = [x.getPixelForValue(value), ctx.measureText(label).width];
            return [label, at - width / 2, at + width / 2];
        });
    }""")


def download(page):
    with page.expect_download() as waited:
        page.get_by_role("button", name="Download CSV").first.click()
    with open(waited.value.path(), encoding="utf-8-sig", newline="") as file:
        return waited.value.suggested_filename, list(csv.DictReader(file))
