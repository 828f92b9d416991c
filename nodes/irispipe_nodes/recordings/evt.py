"""Prophesee's EVT 2.0, 2.1 and 3.0: streams of words, whose top four bits give their type."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from irispipe_nodes.dvs.triggers import Trigger, Triggers
from irispipe_nodes.jit import kernel
from irispipe_nodes.recordings.clock import follow
from irispipe_nodes.recordings.decoder import BLOCK_EVENTS, Block, first_rows, fresh_columns
from irispipe_nodes.recordings.inline import CLAIMED, claim

WORDS = {"evt2": "<u4", "evt2.1": "<u8", "evt3": "<u2"}
ADDR_Y, ADDR_X, VECT_BASE_X, VECT_12, VECT_8, TIME_LOW = 0x0, 0x2, 0x3, 0x4, 0x5, 0x6
TIME_HIGH, TRIGGER = 0x8, 0xA
_UNDEFINED = {"evt2": 1 << 0x9, "evt2.1": 1 << 0x9, "evt3": 1 << 0x9 | 1 << 0xB | 1 << 0xD}
_HIGH, _NOW, _Y, _BASE_X, _ON, _TYPES_SEEN = range(6)
"""The places in a kernel's state."""
_MOST_TRIGGERS = 1024
_ONE = np.uint64(1)  # Positions are unsigned, which spares numba's test for negative indices.
Int64s = NDArray[np.int64]
Uint16s = NDArray[np.uint16]
Uint8s = NDArray[np.uint8]


class EvtStream:
    """Decodes one stream, cut anywhere between words. Times are counted from `t0_us`."""

    def __init__(self, version: str, t0_us: int = 0) -> None:
        self._version, self._t0_us = version, t0_us
        self._state = np.zeros(6, np.int64)
        self._triggers = np.empty((_MOST_TRIGGERS, 2), np.int64)
        self._timed = False
        self._untimed = 0
        self._last_type = TIME_HIGH

    def decode(self, words: NDArray[Any], share_done: float) -> Iterator[tuple[Block, Int64s]]:
        """Yield events, each with the triggers among them as rows of time and word."""
        shift = 8 * words.itemsize - 4
        if not self._timed:
            words = self._from_first_time(words, shift)
        if len(words):
            self._last_type = int(words[-1]) >> shift
        while len(words):
            columns = fresh_columns(BLOCK_EVENTS)
            decode = _KERNELS[self._version]
            used, count, found = decode(words, self._state, *columns, self._triggers)
            words, block = words[used:], first_rows(columns, count, share_done)
            if self._t0_us:
                block.t[:] += self._t0_us
            yield block, self._triggers[:found] + np.array([self._t0_us, 0])

    def triggers(self, words: NDArray[Any]) -> Iterator[Triggers | int]:
        for block, rows in self.decode(words, 0):
            t, word = rows.T
            if len(t):
                yield Triggers(t, np.where(word & 1, Trigger.RISING, Trigger.FALLING), word >> 8)
            elif len(block.t):
                yield int(block.t[-1])

    def faults(self) -> dict[str, str]:
        """Say what was wrong with the stream, once it has ended."""
        found = {}
        if self._untimed:
            found["untimed"] = (
                f"{self._untimed:,} words of events come before the first time, and are left out."
            )
        if self._state[_TYPES_SEEN] & _UNDEFINED[self._version]:
            found["words"] = (
                f"It has words that {self._version} doesn't define. It is damaged, and events "
                "near them may be wrong."
            )
        if self._version == "evt3" and self._last_type in (ADDR_Y, VECT_BASE_X):
            found["cut"] = "It is cut off in the middle of an event. All whole events are kept."
        return found

    def _from_first_time(self, words: NDArray[Any], shift: int) -> NDArray[Any]:
        types = words >> shift
        first = int((types == TIME_HIGH).argmax()) if TIME_HIGH in types else len(words)
        events = (ADDR_X, VECT_12, VECT_8) if self._version == "evt3" else (0, 1)
        self._untimed += int(np.isin(types[:first], events).sum())
        if first < len(words):
            self._timed = True
            high = int(words[first]) % 2**shift
            self._state[_HIGH] = high >> 32 if self._version == "evt2.1" else high
        return words[first:]


