"""`rlperf env`, `scale`, `train` and `doctor`."""

import argparse
import json
import os
import signal

import gymnasium as gym
import psutil
import pytest

import rlperf
from rlperf.cli import main, options
from rlperf.kernels import ActorCritic
from rlperf.survey.runner import Figures
from rlperf.survey.scale import Failure, Row, recommend
from tests.support.repos import run, running, start, wait_until, write
from tests.support.toy_envs import Counting
from tests.support.versions import TAXI

OWN_ENVS = """
import multiprocessing, os, pathlib, time
import gymnasium as gym

class Rooms(gym.Env):
    observation_space = gym.spaces.Dict(at=gym.spaces.Discrete(3))
    action_space = gym.spaces.Discrete(2, start=5)
    def __init__(self, length=7, fault=None):
        print("chatter on standard output")
        self.length, self.fault = length, fault
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = self.length
        return {"at": 0}, {}
    def step(self, action):
        assert action in (5, 6)
        if self.fault and multiprocessing.parent_process():
            pathlib.Path(f"worker-{os.getpid()}").touch()
            os._exit(3) if self.fault == "die" else time.sleep(1000)
        self.left -= 1
        return {"at": 1}, 1.0, self.left == 0, False, {}

def crashing():
    os.kill(os.getpid(), 11)

gym.register("Rooms-v0", Rooms)
"""
BRIEF = ["--duration", "0.02"]


@pytest.fixture
def folder(tmp_path):
    write(tmp_path, {"own.py": OWN_ENVS})
    return tmp_path


@pytest.mark.parametrize("command", ["env", "scale", "profile", "train", "doctor", "check", "init"])
def test_help_has_an_example(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    assert f"\n  rlperf {command}" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("parse", "spellings", "value"),
    [
        (options.whole(1, 10**9), ["500000", "500,000", "500_000", "500k", "5e5", " 0.5M "], 500_000),
        (options.seconds, ["120", "120s", "2m", "2 min"], 120),
        (options.share, ["5%", "0.05", "5 %"], 0.05),
        (
            options.keywords,
            ["a=False", "a=false", " a = False", '{"a": false}', "{'a': False}"],
            {"a": False},
        ),
        (options.keywords, ["a=8x8", "a='8x8'"], {"a": "8x8"}),
    ],
)
def test_as_people_type_it(parse, spellings, value):
    assert [parse(text) for text in spellings] == [value] * len(spellings)


@pytest.mark.parametrize(
    ("parse", "text"),
    [(options.seconds, "0,5"), (options.seconds, "nan"), (options.share, "5"), (options.whole(1, 9), "1.5")],
)
def test_ambiguous_input_is_refused(parse, text):
    with pytest.raises(argparse.ArgumentTypeError):
        parse(text)


@pytest.mark.parametrize(
    ("parse", "text", "words"),
    [
        (options.seconds, "1.2.3", "such as 0.5, 30s or 5m, not '1.2.3'"),
        (options.whole(1, 9), "1__0", "such as 4096"),
        (options.share, "0", "above 0% and at most 1,000%, not 0"),
        (options.share, "2000%", "at most 1,000%, not 2000%"),
    ],
)
def test_a_refused_number_is_explained_in_the_form_that_is_typed(parse, text, words):
    with pytest.raises(argparse.ArgumentTypeError, match=words):
        parse(text)


def test_env_takes_each_form_of_name(folder):
    names = ["own:Rooms-v0", "own:Rooms", "own.py:Rooms", "./own.py"]
    output = run("rlperf", "env", *names, "-k", "length=4", "--json", *BRIEF, cwd=folder)[0]
    reports = json.loads(output)["envs"]
    assert sorted(r["env"] for r in reports) == sorted(names)
    assert [(r["episode_length"], r["render"], bool(r["notes"]["render"])) for r in reports] == [
        (4, None, True)
    ] * 4
    assert [r["step"]["rate"] for r in reports] == sorted((r["step"]["rate"] for r in reports), reverse=True)
    assert {r["env"] for r in reports if r["wrappers"]} == {"own:Rooms-v0", "./own.py"}


def test_failing_envs_lose_only_their_own_rows(folder):
    names = ["cartpole-v1", "own:crashing", "Pendulum-v1", "absent.py", "LunarLander-v3"]
    long_enough_for_an_episode = ["--duration", "0.5"]
    output, errors = run("rlperf", "env", *names, *long_enough_for_an_episode, cwd=folder, status=2)
    assert "Pendulum-v1" in output and "200.0" in output
    for words in "did you mean CartPole-v1", "Segmentation fault", "no file absent.py", "gymnasium[box2d]":
        assert words in errors
    assert "Traceback" not in errors


