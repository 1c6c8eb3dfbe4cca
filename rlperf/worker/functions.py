"""The functions that a side's worker process serves."""

# ruff: noqa: F401

from ..timing.reference import reference_seconds
from .case import close_case, load_case, run, set_up, tracked_value
from .machine import background_share
from .profiles import sampled_stacks, start_sampling, write_cprofile
from .recording import (
    end_recording,
    play_episodes,
    record_stretch,
    reset_env,
    save_episodes,
    start_episodes,
    start_recording,
)
from .suite import describe_env, discover, make_cache
