"""`rlperf profile`, on envs and scripts whose costs are known."""

import json
import os
import shutil
import signal
import subprocess
import sys

import psutil
import pytest

from rlperf import _blas
from rlperf.profiling import phases
from tests.support.repos import ROOT, run, running, start, wait_until, write
from tests.support.versions import needs

# Each piece of work keeps its own account, so that a busy machine changes the truth and the profile alike.
WORK = """
import collections, time
import numpy as np
spent = collections.Counter()
def work(name, seconds):
    start = time.perf_counter()
    while time.perf_counter() < start + seconds:
        pass
    spent[name] += time.perf_counter() - start
"""
ENV = """
import gymnasium as gym, numpy as np
MATRIX = np.ones((120, 120), np.int64)
class Grid(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)
    def reset(self, *, seed=None, options=None):
        return 0, {}
    def step(self, action):
        self.state = MATRIX @ MATRIX
        return 0, 0.0, False, False, {}
gym.register("Grid-v0", Grid, max_episode_steps=5)
"""
LOOP = """
import copy, json, sys
from work import spent, work
class ToyEnv:
    def reset(self):
        work("env", 0.002)
    def step(self, action):
        work("env", 0.003)
        return 0, 0.0, False, False, {}
class ReplayBuffer:
    def sample(self):
        work("replay buffer", 0.001)
def choose_action():
    work("policy", 0.002)
def learn(memory):
    memory.sample()
    work("update", 0.003)
def log_metrics():
    work("logging", 0.001)
def train():
    env, memory = ToyEnv(), ReplayBuffer()
    env.reset()
    for _ in range(100):
        env.step(choose_action())
        learn(memory)
        log_metrics()
if __name__ == "__main__":
    train()
    print(json.dumps([sys.argv[1:], spent]))
    sys.exit(3)
"""
LAZY = """
import mlx.core as mx
mx.set_default_device(mx.cpu)  # Metal's start-up would outweigh the work
class ToyEnv:
    def reset(self):
        return 0, {}
    def step(self, action):
        return int(action), 0.0, False, False, {}
def heavy(x):
    for _ in range(4):
        x = mx.tanh(x)
    return x
def update():
    global weights
    weights = heavy(weights)
env, weights = ToyEnv(), mx.ones(100_000)
env.reset()
for _ in range(60):
    env.step(heavy(weights).argmax())
    update()
"""


def shares(report):
    return {part["name"]: part["share"] for part in report["parts"]}


def test_an_env_with_its_hottest_line_and_a_file_for_speedscope(tmp_path):
    write(tmp_path, {"grid.py": ENV})
    arguments = ["profile", "grid.py", "--duration", "0.6", "-o", "out.json", "--json"]
    report = json.loads(run("rlperf", *arguments, cwd=tmp_path)[0])
    assert list(shares(report)) == ["TimeLimit", "OrderEnforcing", "PassiveEnvChecker", "Grid"]
    assert sum(shares(report).values()) == pytest.approx(1) and shares(report)["Grid"] > 0.7
    assert report["functions"][0]["function"] == "Grid.step"
    assert report["lines"][0]["source"] == "self.state = MATRIX @ MATRIX"
    saved = json.loads((tmp_path / "out.json").read_text())
    [profile], frames = saved["profiles"], saved["shared"]["frames"]
    assert len(profile["samples"]) == len(profile["weights"])
    # What speedscope's format requires.
    assert saved["$schema"] == "https://www.speedscope.app/file-format-schema.json"
    assert (profile["type"], profile["unit"], profile["name"]) == ("sampled", "seconds", "grid.py")
    assert profile["endValue"] - profile["startValue"] == pytest.approx(sum(profile["weights"]))
    assert {tuple(type(frame[key]) for key in ("name", "file", "line")) for frame in frames} == {
        (str, str, int)
    }
    assert {index for stack in profile["samples"] for index in stack} == set(range(len(frames)))
    assert {frames[stack[0]]["name"].partition(".")[0] for stack in profile["samples"]} >= {"TimeLimit"}


