"""The functions that a side's worker process serves."""

# ruff: noqa: F401

from ..timing.reference import reference_seconds
from .case import close_case, load_case, run, set_up, tracked_value
from .machine import background_share
from .profiles import sampled_stacks, start_sampling, write_cprofile
from .recording import end_recording, record_stretch, reset_env, start_recording
from .suite import describe_env, discover, make_cache
