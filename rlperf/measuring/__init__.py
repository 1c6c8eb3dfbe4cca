"""Running cases on one side or two: the launcher, the scheduler, and its probes for calls and for scripts."""
