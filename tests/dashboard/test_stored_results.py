"""The dashboard of the committed results, in which some runs measured only part of the suite."""

import itertools
import json
import math
import re
import shutil
import statistics

import pytest
from playwright.sync_api import expect

from rlperf.history import results
from tests.support import made_up
from tests.support.browser import axis_labels, chromium, download, lines, loaded, opened, visit
from tests.support.repos import ROOT, run

MACHINES = sorted(path.parent.name for path in ROOT.glob("results/*/machine.json"))

# Goes through addresses within the page, and draws nothing, which is far quicker than loading each.
WALK = """async ([addresses, selector]) => {
    const [main, found] = [Object.assign(document.querySelector("main"), { hidden: true }), []];
    const text = (node) => (node.data ?? [...node.childNodes].map(text).join(" ")).replace(/ +/g, " ").trim();
    for (const address of addresses) {
        const shown = new Promise((done) => new MutationObserver(done).observe(main, { childList: true }));
        location.hash = address;
        await shown;
        for (const more of document.querySelectorAll(".more")) more.click();
        found.push([...document.querySelectorAll(selector)].map((node) => ({
            link: node.querySelector("a")?.getAttribute("href"),
            cells: [...(node.cells ?? [node])].map(text),
        })));
    }
    return JSON.stringify(found);
}"""


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    """The results are moved onto made-up commits, since this clone may be too shallow to have their own."""
    repo = tmp_path_factory.mktemp("stored")
    headers = {path: results.read(path).header for path in results.paths(ROOT / "results")}
    measured = list(
        dict.fromkeys(one.commit_hash for one in sorted(headers.values(), key=lambda one: one.date))
    )
    hashes = dict(zip(measured, made_up.repository(repo, ["Change"] * len(measured)), strict=True))
    shutil.copytree(ROOT / "results", repo / "results")
    for path, header in headers.items():
        text = path.read_text().replace(header.commit_hash, hashes[header.commit_hash])
        (repo / path.relative_to(ROOT)).write_text(text)
    made_up.configure(repo, json.loads((ROOT / "results/benchmarks.json").read_text()))
    run("asv", "publish", cwd=repo)
    with chromium() as browser, opened(browser, (repo / "html/index.html").as_uri()) as found:
        yield found


def walk(page, addresses, selector):
    visit(page, "benchmarks?q=nothing")
    return json.loads(page.evaluate(WALK, [addresses, selector]))


def chart_addresses(page, machine):
    """Of every chart, with every choice of its menus."""
    script = """(id) => {
        const { "lines.js": { chartOptions, plottedCases }, "address.js": { address } } = rlperfModules;
        return [...new Set(plottedCases.map((one) => address("scaling", { id }, chartOptions(one))))];
    }"""
    return page.evaluate(script, machine)


def figure(text):
    """A cell's value and interval, without its notes."""
    amount = r"[\d.,]+(?:[kMG]| \w*B(?:/s)?| [nµm]?s)?"
    return re.search(rf"{amount}(?: \w+/s)?(?: {amount} to {amount})?", text)[0]


@pytest.mark.parametrize(
    "machine", [MACHINES[0], *(pytest.param(name, marks=pytest.mark.long) for name in MACHINES[1:])]
)
def test_a_case_has_one_figure_on_every_page(page, machine):
    (rows,) = walk(page, [f"#!benchmarks?q=track&machine={machine}"], "tbody tr")
    latest = {row["link"]: figure(row["cells"][1]) for row in rows if row["cells"][3]}
    commits = {row["link"]: row["cells"][3] for row in rows if row["cells"][3]}
    assert len(latest) > 400

    charts = walk(page, chart_addresses(page, machine), "td:has(a)")
    plotted = {cell["link"]: figure(cell["cells"][0]) for chart in charts for cell in chart}
    assert len(plotted) > 300 and plotted.items() <= latest.items()

    (cells,) = walk(page, [f"#!overview?machine={machine}"], ".envs td:has(strong)")
    assert len(cells) > 20 and all(figure(cell["cells"][0]) == latest[cell["link"]] for cell in cells)

    sample = [*list(latest)[::20], *(cell["link"] for cell in cells[:5])]
    for link, (newest, *_) in zip(sample, walk(page, sample, "tbody tr"), strict=True):
        assert figure(newest["cells"][1]) == latest[link]

    for commit in set(commits.values()):
        (rows,) = walk(page, [f"#!compare?new={commit}&machine={machine}"], ".cases tbody tr")
        own = [row for row in rows if commits[row["link"]] == commit]
        assert own
        for row in own:
            assert latest[row["link"]].startswith(figure(row["cells"][3]))


