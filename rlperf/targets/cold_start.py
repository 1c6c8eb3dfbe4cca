"""What a `ColdStartBenchmark` runs. Its arguments are the env, and its keywords as Python spells them.

The whole process is timed, so this file is in the package of rlperf that imports the least.
"""

import math
import sys

from . import Target
from .naming import closing

if __name__ == "__main__":
    kwargs = eval(sys.argv[2], {"inf": math.inf, "nan": math.nan})
    with closing(Target(sys.argv[1], kwargs, ".", prefer_installed=True, any_kind=True)()):
        pass
