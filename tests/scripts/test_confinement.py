"""A script changes nothing of the user's. The home folder is the test's, with the repository in it."""

import contextlib
import os
import signal
import sqlite3
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from rlperf import cli
from rlperf.check.opening import open_plain_project
from rlperf.measuring import script_runs
from rlperf.model import errors
from rlperf.model.cases import script_case
from rlperf.scripts import confinement, ignored
from rlperf.scripts.script import RUNNING_TIME, Quantity, Script
from rlperf.sides.project import Start, Wanted
from tests.support.repos import commit, run, start, wait_until, write

RATE = ("-b", "printed", "--higher", "SPS")
IMPORTS = "import os, pathlib, shutil, sqlite3, subprocess\nhome = pathlib.Path.home()\n"
MLX = "import mlx.core as mx\n"
FILES = ["runs/ppo/a.npy", "ckpt/a.npy", "disk/a.npy", "store/a.npy", "sets/a.npy", ".config/tool/a.npy"]
FILES += [".netrc", ".cache/other/a", ".cache/huggingface/model", "my-packages/repo/data/a.npy"]


def make_home(home, patch):
    """Returns the repository."""
    patch.setenv("HOME", str(home))
    patch.delenv("XDG_CACHE_HOME", raising=False)
    patch.setenv("RLPERF_CACHE_DIR", str(home / ".cache/rlperf"))
    write(home, dict.fromkeys(FILES, "mine"))
    repo = home / "my-packages/repo"
    (repo / "out").symlink_to(home / "disk")
    (repo / "linked").symlink_to(home / "store")
    commit(repo, {".gitignore": "data\nlinked\nwandb\n.env\n*.bin", "a.npy": "mine"})
    patch.chdir(repo)
    return repo