def test_a_script_is_split_and_keeps_its_output_and_status(tmp_path):
    write(tmp_path, {"in/train.py": LOOP, "in/work.py": WORK})
    arguments = ["profile", "--json", "--script", "in/train.py", "--json", "-h"]
    output, errors = run("rlperf", *arguments, cwd=tmp_path, status=3)
    report, (own_arguments, spent) = json.loads(output), json.loads(errors.splitlines()[0])
    assert (own_arguments, report["steps"]) == (["--json", "-h"], 100)
    truth = {"other": 0} | {name: seconds / sum(spent.values()) for name, seconds in spent.items()}
    assert shares(report) == pytest.approx(truth, abs=0.05)
    assert report["max_speedup"] == pytest.approx(1 / (1 - shares(report)["env"]))


def test_lazy_work_goes_to_the_code_that_built_it(tmp_path):
    write(tmp_path, {"lazy.py": LAZY})
    found = shares(json.loads(run("rlperf", "profile", "--json", "--script", "lazy.py", cwd=tmp_path)[0]))
    assert found["env"] < 0.1 and min(found["policy"], found["update"]) > 0.25


def test_an_installed_profiler_does_not_list_its_own_lines(tmp_path):
    shutil.copytree(ROOT / "rlperf", tmp_path / "site-packages/rlperf")
    write(tmp_path, {"lazy.py": LAZY})
    command = [sys.executable, "-m", "rlperf", "profile", "--json", "--script", "lazy.py"]
    variables = os.environ | {"PYTHONPATH": str(tmp_path / "site-packages")}
    report = json.loads(subprocess.check_output(command, cwd=tmp_path, env=variables))
    assert {line["file"] for line in report["lines"]} == {"lazy.py"}


def test_a_loop_with_no_functions_is_split_by_its_lines(tmp_path):
    lines = {
        "for _ in range(9):": "other",
        "    a = agent.get_action(obs)": "policy",
        "    choice = a.item()": "policy",
        "    obs = envs.step(choice)": "other",
        "    u = q(obs).argmax()": "policy",
        "    env.step(int(u))": "other",
        "    rb.add(obs)": "replay buffer",
        "    for epoch in range(4):": "update",
        "        logprob = agent.get_action(batch)": "update",
        "        optimizer.step()": "update",
        "        writer.add_scalar('loss', loss)": "logging",
    }
    write(tmp_path, {"flat.py": "\n".join(lines)})
    stacks = {((str(tmp_path / "flat.py"), "<module>", n + 1),): 1.0 for n in range(len(lines))}
    found = {stack[0][2]: phase for phase, own in phases.split(stacks).items() for stack in own}
    assert [found[number] for number in sorted(found)] == list(lines.values())


@needs("gymnasium", "1.4", "older vector envs may not survive a deep copy")
def test_a_script_with_an_alarm_a_copied_vector_env_and_a_crash(tmp_path):
    script = """
import copy, signal, time, gymnasium as gym
signal.signal(signal.SIGALRM, lambda *_: print("alarm"))
signal.alarm(100)
envs = gym.make_vec("CartPole-v1", 2, "sync", max_episode_steps=3)
envs.reset(seed=0)
envs = copy.deepcopy(envs)
for _ in range(8):
    envs.step(envs.action_space.sample())
time.sleep(0.05)
1 / 0
"""
    write(tmp_path, {"crash.py": script})
    output, errors = run("rlperf", "profile", "--script", "crash.py", cwd=tmp_path, status=1)
    assert "12 env steps" in output and "alarm\n" not in output
    assert "ZeroDivisionError" in errors and "script_process" not in errors


@pytest.mark.parametrize("whole_group", [False, True])
def test_ctrl_c_reports_on_the_part_that_was_done(tmp_path, whole_group):
    ending = 'try:\n    while True:\n        train()\nfinally:\n    work("other", 0.3)\n    print("tidied")'
    script = (
        LOOP.partition("if __name__")[0].replace("log_metrics()\n", 'open("begun", "w").close()\n') + ending
    )
    write(tmp_path, {"train.py": script, "work.py": WORK})
    process = start("rlperf", "profile", "--script", "train.py", cwd=tmp_path)
    wait_until((tmp_path / "begun").exists)
    family = psutil.Process(process.pid).children(recursive=True)
    for member in [*(family if whole_group else ()), process]:
        os.kill(member.pid, signal.SIGINT)
    output, errors = process.communicate()
    assert "tidied" in output and "env steps" in output
    assert errors.endswith("rlperf: interrupted\n") and process.returncode == 2
    assert not running(family)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "either an env"),
        (["--script", "absent.py"], "no file absent.py"),
        (["CartPole-v1", "-o", "a.svg"], "ends in .json"),
        (["--seed", "3", "--script", __file__], "--seed is for an env"),
    ],
)
def test_mistakes(arguments, message):
    assert message in run("rlperf", "profile", *arguments, status=2)[1]


