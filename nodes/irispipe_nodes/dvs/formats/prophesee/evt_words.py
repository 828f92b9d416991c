"""Kernels for Prophesee's EVT 2.0, 2.1 and 3.0, whose words give their type in the top four bits.

Each decodes until the words end, or the columns or `triggers` are full, and returns how many words
and events it did. `triggers` takes rows of time and word.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from irispipe_nodes.dvs.formats.sensor_clock import follow
from irispipe_nodes.jit.inline import CLAIMED, claim, inlined
from irispipe_nodes.jit.kernels import kernel

ADDR_Y, ADDR_X, VECT_BASE_X, VECT_12, VECT_8, TIME_LOW = 0x0, 0x2, 0x3, 0x4, 0x5, 0x6
TIME_HIGH, TRIGGER = 0x8, 0xA
HIGH, TRIGGERS_FOUND, TYPES_SEEN, RECORD, _BASE_X, _ON = STATE = range(6)
"""The places in a kernel's state."""
_SETS = np.zeros(16, np.int64)
"""EVT 3's latest x, polarity, y and low time are a record of 4 × 16 bits. What each type sets."""
_SETS[[ADDR_X, ADDR_Y, TIME_LOW]] = 0x800 << 16 | 0x7FF, 0x7FF << 32, 0xFFF << 48
_PADDING = 0x9999
"""Lucid's cameras fill up their EVT 3 packets with this word."""
_FOUR_TIMES = 0x1_0001_0001_0001
_RUN = 512
"""How many words become records before those become columns."""
_ONE = np.uint64(1)  # Positions are unsigned, which spares numba's test for negative indices.
Int64s = NDArray[np.int64]
Uint16s = NDArray[np.uint16]
Uint8s = NDArray[np.uint8]


@kernel
def evt2(
    words: NDArray[np.uint32],
    state: Int64s,
    t: Int64s,
    x: Uint16s,
    y: Uint16s,
    p: Uint8s,
    triggers: Int64s,
) -> tuple[int, int]:
    count, used = np.uint64(0), min(len(words), len(t))
    high = state[HIGH]
    for at in range(used):
        if not at % CLAIMED:
            claim(t, x, y, p, count)
        word = int(np.int64(words[at]))
        kind, now = word >> 28, high << 6 | word >> 22 & 63
        if kind <= 1:
            t[count], x[count], y[count], p[count] = now, word >> 11 & 2047, word & 2047, kind
            count += _ONE
        elif kind == TIME_HIGH:
            state[HIGH] = high = follow(high, word, 1 << 28)
        elif _other_word(kind, now, word & 0x1F01, state, triggers):
            return at + 1, int(count)
    return used, int(count)


@kernel
def evt21(
    words: NDArray[np.uint64],
    state: Int64s,
    t: Int64s,
    x: Uint16s,
    y: Uint16s,
    p: Uint8s,
    triggers: Int64s,
) -> tuple[int, int]:
    """The upper half is a word of EVT 2. The lower marks 32 pixels from its x onwards."""
    high, count, at = state[HIGH], np.uint64(0), 0
    while at < len(words) and int(count) + 32 <= len(t):
        both = int(np.int64(words[at]))
        word, mask = both >> 32 & 0xFFFF_FFFF, both & 0xFFFF_FFFF
        kind, now = word >> 28, high << 6 | word >> 22 & 63
        at += 1
        if kind <= 1:
            while mask:
                t[count], y[count], p[count] = now, word & 2047, kind
                x[count] = (word >> 11 & 2047) + trailing_zeros(mask)
                count, mask = count + _ONE, mask & mask - 1
        elif kind == TIME_HIGH:
            state[HIGH] = high = follow(high, word, 1 << 28)
        elif _other_word(kind, now, word & 0x1F01, state, triggers):
            break
    return at, int(count)


@kernel
def evt3(
    words: Uint16s, state: Int64s, t: Int64s, x: Uint16s, y: Uint16s, p: Uint8s, triggers: Int64s
) -> tuple[int, int]:
    """Only TIME_HIGH wraps. TIME_LOW may step back, and is taken as it is."""
    records = np.empty(12 * _RUN + 1, np.int64)
    at = count = claimed = 0
    while state[TRIGGERS_FOUND] < len(triggers):
        stop = min(at + min((len(t) - count) // 12, _RUN), len(words))
        if at == stop:
            break
        base_us = state[HIGH] << 12
        at, made = _records(words, at, stop, state, records, triggers)
        while claimed < count + made:
            claim(t, x, y, p, claimed)
            claimed += CLAIMED
        for row in range(made):
            record, to = records[row], np.uint64(count + row)
            t[to], x[to] = base_us | record >> 48, record
            y[to], p[to] = record >> 32, record >> 27 & 1
        count += made
    return at, count


@inlined
def _records(
    words: Uint16s, start: int, stop: int, state: Int64s, records: Int64s, triggers: Int64s
) -> tuple[int, int]:
    """Write a record for each event, until the high time changes. Returns the next word's place."""
    record, at, count = state[RECORD], np.uint64(start), np.uint64(0)
    while at < np.uint64(stop):
        word = int(np.int64(words[at]))
        kind, at = word >> 12, at + _ONE
        # The common types come in no predictable order, so they are handled with no branch: every
        # word writes the record, and only ADDR_X keeps it.
        sets = _SETS[np.uint64(kind)]
        records[count] = record = record & ~sets | word * _FOUR_TIMES & sets
        count += np.uint64(sets & 1)
        if sets:
            continue
        if kind == VECT_BASE_X:
            state[_BASE_X], state[_ON] = word & 0x7FF, word & 0x800
        elif VECT_12 <= kind <= VECT_8:
            pixels = 12 if kind == VECT_12 else 8
            first = record >> 32 << 32 | state[_ON] << 16 | state[_BASE_X]
            mask, more = word & (1 << pixels) - 1, True
            while more:
                for _ in range(2):  # Most masks have two bits at most, and so need no guess.
                    records[count] = first + trailing_zeros(mask)
                    count, mask = count + np.uint64(mask != 0), mask & mask - 1
                more = mask != 0
            state[_BASE_X] = min(state[_BASE_X] + pixels, 4096)
        elif kind == TIME_HIGH:
            if (word ^ state[HIGH]) & 0xFFF:  # Sensors repeat this word.
                state[HIGH] = follow(state[HIGH], word, 1 << 12)
                record &= ~_SETS[TIME_LOW]
                break
        elif word == _PADDING:
            continue
        elif _other_word(kind, state[HIGH] << 12 | record >> 48, word & 0xF01, state, triggers):
            break
    state[RECORD] = record
    return int(np.int64(at)), int(np.int64(count))


@inlined
def _other_word(kind: int, now: int, word: int, state: Int64s, triggers: Int64s) -> bool:
    """Note a word that is neither an event nor a time, and tell whether `triggers` is full."""
    state[TYPES_SEEN] |= 1 << kind
    if kind == TRIGGER:
        found = state[TRIGGERS_FOUND]
        triggers[found, 0], triggers[found, 1], state[TRIGGERS_FOUND] = now, word, found + 1
    return bool(state[TRIGGERS_FOUND] == len(triggers))
