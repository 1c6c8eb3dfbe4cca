"""The functions that a side's worker process serves."""

from .case import close_case, load_case, record_output, run, set_up, tracked_value
from .machine import background_share, reference_seconds
from .profiles import sampled_stacks, start_sampling, write_cprofile
from .suite import describe_env, discover, make_cache

__all__ = [
    "background_share",
    "close_case",
    "describe_env",
    "discover",
    "load_case",
    "make_cache",
    "record_output",
    "reference_seconds",
    "run",
    "sampled_stacks",
    "set_up",
    "start_sampling",
    "tracked_value",
    "write_cprofile",
]