HOME_MADE = """
import mlx.core
class OneEnv:
    num_envs = 1
    def reset(self): pass
    def step(self, action): return 0, 1.0, False, False, {}
class DictEnv(OneEnv):
    num_envs = 10
    def step(self, action): return {"obs": 0}
class SilentEnv(OneEnv):
    num_envs = 100
    def step(self, action): pass
class ShortEnv:
    def reset(self): pass
    def step(self, action): return (0,)
class StaticEnv(ShortEnv):
    step = staticmethod(lambda action: action)
class ClassEnv(ShortEnv):
    step = classmethod(lambda cls, action: action)
class PureEnv(StaticEnv):
    reset = staticmethod(lambda: 0)
class HeirEnv(PureEnv):
    pass
for cls in (DictEnv, SilentEnv, OneEnv, StaticEnv, ClassEnv, ShortEnv, HeirEnv):
    env = cls()
    env.reset()
    env.step(0)
"""


def test_a_script_runs_whatever_its_own_envs_take_and_return(tmp_path):
    write(tmp_path, {"train.py": HOME_MADE})
    report = json.loads(run("rlperf", "profile", "--json", "--script", "train.py", cwd=tmp_path)[0])
    assert (report["exit_status"], report["steps"]) == (0, 112)


@pytest.mark.parametrize(
    "name", ["log_likelihood", "log_det", "np.log1p", "logDet", "x.log()", "mx.logsumexp"]
)
def test_a_logarithm_is_not_logging(name):
    assert phases.phase_of_name(name) is None
    assert phases.phase_of_name(f"{name} log_metrics") == phases.phase_of_name("wandb_run.log") == "logging"


def profiled(folder, *command):
    return json.loads(run("rlperf", "profile", "--json", *command, cwd=folder)[0])


SETUP = """
import sys, time
import gymnasium as gym
def build():
    time.sleep(0.5)
    return gym.make("CartPole-v1")
env = build()
env.reset()
for _ in range(5):
    env.step(env.action_space.sample())
assert sys.argv[1:] == ["--flag"] and __spec__.name == "pack.train"
"""


def test_a_module_and_the_making_of_its_env(tmp_path):
    write(tmp_path, {"pack/train.py": SETUP})
    report = profiled(tmp_path, "--module", "pack.train", "--flag")
    assert (report["script"], report["steps"]) == ("pack.train", 5) and report["parts"][-1]["seconds"] > 0.45


POOL = """
import multiprocessing, time
import gymnasium as gym
def play(seconds):
    env = gym.make("CartPole-v1")
    end = time.process_time() + seconds
    while time.process_time() < end:
        env.reset(), env.step(0)
if __name__ == "__main__":
    play(0.01)
    with multiprocessing.Pool(1) as pool:
        pool.map(play, [0.3])
"""


def test_steps_in_a_pool_are_said_to_be_unseen(tmp_path):
    write(tmp_path, {"train.py": POOL})
    assert any("child processes" in text for text in profiled(tmp_path, "--script", "train.py")["warnings"])


@pytest.mark.skipif(_blas.preferred() != "openblas", reason="it needs OpenBLAS on Linux")
@pytest.mark.parametrize("first", ["", "import rlperf; rlperf.use_openblas()"])
def test_the_slow_blas_is_named(tmp_path, first):
    write(tmp_path, {"train.py": f"{first}\nimport mlx.core"})
    warnings = " ".join(profiled(tmp_path, "--script", "train.py")["warnings"])
    assert ("use_openblas" in warnings) == (not first)


def test_sigterm_to_the_whole_group(tmp_path):
    write(tmp_path, {"train.py": "import time\nopen('started', 'w')\ntime.sleep(1000)"})
    command = [sys.executable, "-m", "rlperf", "profile", "--json", "--script", "train.py"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, start_new_session=True) as process:
        wait_until((tmp_path / "started").exists)
        os.killpg(process.pid, signal.SIGTERM)
        assert json.loads(process.communicate()[0])["interrupted"] and process.returncode == 2
