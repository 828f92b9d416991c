"""The one way in which per-event and per-pixel loops are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])


def kernel(function: FunctionT) -> FunctionT:
    """Compile with numba: cached on disk, free of the GIL, and dividing as numpy does."""
    return cast(FunctionT, numba.njit(function, nogil=True, cache=True, error_model="numpy"))
