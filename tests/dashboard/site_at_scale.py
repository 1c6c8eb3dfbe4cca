"""Times the dashboard on a made-up history of the full suite: `python -m tests.dashboard.site_at_scale`.

A benchmark and no test, so pytest leaves it alone.
"""

import argparse
import ast
import json
import random
import shutil
import statistics
import tempfile
import time
from pathlib import Path
from urllib.parse import urlencode

from playwright.sync_api import sync_playwright

from rlperf.history import results
from rlperf.history.records import is_measured
from tests.support import made_up
from tests.support.repos import ROOT, run
from tools.calibrate.changes import case_noise, plant_steps


def real_suite():
    """The stored suite, and the value of each case in the fullest stored result."""
    suite = json.loads((ROOT / "results/benchmarks.json").read_text())
    del suite["version"]
    file = results.read(max(results.paths(ROOT / "results"), key=lambda path: path.stat().st_size))
    levels = {
        (name, tuple(map(ast.literal_eval, params))): result.value
        for name, _, params, result in file.all_results()
        if name in suite and is_measured(result)
    }
    return {name: benchmark | {"version": "1"} for name, benchmark in suite.items()}, levels


def result_files(rng, levels, planted, hashes):
    truth, noise = dict(levels), {case: case_noise(rng) for case in levels}
    for number, commit in enumerate(hashes):
        for case, factor in planted.get(number, {}).items():
            truth[case] *= factor
        values, day = {}, made_up.day(rng)
        for case, level in levels.items():
            cell = made_up.noisy(rng, truth[case], noise[case], level=level, day=day)
            values.setdefault(case[0], {})[case[1]] = cell
        yield made_up.result_file(commit, values, date=made_up.date(number))


def publish_seconds(repo, suite, **settings):
    made_up.configure(repo, suite, **settings)
    shutil.rmtree(repo / "html", ignore_errors=True)
    start = time.perf_counter()
    run("asv", "publish", cwd=repo)
    return time.perf_counter() - start


def opening_seconds(index):
    """The median of five, each in a tab with an empty cache, until the content has been painted."""
    chart = ".chart.drawn"
    views = {
        "overview": ".answer",
        "scaling": chart,
        f"history?{urlencode({'case': 'stopwatch.Spin'})}": chart,
    }
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for view, selector in (views | {"compare": "tbody tr"}).items():
            times = []
            for _ in range(5):
                page = browser.new_page()
                start = time.perf_counter()
                page.goto(f"{index.as_uri()}#!{view}")
                page.wait_for_function("selector => document.querySelector(selector)", arg=selector)
                page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
                times.append(time.perf_counter() - start)
                page.close()
            yield view, statistics.median(times)


def speed(suite, levels, commits):
    with tempfile.TemporaryDirectory() as folder:
        repo, rng = Path(folder), random.Random(0)
        hashes = made_up.repository(repo, [f"Commit {number}" for number in range(commits)])
        for file in result_files(rng, levels, plant_steps(rng, list(levels), commits), hashes):
            made_up.store(repo / "results", file)
        print(f"{commits:,} commits of {len(levels)} cases", flush=True)
        alone, ours = publish_seconds(repo, suite, plugins=[]), publish_seconds(repo, suite)
        print(f"asv publish: {alone:.0f} s alone, {ours:.0f} s with the front page ({ours / alone:.2f}x)")
        for view, seconds in opening_seconds(repo / "html/index.html"):
            print(f"{view} opens in {seconds:.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m tests.dashboard.site_at_scale", description=__doc__)
    parser.add_argument("--commits", type=int, default=1000, help="default: 1000")
    speed(*real_suite(), parser.parse_args().commits)
