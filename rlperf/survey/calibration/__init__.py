"""`rlperf doctor --calibrate`: are the kernels right on this machine, and how large is its error?"""
