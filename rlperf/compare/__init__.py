"""`rlperf compare`: the check of two arguments, in place of two commits."""
