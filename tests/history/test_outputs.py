"""Outputs, seeds and accepted slowdowns in a history, through real asv."""

import json

import pytest

from rlperf.history import results
from tests.support.repos import SAMPLES, commit, git, run
from tests.support.toy_projects import asv, config, file_of

SUITE = """
import os, random, time, toy
now = [0.0]
time.perf_counter = timer = lambda: now[0]
def time_it():
    now[0] += 1e-3 * toy.cost
    return toy.value()
def track_steps():
    return min(random.Random(int(os.environ["RLPERF_SEED"]) + toy.offset).lognormvariate(0, 0.3), 1.2)
track_steps.gives_up_at = 1.2
"""


def toy(value, cost=1, offset=0):
    return {"toy.py": f"import os\nvalue, cost, offset = lambda: {value}, {cost}, {offset}"}


def entries(repo):
    (history,) = json.loads(run("rlperf", "results", "changes", "--json", cwd=repo)[0])["histories"]
    return {entry["commit"]: entry for entry in history["entries"]}


@pytest.mark.long
def test_the_list_of_changes_names_a_changed_output_in_whichever_order_commits_are_measured(repo, home):
    plugins = [".rlperf.tracking.plugin", ".rlperf.dashboard.plugin"]
    commit(repo, {"benchmarks/b.py": SUITE} | config(home, plugins=plugins) | toy(0.1))
    asv(repo, "run")
    changed = commit(repo, toy(0.3))
    rounded = commit(repo, toy("0.1 + 0.2", 2, 100), "Check more\n\nAccept-slowdown: time_it 2.1x safety")
    asv(repo, "run")
    (entry,) = entries(repo).values()
    assert "bisect --output" in entry["commands"][-1]

    assert "result is 0.1 at base and 0.3 at head" in asv(repo, "run", f"{changed}^!", "-b", "time_it")
    random = commit(repo, toy("os.urandom(8)", 2))
    commit(repo, toy(7, 2))
    asv(repo, "run", "-b", "time_it", "HEAD~2..HEAD")
    found = entries(repo)
    outputs = {key: [one["verdict"] for one in entry["outputs"]] for key, entry in found.items()}
    assert outputs == {changed: ["differs"], rounded: [], random: ["unrepeatable"]}
    assert not found[changed]["changes"] and [one["accepted"] for one in found[rounded]["changes"]] == [
        "safety"
    ]
    assert "The output changed" in asv(repo, "compare", git(repo, "rev-parse", f"{changed}~"), changed)
    steps = file_of(repo, rounded).benchmarks["b.track_steps"].cases[()]
    assert steps.seeds == len(steps.samples) == 12 and "of 12 runs never reached the goal" in steps.remark


def test_a_stored_file_with_outputs_opens_whole(tmp_path):
    file = results.read(SAMPLES / "results-v2-outputs.json")
    result = file.benchmarks["b.time_it"].cases[()]
    assert result.output and [change.verdict for change in result.output_changes] == ["differs"]
    assert file.benchmarks["b.track_steps"].cases[()].seeds == 12
    file.write(tmp_path / "again.json")
    again = (tmp_path / "again.json").read_text().replace('"version":3', '"version":2')
    assert again == (SAMPLES / "results-v2-outputs.json").read_text()
