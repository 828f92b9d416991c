"""The ways in which per-event and per-pixel loops are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])
_OPTIONS = {"nogil": True, "cache": True, "error_model": "numpy"}


def kernel(function: FunctionT) -> FunctionT:
    """Compile with numba: cached on disk, free of the GIL, and dividing as numpy does."""
    return cast(FunctionT, numba.njit(function, **_OPTIONS))


def lean_kernel(function: FunctionT) -> FunctionT:
    """A kernel that can't allocate, so that calling it costs no counting of references."""
    return cast(FunctionT, numba.njit(function, _nrt=False, forceinline=True, **_OPTIONS))
