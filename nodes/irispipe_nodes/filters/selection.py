"""Keeping some of a packet's events, in one pass over the four columns."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from irispipe import freeze
from irispipe_nodes.dvs.events import EVENT_DTYPE, Events
from irispipe_nodes.dvs.prefetch import prefetch
from irispipe_nodes.filters.vectors import copy_eight
from irispipe_nodes.jit import kernel

_EIGHT_TRUE = 0x0101010101010101
_AHEAD = 512


def select(events: Events, keep: NDArray[np.bool_]) -> Events:
    """Return the events for which `keep` is true."""
    if keep.shape != events.t.shape:
        raise ValueError("the mask needs one value for each event")
    source = events.t, events.x, events.y, events.p
    target = tuple([np.empty_like(column) for column in source])
    kept = _compact(np.ascontiguousarray(keep, np.bool_).view(np.uint8), source, target)
    if kept == len(keep):
        return events
    # A slice would keep the whole buffer alive, unseen by an edge's bound in bytes.
    trimmed = (c[:kept] if 2 * kept > len(keep) else c[:kept].copy() for c in target)
    fields: dict[str, Any] = dict(zip("txyp", map(freeze, trimmed), strict=True))
    fields.update(width=events.width, height=events.height)
    return Events.unchecked(fields, kept * EVENT_DTYPE.itemsize)


@kernel
def _compact(keep: NDArray[np.uint8], source: Any, target: Any) -> int:
    t, x, y, p = source
    kept_t, kept_x, kept_y, kept_p = target
    groups = keep[: len(keep) // 8 * 8].view(np.uint64)
    at = np.uint64(0)  # Unsigned indices spare numba its test for negative ones.
    for group in range(len(groups)):
        first = np.uint64(8 * group)
        prefetch(t.ctypes.data + 8 * (8 * group + _AHEAD))
        prefetch(p.ctypes.data + 8 * group + 2 * _AHEAD)
        if groups[group] == np.uint64(_EIGHT_TRUE):
            copy_eight(kept_t, at, t, first)
            copy_eight(kept_x, at, x, first)
            copy_eight(kept_y, at, y, first)
            copy_eight(kept_p, at, p, first)
            at += np.uint64(8)
            continue
        for offset in range(8):
            # Writing every event, and moving on only past kept ones, needs no branch.
            row = first + np.uint64(offset)
            kept_t[at], kept_x[at], kept_y[at], kept_p[at] = t[row], x[row], y[row], p[row]
            at += np.uint64(keep[row] != 0)
    for last in range(8 * len(groups), len(keep)):
        kept_t[at], kept_x[at], kept_y[at], kept_p[at] = t[last], x[last], y[last], p[last]
        at += np.uint64(keep[last] != 0)
    return int(at)
