"""Which BLAS does MLX's matrix products on the CPU. Needs only the standard library.

MLX's Linux wheel bundles the slow reference BLAS. An OpenBLAS that is loaded globally before
MLX takes its place. That changes the whole process, so importing rlperf never does it.
"""

import ctypes
import os
import sys

VARIABLE = "RLPERF_BLAS"
_LIBRARY = "libopenblas.so.0"
_THREADS = "OPENBLAS_NUM_THREADS"


def _open(mode: int) -> bool:
    # RL's products are small: a second thread slows them, and spins on a core that envs could use.
    chosen_by_user = _THREADS in os.environ
    os.environ.setdefault(_THREADS, "1")
    try:
        ctypes.CDLL(_LIBRARY, mode=mode)
    except OSError:
        return False
    finally:
        if not chosen_by_user:
            del os.environ[_THREADS]
    return True


def preferred() -> str:
    """ "accelerate", "openblas" or "bundled": what `use_openblas` would give a new process."""
    if sys.platform == "darwin":
        return "accelerate"
    asked = os.environ.get(VARIABLE, "").strip().lower()
    if asked not in ("", "openblas", "bundled"):
        raise ValueError(f"{VARIABLE} must be 'openblas' or 'bundled', not {asked!r}")
    if asked == "bundled":
        return asked
    if _open(ctypes.RTLD_LOCAL):
        return "openblas"
    if asked:
        raise ValueError(f"{VARIABLE} is 'openblas', but {_LIBRARY} was not found; install OpenBLAS")
    return "bundled"


def in_use() -> str:
    """The BLAS that MLX calls in this process, or will once it is imported."""
    if sys.platform == "darwin":
        return "accelerate"
    return "openblas" if hasattr(ctypes.CDLL(None), "openblas_get_config") else "bundled"


def use_openblas() -> str:
    """Make MLX use the system's OpenBLAS, on one thread, and return the BLAS that is now in use.

    It has to come before MLX is first imported; later, or on a Mac, it changes nothing.
    """
    if "mlx.core" not in sys.modules and preferred() == "openblas":
        _open(ctypes.RTLD_GLOBAL)
    return in_use()
