"""DVS events as a link carries them: nanoseconds, an address, and the polarity as a tag."""

import numpy as np
from numpy.typing import NDArray

from irispipe import freeze
from irispipe_nodes.aer.state import Indices, Times
from irispipe_nodes.dvs.events import Events
from irispipe_nodes.jit.indexing import at
from irispipe_nodes.jit.kernels import kernel

Coordinates = NDArray[np.uint16]


def to_addresses(events: Events, t_ns: Times) -> tuple[Times, Indices, Indices]:
    """Return the times, addresses and polarities of the events that lie inside the sensor."""
    t_ns, address, tag = _encode(t_ns, events.x, events.y, events.p, events.width, events.height)
    return freeze(t_ns), freeze(address), freeze(tag)


def to_events(t_ns: Times, address: Indices, tag: Indices, width: int, height: int) -> Events:
    t, x, y, p = _decode(t_ns, address, tag, width)
    return Events(freeze(t), freeze(x), freeze(y), freeze(p), width, height)


@kernel
def _encode(
    t: Times, x: Coordinates, y: Coordinates, p: NDArray[np.uint8], width: int, height: int
) -> tuple[Times, Indices, Indices]:
    t_ns, kept = np.empty(len(t), np.int64), 0
    address, tag = np.empty(len(t), np.uint32), np.empty(len(t), np.uint32)
    for event in range(len(t)):
        t_ns[at(kept)], tag[at(kept)] = t[event], p[event]
        address[at(kept)] = x[event] + width * y[event]
        kept += (x[event] < width) & (y[event] < height)
    return t_ns[:kept], address[:kept], tag[:kept]


@kernel
def _decode(
    t_ns: Times, address: Indices, tag: Indices, width: int
) -> tuple[Times, Coordinates, Coordinates, NDArray[np.uint8]]:
    x, y = np.empty(len(t_ns), np.uint16), np.empty(len(t_ns), np.uint16)
    for event in range(len(t_ns)):
        row = np.int64(address[event] / width)  # Exact, and unlike `//` it is vectorised.
        x[event], y[event] = address[event] - row * width, row
    return t_ns // 1000, x, y, tag.astype(np.uint8)