@pytest.fixture(scope="module")
def side(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        repo = make_home(tmp_path_factory.mktemp("home"), patch)
        write(repo, {"wandb/run-1/log": "mine"})
        (repo / "wandb/latest-run").symlink_to("run-1")
        with contextlib.closing(sqlite3.connect(repo / "data/a.db")) as database:
            database.execute("create table steps (count)")
        with open_plain_project(Start()) as project:
            yield project.build("head", Wanted(None, "head"))


@pytest.fixture
def attempt(side):
    """Runs the code twice, and sees that the user's files are as they were. Returns the error, if any."""
    home, tree = side.place.tree.parents[1], side.place.tree

    def files():
        found = (path for path in home.rglob("*") if not path.is_relative_to(home / ".cache/rlperf"))
        return {path: path.read_bytes() for path in found if path.is_file()}

    def attempt(code, data=(), writable=()):
        name = f"script_{abs(hash(code))}.py"
        write(tree, {name: IMPORTS + code.format(real=home, tree=tree)})
        case = script_case(name, Quantity(Script((name,), ".", data, writable), RUNNING_TIME))
        before = files()
        try:
            script_runs.first_run(side, case)
            script_runs.run_whole(side, case)
        except errors.BenchmarkError as error:
            return str(error).replace(str(home), "HOME")
        finally:
            assert {path: found for path, found in files().items() if path in before} == before
        return None

    return attempt


@pytest.mark.parametrize(
    "code",
    [
        "shutil.rmtree(home / 'runs/ppo', ignore_errors=True)\nos.makedirs(home / 'runs/ppo')",
        "os.makedirs(home / 'ckpt', exist_ok=True)\nfor old in (home / 'ckpt').iterdir(): old.unlink()",
        "import numpy\nos.makedirs(home / 'ckpt', exist_ok=True)\nnumpy.save(home / 'ckpt/a.npy', [1])",
        MLX + "os.makedirs(home / 'ckpt', exist_ok=True)\nmx.save(home / 'ckpt/a.npy', mx.ones(2))",
        "open(home / 'my-packages/repo/a.npy', 'w')",
        "assert open(home / '.netrc').read() == open(home / '.config/tool/a.npy').read() == 'mine'",
        "os.mkdir(home / '.config/new')\nos.mkdir(home / '.cache/other')",
        "assert os.path.exists(home / '.cache/huggingface/model')\nopen(home / '.cache/huggingface/b', 'w')",
        "assert os.readlink('wandb/latest-run') == 'run-1'\nos.remove('wandb/latest-run')",
        "open('linked/a.npy', 'w')",
        "import multiprocessing\nmultiprocessing.Lock()\nopen(os.devnull, 'w')",
        "os.mkdir('b')\nos.rename('a.npy', 'b/a.npy')",
    ],
)
def test_an_ordinary_script_works(attempt, code):
    assert attempt(code) is None


@pytest.mark.parametrize(
    ("code", "path", "flag"),
    [
        (MLX + "mx.save('{tree}/a.npy', mx.ones(2))", "my-packages/repo/a.npy", "~/my-packages/repo "),
        (MLX + "mx.save('out/a.npy', mx.ones(2))", "disk/a.npy", "~/disk "),
        ("open('{tree}/a.npy', 'w')", "my-packages/repo/a.npy", "~/my-packages/repo "),
        ("open('linked/a.npy', 'w')", "store/a.npy", "~/store "),
        ("import numpy\nnumpy.save('data/a.npy', [1])", "my-packages/repo/data/a.npy", "~/my-packages/"),
        ("open(home / '.config/tool/a.npy', 'a')", ".config/tool/a.npy", "~/.config/tool "),
        ("os.remove('{real}/ckpt/a.npy')", "ckpt/a.npy", "~/ckpt "),
        ("os.truncate('{real}/ckpt/a.npy', 0)", "ckpt/a.npy", "~/ckpt "),
        ("os.makedirs('{real}/new logs')", "new logs", "~/'new logs' "),
        ("subprocess.run('echo > {real}/ckpt/a.npy', shell=True, check=True)", "ckpt/a.npy", "~/ckpt "),
        ("open(os.environ['RLPERF_CACHE_DIR'] + '/a.txt', 'w')", ".cache/rlperf/a.txt", "~/.cache/rlperf "),
        ("import sys\nopen(sys.prefix + '/pyvenv.cfg', 'a')", ".cache/rlperf/check", "~/.cache/rlperf/check"),
    ],
)
def test_a_refused_write_is_named_with_its_flag(attempt, code, path, flag):
    message = attempt(code, data=("data", "linked"))
    assert f"tried to write to HOME/{path}" in message and f"--writable {flag}" in message


@pytest.mark.parametrize(
    "code",
    [
        "shutil.rmtree('{real}/runs')",
        "sqlite3.connect('{tree}/runs.db').execute('create table a (b)')",
        "os.link('{real}/ckpt/a.npy', 'b')\nopen('b', 'w')",
    ],
)
def test_a_refusal_without_a_clear_path_still_names_the_flag(attempt, code):
    assert "--writable" in attempt(code)


@pytest.mark.parametrize("folder", ["data", "linked"])
def test_mlx_does_not_save_over_data(attempt, folder):
    """Some releases write into the file, which is refused. Others replace the side's link to it."""
    message = attempt(MLX + f"mx.save('{folder}/a.npy', mx.ones(2))", data=(folder,))
    assert message is None or "tried to write to" in message


def test_a_linked_database_can_be_read(attempt):
    assert attempt("sqlite3.connect('data/a.db').execute('select * from steps')", data=("data",)) is None


def test_a_file_in_the_home_folder_is_absent_until_it_is_named(attempt, side):
    assert "--data ~/sets/a.npy " in attempt("open(home / 'sets/a.npy')")
    name = ignored.data_path(side.place.tree, "~/sets")
    assert attempt("assert open(home / 'sets/a.npy').read() == 'mine'", data=(name,)) is None


@pytest.mark.parametrize(
    "code",
    [
        "assert list((pathlib.Path.home() / 'sets').glob('*'))",
        "os.stat('/a' * (not os.path.exists(os.path.expanduser('~/sets'))) or '/')",
    ],
)
def test_a_folder_that_the_code_names_is_suggested_for_a_failure_without_its_path(attempt, code):
    assert "--data ~/sets " in attempt(code)


def test_a_folder_that_it_passes_over_in_silence_gets_a_warning(attempt, side):
    code = "os.path.exists(os.path.expanduser('~/sets/a.npy'))\nos.makedirs(os.path.expanduser('~/runs'))"
    assert attempt(code) is None
    script = Script((f"script_{abs(hash(code))}.py",))
    assert [text[:22] for text in script_runs.sandbox(side, script).warnings("") if "~" in text] == [
        "its code names ~/sets,"
    ]


def test_no_advice_names_the_cache_or_a_writable_folders_parent(attempt):
    assert "../outputs leads out of the repository" in attempt("os.mkdir('../outputs')")
    assert "give it a subfolder" in attempt("shutil.rmtree('{real}/old')", writable=("~/old",))


def test_a_writable_place_is_reached_by_both_of_its_names(attempt, side):
    code = "open(home / 'logs/a', 'w')\nopen('{real}/logs/b', 'w')"
    assert attempt(code, writable=("~/logs",)) is None
    assert sorted(os.listdir(side.place.tree.parents[1] / "logs")) == ["a", "b"]


def test_a_read_only_environment_still_gets_its_bytecode(attempt, side):
    (site,) = side.place.checkout.parent.glob("lib/*/site-packages")
    write(site, {"library.py": ""})
    assert attempt("import library") is None
    assert list(site.glob("__pycache__/library.*.pyc"))


@pytest.fixture
def repo(tmp_path, monkeypatch):
    (tmp_path / "temp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temp"))
    return make_home(tmp_path / "home", monkeypatch)


