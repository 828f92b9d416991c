"""Unpacking two LZ4 frames in lockstep.

Events pack into about two short sequences each, and every sequence waits for the one before. With
two frames at once the processor has other work meanwhile. Only plain, whole frames are taken:
anything else is left to the lz4 library, which also words the errors.
"""

import numpy as np
from numpy.typing import NDArray

from irispipe_nodes.jit.inline import inlined, load_word, store_word

LANES, LANE_BYTES = 2, 2**22 + 2**11
"""No whole number of pages, or the processor would take one lane's stores for the other's."""
SLACK = 16
"""Reads overshoot, so the input needs this much more at its end."""
Bytes = NDArray[np.uint8]
AT, END, OUT, FRAME_END = range(4)
"""A lane's state: its place in the input, its block's end, its place in the output, and so on."""
_FAILED = 2**60
_MAGIC, _LARGEST_BLOCK, _MARGIN = 0x184D2204, 2**16, 11
_ROOM = LANE_BYTES - 6 * _LARGEST_BLOCK
"""A short sequence makes up to 16 bytes of 3, and checks no room. From here, a block fits."""
_TOKENS = [(token >> 4, (token & 15) + 4) for token in range(256)]
_TOTALS = np.array([a + b if a <= 8 and a + b <= 16 else 0 for a, b in _TOKENS])
"""By a sequence's first byte: how many bytes it makes if it is short, else 0."""
_LITERALS = np.array([256**a - 1 if a < 8 else -1 for a, _ in _TOKENS])
"""Likewise, the mask of its literal bytes in its first word."""


@inlined
def number(data: Bytes, at: int, size: int) -> int:
    """Read an unsigned little-endian number."""
    value = 0
    for byte in range(size):
        value |= int(np.int64(data[np.uint64(at + byte)])) << 8 * byte
    return value


@inlined
def unpack(data: Bytes, out: Bytes, lanes: NDArray[np.int64]) -> bool:
    """Unpack each lane's frame, from AT to FRAME_END, to its part of `out`. It may be empty."""
    for lane in range(LANES):
        at, lanes[lane, OUT] = lanes[lane, AT], lane * LANE_BYTES
        if at < lanes[lane, FRAME_END]:
            flags = data[at + 4]  # Version 1, with no checksums and no dictionary.
            if number(data, at, 4) != _MAGIC or flags & 0xD7 != 0x40:
                return False
            lanes[lane, AT] = at + 7 + (flags & 8)
    while True:
        busy = False
        for lane in range(LANES):
            at = lanes[lane, END] = lanes[lane, AT]
            if at > lanes[lane, FRAME_END]:
                return False
            if at < lanes[lane, FRAME_END]:
                size, busy = number(data, at, 4), True
                lanes[lane, AT], lanes[lane, END] = at + 4, at + 4 + size
                # A size of 0 ends the frame.
                room = lanes[lane, FRAME_END] - (at + 4 + size)
                if size > _LARGEST_BLOCK or (room < 4 if size else room != 0):
                    return False
        if not busy:
            return True
        _blocks(data, out, lanes)


@inlined
def _blocks(data: Bytes, out: Bytes, lanes: NDArray[np.int64]) -> None:
    """Unpack each lane's block. A short sequence needs `_MARGIN` bytes of it to be left."""
    while lanes[0, AT] < lanes[0, END] - _MARGIN and lanes[1, AT] < lanes[1, END] - _MARGIN:
        lane = _lockstep(data, out, lanes)
        at, end, to = lanes[lane, AT], lanes[lane, END], lanes[lane, OUT]
        lanes[lane, AT], lanes[lane, OUT] = _any_sequence(data, at, end, out, to, lane * LANE_BYTES)
    for lane in range(LANES):
        at, end, to, base = lanes[lane, AT], lanes[lane, END], lanes[lane, OUT], lane * LANE_BYTES
        while at < end:
            short = False
            if at < end - _MARGIN:
                short, at, to = _short_sequence(data, at, out, to, base)
            if not short:
                at, to = _any_sequence(data, at, end, out, to, base)
        lanes[lane, AT], lanes[lane, OUT] = at, to


@inlined
def _lockstep(data: Bytes, out: Bytes, lanes: NDArray[np.int64]) -> int:
    """Take short sequences in turn, and return the lane whose next is not, or is near its end.

    With no other case in this loop, all that it needs stays in registers.
    """
    at0, at1, to0, to1 = lanes[0, AT], lanes[1, AT], lanes[0, OUT], lanes[1, OUT]
    end0, end1 = lanes[0, END] - _MARGIN, lanes[1, END] - _MARGIN
    while True:
        lane = 0
        if at0 >= end0:
            break
        short, at0, to0 = _short_sequence(data, at0, out, to0, 0)
        if not short:
            break
        lane = 1
        if at1 >= end1:
            break
        short, at1, to1 = _short_sequence(data, at1, out, to1, LANE_BYTES)
        if not short:
            break
    lanes[0, AT], lanes[1, AT], lanes[0, OUT], lanes[1, OUT] = at0, at1, to0, to1
    return lane


@inlined
def _short_sequence(data: Bytes, at: int, out: Bytes, to: int, base: int) -> tuple[bool, int, int]:
    """Copy up to 8 literal bytes, and then some that were written before, to make up to 16.

    Between events nearly every sequence is one whole word, or two. So it is written as words: the
    library's wider copies straddle recent stores, and each then stalls for longer than all this.
    """
    token = number(data, at, 1)
    literals, total = token >> 4, _TOTALS[np.uint64(token)]
    distance = load_word(data, at + 1 + literals) & 0xFFFF
    if not total or distance < 8 or distance > to - base:
        return False, at, to
    mask = _LITERALS[np.uint64(token)]
    store_word(out, to, load_word(data, at + 1) & mask | load_word(out, to - distance) & ~mask)
    store_word(out, to + 8, load_word(out, to + 8 - distance))
    return True, at + 3 + literals, to + total


@inlined
def _any_sequence(
    data: Bytes, at: int, end: int, out: Bytes, to: int, base: int
) -> tuple[int, int]:
    token, limit = number(data, at, 1), base + _ROOM
    at, literals = _longer(data, at + 1, end, token >> 4)
    if at + literals > end or to + literals > limit:
        return _FAILED, to
    for byte in range(literals):
        out[to + byte] = data[at + byte]
    at, to = at + literals, to + literals
    if at == end:  # A block's last sequence has no match.
        return at, to
    distance = number(data, at, 2)
    at, length = _longer(data, at + 2, end, token & 15)
    if not 0 < distance <= to - base or to + length + 4 > limit or at >= end:
        return _FAILED, to
    for byte in range(to, to + length + 4):
        out[byte] = out[byte - distance]
    return at, to + length + 4


@inlined
def _longer(data: Bytes, at: int, end: int, length: int) -> tuple[int, int]:
    """A length of 15 goes on in further bytes, up to the first below 255."""
    more = length == 15
    while more and at < end:
        byte = number(data, at, 1)
        at, length, more = at + 1, length + byte, byte == 255
    return at, length