def test_charts_and_downloads_have_that_figure_too(page):
    def numbers(row):
        return pytest.approx([float(row[key]) for key in ("value", "low", "high")], rel=1e-5)

    def own_row():
        rows = download(page)[1]
        return [row for row in rows if (row["benchmark"], row["num_envs"]) == ("vector.Numpy", "4096")][-1]

    visit(page, "benchmarks?name=vector.Numpy")
    expected = numbers(own_row())
    visit(page, "scaling")
    (line,) = (line for line in lines(page) if line["label"] == "NumPy" and 4096 in line["x"])
    assert (
        [line[key][line["x"].index(4096)] for key in ("y", "low", "high")]
        == expected
        == numbers(own_row()).expected
    )
    page.locator("tbody a[href*='vector.Numpy'][href*='4096']").click()
    expect(page.locator("h2")).to_contain_text("vector.Numpy")
    assert (
        [lines(page)[-1][key][-1] for key in ("y", "low", "high")] == expected == numbers(own_row()).expected
    )


def height(line, x):
    """As it is drawn, on logarithmic axes."""
    points = [(math.log(a), math.log(b)) for a, b in zip(line["x"], line["y"], strict=True)]
    (x0, y0), (x1, y1) = next(pair for pair in itertools.pairwise(points) if pair[1][0] >= math.log(x))
    return math.exp(y0 + (y1 - y0) * (math.log(x) - x0) / (x1 - x0))


def test_a_crossover_lies_on_both_lines_and_each_is_clearly_ahead_on_its_side(page):
    addresses = [one for machine in MACHINES for one in chart_addresses(page, machine)]
    marked = [one for one, marks in zip(addresses, walk(page, addresses, ".crossover"), strict=True) if marks]
    assert marked
    for address in marked:
        visit(page, address.removeprefix("#!"))
        drawn = {line["label"]: line for line in lines(page) if not line["hollow"]}
        marks = zip(
            page.locator(".crossover").all_inner_texts(),
            drawn["crossover"]["x"],
            drawn["crossover"]["y"],
            strict=True,
        )
        for text, x, y in marks:
            found = re.fullmatch(r"✕ (.+) overtakes (.+) between (\w+ )?([\d,]+) and ([\d,]+)( \w+)?\.", text)
            winner, loser = drawn[found[1]], drawn[found[2]]
            assert found[3] or found[6], "it names its unit"
            assert [height(winner, x), height(loser, x)] == pytest.approx([y, y])
            for size, ahead, behind in (found[4], loser, winner), (found[5], winner, loser):
                size = int(size.replace(",", ""))
                assert ahead["low"][ahead["x"].index(size)] > behind["high"][behind["x"].index(size)]


def test_the_front_page_opens_with_the_envs(page):
    first = visit(page, "overview").locator("table").first
    expect(first.locator("th")).to_have_text(["Env", "Step", "Reset", "Init", "Render", "Vector step"])
    cartpole = first.locator("tr", has_text="CartPole-v1")
    expect(cartpole.locator("strong")).to_contain_text(
        ["steps/s", "resets/s", "inits/s", "frames/s", "steps/s"]
    )
    expect(cartpole.locator(".sparkline")).to_have_count(5)
    expect(page.locator("section").first.locator(".card h3")).to_contain_text(["ppo.Gae", "replay.Sample"])