def copies(tmp_path, pattern):
    return [path for top in ("temp", "home/.cache") for path in (tmp_path / top).rglob(pattern)]


def test_copies_of_ignored_files_are_capped_and_private_and_do_not_stay(repo, tmp_path):
    (cache := tmp_path / "home/.cache/rlperf").mkdir(0o755)
    train = "import glob\nopen('.env')\nassert 0 < len(glob.glob('*.bin')) < 600\nprint('SPS: 1')"
    commit(repo, {"train.py": train, ".env": "A=1"})
    for number in range(1500):
        with (repo / f"{number}.bin").open("wb") as file:
            file.truncate(200_000)
    assert "too large to copy" in run("rlperf", "check", "HEAD", *RATE, "--script", "train.py")[0]
    assert not copies(tmp_path, ".env") + copies(tmp_path, "*.bin")
    assert stat.S_IMODE(cache.stat().st_mode) == 0o700


def test_the_next_command_removes_the_copies_that_a_killed_one_left(repo, tmp_path):
    commit(repo, {"train.py": "open('started', 'w')\nimport time\ntime.sleep(100)", ".env": "A=1"})
    process = start("rlperf", "check", "HEAD", "--script", "train.py")
    wait_until(lambda: copies(tmp_path, "started"))
    process.send_signal(signal.SIGKILL)
    process.communicate()
    assert copies(tmp_path, ".env")
    commit(tmp_path / "other", {"train.py": "1 / 0"})
    run("rlperf", "check", "HEAD", "--script", "train.py", cwd=tmp_path / "other", status=2)
    assert not copies(tmp_path, ".env")


def test_where_it_cannot_confine_nothing_runs_unless_that_is_turned_off(repo, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(confinement, "_CREATE_RULESET", 99_999)  # no kernel has this call
    monkeypatch.setattr(confinement, "_SANDBOX_EXEC", "/absent")
    commit(repo, {"train.py": f"open({str(tmp_path / 'ran')!r}, 'w')\nprint('SPS: 1')"})
    arguments = ["check", "HEAD", *RATE, "--script", "train.py"]
    assert cli.main(arguments) == 2
    errors = capsys.readouterr().err
    assert "RLPERF_CONFINE=off" in errors and "Building" not in errors and not (tmp_path / "ran").exists()
    monkeypatch.setenv("RLPERF_CONFINE", "off")
    assert cli.main(arguments) == 0 and (tmp_path / "ran").exists()


def test_the_profile_for_macos(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(confinement, "_metal_folders", lambda: [Path("/v/C"), Path("/v/T")])
    monkeypatch.setattr(confinement, "start_process", lambda command, **_: command)
    odd, variables = Path('/v/T/a "b") \\'), {"DYLD_LIBRARY_PATH": "/lib", "A": "1"}
    command = confinement.start(["python", "a.py"], [odd], [Path("/v/T/repo")], env=variables)
    assert command[:2] == ["/usr/bin/sandbox-exec", "-p"]
    assert command[2].splitlines() == [
        "(version 1)",
        "(allow default)",
        "(deny file-write*)",
        '(allow file-write* (subpath (param "PATH3")))',
        '(allow file-write* (subpath (param "PATH4")))',
        '(allow file-write* (subpath (param "PATH5")))',
        '(deny file-write* (subpath (param "PATH6")))',
        '(allow file-write* (subpath (param "PATH7")))',
    ]
    assert command[4:-4:2] == ["PATH3=/dev", "PATH4=/v/C", "PATH5=/v/T", "PATH6=/v/T/repo", f"PATH7={odd}"]
    assert command[-4:] == ["/usr/bin/env", "DYLD_LIBRARY_PATH=/lib", "python", "a.py"]


def test_rlperf_itself_stays_unconfined(tmp_path):
    assert confinement.start(["touch", str(tmp_path / "a")], [], [tmp_path], stderr=subprocess.DEVNULL).wait()
    assert not subprocess.run(["touch", tmp_path / "a"]).returncode
