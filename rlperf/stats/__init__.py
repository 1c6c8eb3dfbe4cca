"""Estimates, and when to stop adding to them. These are pure functions; see docs/statistics.md."""
