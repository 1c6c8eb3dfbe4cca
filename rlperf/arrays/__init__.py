"""Dtypes, and exact conversion between NumPy and MLX. The codecs and the kernels both rest on these."""
