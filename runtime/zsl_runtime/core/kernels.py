"""Compiles loops with numba, which takes a while to load: import this only to use it."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function, **options: Any) -> Function:
    """It releases the GIL, and checks no array bounds."""
    kernel: Function
    try:
        kernel = numba.njit(cache=True, nogil=True, **options)(function)
    except RuntimeError:  # numba found no folder that it may write its cache to
        kernel = numba.njit(nogil=True, **options)(function)
    return kernel
