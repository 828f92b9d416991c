"""Turning AEDAT 4's packets of events into columns."""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from irispipe_nodes.dvs.formats.aedat import lz4_lanes
from irispipe_nodes.dvs.formats.aedat.lz4_lanes import AT, FRAME_END, LANE_BYTES, LANES, OUT, number
from irispipe_nodes.dvs.formats.decoder import Columns, fresh_columns
from irispipe_nodes.jit.inline import CLAIMED, claim, inlined
from irispipe_nodes.jit.kernels import kernel

_EVTS = int.from_bytes(b"EVTS", "little")
_scratch = threading.local()
Int64s = NDArray[np.int64]


def from_vectors(vectors: Sequence[NDArray[np.void]]) -> Columns:
    columns, start = fresh_columns(sum(map(len, vectors))), 0
    for vector in vectors:
        _split(vector.view("<i8"), start, *columns)
        start += len(vector)
    return columns


def from_lz4(data: NDArray[np.uint8], bounds: Int64s) -> Columns | None:
    """The fast path, in one call free of the GIL. Returns None if any packet is unusual.

    `bounds` has each packet's start and end in `data`, which has `SLACK` bytes more at its end.
    """
    if not hasattr(_scratch, "words"):
        _scratch.words = np.empty(LANES * LANE_BYTES // 8, np.int64)
    words = _scratch.words
    t, x, y, p = fresh_columns(min(len(data) // 3, 2**20))  # A sequence has three bytes or more.
    count = _unpack(data, bounds, words.view(np.uint8), words, t, x, y, p)
    return None if count < 0 else (t[:count], x[:count], y[:count], p[:count])


@kernel
def _unpack(
    data: NDArray[np.uint8],
    bounds: Int64s,
    out: NDArray[np.uint8],
    words: Int64s,
    t: Int64s,
    x: NDArray[np.uint16],
    y: NDArray[np.uint16],
    p: NDArray[np.uint8],
) -> int:
    """Return the number of events, or -1. `out` and `words` are the same memory."""
    lanes, count, packets = np.empty((LANES, 4), np.int64), 0, len(bounds)
    for first in range(0, packets, LANES):
        for lane in range(LANES):
            packet = min(first + lane, packets - 1)
            lanes[lane, FRAME_END] = end = bounds[packet, 1]
            lanes[lane, AT] = bounds[packet, 0] if first + lane < packets else end
        if not lz4_lanes.unpack(data, out, lanes):
            return -1
        for lane in range(min(LANES, packets - first)):
            start, events = _vector(out, lane * LANE_BYTES, lanes[lane, OUT])
            if start < 0 or start % 8 or count + events > len(t):
                return -1
            _split(words[start // 8 : start // 8 + 2 * events], count, t, x, y, p)
            count += events
    return count


@inlined
def _vector(out: NDArray[np.uint8], base: int, end: int) -> tuple[int, int]:
    """Find the start and length of the root table's first field, as `flatbuffer.Table` does."""
    table = base + 4 + number(out, base + 4, 4)
    if table + 4 > end or base + 12 > end or number(out, base + 8, 4) != _EVTS:
        return -1, 0
    vtable = table - number(out, table, 4)
    if vtable < base or vtable + 6 > end or number(out, vtable, 2) < 6:
        return -1, 0
    field = table + number(out, vtable + 4, 2)
    if field == table or field + 4 > end:
        return -1, 0
    start = field + number(out, field, 4) + 4
    if start > end or start + 16 * number(out, start - 4, 4) > end:
        return -1, 0
    return start, number(out, start - 4, 4)


@kernel
def _split(
    words: NDArray[np.int64],
    start: int,
    t: NDArray[np.int64],
    x: NDArray[np.uint16],
    y: NDArray[np.uint16],
    p: NDArray[np.uint8],
) -> None:
    """An event is two words: the time, and then 16 bits of x, 16 of y and a byte for ON."""
    t, x, y, p = t[start:], x[start:], y[start:], p[start:]
    whole = len(words) // 2 // CLAIMED * CLAIMED
    for first in range(0, whole, CLAIMED):
        claim(t, x, y, p, first)
        for offset in range(CLAIMED):
            _split_one(words, np.uint64(first + offset), t, x, y, p)
    for row in range(whole, len(words) // 2):
        _split_one(words, np.uint64(row), t, x, y, p)


@inlined
def _split_one(words: Int64s, row: np.uint64, t: Any, x: Any, y: Any, p: Any) -> None:
    t[row], rest = words[row + row], words[row + row + np.uint64(1)]
    x[row], y[row], p[row] = rest, rest >> 16, rest >> 32 & 255 != 0
