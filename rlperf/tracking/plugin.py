"""The asv plugin; list it as ".rlperf.tracking.plugin". It needs only asv and the standard library."""

from rlperf.builds import patches


def setup() -> None:
    """Called by asv, after it has read the config and before it runs the command."""
    patches.install("building")
    patches.install("tracking")
