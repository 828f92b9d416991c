"""Adding events into a plane: the one loop behind every event frame."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from irispipe_nodes.jit import kernel


@kernel
def accumulate(
    plane: NDArray[Any],
    x: NDArray[np.uint16],
    y: NDArray[np.uint16],
    p: NDArray[np.uint8],
    start: int,
    stop: int,
) -> int:
    """Add +1 for each ON and −1 for each OFF event in rows `start:stop` to `plane[y, x]`.

    `plane` is height × width, of any numeric type, and may be a view into a padded array. Rows
    beyond the columns are ignored. Events outside the plane are left out: returns their number.
    """
    height, width = plane.shape
    stop = max(min(stop, len(x), len(y), len(p)), 0)
    outside = 0
    # Unsigned indices spare numba's test for negative ones.
    for row in range(np.uint64(max(start, 0)), np.uint64(stop)):
        column, line = np.uint64(x[row]), np.uint64(y[row])
        if column < np.uint64(width) and line < np.uint64(height):
            plane[line, column] += 2 * np.int32(p[row] != 0) - 1
        else:
            outside += 1
    return outside
