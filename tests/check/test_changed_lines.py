"""Which statements have changed, and whether any case ran them."""

import dataclasses
import json

import pytest

from rlperf.check import shards
from rlperf.check.report import Report, Revision
from rlperf.model.changed_lines import changed
from tests.support.repos import commit, run, write

OLD = '''\
"""A maze."""
def step(x):
    if x > 3:
        return reward(x,
                      1)
    x += 1
    return x
def unused():
    return 5
'''


@pytest.mark.parametrize(
    ("old", "new", "at_base", "at_head"),
    [
        ("A maze.", "Another\ntext.", [], []),
        ("x += 1", "# up\n    x  +=  (1)", [], []),
        ("  1)", "  -1)", [(4, 5)], [(4, 5)]),
        ("x > 3", "x > 4", [(3, 3)], [(3, 3)]),
        ("    x += 1", "        x += 1", [(6, 6)], [(6, 6)]),
        ("    x += 1\n", "", [(6, 6)], []),
        ("def unused():\n    return 5\n", "", [(8, 8)], []),
        ("x += 1", "if x < 0:\n        why = 'low'\n        raise ValueError(why)\n    x += 1", [], [(6, 6)]),
        ("x += 1", "try:\n        x += 1\n    except TypeError:\n        raise", [(6, 6)], [(7, 7)]),
        ("5\n", "5\nif __name__ == '__main__':\n    step(1)", [], [(10, 10)]),
    ],
)
def test_only_statements_that_can_run_count(old, new, at_base, at_head):
    found = changed("maze.py", OLD.encode(), OLD.replace(old, new).encode())
    assert [side.statements for side in found] == [at_base, at_head]


@pytest.mark.parametrize(
    ("source", "lines"),
    [
        ("GOAL = 1\ndef reward():\n    return GOAL", [1, 3]),
        ("class A:\n  def a(self):\n    self.goal = 1\n  def b(self):\n    return self.goal", [3, 5]),
        ("def a():\n    goal = 1\ndef b(goal):\n    return goal", [2]),
    ],
)
def test_a_statement_changes_with_a_constant_that_it_reads(source, lines):
    _, at_head = changed("maze.py", source.encode(), source.replace("1", "-2").encode())
    assert [first for first, _ in at_head.statements] == lines


MAZE = """
import time
import gymnasium as gym
now = [0.0]
time.perf_counter = lambda: now[0]

class Maze(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(50)
    def reset(self, *, seed=None, options=None):
        self.at, self.steps, self.seed = 0, 0, seed
        return 0, {}
    def step(self, action):
        now[0], self.steps = now[0] + 1e-3, self.steps + 1
        if self.seed == 80:
            self.late = 1
        self.at += action == self.at
        if self.at == 20:
            return self.at, 1.0, True, False, {}
        return self.at, 0.0, False, self.steps == 25, {}
"""


def test_a_changed_line_that_never_ran_is_named_and_a_policy_reaches_it(tmp_path, toy_cache):
    commit(tmp_path, {"maze.py": MAZE, "other.py": "def f():\n    return 1"})
    edited = MAZE.replace("1.0", "-1.0").replace("late = 1", "late = 2")
    write(tmp_path, {"maze.py": edited, "other.py": "def f():\n    return 2"})
    write(
        tmp_path,
        {
            "agent.py": "import pathlib\npathlib.Path('weights').read_text()\nact = lambda obs: obs",
            "weights": "",
        },
    )
    command = "rlperf", "check", "HEAD", "--env", "maze.py", "-b", "Step", "--same-output"
    output, _ = run(*command, "--json", "--markdown", "../comment.md", cwd=tmp_path, status=2)
    report = json.loads(output)
    assert (report["unreached"], report["cases"][0]["output"]) == (["maze.py:18"], "identical")
    assert (
        "maze.py:18 changed, and never ran (give a --policy" in (tmp_path.parent / "comment.md").read_text()
    )

    output, _ = run(*command, "--policy", "agent.py:act", cwd=tmp_path, status=1)
    assert "reward is 1.0 at base and -1.0 at head" in output and "never ran" not in output
    assert not (tmp_path / "__pycache__").exists()
    assert "has no 'absent'" in run(*command, "--policy", "agent.py:absent", cwd=tmp_path, status=2)[0]

    write(
        tmp_path, {"maze.py": MAZE.replace("self.steps == 25", "self.steps == 24")}
    )  # only random play gets there
    assert (
        "truncated is False at base" in run(*command, "--policy", "agent.py:act", cwd=tmp_path, status=1)[0]
    )


def test_a_line_that_one_shard_ran_is_reached(tmp_path):
    side = Revision("main", "0" * 40)
    empty = Report(side, side, 0.05, 0, [1], 3, 0, False, [], [])
    parts = [(["a.py:1", "a.py:2", "b.py:1"], ["a.py", "b.py"]), (["a.py:2"], ["a.py"]), ([], [])]
    for number, (lines, files) in enumerate(parts, 1):
        shard = dataclasses.replace(empty, shards=[number], unreached=lines, changed_and_loaded=files)
        assert "never ran" not in shard.outcome().reason
        (tmp_path / f"{number}.json").write_text(shard.to_json())
    assert shards.merge(sorted(map(str, tmp_path.iterdir()))).unreached == ["a.py:2", "b.py:1"]
