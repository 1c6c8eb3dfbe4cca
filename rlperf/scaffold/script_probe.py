"""Tries a user's script for `rlperf init`, on a copy of the working tree."""

import json
import subprocess
from collections.abc import Sequence

from packaging.utils import canonicalize_name

from rlperf.check.opening import open_plain_project
from rlperf.dependencies.installing import Extras
from rlperf.measuring.script_runs import first_run
from rlperf.model.cases import script_case
from rlperf.model.errors import BenchmarkError
from rlperf.scripts import confinement
from rlperf.scripts.script import PRINTED, RUNNING_TIME, Quantity, Script, ScriptError
from rlperf.sides.project import Start, Wanted

# By top-level module, the packages from an index that hold it.
_OWNERS = """
import importlib.metadata as m, json
published = lambda name: not m.distribution(name).read_text("direct_url.json")
print(json.dumps({top: list(filter(published, names)) for top, names in m.packages_distributions().items()}))
"""


def imported_packages(script: Script, numbers: Sequence[str], extras: Extras) -> dict[str, str]:
    """The versions of those that it imports. Raises if it fails, or does not print each of `numbers`."""
    confinement.require()
    with open_plain_project(Start(script.home, script.path), extras) as project:
        project.resolve("HEAD")
        side = project.build("head", Wanted(None, "the working tree"))
        try:
            for quantity in (
                Quantity(script, RUNNING_TIME),
                *(Quantity(script, PRINTED, name) for name in numbers),
            ):
                run = first_run(side, script_case(script.name, quantity))
        except BenchmarkError as error:
            raise ScriptError(f"{script.name} cannot be measured, so nothing was written: {error}") from None
        listing = subprocess.run([side.python, "-I", "-c", _OWNERS], capture_output=True, check=True)
    owners = json.loads(listing.stdout.splitlines()[-1])
    names = {canonicalize_name(name) for module in run.imported for name in owners.get(module, ())}
    return {name: side.packages[name].partition("+")[0] for name in sorted(names)}
