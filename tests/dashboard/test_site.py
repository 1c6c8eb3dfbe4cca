"""The published site, in a real browser, under a sub-path."""

import os
import re
import shlex

import psutil
import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.support import dashboard_site as made
from tests.support.browser import download, lines, opened, visit
from tests.support.repos import run, start, write

MLX = "vector.Mlx(env=CartPole-v1, num_envs=4096, device=cpu, form=fused)"
VIEWS = ["overview", "compare", "scaling", "benchmarks", "benchmarks?q=mlx", f"history?case={MLX}"]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    repo = tmp_path_factory.mktemp("site")
    hashes, vanished = made.make(repo)
    run("asv", "publish", "--html-dir", "pages/toy", cwd=repo)
    (repo / "pages/index.html").touch()
    server = start("rlperf.dashboard", "pages", "--port", "0", cwd=repo)
    address = re.search(r"http\S+", server.stdout.readline())[0]
    found = {"url": f"{address}toy/", "hashes": hashes, "short": [commit[:8] for commit in hashes]}
    yield found | {"vanished": vanished, "server": server, "repo": repo, "folder": repo / "pages/toy"}
    server.kill()
    server.communicate()


@pytest.fixture
def page(browser, site):
    with opened(browser, site["url"]) as found:
        yield found


def test_front_page(page, site):
    expect(page.locator("section")).to_have_count(2)  # each machine once, though a pin was raised
    main, new = page.locator("section").all()
    expect(main.locator(".envs tbody tr")).to_contain_text(
        ["Taxi-v4", "CartPole-v1100M steps/s", "Pendulum-v1"]
    )
    expect(main.locator(".envs tbody tr").nth(1)).to_contain_text("MLX CPU fused, 4,096 envs")
    expect(main.locator(".card")).to_contain_text([re.compile(r"^codec\.Odd.*2\.00 GB/s")])
    expect(main).to_contain_text("mlx 0.2")
    expect(main).to_contain_text("6 cases skipped: this machine has no Metal GPU")
    expect(new).to_contain_text("Only one commit")
    expect(page.locator("main")).to_contain_text("test-machine/cut-env.json")


def test_what_changed(page, site):
    # And not the slow days, the new baseline, the new series or the amended commit.
    expect(page.locator(".entry")).to_have_count(5)
    gap, pin, back, creep, slower = page.locator(".entry").all()

    def named(entry):
        return [n for n, short in enumerate(site["short"]) if short in entry.locator("h4").inner_text()]

    assert [named(entry) for entry in (pin, back, slower)] == [[made.PIN], [made.BACK], [made.SLOWER]]
    expect(pin).to_contain_text(re.compile(r"2\.00x slower \(1\.9\dx to 2\.0\dx\)"))
    expect(pin.locator(".packages code")).to_have_text(["mlx 0.1 → 0.2"])
    expect(pin).to_contain_text("<script>window.hacked = 1</script><b>x</b>")
    expect(pin).to_contain_text(f"Commit {made.PIN} <u>")
    url = f"https://example.invalid/team/toy/commit/{site['hashes'][made.PIN]}"
    expect(pin.locator("h4 a")).to_have_attribute("href", url)
    expect(slower).to_contain_text("7 cases slower")
    expect(slower.locator("div.change")).to_contain_text(["15.0% slower"] * 7)
    expect(back).to_contain_text("7 cases faster")
    expect(creep).to_contain_text(re.compile(r"A slow creep.*misc\.Creep10\.5% slower"))
    assert named(creep) == [6, 16]

    assert named(gap) == [22, made.GAP]
    *command, pattern = shlex.split(gap.locator("pre").inner_text())
    assert command == ["rlperf", "bisect", site["short"][22], site["short"][made.GAP], "-b"]
    assert re.fullmatch(pattern, "misc.Gap.track_time('Taxi-v4')")


def test_an_amended_commit_is_left_out(page, site):
    expect(page.locator("main")).to_contain_text("Left out: 1 measured commit")
    assert site["vanished"][:8] not in (site["folder"] / "rlperf/summary.js").read_text()