@kernel
def _evt2(
    words: NDArray[np.uint32],
    state: Int64s,
    t: Int64s,
    x: Uint16s,
    y: Uint16s,
    p: Uint8s,
    triggers: Int64s,
) -> tuple[int, int, int]:
    """Decode until the columns or `triggers` are full. Returns words, events and triggers done."""
    high, count, found, used = state[_HIGH], np.uint64(0), 0, min(len(words), len(t))
    for at in range(used):
        if not at % CLAIMED:
            claim(t, x, y, p, count)
        word = int(np.int64(words[at]))
        kind, now = word >> 28, high << 6 | word >> 22 & 63
        if kind <= 1:
            t[count], x[count], y[count], p[count] = now, word >> 11 & 2047, word & 2047, kind
            count += _ONE
        elif kind == TIME_HIGH:
            high = follow(high, word, 1 << 28)
        elif kind == TRIGGER:
            triggers[found, 0], triggers[found, 1] = now, word & 0x1F01
            found += 1
            if found == len(triggers):
                used = at + 1
                break
        else:
            state[_TYPES_SEEN] |= 1 << kind
    state[_HIGH] = high
    return used, int(count), found


@kernel
def _evt21(
    words: NDArray[np.uint64],
    state: Int64s,
    t: Int64s,
    x: Uint16s,
    y: Uint16s,
    p: Uint8s,
    triggers: Int64s,
) -> tuple[int, int, int]:
    """As `_evt2`, whose word is the upper half here. The lower marks 32 pixels from x onwards."""
    high, count, found, at = state[_HIGH], np.uint64(0), 0, 0
    while at < len(words) and int(count) + 32 <= len(t) and found < len(triggers):
        both = int(np.int64(words[at]))
        word, mask = both >> 32 & 0xFFFF_FFFF, both & 0xFFFF_FFFF
        kind, now = word >> 28, high << 6 | word >> 22 & 63
        at += 1
        if kind <= 1:
            while mask:
                t[count], y[count], p[count] = now, word & 2047, kind
                x[count] = (word >> 11 & 2047) + _lowest_bit(mask)
                count, mask = count + _ONE, mask & mask - 1
        elif kind == TIME_HIGH:
            high = follow(high, word, 1 << 28)
        elif kind == TRIGGER:
            triggers[found, 0], triggers[found, 1] = now, word & 0x1F01
            found += 1
        else:
            state[_TYPES_SEEN] |= 1 << kind
    state[_HIGH] = high
    return at, int(count), found


@kernel
def _evt3(
    words: Uint16s, state: Int64s, t: Int64s, x: Uint16s, y: Uint16s, p: Uint8s, triggers: Int64s
) -> tuple[int, int, int]:
    """As `_evt2`. Only TIME_HIGH wraps. TIME_LOW may step back, and is taken as it is."""
    high, now, row = state[_HIGH], state[_NOW], state[_Y]
    at, count, found, room = np.uint64(0), np.uint64(0), 0, np.uint64(len(t) - 12)
    claimed = np.uint64(0)
    while at < np.uint64(len(words)) and count < room:
        if count >= claimed:
            claim(t, x, y, p, claimed)
            claimed += np.uint64(CLAIMED)
        word = int(np.int64(words[at]))
        kind, value = word >> 12, word & 2047
        at += _ONE
        # The common types come in no predictable order, so they are handled with no branch: every
        # word is written as an event, and only ADDR_X keeps it.
        t[count], x[count], y[count], p[count] = now, value, row, word >> 11 & 1
        count += np.uint64(kind == ADDR_X)
        row = value if kind == ADDR_Y else row
        if 1 << kind & (1 << ADDR_X | 1 << ADDR_Y):
            continue
        if kind == TIME_LOW:
            now = high << 12 | word & 4095
        elif kind == VECT_BASE_X:
            state[_BASE_X], state[_ON] = value, word >> 11 & 1
        elif VECT_12 <= kind <= VECT_8:
            pixels = 12 if kind == VECT_12 else 8
            base_x, on, mask = state[_BASE_X], state[_ON], word & (1 << pixels) - 1
            while mask:
                t[count], x[count], y[count], p[count] = now, base_x + _lowest_bit(mask), row, on
                count, mask = count + _ONE, mask & mask - 1
            state[_BASE_X] = min(base_x + pixels, 4096)
        elif kind == TIME_HIGH:
            high = follow(high, word, 1 << 12)
            now = now if high == now >> 12 else high << 12  # Sensors repeat this word.
        elif kind == TRIGGER:
            triggers[found, 0], triggers[found, 1] = now, word & 0x0F01
            found += 1
            if found == len(triggers):
                break
        else:
            state[_TYPES_SEEN] |= 1 << kind
    state[_HIGH], state[_NOW], state[_Y] = high, now, row
    return int(at), int(count), found


@kernel
def _lowest_bit(mask: int) -> int:
    """Return the place of the lowest bit set. It is the exponent of that bit as a float."""
    return int(np.float64(mask & -mask).view(np.int64) >> 52) - 1023


_KERNELS: dict[str, Any] = {"evt2": _evt2, "evt2.1": _evt21, "evt3": _evt3}
