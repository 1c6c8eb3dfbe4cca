"""A commit's own dependencies: what it declares, and installing that with pip or uv.

The `install_command` that `rlperf init` writes runs this package as a program.
"""