def test_one_history_with_its_events(page, site):
    main = visit(page, f"history?case={MLX}")
    unpaired, paired = lines(page)
    assert (unpaired["hollow"], paired["hollow"]) == (True, False)
    assert unpaired["y"] + paired["y"] == pytest.approx([1e8] * 2 + [1e8 / 1.8] * 2 + [1e8] * 23, rel=1e-3)
    assert [high for _, high in paired["noise"]] == pytest.approx([1.02e8] * 23, rel=1e-3)
    assert min(paired["high"]) > 1.1e8
    events = {
        made.PAIRING: "pairing begins",
        made.SYSTEM: "operating system Linux 6.1 → Linux 6.2",
        made.BASELINE: "the baseline was replaced, and the series goes on",
        made.PIN: "mlx 0.1 → 0.2",
    }
    expect(main.locator(".events li")).to_have_text(
        [f"{site['short'][n]} {text}" for n, text in events.items()]
    )
    expect(main.locator(".terms")).to_contain_text("fusedthe whole operation runs as one")

    url = f"https://example.invalid/team/toy/commit/{site['hashes'][made.PAIRING + 2]}"
    page.route(url, lambda route: route.fulfill(body="the commit", content_type="text/plain"))
    at = page.evaluate("Object.values(Chart.instances)[0].getDatasetMeta(1).data[2].getCenterPoint()")
    page.locator("canvas").click(position=at)
    expect(page).to_have_url(url)


def test_another_series_is_kept_apart(page, site):
    visit(page, "history?case=misc.Restarted")
    assert [line["label"] for line in lines(page)] == ["unpaired", "another series", "paired"]
    main = visit(page, f"compare?old={site['short'][10]}&new={site['short'][20]}&q=restarted")
    expect(main.locator(".cases tbody tr")).to_contain_text("not comparable: different series")


def test_figures_are_possible_and_intervals_are_ranges(page):
    visit(page, "history?case=misc.Spin")
    assert [y for line in lines(page) for y in line["y"]] == pytest.approx([1e4] * 27)
    expect(visit(page, "benchmarks?q=wide").locator("tbody")).to_contain_text("105k steps/s 59.0k to 108k")
    expect(visit(page, "history?case=misc.Creep")).to_contain_text("no episode ended")


def test_scaling_marks_the_crossover(page):
    page.get_by_role("link", name="Scaling").click()
    drawn = {line["label"]: line for line in lines(page)}
    assert list(drawn) == ["Async", "MLX CPU fused", "NumPy <i>", "crossover"]
    assert drawn["crossover"]["x"] == pytest.approx([409.6], rel=1e-3)
    expect(page.locator(".crossover")).to_contain_text(
        "MLX CPU fused overtakes NumPy <i> between 100 and 4,096 envs"
    )
    expect(page.locator("main")).to_contain_text("MLX GPU fused: skipped")
    expect(page.locator("tbody tr").last).to_contain_text("100M steps/s")

    # By keyboard: the focus stays, and so do the colours, though a line has gone.
    page.get_by_label("env", exact=True).focus()
    page.keyboard.press("ArrowDown")
    expect(page.locator("thead")).not_to_contain_text("Async")
    expect(page.get_by_label("env", exact=True)).to_be_focused()
    assert [line["colour"] for line in lines(page)] == [line["colour"] for line in drawn.values()][1:]


def test_a_filtered_run_on_a_slow_day_bends_no_line(page):
    visit(page, "scaling")
    assert lines(page)[2]["y"] == pytest.approx([1e7] * 3)
    page.get_by_label("Chart", exact=True).select_option("Wire")
    expect(page.locator("h2")).to_contain_text("Wire")
    drawn = [(line["label"], line["hollow"], line["y"]) for line in lines(page)]
    assert drawn == [("zmq", False, [1e6] * 2), ("zmq", True, [5e5]), ("grpc", False, [1e6] * 3)]


