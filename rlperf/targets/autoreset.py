"""Reading a Gymnasium vector env's autoreset mode."""

from typing import Any

from gymnasium.vector import AutoresetMode


def parse_mode(mode: Any) -> AutoresetMode:
    """An AutoresetMode, or its name in any usual spelling: "NextStep", "NEXT_STEP", "next-step"."""
    text = mode.name if isinstance(mode, AutoresetMode) else str(mode)
    for known in AutoresetMode:
        if "".join(filter(str.isalpha, text)).lower() == known.value.lower():
            return known
    raise ValueError(f"unknown autoreset mode {mode!r}; use NEXT_STEP, SAME_STEP or DISABLED")


def declared_mode(envs: Any) -> AutoresetMode | None:
    # Before Gymnasium 1.4, vector envs of one class shared their metadata, so the attribute goes first.
    own = getattr(getattr(envs, "unwrapped", envs), "autoreset_mode", None)
    mode = own or (getattr(envs, "metadata", None) or {}).get("autoreset_mode")
    return parse_mode(mode) if mode else None
