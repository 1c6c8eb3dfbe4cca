"""The paired check: two builds take turns, and fresh pairs of processes are the evidence."""