def test_compare(page, site):
    main = visit(page, f"compare?old={site['hashes'][10]}&new={site['short'][21].upper()}")
    rows = main.locator(".cases tbody tr")
    expect(rows.first).to_contain_text(
        re.compile(r"codec\.Odd.*2\.00x slower \(1\.99x to 2\.01x\).*0\.500", re.DOTALL)
    )
    expect(main).to_contain_text("mlx 0.1 → 0.2")
    page.get_by_role("searchbox").fill("replay")
    page.reload()
    expect(rows.locator(".gain")).to_have_text(["15.0% faster"] * 7)
    name, table = download(page)
    assert name == f"toy-compare-{site['short'][10]}-{site['short'][21]}.csv"
    assert [float(row["ratio"]) for row in table] == pytest.approx([1 / 1.15] * 7, rel=1e-4)

    expect(page.get_by_role("status")).to_have_text("7 of 31 cases shown, of which 7 changed.")


def test_compare_backwards_and_between_machines(page, site):
    old, new = site["short"][21], site["short"][10]
    main = visit(page, f"compare?old={old}&new={new}")
    expect(main.locator(".packages code")).to_have_text(
        ["mlx 0.2 → 0.1", "operating system Linux 6.2 → Linux 6.1"]
    )
    expect(main.locator(".cases tr", has_text="codec.Odd")).to_contain_text("2.00x faster")

    page.get_by_label("New machine").select_option("new-machine")
    expect(main).to_contain_text("Machines are not paired with each other")
    expect(main).to_contain_text(f"{new} was not measured on new-machine")
    expect(main.locator(".packages")).to_contain_text("mlx 0.2 → 0.0")
    expect(page.get_by_label("Old commit")).to_have_value(old)
    rows = main.locator(".cases tbody tr")
    expect(rows.locator(".loss")).to_have_text(["4.00x slower"] * 3)
    expect(rows.last).to_contain_text("not measured on the new side")
    page.get_by_label("New machine").select_option("test-machine")
    expect(page.get_by_label("New commit")).to_have_value(new)


def test_old_figures_are_hidden_while_new_ones_load(page, site):
    main, waiting = visit(page, "compare"), []
    page.route(re.compile("-commit-3.js"), lambda route: waiting.append(route))
    page.get_by_label("Old commit").select_option(site["short"][3])
    expect(page.get_by_role("status")).to_have_text("Loading…")
    expect(main.locator(".answer")).to_be_hidden()
    expect(main.locator(".cases table")).to_be_hidden()
    waiting[0].continue_()
    expect(main.locator(".verdict")).to_contain_text(f"against {site['short'][3]}")
    expect(main.locator(".verdict")).to_be_visible()


def test_every_benchmark_is_in_reach(page):
    page.get_by_role("link", name="Benchmarks").click()
    expect(page.locator(".group h3")).to_have_text(["codec", "misc", "replay", "vector", "wire"])
    expect(page.locator(".group li div")).to_have_text([f"What {n} measures." for n in sorted(made.GRIDS)])
    page.get_by_role("link", name="codec.Many").click()
    page.get_by_role("button", name="Show all 250").click()
    expect(page.locator("tbody tr")).to_have_count(250)


def test_search_history_and_shared_links(page):
    page.get_by_role("link", name="Benchmarks").click()
    found = {
        "cartpole 4,096": 3,
        " Cart Pole  4 096 ENVS": 3,
        "pendulum 4k": 2,
        "numpy 1": 1,
        MLX: 1,
        "(*": 287,
    }
    for words, count in found.items():
        page.get_by_role("searchbox").fill(words)
        expect(page.get_by_role("status")).to_contain_text(re.compile(rf"^{count} case"))
    page.get_by_role("searchbox").fill("numpy 4096")
    page.reload()
    page.locator("tbody a").first.click()
    assert len(lines(page)) == 2
    page.get_by_label("Machine").select_option(index=1)
    expect(page.locator("main")).to_contain_text("one commit only")
    page.get_by_role("link", name="Scaling", exact=True).click()
    assert [line["y"] for line in lines(page)] == [[2.5e6] * 3]


