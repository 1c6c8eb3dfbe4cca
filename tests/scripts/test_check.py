"""`rlperf check` and `rlperf bisect` of a script, in a repository that has never heard of rlperf.

The scripts print made-up rates, so that no verdict depends on the machine.
"""

import json
import signal

import psutil
import pytest

from tests.support.repos import commit, git, run, running, start, wait_until, write
from tests.support.toy_projects import check, verdicts

pytestmark = pytest.mark.usefixtures("toy_cache")

RATE = ("-b", "printed", "--higher", "SPS")
TRAIN = "from model import RATE\nprint(f'SPS: {RATE:,}')\n"


# Its own lines land in the middle of a traceback, as they may when another thread prints.
INTERLEAVED = """
import multiprocessing as mp, os, sys, types
sys.stderr = types.SimpleNamespace(write=lambda text: os.write(2, text.encode() + b"\\nSPS: 1\\n"), flush=int)
"""


def failure(repo, *arguments):
    output, errors = run("rlperf", "check", "HEAD", *arguments, cwd=repo, status=2)
    assert "Traceback" not in errors
    return output + errors


def test_every_case_of_a_slower_script(tmp_path):
    train = "import sys, time, model\nmodel.update()\nprint(sys.argv[1], model.RATE, '\\nloss = -2.5')"
    commit(tmp_path, {"src/train.py": train, "src/model.py": "RATE = 2000\ndef update(): pass"})
    slower = "import time\nRATE = 1000\ndef update():\n    b'x' * 2**26\n    time.sleep(0.1)"
    write(tmp_path, {"src/model.py": slower})
    flags = ["--higher", "SPS", "--lower", "loss", "--profile", "-b", "time|memory|printed"]
    arguments = ["main", "--json", *flags, "--script", tmp_path / "src/train.py", "SPS", "--json"]
    output, errors = run("rlperf", "check", *arguments, cwd=tmp_path / "src", status=1)
    report = json.loads(output)
    cases = {case["name"].removeprefix("train.py: "): case for case in report["cases"]}
    expected = dict.fromkeys(["running time", "peak memory", "printed SPS"], "slower")
    assert verdicts(cases) == expected | {"printed loss": "same"}
    assert cases["printed SPS"]["ratio"] == 0.5 and cases["printed SPS"]["higher_is_better"]
    assert cases["running time"]["profile"][0]["function"] == "src/model.py: update"
    assert "train.py: printed SPS" in errors and "your present packages" in report["warnings"][0]
    assert git(tmp_path, "status", "--porcelain", "--ignored") == "M src/model.py"


@pytest.mark.parametrize(
    ("ending", "said"),
    [
        (
            "try: main(1)\nexcept TypeError: logging.exception('oh')",
            "a traceback only at head, which ends in: TypeError",
        ),
        ("", "so it may no longer do its work"),
    ],
)
def test_a_script_that_skips_its_work_and_exits_0_gets_no_verdict(tmp_path, ending, said):
    train = "import logging, time\ndef main():\n    time.sleep(0.5)\n"
    commit(tmp_path, {"train.py": train + "main()"})
    write(tmp_path, {"train.py": train + ending})
    output = failure(tmp_path, "-b", "running", "--script", "train.py")
    assert said in output and "faster" not in output


def test_a_module_and_a_script_that_no_commit_has(tmp_path):
    commit(tmp_path, {"model.py": "RATE = 1000", "pack/train.py": TRAIN})
    commit(tmp_path, {"model.py": "RATE = 2000"})
    write(tmp_path, {"new.py": TRAIN})
    assert "1 faster" in run("rlperf", "check", "HEAD~1", *RATE, "--module", "pack.train", cwd=tmp_path)[0]
    output = run("rlperf", "check", "HEAD~1", "HEAD", *RATE, "--script", "new.py", cwd=tmp_path)[0]
    assert "1 faster" in output and "HEAD~1 has no new.py" in output


def test_a_script_takes_the_pairs_seed(tmp_path):
    train = "import os, sys, model\nprint('return:', model.RATE * int({}), '\\nloss: 3')"
    scripts = {"a.py": train.format("sys.argv[1][7:]"), "b.py": train.format("os.environ['RLPERF_SEED']")}
    commit(tmp_path, scripts | {"model.py": "RATE = 10"})
    write(tmp_path, {"model.py": "RATE = 5"})
    for script in ["a.py", "--seed={seed}"], ["b.py"]:
        flags = ["main", "-b", "printed", "--higher", "return", "--lower", "loss"]
        loss, gain = check(
            tmp_path, *flags, after=["--script", *script], status=1, RLPERF_SEED="100"
        ).values()
        assert (gain["base"], gain["ratio"], gain["first_seed"]) == (1020, 0.5, 100)
        assert "every seed gave the same" in loss["note"]


WRITER = """
import os, pathlib, sys, tempfile
assert open("checkpoint.txt").read() == "mine" and open("notes.txt").read() == "kept"
assert os.path.getsize("data/large.bin") > 10**7
assert not os.path.exists("other.bin") and not os.path.exists("a.so")
elsewhere = tempfile.gettempdir() + "/a", os.path.expanduser("~/a"), sys.argv[1]
for path in "new.txt", "runs/log", "data/index", *elsewhere:
    open(path, "x").close()
open("checkpoint.txt", "w").write("overwritten")
os.remove("notes.txt")
print("SPS: 1000")
"""