@pytest.mark.parametrize(
    ("words", "best", "count"),
    [
        ("env.Step", r"^env\.Step\(", 7),
        ("codec.trajectory", r"^codec\.Trajectory\(", 100),
        ("1,000-step trajectories", r"^codec\.Trajectory.*steps=1000\)", 14),
        ("cartpole at 4,096 envs", r"CartPole-v1, num_envs=4096", 3),
        ("how long does it take to reset cartpole", r"^env\.Reset\(env=CartPole", 1),
        ("rendering", r"^env\.Render", 7),
        ("encoding float32", r"^codec\.Encode\(dtype=float32", 10),
        ("environment", r"^env\.", 28),
        ("matrix multiplication", r"matmul", 4),
        ("zmq latency", r"^transport\.Latency.*zeromq", 2),
        ("1M", r"elements=1000000", 4),
    ],
)
def test_the_best_matches_come_first(page, words, best, count):
    view = "compare" if "," in words else "benchmarks"
    visit(page, view).get_by_role("searchbox").fill(words)
    names = (
        page.get_by_role("group", name=re.compile("Cases|Comparison"))
        .locator("td:first-child a")
        .all_inner_texts()
    )
    assert len(names) >= count and all(re.search(best, name) for name in names[:count])
    assert "." not in words or len(names) == count


def test_back_returns_to_the_place(page):
    visit(page, "compare").get_by_role("button", name="Show all").click()
    wanted = page.locator(".cases tbody a").nth(300)
    name = wanted.inner_text()
    wanted.click()
    expect(page.locator("h2")).to_have_text(name)
    assert page.evaluate("scrollY") == 0
    page.go_back()
    expect(wanted).to_be_in_viewport()
    expect(wanted).to_be_focused()


def test_typing_in_a_menu_finds_its_entry_and_is_one_step_back(page):
    visit(page, "scaling").get_by_label("Chart", exact=True).focus()
    page.keyboard.type("tra", delay=100)
    expect(page.locator("h2")).to_have_text("Scaling: Trajectory codec")
    page.go_back()
    expect(page.locator("h2")).to_have_text("Scaling: Vector env step")


def test_a_hidden_line_is_in_the_address(page):
    visit(page, "scaling")
    name = lines(page)[0]["label"]
    box = page.evaluate("Object.values(Chart.instances)[0].legend.legendHitBoxes[0]")
    page.locator("canvas").click(position={"x": box["left"] + 20, "y": box["top"] + 5})
    expect(page).to_have_url(re.compile("hide="))
    page.reload()
    assert [line["label"] for line in lines(page) if line["hidden"]] == [name]
    assert name not in "".join(loaded(page).locator(".crossover").all_inner_texts())


def test_a_benchmarks_chart_has_it_and_its_terms_are_explained(page):
    visit(page, "benchmarks?name=codec.TrajectoryBaseline").get_by_role(
        "link", name="Its scaling chart"
    ).click()
    assert {"json", "pickle"} < {line["label"] for line in lines(page)}
    expect(visit(page, "benchmarks?name=stopwatch.Idle").locator(".terms")).to_contain_text(
        "for a transport no codec"
    )


@pytest.mark.parametrize("width", [360, 1280])
def test_axis_labels_do_not_touch(page, width):
    page.set_viewport_size({"width": width, "height": 720})
    headers = ((path.parent.name, results.read(path).header) for path in results.paths(ROOT / "results"))
    most_commits, _ = statistics.mode((machine, header.env_name) for machine, header in headers)
    history = f"history?case=env.Step(env=CartPole-v1)&machine={most_commits}"
    for view in "scaling?chart=Tensor codec", "scaling", history:
        visit(page, view)
        labels = axis_labels(page)
        assert len(labels) > 2 and all(a[2] < b[1] for a, b in itertools.pairwise(labels))
        assert page.evaluate("document.documentElement.scrollWidth") <= width