def test_csv(page):
    assert len(download(page)[1]) == 17
    visit(page, "benchmarks?q=odd")
    name, (row,) = download(page)
    assert (name, row["text"], row["unit"]) == (
        "toy-benchmarks-test-machine.csv",
        f"'{made.ODD}",
        "bytes per second",
    )
    low, value, high = (float(row[key]) for key in ("low", "value", "high"))
    assert 1.7e9 < low < 1.9e9 and 2.1e9 < high < 2.3e9  # the ratio's own interval is within 2%
    assert value == pytest.approx(2e9, rel=1e-3)
    visit(page, "scaling")
    name, rows = download(page)
    assert name == "toy-Step-CartPole-v1-test-machine.csv"
    assert [rows[3][key] for key in ("env", "num_envs", "device")] == ["CartPole-v1", "1", "cpu"]


def test_a_wrong_address_gets_a_message(page):
    wrong = ["scaling?machine=", "overview?machine=", "compare?other=", "compare?old=", "scaling?chart="]
    for view in (*wrong, "scaling?env=", "history?case=", "benchmarks?name=", ""):
        expect(visit(page, f"{view}nonesuch").get_by_role("alert")).to_contain_text("“nonesuch”")
    expect(visit(page, "benchmarks?machine=test-machine/env-mlx0.1/Linux")).to_contain_text("287 cases")


@pytest.mark.parametrize("lost", ["summary", "app", "data/", "chart-library"])
def test_a_lost_file_gets_a_message(page, lost):
    page.route(re.compile(f"rlperf/{lost}"), lambda route: route.fulfill(status=404))
    expect(visit(page, "history?case=misc.Spin")).to_contain_text(re.compile(f"{lost}.*could not be loaded"))


@pytest.mark.parametrize(("width", "scheme"), [(360, "dark"), (1200, "light")])
def test_accessible_and_fits_and_opens_from_disk(page, site, width, scheme):
    page.set_viewport_size({"width": width, "height": 700})
    page.emulate_media(color_scheme=scheme)
    page.goto((site["folder"] / "index.html").as_uri())
    for view in VIEWS:
        visit(page, view)
        expect(page.locator(".answer, .group, tbody tr").first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        found = Axe().run(page)
        assert found.violations_count == 0, found.generate_report()
    red = page.evaluate("parseInt(getComputedStyle(document.body).backgroundColor.slice(4))")
    assert (red < 50) == (scheme == "dark")


def test_a_swipe_over_a_chart_scrolls(page):
    page.set_viewport_size({"width": 360, "height": 700})
    visit(page, "scaling")
    lines(page)
    box, touch = page.locator("canvas").bounding_box(), page.context.new_cdp_session(page)
    for kind, up in [("touchStart", 0), *(("touchMove", up) for up in range(20, 160, 20))]:
        touch.send(
            "Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": 200, "y": box["y"] + 250 - up}]}
        )
    page.wait_for_function("scrollY > 50")


def test_without_the_chart_library_nothing_is_downloaded(page, site, tmp_path):
    write(tmp_path, {"chartkick.py": "", "pip.py": f"open({str(tmp_path / 'pip ran')!r}, 'w')"})
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    output, _ = run("asv", "publish", "--html-dir", tmp_path / "site", cwd=site["repo"], PYTHONPATH=path)
    assert "pip install chartkick" in output and not (tmp_path / "pip ran").exists()
    page.goto(f"{(tmp_path / 'site/index.html').as_uri()}#!scaling")
    expect(page.locator("main")).to_contain_text("pip install chartkick")
    expect(page.locator("tbody tr")).to_have_count(3)


def test_asvs_own_pages_are_kept_and_the_server_is_on_loopback(site):
    assert "airspeed velocity" in (site["folder"] / "asv.html").read_text()
    connections = psutil.Process(site["server"].pid).net_connections()
    assert [c.laddr.ip for c in connections if c.status == "LISTEN"] == ["127.0.0.1"]
    assert not any(
        "secret" in path.read_text() for path in site["folder"].glob("**/[is]*.js*") if path.is_file()
    )
