"""What runs inside a side.

A side may hold no rlperf, an older one, or an older Python. So it loads this package from the running rlperf,
under another name, and all imports in it and below it are relative.
"""
