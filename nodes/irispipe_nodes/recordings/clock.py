"""Unwrapping a sensor's counter, so that time keeps rising when it overflows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from irispipe_nodes.jit import kernel


class Clock:
    """Follows one counter of up to 32 bits, through any number of packets."""

    def __init__(self, bits: int = 32) -> None:
        self._period = 1 << bits
        self._now: int | None = None

    def unwrap(self, counts: NDArray[Any]) -> NDArray[np.int64]:
        """Take integers of any type and byte order. The very first keeps its value and sign."""
        t = counts.astype(np.int64)
        self.unwrap_in_place(t)
        return t

    def unwrap_in_place(self, t: NDArray[np.int64]) -> None:
        if len(t):
            _unwrap(t, int(t[0]) if self._now is None else self._now, self._period)
            self._now = int(t[-1])


@kernel
def follow(now: int, count: int, period: int) -> int:
    """Return the unwrapped value of a counter that stood at `now`, and next reads `count`.

    A fall by over three quarters of the period is a wrap, and a rise by nearly all of it is a
    slight step back across one. Any other fall stays: it is disorder, or a restart.
    """
    step = (count & (period - 1)) - (now & (period - 1))
    if step < (period >> 2) - period:
        step += period
    elif step > period - (period >> 8):
        step -= period
    return now + step


@kernel
def _unwrap(t: NDArray[np.int64], now: int, period: int) -> None:
    lowest = highest = t[0]
    for row in range(len(t)):
        lowest, highest = min(lowest, t[row]), max(highest, t[row])
    # Most packets lie well between two wraps, and then these loops are vectorised.
    if highest - lowest < period >> 2 and (lowest < 0) == (highest < 0):
        shift = follow(now, t[0], period) - t[0]
        for row in range(len(t) if shift else 0):
            t[row] += shift
    else:
        for row in range(len(t)):
            t[row] = now = follow(now, t[row], period)
