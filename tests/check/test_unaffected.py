"""A case is unaffected only if nothing that it uses has changed, by any way in."""

import json

import pytest

from rlperf import _reads
from rlperf.check import gate, unaffected
from rlperf.check.opening import open_project
from rlperf.check.selection import Subjects, select_in
from rlperf.model.inputs import Inputs, InputTable
from rlperf.outputs.plans import LONG_RUN
from tests.support.repos import commit, git, run, write
from tests.support.toy_projects import small_repo

pytestmark = pytest.mark.usefixtures("toy_cache")

SUITE = """
import ctypes, importlib, os, pathlib, subprocess, sys
TOP = pathlib.Path(os.environ["ASV_ENV_DIR"], "project")

def track_module(): return importlib.import_module("pkg.module").COST
def track_comment(): return importlib.import_module("commented").COST
def track_native():
    libc, text = ctypes.CDLL(None), ctypes.create_string_buffer(9)
    libc.read(libc.open(bytes(TOP / "native.xml"), 0), text, 8)
    return int(text.value)
def track_program(): return int(subprocess.check_output(["cat", TOP / "docs/program.md"]))
def track_child():
    return int(subprocess.check_output([sys.executable, "-c", "import child"], cwd=TOP / "kids", env={}))
def track_listed(): return len(os.listdir(TOP / "prompts"))
def track_failed_import():
    try:
        import accelerator
    except ImportError:
        return 1
    return 3
def track_shadowed(): return importlib.import_module("pkg.shadowed").COST
def track_exists(): return 3 if (TOP / "tests/slow.flag").exists() else 1
def track_levels(): return sum(int((TOP / f"levels/{n}.txt").read_text()) for n in (1, 2))
def track_installed(): return importlib.import_module("installed").COST
def track_compiled(): return ctypes.CDLL(os.path.join(sys.prefix, "fast.so")).cost()
def track_git(): return len(subprocess.check_output(["git", "log", "--format=%s"], cwd=TOP))
def track_commit(): return len(importlib.import_module("stamped").COMMIT)
class Cached:
    def setup_cache(self): return int((TOP / "table.csv").read_text())
    def track_cache(self, value): return value

def track_untouched(): return importlib.import_module("pkg.untouched").COST
def track_other_data(): return int((TOP / "assets/a.cfg.xml").read_text())
def track_chosen(): return importlib.import_module("chooser").COST
"""
INSTALL = """
import shutil, subprocess, sys, sysconfig
shutil.copy("source/installed.py", sysconfig.get_path("purelib"))
subprocess.run(["cc", "-shared", "-fPIC", "fast.c", "-o", f"{sys.prefix}/fast.so"], check=True)
"""
STAYS = {
    "benchmarks/b.py": SUITE,
    "install.py": INSTALL,
    "pkg/__init__.py": "",
    "pkg/untouched.py": "COST = 1",
    "pkg/shadowed.py": "COST = 1",
    "assets/a.cfg.xml": "1",
    "levels/1.txt": "1",
    "levels/2.txt": "1",
    "prompts/a.md": "",
    "stamped.py": "import os; COMMIT = os.environ['ASV_COMMIT']",
    "chooser.py": "import os; COST = 1; os.getenv('APP_' + 'pick'.upper()) and __import__('pkg.module')",
}


def planted(cost):
    return {
        "pkg/module.py": f"COST = {cost}",
        "commented.py": f"COST = 1  # {cost}",
        "kids/child.py": f"print({cost})",
        "source/installed.py": f"COST = {cost}",
        "fast.c": f"int cost(void) {{ return {cost}; }}",
        **dict.fromkeys(
            ["native.xml", "docs/program.md", "levels/3.txt", "table.csv", "assets/b.xml"], str(cost)
        ),
    }


@pytest.fixture
def found(tmp_path, monkeypatch):
    """It gives the unaffected cases of the working tree against HEAD."""
    monkeypatch.delenv("RLPERF_ALL")
    small_repo(tmp_path, install_command=["in-dir={build_dir} python install.py"])
    commit(tmp_path, STAYS | planted(1))
    monkeypatch.chdir(tmp_path)

    def names(head=None):
        with open_project(None) as project:
            sides = gate.build_sides(project, "HEAD~1" if head else "HEAD", head)
            cases = select_in(project, *sides, Subjects()).cases
            return {
                case.name.rpartition("track_")[2] for case in unaffected.among(*sides, cases, LONG_RUN, print)
            }

    return names


def test_no_way_in_is_missed(found, tmp_path, monkeypatch):
    added = dict.fromkeys(
        ["prompts/b.md", "accelerator.py", "tests/slow.flag", "README.md", "pkg/new.py"], ""
    )
    commit(tmp_path, planted(3) | added | {"pkg/shadowed/__init__.py": "COST = 3"})
    assert found("HEAD") == {"untouched", "other_data", "chosen"}
    monkeypatch.setenv("APP_PICK", "1")  # what is remembered of that case no longer holds
    assert found("HEAD") == {"untouched", "other_data"}

    write(tmp_path, {"override.xml": ""})  # native code may have looked for it
    assert not found()


def test_without_access_times_nothing_is_proved(found, monkeypatch):
    monkeypatch.setattr(_reads, "_is_recorded", lambda _: False)
    assert not found()


def test_check_and_bisect_leave_out_what_cannot_have_changed(tmp_path, monkeypatch):
    monkeypatch.delenv("RLPERF_ALL")
    train = "import cost, os; os.path.exists('.env') and __import__('tool'); print('SPS:', 90 // cost.COST)"
    first = commit(tmp_path, {"train.py": train, "cost.py": "COST = 1", "tool.py": "", ".gitignore": ".env"})
    script = ["-b", "printed", "--higher", "SPS", "--script", "train.py"]
    write(tmp_path, {"tool.py": "print(1)", "README.md": "Hello"})
    text = run("rlperf", "check", "HEAD", "--strict", "--same-output", *script, cwd=tmp_path)[0]
    assert "1 unaffected, and not timed" in text and "same" not in text and "verdict" not in text
    write(tmp_path, {".env": ""})  # it was looked for, and now leads to the changed file
    report = json.loads(run("rlperf", "check", "HEAD", "--json", *script, cwd=tmp_path)[0])
    assert [case["verdict"] for case in report["cases"]] == ["same"]
    (tmp_path / ".env").unlink()

    costs = {2: "COST = 1 # a comment", 5: "COST = 3", 7: "COST = 3 # another"}
    hashes = [
        commit(tmp_path, {"cost.py": costs[n]} if n in costs else {"tool.py": f"{n}"}) for n in range(10)
    ]
    found = json.loads(run("rlperf", "bisect", first, "--json", *script, cwd=tmp_path, status=1)[0])
    assert (found["commit"], found["range"]) == (hashes[5], hashes[4:6])
    assert {probe["commit"] for probe in found["probes"]} <= {hashes[n] for n in costs}
    assert git(tmp_path, "status", "--porcelain") == ""


def test_a_table_of_inputs_gives_back_what_was_added():
    table, inputs = InputTable(), [Inputs(("a", "c"), "1"), Inputs(("b", "c", "d"), "2"), Inputs(("e",), "3")]
    table.add(*inputs)
    stored = InputTable(json.loads(json.dumps(table.stored(["1", "2", None]))))
    assert list(map(stored.get, "123")) == [*inputs[:2], None]
