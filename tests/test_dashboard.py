"""The published site, in a real browser, under a sub-path."""

import csv
import json
import math
import os
import re
import shutil

import numpy as np
import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

from rlperf.dashboard import changes, commits
from rlperf.dashboard.history import Point
from tests import made_up
from tests.repos import commit, git, run, start

ODD = "=a\nb | <script>window.hacked = 1</script><b>x</b>"
VECTOR = {"num_envs": [1, 100, 10000], "device": ["cpu", "gpu"]}
SUITE = {
    "v.Mlx.track_time": made_up.benchmark(
        "v.Mlx.track_time", VECTOR, chart="Step", axis="num_envs", label="MLX", headline={"num_envs": 10000}
    ),
    "v.Numpy.track_time": made_up.benchmark(
        "v.Numpy.track_time",
        {"num_envs": VECTOR["num_envs"]},
        chart="Step",
        axis="num_envs",
        label="NumPy <i>",
    ),
    "c.Odd.track_time": made_up.benchmark("c.Odd.track_time", {"text": [ODD]}, work_unit="byte", headline={}),
}


def values(slow_day, regression):
    def cell(seconds):
        seconds *= slow_day
        interval = {"stats_ci_99_a": seconds * 0.98, "stats_ci_99_b": seconds * 1.02}
        return {"result": seconds, "reference": 1e-4 * slow_day, **interval}

    skip = {"result": math.nan, "skipped": "this machine has no Metal GPU"}
    return {
        "v.Mlx.track_time": {
            (n, d): cell(1e-4 / n) if d == "cpu" else skip for n, d in made_up.cases(VECTOR)
        },
        "v.Numpy.track_time": {(n,): cell(1e-7) for n in VECTOR["num_envs"]},
        "c.Odd.track_time": {(ODD,): cell(2.5e-10 * regression)},
    }


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    repo = tmp_path_factory.mktemp("site")
    plugins = [".rlperf.tracking.plugin", ".rlperf.dashboard.plugin"]
    config = {"version": 1, "project": "toy", "repo": ".", "branches": ["HEAD"], "plugins": plugins}
    hashes = [commit(repo, {"asv.conf.json": json.dumps(config)}, f"Commit {n} <u>") for n in range(8)]
    git(repo, "remote", "add", "origin", "https://user:secret@example.invalid/team/toy.git")
    for n, each in enumerate(hashes):
        file = made_up.result_file(each, values(1.8 if n in (2, 3) else 1, 2 if n >= 5 else 1), date=n + 1)
        made_up.store(repo / "results", file)
    made_up.store(repo / "results", made_up.result_file(hashes[0], values(1, 1), "new-machine"))
    (repo / "results/test-machine/cut-env.json").write_text('{"commit_ha')
    (repo / "results/benchmarks.json").write_text(json.dumps(SUITE | {"version": 2}))
    run("asv", "publish", "--html-dir", "pages/toy", cwd=repo)
    (repo / "pages/index.html").touch()
    server = start("rlperf.dashboard", "pages", "--port", "0", cwd=repo)
    address = re.search(r"http\S+", server.stdout.readline())[0]
    yield {"url": f"{address}toy/", "hashes": hashes, "server": server, "folder": repo / "pages/toy"}
    server.kill()
    server.communicate()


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


@pytest.fixture
def page(browser, site):
    page, problems = browser.new_page(), []
    page.on("pageerror", lambda error: problems.append(error))

    def refuse(route):
        problems.append(route.request.url)
        route.abort()

    page.route(lambda url: url.startswith("http") and not url.startswith(site["url"]), refuse)
    page.goto(site["url"])
    yield page
    assert page.evaluate("window.hacked") is None
    assert problems == []
    page.close()


def test_front_page(page, site):
    main, new = page.locator("section").all()
    expect(main.locator(".card strong")).to_have_text(["2.00 GB/s", "100M steps/s"])
    expect(main).to_contain_text("mlx 0.0")
    expect(main).to_contain_text("3 cases skipped: this machine has no Metal GPU")
    expect(new).to_contain_text("Only one commit")
    expect(page.locator("main")).to_contain_text("test-machine/cut-env.json")
    # The regression, and not the two slow days.
    expect(main.locator("tbody tr")).to_have_count(1)
    expect(main.locator("tbody tr")).to_contain_text("2.00x slower")
    expect(main.locator("tbody tr")).to_contain_text("<script>window.hacked = 1</script><b>x</b>")
    expect(main.locator("tbody tr")).to_contain_text("Commit 5 <u>")
    commit_link = main.locator("tbody td:last-child a").first
    expect(commit_link).to_have_attribute(
        "href", f"https://example.invalid/team/toy/commit/{site['hashes'][5]}"
    )


