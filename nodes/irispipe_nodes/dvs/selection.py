"""Keeping some of a packet's events, in one pass over the four columns."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from irispipe_nodes.dvs.events import EVENT_DTYPE, Events
from irispipe_nodes.jit.kernels import kernel
from irispipe_nodes.jit.prefetch import prefetch
from irispipe_nodes.jit.vectors import copy_eight

Mask = NDArray[np.bool_]
OUTSIDE = "{:,} events lay outside the sensor and were left out. Check its size."
_EIGHT_TRUE = 0x0101010101010101
_AHEAD = 512


def select(events: Events, keep: Mask) -> Events:
    """Return the events for which `keep` is true."""
    if keep.shape != events.t.shape:
        raise ValueError("the mask needs one value for each event")
    if (kept := np.count_nonzero(keep)) == len(keep):
        return events
    t, x, y = np.empty(kept, np.int64), np.empty(kept, np.uint16), np.empty(kept, np.uint16)
    p = np.empty(kept, np.uint8)
    source = events.t, events.x, events.y, events.p
    _compact(np.ascontiguousarray(keep, np.bool_), *source, t, x, y, p)
    for column in (t, x, y, p):
        column.setflags(write=False)
    return events.with_columns(t, x, y, p)


def within(events: Events, left: int, top: int, width: int, height: int) -> Events:
    """Return the events that lie in a rectangle."""
    keep = np.empty(len(events.t), np.bool_)
    outside = _mark_inside(keep, events.x, events.y, left, top, width, height)
    return select(events, keep) if outside else events


def within_sensor(events: Events) -> Events:
    """Leave out the events that lie outside the sensor."""
    return within(events, 0, 0, events.width, events.height)


def compile_kernels() -> None:
    within_sensor(Events.from_structured(np.ones(1, EVENT_DTYPE), 1, 1))


@kernel
def _mark_inside(keep: Mask, x: Any, y: Any, left: int, top: int, width: int, height: int) -> bool:
    """Fill `keep`, and return whether any event lies outside."""
    outside = False
    for row in range(len(keep)):
        # Coordinates before the corner wrap round to large ones, so one test does for both sides.
        across, down = np.uint16(x[row] - left), np.uint16(y[row] - top)
        keep[row] = inside = (across < np.uint16(width)) & (down < np.uint16(height))
        outside |= not inside
    return outside


@kernel
def _compact(
    keep: Mask, t: Any, x: Any, y: Any, p: Any, to_t: Any, to_x: Any, to_y: Any, to_p: Any
) -> None:
    """Copy the kept events to columns that have room for just them."""
    end = len(keep)
    while end and not keep[end - 1]:  # Up to the last kept event, every write has a place.
        end -= 1
    groups = keep[: end // 8 * 8].view(np.uint64)
    at = np.uint64(0)  # Unsigned indices spare numba its test for negative ones.
    for group in range(len(groups)):
        first = np.uint64(8 * group)
        prefetch(t.ctypes.data + 8 * (8 * group + _AHEAD))
        prefetch(p.ctypes.data + 8 * group + 2 * _AHEAD)
        if groups[group] == np.uint64(_EIGHT_TRUE):
            copy_eight(to_t, at, t, first)
            copy_eight(to_x, at, x, first)
            copy_eight(to_y, at, y, first)
            copy_eight(to_p, at, p, first)
            at += np.uint64(8)
            continue
        for offset in range(8):
            # Writing every event, and moving on only past kept ones, needs no branch.
            row = first + np.uint64(offset)
            to_t[at], to_x[at], to_y[at], to_p[at] = t[row], x[row], y[row], p[row]
            at += np.uint64(keep[row])
    for last in range(8 * len(groups), end):
        to_t[at], to_x[at], to_y[at], to_p[at] = t[last], x[last], y[last], p[last]
        at += np.uint64(keep[last])
