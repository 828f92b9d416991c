"""V ← E: events into the cells of the array, each of which may pool several pixels."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from irispipe import InputError
from irispipe_nodes.dvs.events import Events
from irispipe_nodes.jit.indexing import at
from irispipe_nodes.jit.kernels import kernel

REVERSAL = 0.5
"""A pixel lags the light by about this many thresholds, so a change of polarity counts for more."""
_BLOCK = 1024
_OFF, _ON, _NONE = 0, 1, 2


class EventInput:
    """Sums events into cells. Pixels beyond the last whole cell are left out."""

    def __init__(self, width: int, height: int, pool: int) -> None:
        self.size, self.pool = (width, height), pool
        self._last = np.full(width * height + 1, _NONE, np.uint8)
        """Each pixel's last polarity. `_last[-1]` absorbs events outside the whole cells."""
        sign, last_sign = np.meshgrid([-1, 1, 0], [-1, 1, 0], indexing="ij")
        weights = abs(sign) * (sign + REVERSAL * (sign - last_sign)) / pool**2
        self._weights = weights.astype(np.float32).ravel()
        """What an event adds to its cell, at 3 × its polarity + its pixel's last polarity."""

    def restart(self) -> None:
        self._last[:] = _NONE

    def check(self, events: Events) -> None:
        if (events.width, events.height) != self.size:
            raise InputError(
                f"events of a {events.width}×{events.height} sensor came to a model of "
                f"{self.size[0]}×{self.size[1]}"
            )

    def load(self, plane: NDArray[np.float32], events: Events, start: int, stop: int) -> None:
        """Set each cell to its mean change of intensity during these rows of `events`."""
        plane.fill(0)
        x, y, p = events.x[start:stop], events.y[start:stop], events.p[start:stop]
        _add_events(plane, self.pool, self._last, self._weights, x, y, p)


@kernel
def _add_events(plane: Any, pool: int, last: Any, weights: Any, x: Any, y: Any, p: Any) -> None:
    height, width = np.uint32(plane.shape[0] * pool), np.uint32(plane.shape[1] * pool)
    pitch, nowhere = np.uint32(plane.strides[0] // plane.itemsize), np.uint32(len(last) - 1)
    flat = as_strided(plane, (len(plane) * int(pitch),), (plane.itemsize,))
    pixels, cells = np.empty(_BLOCK, np.uint32), np.empty(_BLOCK, np.uint32)
    kinds, shrink, half = np.empty(_BLOCK, np.uint8), np.float32(1 / pool), np.float32(0.5)
    for first in range(0, len(x), _BLOCK):
        block = slice(first, first + _BLOCK)
        xs, ys, ps = x[block], y[block], p[block]
        # Addresses have a loop of their own, which is vectorised. `shrink` avoids a division.
        for row in range(len(xs)):
            inside = (xs[row] < width) & (ys[row] < height)
            across = np.int32((np.float32(xs[row]) + half) * shrink)
            down = np.int32((np.float32(ys[row]) + half) * shrink)
            pixels[row] = ys[row] * width + xs[row] if inside else nowhere
            cells[row] = down * pitch + across if inside else 0
            kinds[row] = (_ON if ps[row] else _OFF) if inside else _NONE
        for row in range(len(xs)):
            pixel, kind = pixels[row], kinds[row]
            flat[cells[row]] += weights[at(3 * kind + last[pixel])]
            last[pixel] = kind
