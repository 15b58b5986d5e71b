"""The one way kernels are compiled."""

from collections.abc import Callable
from typing import Any

from numba import njit

# Everything in fast-math but the promise that no value is NaN or infinite.
_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"nsz", "arcp", "contract", "afn", "reassoc"},
    "no_cfunc_wrapper": True,
}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a serial function that releases the GIL, and keep the result on disk."""
    try:
        return njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # No cache folder is writable.
        return njit(**_OPTIONS)(function)


def inline(function: Callable[..., Any]) -> Any:
    """Compile a helper into each kernel that calls it."""
    return njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)
