"""Index and bit helpers for kernels."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from irispipe_nodes.jit.kernels import lean_kernel


@lean_kernel
def at(index: Any) -> Any:
    """Make an index unsigned, so that numba skips its check for negative indices.

    Do arithmetic inside the call, as in `at(row + 1)`: the result is for indexing only.
    """
    return np.uint64(index)


lowest_bit: Callable[[Any], Any] = trailing_zeros
"""Return the position of a word's lowest set bit, in the word's type. It works only in kernels."""
