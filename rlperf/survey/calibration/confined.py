"""Proving that this system refuses a confined script's write, and that MLX still runs in that script."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from rlperf._files import cache_dir
from rlperf._scratch import scratch_folder
from rlperf._secrets import masked
from rlperf.scripts import confinement
from rlperf.scripts.sandbox import Place, Sandbox
from rlperf.scripts.script import Script

_SECONDS = 300
# A GPU compiles the function now, and so needs the folders of Metal's compiler.
_PROGRAM = """
import contextlib, sys
import mlx.core as mx
for path in sys.argv[1:]:
    with contextlib.suppress(RuntimeError):
        mx.save(path, mx.ones(2))
work = lambda x: mx.exp(x @ x) + 1
assert (mx.compile(work) if mx.metal.is_available() else work)(mx.zeros((2, 2))).sum().item() == 8
"""


def problem() -> str | None:
    if not confinement.is_on():
        return f"it was not tried, since {confinement.VARIABLE} is off"
    try:
        confinement.require()
    except confinement.CannotConfine as error:
        return str(error)
    with scratch_folder() as scratch, tempfile.TemporaryDirectory(dir=cache_dir()) as outside:
        checkout, temp = (Path(tempfile.mkdtemp(dir=scratch)) for _ in range(2))
        allowed, refused = checkout / "a.npy", Path(outside, "a.npy")
        script = Script(("-c", _PROGRAM, str(allowed), str(refused)))
        sandbox = Sandbox(Place(sys.executable, checkout, None, temp, dict(os.environ)), script)
        with sandbox.fresh() as folders:
            options = {"env": sandbox.variables(folders), "stderr": subprocess.PIPE}
            process = confinement.start(sandbox.command(0), folders.writable, sandbox.kept, **options)
            try:
                complaint = masked(os.fsdecode(process.communicate(timeout=_SECONDS)[1]))
            finally:
                process.kill()
            if process.returncode or not allowed.exists():
                return "MLX does not work in a confined script: " + complaint.strip().rpartition("\n")[2]
        return "a confined script could write outside its own folders" if refused.exists() else None
