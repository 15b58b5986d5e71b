"""The one way kernels are compiled."""

from collections.abc import Callable
from typing import Any

from numba import config, njit

from mrfviewer.core.caching import cache_folder, source_digest

# Everything in fast-math but the promise that no value is NaN or infinite.
_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"nsz", "arcp", "contract", "afn", "reassoc"},
    "no_cfunc_wrapper": True,
}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a serial function that releases the GIL, and keep the result on disk."""
    # numba watches a kernel's own file only, and would run stale copies of the helpers that it calls.
    package = function.__module__.split(".")[-2]
    folder = cache_folder() / "kernels" / f"{package}-{source_digest('core/lanes.py', f'{package}/*.py')}"
    previous, config.CACHE_DIR = config.CACHE_DIR, str(folder)
    try:
        return njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # No cache folder is writable.
        return njit(**_OPTIONS)(function)
    finally:
        config.CACHE_DIR = previous


def inline(function: Callable[..., Any]) -> Any:
    """Compile a helper into each kernel that calls it."""
    return njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)