def test_nothing_that_it_writes_reaches_the_checkout_or_the_next_run(tmp_path):
    ignored = "checkpoint.txt\nruns/\ndata/\n*.bin\n*.so"
    commit(tmp_path, {"train.py": WRITER, "notes.txt": "kept", ".gitignore": ignored})
    large = "x" * 11 * 2**20
    write(tmp_path, {"checkpoint.txt": "mine", "data/large.bin": large, "other.bin": large, "a.so": ""})
    (tmp_path / "runs").mkdir()

    def files():
        return {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}

    before, arguments = files(), [*RATE, "--data", "data", "--script", "train.py", tmp_path / "out.txt"]
    output = run("rlperf", "check", "HEAD", *arguments, cwd=tmp_path)[0]
    assert "1 same" in output and "only --data links them: other.bin\n" in output
    assert "is not compared: checkpoint.txt\n" in output and files() == before


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("print('loading')\n1 / 0", "ZeroDivisionError"),
        ("input('Steps? ')", "asked for input"),
        ("print('waiting')\nwhile True: pass", "raise --timeout; its output ends:\n    waiting"),
        ("print('FPS: 3')", "never printed a number called 'SPS'; its output ends:\n    FPS: 3"),
        ("import os\nos.execvp('true', ['true'])", "another program"),
        ("import sys\nsys.path[0] = '{tree}'\nimport model\nprint('SPS: 1')", "from the working tree"),
        (
            "import os\np = '{tree}-kept/state'\nopen(p, 'r' if os.path.exists(p) else 'w')\nprint('SPS: 1')",
            "an earlier run wrote",
        ),
        (
            "import os, time\np = '{tree}-kept/done'\nos.path.exists(p) or (time.sleep(1), open(p, 'w'))\n"
            "print('SPS: 1')",
            "an earlier run wrote",
        ),
        (INTERLEAVED + "from threading import Thread\nThread(target=lambda: 1 / 0).start()", "crashed"),
        (INTERLEAVED + "mp.get_context('fork').Process(target=lambda: 1 / 0).start()", "crashed"),
    ],
    ids=[
        "raises",
        "input",
        "hangs",
        "no number",
        "exec",
        "foreign code",
        "lasting file",
        "skips its work",
        "thread",
        "process",
    ],
)
def test_a_script_that_cannot_be_measured(tmp_path, code, message):
    commit(tmp_path, {"train.py": code.format(tree=tmp_path), "model.py": ""})
    timeout = "1" if "while" in code else "60"
    flags = ["--timeout", timeout, "--writable", f"{tmp_path}-kept"]
    assert message in failure(tmp_path, *RATE, *flags, "--script", "train.py")


def test_a_script_that_fails_only_at_base_is_not_passed(tmp_path):
    commit(tmp_path, {"train.py": TRAIN})
    write(tmp_path, {"model.py": "RATE = 1"})
    (case,) = check(tmp_path, "HEAD", status=2, after=[*RATE, "--script", "train.py"]).values()
    assert case["verdict"] == "inconclusive" and "at base" in case["note"] and "'model'" in case["note"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--script", "absent.py"], "no file absent.py"),
        (["--module", "a/b.py"], "takes a name"),
        (["--higher", "SPS"], "for a --script"),
        (["--higher", "a", "--lower", "a", "--script", "train.py"], "both"),
        (["--data", "train.py", "--script", "train.py"], "does not ignore"),
        (["-b", "speed", "--script", "train.py"], "train.py: running time"),
        (["--extra", "gpu", "--script", "train.py"], "--extra"),
    ],
)
def test_bad_flags(tmp_path, arguments, message):
    commit(tmp_path, {"train.py": ""})
    assert message in failure(tmp_path, *arguments)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_no_process_is_left(tmp_path, stop):
    sign = tmp_path.with_name(f"{tmp_path.name}-signs") / "started"
    commit(tmp_path, {"train.py": f"import os\nos.system('touch {sign}; sleep 1000')"})
    process = start(
        "rlperf", "check", "HEAD", "--writable", sign.parent, "--script", "train.py", cwd=tmp_path
    )
    wait_until(sign.exists)
    children = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(stop)
    process.communicate()
    wait_until(lambda: not running(children), 10)
    assert process.returncode


def test_the_users_pythonpath_and_a_child_that_detaches(tmp_path):
    log = tmp_path.with_name(f"{tmp_path.name}-children")
    log.touch()
    child = "import subprocess\nchild = subprocess.Popen(['sleep', '1000'], start_new_session=True)\n"
    commit(
        tmp_path,
        {
            "train.py": f"{child}print(child.pid, file=open('{log}', 'a'))\n{TRAIN}",
            "lib/model.py": "RATE = 1000",
        },
    )
    write(tmp_path, {"lib/model.py": "RATE = 500"})
    arguments = ["HEAD", *RATE, "--writable", log, "--script", "train.py"]
    output = run("rlperf", "check", *arguments, cwd=tmp_path, status=1, PYTHONPATH="lib")[0]
    assert f"that this saves is not compared: {log}" in output
    children = {int(line) for line in log.read_text().split()}
    assert children and not running(process for process in psutil.process_iter() if process.pid in children)


def test_bisect(tmp_path):
    files = [{"train.py": TRAIN, "model.py": f"RATE = {900 if index >= 2 else 1000}"} for index in range(4)]
    commits = [commit(tmp_path, one) for one in files]
    output = run(
        "rlperf", "bisect", commits[0], "--json", *RATE, "--script", "train.py", cwd=tmp_path, status=1
    )[0]
    assert json.loads(output)["commit"] == commits[2]
