"""`asv publish`, and what the dashboard needs from asv."""

from collections.abc import Callable
from typing import Any

from asv import util
from asv.benchmarks import Benchmarks
from asv.console import log
from asv.repo import get_repo
from asv.step_detect import solve_potts_approx

__all__ = ["get_repo", "log"]

# The dashboard's plugin adds a function of asv's own publishing, the config and the range.
extensions: list[Callable[[Callable[[], Any], Any, Any], Any]] = []


def stored_suite(conf: Any) -> dict[str, Any]:
    """The benchmarks that the results' benchmarks.json describes."""
    try:
        return dict(sorted(Benchmarks.load(conf).items()))
    except util.UserError as error:
        raise ValueError(" ".join(str(error).splitlines())) from None


def detect_steps(values: list[float], weights: list[float], penalty: float) -> list[int]:
    """Where each level ends, by the change-point method behind asv's regression page."""
    return list(solve_potts_approx(values, weights, gamma=penalty)[0])


def publish(original: Any, command: Any, conf: Any, range_spec: Any = None, **options: Any) -> Any:
    def stock() -> Any:
        return original(command, conf, range_spec, **options)

    return extensions[0](stock, conf, range_spec) if extensions else stock()
