"""Writing Prophesee's RAW files, encoded as EVT 3.0."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from irispipe import InputError
from irispipe_nodes.dvs.events import Events
from irispipe_nodes.dvs.formats.prophesee.evt_kernels import ADDR_X, ADDR_Y, TIME_HIGH, TIME_LOW
from irispipe_nodes.jit.kernels import kernel

_SIDE = 2048
_LATEST_START_US = 2**36
"""A start before this (19 hours) is written as a silence, since readers count time from zero."""
_LONGEST_US = 2**42
_NOW, _ROW = range(2)
"""Indices into the state of `_encode`: the last time and y that it wrote."""


def write_evt3(path: Path, packets: Iterator[Events], size: tuple[int, int]) -> list[str]:
    if max(size) > _SIDE:
        raise InputError(f"EVT 3 holds {_SIDE} pixels a side. Convert to .h5 or .npy instead.")
    first = next(packets, None)
    start_us = 0 if first is None else int(first.t.min())
    t0_us = 0 if 0 <= start_us < _LATEST_START_US else start_us
    width, height = size
    lines = ["evt 3.0", f"format EVT3;height={height};width={width}", f"geometry {width}x{height}"]
    lines += [f"t0 {t0_us}"] * bool(t0_us)
    state, count = np.array([-1, -1]), 0
    with path.open("wb") as file:
        file.write("".join(f"% {line}\n" for line in [*lines, "end"]).encode())
        for events in () if first is None else chain([first], packets):
            t = events.t - t0_us
            wraps = max(int(t.max()) - int(state[_NOW]), 0) >> 24 if t.max() < _LONGEST_US else 0
            words = np.empty(5 * len(t) + 3 * wraps + 16, "<u2")
            done, used = _encode(t, events.x, events.y, events.p, state, words)
            if done < len(t):
                raise InputError(
                    f"EVT 3 can't hold event {count + done:,}, at {events.t[done]} µs and pixel "
                    f"({events.x[done]}, {events.y[done]}): time falls or leaps too far there, or "
                    f"the pixel is beyond {_SIDE - 1}. Convert to .h5 or .npy instead."
                )
            file.write(words[:used].data)
            count += done
    remark = (
        f"EVT 3 times start near zero, so {t0_us} µs is in the header as t0. irispipe adds it "
        "back, and most other readers don't."
    )
    return [remark] if t0_us else []


@kernel
def _encode(
    t: NDArray[np.int64],
    x: NDArray[np.uint16],
    y: NDArray[np.uint16],
    p: NDArray[np.uint8],
    state: NDArray[np.int64],
    words: NDArray[np.uint16],
) -> tuple[int, int]:
    """Return the numbers of events and words written. Stops at an event that EVT 3 can't hold."""
    now, row, used = state[_NOW], state[_ROW], 0
    for event in range(len(t)):
        high, before = t[event] >> 12, max(now, 0) >> 12
        wraps = (high >> 12) - (before >> 12)
        fits = 0 <= t[event] < _LONGEST_US and wraps >= 0 and before - high < 2048
        if not fits or max(x[event], y[event]) >= _SIDE or used + 3 * wraps + 7 > len(words):
            return event, used
        if now < 0:
            words[used] = TIME_HIGH << 12 | (0 if wraps else high)
            used += 1
        # Readers count a wrap only when TIME_HIGH falls from its largest value, and may take a
        # long leap for a step back. So each wrap goes by way of the middle and the largest value.
        for _ in range(wraps):
            words[used], words[used + 1] = TIME_HIGH << 12 | max(before & 4095, 2048), 0x8FFF
            words[used + 2], before, used = TIME_HIGH << 12, 0, used + 3
        if high != before and (now >= 0 or wraps):
            if (high & 4095) - (before & 4095) > 2048:
                words[used] = TIME_HIGH << 12 | (before & 4095) + 2048
                used += 1
            words[used] = TIME_HIGH << 12 | high & 4095
            used += 1
        if t[event] != now:
            words[used], now, used = TIME_LOW << 12 | t[event] & 4095, t[event], used + 1
        if y[event] != row:
            words[used], row, used = ADDR_Y << 12 | y[event], y[event], used + 1
        words[used] = ADDR_X << 12 | (p[event] != 0) << 11 | x[event]
        used += 1
    state[_NOW], state[_ROW] = now, row
    return len(t), used