def test_scale(tmp_path):
    arguments = ["CartPole-v1", "--counts", "2,3", "--plot", tmp_path / "curve.png", "--json", *BRIEF]
    report = json.loads(run("rlperf", "scale", *arguments, "--device", "cpu")[0])
    single, *rows = report["rows"]
    assert [(r["kind"], r["num_envs"]) for r in rows] == [
        (k, n) for k in ("sync", "async", "native", "mlx") for n in (2, 3)
    ]
    assert all(r["efficiency"] == pytest.approx(r["rate"] / single["rate"] / r["num_envs"]) for r in rows)
    assert (tmp_path / "curve.png").read_bytes().startswith(b"\x89PNG")


def test_the_smallest_set_up_within_noise_is_recommended():
    def row(kind, count, seconds, spread=1.02, **more):
        interval = seconds / spread, seconds * spread
        return Row(kind, count, Figures("step", seconds, 1 / seconds, interval, None, 1), **more)

    rows = [row("single", 1, 3, spread=5), row("async", 4, 1.04), row("sync", 4, 1.05), row("async", 16, 1)]
    rows += [
        row("native", 2, 0.1, other_observations=True),
        Failure("mlx", 1, "failed"),
    ]
    assert recommend(rows) is rows[2]


def workers_in(folder):
    pids = [int(path.name.partition("-")[2]) for path in folder.glob("worker-*")]
    assert pids
    return [psutil.Process(pid) for pid in pids if psutil.pid_exists(pid)]


@pytest.mark.parametrize(("fault", "message"), [("die", "a worker died"), ("hang", "hung")])
def test_async_workers_that_die_or_hang(folder, fault, message):
    arguments = ["own:Rooms-v0", "-k", f"fault={fault}", "--counts", "2", "--timeout", "6", *BRIEF]
    output, errors = run("rlperf", "scale", *arguments, cwd=folder, status=2)
    assert "sync" in output and f"async with 2 envs on the CPU: {message}" in errors
    workers = workers_in(folder)
    wait_until(lambda: not running(workers), 10)


def test_ctrl_c_leaves_no_async_worker(folder):
    process = start(
        "rlperf", "scale", "own:Rooms-v0", "-k", "fault=hang", "--kinds", "async", *BRIEF, cwd=folder
    )
    wait_until(lambda: list(folder.glob("worker-*")))
    family = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(signal.SIGINT)
    assert (process.communicate()[1], process.returncode) == ("rlperf: interrupted\n", 2)
    wait_until(lambda: not running(family), 10)


def test_spawned_workers_with_an_env_registered_only_in_the_parent(monkeypatch):
    monkeypatch.setitem(gym.registry, "Parental-v0", gym.envs.registration.EnvSpec("Parental-v0", Counting))
    envs = gym.make_vec("Parental-v0", 2, "async", {"context": "spawn"})
    assert rlperf.measure_vector_step(envs, 0.05).episodes > 0
    envs.close()
    assert not any(process.is_alive() for process in envs.processes)


def test_train_on_an_own_env(folder):
    arguments = ["own.py", "--steps", "3000", "--log", "log.jsonl", "--save", "policy.safetensors", "--json"]
    report = json.loads(run("rlperf", "train", *arguments, cwd=folder)[0])
    assert (report["mean_return"], report["env_form"]) == (7, "Gymnasium sync")
    assert set(report["seconds"]) == {"env", "policy", "gae", "update", "monitor", "bookkeeping", "compile"}
    assert "value_loss" in (folder / "log.jsonl").read_text()
    ActorCritic(3, 2).load_weights(str(folder / "policy.safetensors"))


def test_train_fails_if_the_env_exits(tmp_path, capsys):
    (tmp_path / "quits.py").write_text("def make_env():\n    raise SystemExit(0)\n")
    assert main(["train", str(tmp_path / "quits.py")]) == 2
    assert "sys.exit(0)" in capsys.readouterr().err


def test_train_prints_where_the_time_went():
    output = run("rlperf", "train", "Pendulum-v1", "--steps", "1")[0]
    assert all(words in output for words in ("no episode ended", "steps/s", "GAE", "compilation"))


def test_doctor_names_a_mend():
    variables = {"CXX": "no-such-compiler"} | (
        {"RLPERF_BLAS": "bundled"} if os.uname().sysname == "Linux" else {}
    )
    findings = json.loads(run("rlperf", "doctor", "--json", *BRIEF, **variables)[0])["findings"]
    by_topic = {finding["topic"]: finding for finding in findings}
    assert {"device", "load", "power", "noise"} <= set(by_topic)
    assert not by_topic["compiler"]["ok"] and by_topic["compiler"]["mend"]
    assert "RLPERF_BLAS" not in variables or by_topic["BLAS"]["mend"] == "unset RLPERF_BLAS"


def test_an_ascii_locale_still_gets_its_table():
    output = run("rlperf", "env", TAXI, "--duration", "0.02", PYTHONIOENCODING="ascii")[0]
    assert "steps/s" in output and "\\xb1" in output
