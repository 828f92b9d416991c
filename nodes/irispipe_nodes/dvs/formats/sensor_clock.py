"""A sensor's clock: unwrapping its counter, and finding how it relates to a host's."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from irispipe_nodes.jit.kernels import kernel

Point = tuple[int, int]
"""A time on the sensor's clock, and the host clock's offset from it on arrival, both in µs."""
MOST_DRIFT = 1e-3
"""Crystals drift ten times less. A stream that drifts more is a replay, and is not corrected."""


class Clock:
    """Unwraps a timestamp counter of up to 32 bits, across any number of packets."""

    def __init__(self, bits: int = 32) -> None:
        self._period = 1 << bits
        self._now: int | None = None

    def unwrap(self, counts: NDArray[Any]) -> NDArray[np.int64]:
        """Take integers of any type and byte order. The first count keeps its value and sign."""
        t = counts.astype(np.int64)
        self.unwrap_in_place(t)
        return t

    def unwrap_in_place(self, t: NDArray[np.int64]) -> None:
        if len(t):
            _unwrap(t, int(t[0]) if self._now is None else self._now, self._period)
            self._now = int(t[-1])


def line_under(points: Sequence[Point]) -> tuple[Point, float]:
    """Return a point and the slope of the closest line under two or more, whose times rise.

    Delay only ever adds to an arrival time, so the quickest arrivals show how the clocks relate.
    The line is an edge of the points' lower convex hull (Moon, Skelly and Towsley, 1999).
    """
    hull: list[Point] = []
    for point in points:
        while len(hull) > 1 and _slope(*hull[-2:]) >= _slope(hull[-1], point):
            hull.pop()
        hull.append(point)
    middle_us = sum(at_us for at_us, _ in points) // len(points)
    left, right = next(edge for edge in pairwise(hull) if edge[1][0] >= middle_us)
    return left, _slope(left, right)


def _slope(left: Point, right: Point) -> float:
    return (right[1] - left[1]) / (right[0] - left[0])


@kernel
def unwrap_count(now: int, count: int, period: int) -> int:
    """Return the unwrapped value of a counter that stood at `now`, and next reads `count`.

    A fall by over three quarters of the period is a wrap. A rise by nearly the whole period is a
    small step back across a wrap. Any other fall is kept, since it is disorder or a restart.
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
    # Most packets contain no wrap, and need only a constant shift, which is vectorised.
    if highest - lowest < period >> 2 and (lowest < 0) == (highest < 0):
        shift = unwrap_count(now, t[0], period) - t[0]
        for row in range(len(t) if shift else 0):
            t[row] += shift
    else:
        for row in range(len(t)):
            t[row] = now = unwrap_count(now, t[row], period)
