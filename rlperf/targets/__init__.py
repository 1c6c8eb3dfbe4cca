"""From what a user names to something that can be stepped. Importing this needs only the standard library."""

from .naming import Target, TargetError

__all__ = ["Target", "TargetError"]