def test_scaling_marks_the_crossover(page):
    page.get_by_role("link", name="Scaling").click()
    expect(page.locator(".legendtext")).to_have_text(["MLX CPU", "NumPy <i>", "crossover"])
    assert page.evaluate("document.querySelector('.chart').data[2].x") == pytest.approx([1000])
    expect(page.locator(".crossover")).to_contain_text("MLX CPU overtakes NumPy <i> between 100 and 10,000")
    expect(page.locator("main")).to_contain_text("MLX GPU: skipped")


def test_a_second_chart_is_drawn_without_a_reload(page):
    page.get_by_role("link", name="Scaling").click()
    expect(page.locator(".legendtext")).to_have_count(3)
    page.get_by_role("link", name="Overview").click()
    page.locator(".card").nth(1).click()
    expect(page.locator(".legendtext")).to_have_count(2)
    page.get_by_role("link", name="Scaling").click()
    expect(page.locator(".legendtext")).to_have_count(3)


def test_search_history_and_shared_links(page):
    page.get_by_role("link", name="Benchmarks").click()
    page.get_by_role("searchbox").fill("MLX 10000 cpu")
    page.reload()
    expect(page.locator("tbody tr")).to_have_count(1)
    page.locator("tbody a").first.click()
    page.reload()
    expect(page.locator(".legendtext")).to_have_count(2)
    measured, adjusted = page.evaluate("document.querySelector('.chart').data")
    assert (measured["y"][2], *adjusted["y"]) == pytest.approx([1e8 / 1.8] + [1e8] * 8, rel=1e-3)
    assert min(measured["error_y"]["array"]) > 0
    page.get_by_role("combobox").select_option(index=1)
    expect(page.locator("main")).to_contain_text("one commit only")


def test_csv(page):
    page.get_by_role("link", name="Benchmarks").click()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    with open(download.value.path(), encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert (len(rows), rows[0]["parameters"], float(rows[0]["per_second"])) == (
        10,
        f"text={ODD}",
        pytest.approx(2e9),
    )
    assert page.evaluate("csvText([['=1+1', -1]])") == '"\'=1+1",-1\r\n'


@pytest.mark.parametrize("view", ["overview", "scaling", "benchmarks"])
def test_fits_a_phone_and_opens_from_disk(page, site, view):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"{(site['folder'] / 'index.html').as_uri()}#!{view}")
    expect(page.locator(".card, .legendtext, tbody tr").first).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_asvs_own_pages_are_kept_and_the_server_is_on_loopback(site):
    assert "airspeed velocity" in (site["folder"] / "asv.html").read_text()
    connections = psutil.Process(site["server"].pid).net_connections()
    assert [c.laddr.ip for c in connections if c.status == "LISTEN"] == ["127.0.0.1"]
    assert not any(
        "secret" in path.read_text() for path in site["folder"].glob("**/[is]*.js*") if path.is_file()
    )


@pytest.mark.parametrize(
    ("remote", "url"), [("git@host.test:a/b.git", "https://host.test/a/b/commit/"), ("/srv/b", None)]
)
def test_commit_urls(remote, url):
    assert commits.commit_url(remote) == url


def test_changes_in_a_noisy_history():
    rng = np.random.default_rng(0)

    def found(step):
        machine, own = (
            rng.uniform(1, 1.4, 30),
            rng.lognormal(0, 0.05, 30) * np.where(np.arange(30) >= 22, step, 1),
        )
        points = [
            Point(n, v, v * 0.97, v * 1.03, m)
            for n, (v, m) in enumerate(zip(machine * own, machine, strict=True))
        ]
        return [change.point for change in changes.find(points, 30)]

    assert sum(bool(found(1)) for _ in range(300)) <= 3
    assert sum(found(2) == [22] for _ in range(100)) >= 90
