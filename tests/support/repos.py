"""Small git repositories, and commands run as a new user would: no terminal, and an empty home."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).parents[2]
SAMPLES = ROOT / "tests" / "samples"


def git(repo, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    done = subprocess.run(
        ["git", *identity, *arguments], cwd=repo, capture_output=True, text=True, check=True
    )
    return done.stdout.strip()


def write(repo, files):
    for name, text in files.items():
        (repo / name).parent.mkdir(parents=True, exist_ok=True)
        (repo / name).write_text(text)


def commit(repo, files, message="Change"):
    write(repo, files)
    if not (repo / ".git").exists():
        git(repo, "init", "--initial-branch=main")
    git(repo, "add", "--all")
    git(repo, "commit", "--allow-empty", "--message", message)
    return git(repo, "rev-parse", "HEAD")


def copy_project(target, *names):
    for name in names:
        copy = shutil.copytree if (ROOT / name).is_dir() else shutil.copy
        copy(ROOT / name, target / name)


def release(commit, folder):
    """`folder`, with the package as it was released at `commit`."""
    archive = subprocess.run(["git", "archive", commit, "rlperf"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("this clone is too shallow to have that release")
    folder.mkdir(exist_ok=True)
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
    return folder


def wheel(folder, name, version, code, module=None, needs=None):
    """A package of one module, for pip to find through PIP_FIND_LINKS."""
    info = f"{name}-{version}.dist-info"
    requirement = f"Requires-Dist: {needs}\n" if needs else ""
    files = {
        module or f"{name}.py": code,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requirement}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)


def find_python(version):
    homes = [*Path.home().glob(f".pyenv/versions/{version}.*/bin"), *os.get_exec_path()]
    for path in filter(None, (shutil.which(f"python{version}", path=home) for home in homes)):
        if subprocess.run([path, "-c", ""], capture_output=True).returncode == 0:
            return os.path.dirname(path)
    pytest.skip(f"this machine has no Python {version}")


def _heed_ctrl_c():
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a background job inherits it as ignored


def start(module, *arguments, cwd=None, **variables):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command = [sys.executable, "-m", module, *map(str, arguments)]
    return subprocess.Popen(command, cwd=cwd, env=os.environ | variables, preexec_fn=_heed_ctrl_c, **pipes)


def run(module, *arguments, status=0, **options):
    """Standard output and standard error, once the exit status is as expected."""
    process = start(module, *arguments, **options)
    output, errors = process.communicate()
    assert process.returncode == status, output + errors
    return output, errors


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)


def running(processes):
    alive = []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                alive.append(process)
    return alive
