"""What a `ColdStartBenchmark` runs. Its arguments are the env, and its keywords as Python spells them."""

import math
import sys

from ..targets.naming import Target, closing

FIRST_STEPS = 5  # a compiler may run again in the second, when the state has its lasting types

if __name__ == "__main__":
    from .env_workloads import stepping

    kwargs = eval(sys.argv[2], {"inf": math.inf, "nan": math.nan})
    with closing(Target(sys.argv[1], kwargs, ".", prefer_installed=True, any_kind=True)()) as env:
        stepping(env).run(FIRST_STEPS)
