"""The functions that a side's worker process serves.

A side may hold no rlperf, an older one, or an older Python. So this folder is loaded under another name,
and imports only its own files and asv's runner.
"""

from .case import close_case, open_case, record_output, run, tracked_value
from .machine import background_share, reference_seconds
from .profiles import sampled_stacks, start_sampling, write_cprofile
from .suite import discover, make_cache

__all__ = [
    "background_share",
    "close_case",
    "discover",
    "make_cache",
    "open_case",
    "record_output",
    "reference_seconds",
    "run",
    "sampled_stacks",
    "start_sampling",
    "tracked_value",
    "write_cprofile",
]
