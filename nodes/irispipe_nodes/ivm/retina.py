"""V ← E: events into the cells of the array, each of which may pool several pixels."""

import numpy as np
from numpy.typing import NDArray

from irispipe import InputError
from irispipe_nodes.dvs.events import Events
from irispipe_nodes.jit import kernel

REVERSAL = 0.5
"""A pixel lags the light by about this many thresholds, so a change of polarity counts for more."""


class Retina:
    """Remembers each pixel's last polarity. Pixels beyond the last whole cell are left out."""

    def __init__(self, width: int, height: int, pool: int) -> None:
        self.size, self.pool = (width, height), pool
        self.polarity = np.zeros((height // pool * pool, width // pool * pool), np.int8)
        self._cell = (np.arange(max(width, height)) // pool).astype(np.uint16)
        signs = np.array([-1, 1])[:, None]
        worth = (signs + REVERSAL * (signs - np.array([0, 1, -1, 0]))) / pool**2
        self._worth = worth.astype(np.float32).ravel()

    def check(self, events: Events) -> None:
        if (events.width, events.height) != self.size:
            sizes = f"{events.width}×{events.height}", "{}×{}".format(*self.size)
            raise InputError("events of a {} sensor came to a model of {}".format(*sizes))

    def load(self, plane: NDArray[np.float32], events: Events, start: int, stop: int) -> None:
        """Set each cell to its mean change of intensity during these rows of `events`."""
        columns = events.x, events.y, events.p
        _load(plane, self.polarity, self._cell, self._worth, *columns, start, stop)


@kernel
def _load(
    plane: NDArray[np.float32],
    polarity: NDArray[np.int8],
    cell: NDArray[np.uint16],
    worth: NDArray[np.float32],
    x: NDArray[np.uint16],
    y: NDArray[np.uint16],
    p: NDArray[np.uint8],
    start: int,
    stop: int,
) -> None:
    """`polarity` is 0 at first, then 1 for ON and 2 for OFF. `worth` is by ON, and then by that."""
    height, width = polarity.shape
    for row in range(np.uint64(start), np.uint64(min(stop, len(x)))):
        across, down, on = x[row], y[row], np.uint8(p[row] != 0)
        if across < width and down < height:
            plane[cell[down], cell[across]] += worth[np.uint8(4 * on + polarity[down, across])]
            polarity[down, across] = 2 - on
