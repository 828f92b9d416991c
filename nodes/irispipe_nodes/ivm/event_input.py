"""V ← E: events into the cells of the array, each of which may pool several pixels."""

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from irispipe import InputError
from irispipe_nodes.dvs.events import Events
from irispipe_nodes.jit.kernels import kernel
from irispipe_nodes.jit.prefetch import prefetch

REVERSAL = 0.5
"""A pixel lags the light by about this many thresholds, so a change of polarity counts for more."""
_BLOCK, _LINE = 1024, 32
_OFF, _ON, _NONE = 0, 1, 2


class EventInput:
    """Remembers each pixel's last polarity. Pixels beyond the last whole cell are left out."""

    def __init__(self, width: int, height: int, pool: int) -> None:
        self.size, self.pool = (width, height), pool
        self._last = np.full(width * height + 1, _NONE, np.uint8)
        signs = np.array([-1, 1, 0])
        worth = abs(signs[:, None]) * ((1 + REVERSAL) * signs[:, None] - REVERSAL * signs)
        self._worth = (worth / pool**2).astype(np.float32).ravel()

    def restart(self) -> None:
        self._last[:] = _NONE

    def check(self, events: Events) -> None:
        if (events.width, events.height) != self.size:
            sizes = f"{events.width}×{events.height}", "{}×{}".format(*self.size)
            raise InputError("events of a {} sensor came to a model of {}".format(*sizes))

    def load(self, plane: NDArray[np.float32], events: Events, start: int, stop: int) -> None:
        """Set each cell to its mean change of intensity during these rows of `events`."""
        plane.fill(0)
        _add(plane, self.pool, self._last, self._worth, events.x, events.y, events.p, start, stop)


@kernel
def _add(
    plane: NDArray[np.float32],
    pool: int,
    last: NDArray[np.uint8],
    worth: NDArray[np.float32],
    x: NDArray[np.uint16],
    y: NDArray[np.uint16],
    p: NDArray[np.uint8],
    start: int,
    stop: int,
) -> None:
    """`worth` is by an event's kind and then its pixel's last. The end of `last` is no pixel's."""
    height, width = np.uint32(plane.shape[0] * pool), np.uint32(plane.shape[1] * pool)
    pitch, nowhere = np.uint32(plane.strides[0] // plane.itemsize), np.uint32(len(last) - 1)
    flat = as_strided(plane, (len(plane) * int(pitch),), (plane.itemsize,))
    pixels, cells = np.empty(_BLOCK, np.uint32), np.empty(_BLOCK, np.uint32)
    kinds, shrink, half = np.empty(_BLOCK, np.uint8), np.float32(1 / pool), np.float32(0.5)
    for first in range(start, stop, _BLOCK):
        end = min(first + _BLOCK, stop)
        xs, ys, ps = x[first:end], y[first:end], p[first:end]
        # Addresses have a loop of their own, which is vectorised, so it divides by multiplying.
        for row in range(len(xs)):
            inside = (xs[row] < width) & (ys[row] < height)
            across = np.int32((np.float32(xs[row]) + half) * shrink)
            down = np.int32((np.float32(ys[row]) + half) * shrink)
            pixels[row] = ys[row] * width + xs[row] if inside else nowhere
            cells[row] = down * pitch + across if inside else 0
            kinds[row] = (_ON if ps[row] else _OFF) if inside else _NONE
        # The rest of the last line adds 0, so that the inner loop has a fixed length and unrolls.
        for row in range(len(xs), -(-len(xs) // _LINE) * _LINE):
            pixels[row], cells[row], kinds[row] = nowhere, 0, _NONE
        for part in range(0, len(xs), _LINE):
            prefetch(x.ctypes.data + (end + part) * x.itemsize)
            prefetch(y.ctypes.data + (end + part) * y.itemsize)
            prefetch(p.ctypes.data + (end + part) * p.itemsize)
            for offset in range(_LINE):
                at = np.uint64(part + offset)
                pixel, kind = pixels[at], kinds[at]
                flat[cells[at]] += worth[np.uint8(3 * kind + last[pixel])]
                last[pixel] = kind
