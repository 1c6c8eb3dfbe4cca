"""`--env`, in a repository that has never heard of rlperf. The env's costs go to a fake clock."""

import json
import signal

import pytest

from tests.support.repos import commit, git, run, start, write

pytestmark = pytest.mark.usefixtures("toy_cache")

ENV = """
import os, time
import gymnasium as gym, numpy as np
COST, REWARD = {}, {}
now = [0.0]
time.perf_counter = lambda: now[0]

class Maze(gym.Env):
    metadata = {{"render_modes": ["rgb_array"], "render_fps": 1}}
    observation_space = action_space = gym.spaces.Discrete(2)
    def __init__(self, render_mode=None, length=30):
        self.render_mode, self.length = render_mode, length
        now[0] += 1e-3
    def reset(self, *, seed=None, options=None):
        self.steps, now[0] = 0, now[0] + 1e-3
        return 0, {{}}
    def step(self, action):
        self.steps, now[0] = self.steps + 1, now[0] + 1e-3 * COST
        return 0, REWARD if self.steps == 27 else 0.0, False, self.steps == self.length, {{}}
    def render(self):
        time.sleep(float(os.environ.get("RENDER_SECONDS", 0)) * hasattr(self, "has_drawn"))
        self.has_drawn, now[0] = True, now[0] + 1e-3
        return np.zeros((4, 4, 3), np.uint8)

gym.register("Maze-v0", f"{{__name__}}:Maze")
"""


def test_it_needs_no_config_and_writes_nothing_and_the_step_comes_first(tmp_path):
    commit(tmp_path, {"maze.py": ENV.format(1, 1.0), "train.py": "print('SPS: 5')"})
    write(tmp_path, {"maze.py": ENV.format(2, 1.0)})
    chosen = ["-b", r"\.(Step|Reset|Init|Render|Vector)\.|printed", "--higher", "SPS"]
    arguments = ["main", "--env", "Maze-v0", "-k", "length=40", *chosen, "--json", "--script", "train.py"]
    output, rows = run("rlperf", "check", *arguments, cwd=tmp_path, status=1)
    assert {case["name"]: case["verdict"] for case in json.loads(output)["cases"]} == {
        "rlperf_env.Step.track_time": "slower",
        "rlperf_env.Vector.track_time(4)": "slower",
        "rlperf_env.Reset.track_time": "same",
        "rlperf_env.Init.track_time": "same",
        "rlperf_env.Render.track_time": "same",
        "train.py: printed SPS": "same",
    }
    assert " Maze-v0 length=40 step" in rows.partition("-\n")[2].splitlines()[0]
    assert git(tmp_path, "status", "--porcelain", "--ignored") == "M maze.py"


def test_the_cases_in_other_processes_run_on_the_rlperf_that_a_side_borrows(tmp_path):
    """The side declares Gymnasium alone. These two are on a real clock, so only that they ran is held."""
    commit(tmp_path, {"requirements.txt": "gymnasium"})
    arguments = ["main", "--env", "CartPole-v1", "-b", "Async|Cold", "--threshold", "90%", "--json"]
    cases = json.loads(start("rlperf", "check", *arguments, cwd=tmp_path).communicate()[0])["cases"]
    assert [(case["title"], case["pairs"] >= 5) for case in cases] == [
        ("CartPole-v1 async vector step (1)", True),
        ("CartPole-v1 cold start", True),
    ]


def test_the_cold_start_goes_through_the_first_steps(tmp_path):
    commit(tmp_path, {"maze.py": ENV.format(1, 1.0)})
    write(
        tmp_path,
        {
            "maze.py": ENV.format(1, 1.0).replace(
                "return 0, REWARD", "1 / (self.steps - 2)\n        return 0, REWARD"
            )
        },
    )
    output, _ = run("rlperf", "check", "main", "--env", "maze.py", "-b", "Cold", cwd=tmp_path, status=2)
    assert "failed" in output and "ZeroDivisionError" in output


def test_what_is_known_is_printed_before_two_ctrl_cs(tmp_path):
    commit(tmp_path, {"maze.py": ENV.format(1, 1.0)})
    write(tmp_path, {"maze.py": ENV.format(1, -1.0)})
    arguments = ["main", "--env", "maze.py", "-b", "Step|Render"]
    process = start("rlperf", "check", *arguments, cwd=tmp_path, RENDER_SECONDS="100")
    assert any("at step 27 of seed 0, reward is 1.0 at base and -1.0" in line for line in process.stdout)
    for _ in range(2):
        process.send_signal(signal.SIGINT)
    process.communicate()
    assert process.returncode


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--env", "absent.py"], "there is no file absent.py"),
        (["--env", "Mase-v0"], "Mase-v0 does not run at the working tree: no env is called"),
        (["--env", "new.py", "-b", "Step"], "nothing was compared"),
        (["--env", "bad.py"], "SyntaxError: '(' was never closed (at bad.py:2)"),
        (["--env", "maze.py", "-b", "step"], "such as rlperf_env.AsyncVector"),
        (["-k", "size=1"], "are for an --env"),
    ],
)
def test_what_cannot_be_compared(tmp_path, arguments, message):
    commit(tmp_path, {"maze.py": ENV.format(1, 1.0)})
    write(tmp_path, {"new.py": ENV.format(1, 1.0), "bad.py": "\nx = ("})
    assert message in "".join(run("rlperf", "check", "main", *arguments, cwd=tmp_path, status=2))


def test_bisect(tmp_path):
    commits = [commit(tmp_path, {"maze.py": ENV.format(1 + (number >= 2), 1.0)}) for number in range(4)]
    arguments = [commits[0], "--env", "maze.py", "-b", "Step", "--json"]
    assert json.loads(run("rlperf", "bisect", *arguments, cwd=tmp_path, status=1)[0])["commit"] == commits[2]


DRAWN = """
import gymnasium as gym, numpy as np

class Drawn(gym.Env):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}
    observation_space = action_space = gym.spaces.Discrete(2)

    def __init__(self, render_mode=None):
        self.render_mode = render_mode

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, 0.0, True, False, {}

    def render(self):
        return np.zeros((4, 4, 3), np.uint8)
"""


@pytest.mark.parametrize(
    "edit", [("np.zeros", "np.no_zeros"), (", render_mode=None):", "):\n        render_mode = None")]
)
def test_a_render_that_head_breaks_or_drops_fails_the_check(tmp_path, edit):
    commit(tmp_path, {"drawn.py": DRAWN})
    (tmp_path / "drawn.py").write_text(DRAWN.replace(*edit).replace('"rgb_array"' * ("=" in edit[0]), ""))
    arguments = "check", "HEAD", "--env", "drawn.py", "-b", "Render|Reset", "--threshold", "50%"
    output, _ = run("rlperf", *arguments, cwd=tmp_path, status=2)
    assert any(line.startswith("failed") and "drawn.py render" in line for line in output.splitlines())
