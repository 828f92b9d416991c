"""jAER's 32-bit addresses, as AEDAT 2 files and its UDP stream carry them.

jAER counts y from the bottom and mirrors the x of events. Both are undone here.
"""

import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from irispipe_nodes.jit import kernel
from irispipe_nodes.recordings.clock import Clock
from irispipe_nodes.recordings.decoder import Columns

RECORD = np.dtype([("address", ">u4"), ("t", ">i4")])


class Chip(NamedTuple):
    width: int
    height: int
    davis: bool
    """Whether addresses have the DAVIS layout, rather than that of the DVS128."""


DVS128 = Chip(128, 128, davis=False)
CHIPS = {
    "dvs128|tmpdiff128": DVS128,
    "davis128": Chip(128, 128, davis=True),
    "davis240|dvs240|sbret[12]0": Chip(240, 180, davis=True),
    "davis208": Chip(208, 192, davis=True),
    "davis346": Chip(346, 260, davis=True),
    "davis640|davishet640": Chip(640, 480, davis=True),
}


def chip_named(name: str) -> Chip | None:
    """Look up a name such as "DAVIS240C" or "ch.unizh.ini.jaer.chip.retina.DVS128"."""
    last = name.rpartition(".")[2].lower()
    return next((chip for pattern, chip in CHIPS.items() if re.search(pattern, last)), None)


def decode_events(records: NDArray[np.void], chip: Chip, clock: Clock) -> Columns:
    """Return fresh t, x, y and p from an array of `RECORD`, less frame, IMU and trigger words.

    An address beyond the chip gives an x or y beyond it too.
    """
    t = clock.unwrap(records["t"])
    x, y, p = (np.empty(len(t), kind) for kind in ("u2", "u2", "u1"))
    count = _events(records["address"].astype(np.uint32), *chip, t, x, y, p)
    return t[:count], x[:count], y[:count], p[:count]


@kernel
def _events(
    addresses: NDArray[np.uint32],
    width: int,
    height: int,
    davis: bool,
    t: NDArray[np.int64],
    x: NDArray[np.uint16],
    y: NDArray[np.uint16],
    p: NDArray[np.uint8],
) -> int:
    count = np.uint64(0)
    for row in range(len(addresses)):
        address = np.int64(addresses[row])
        if davis:
            is_event = address & 0x8000_0400 == 0
            across, up, on = address >> 12 & 0x3FF, address >> 22 & 0x1FF, address >> 11 & 1
        else:
            is_event = address & 0x8000_8000 == 0
            across, up, on = address >> 1 & 0x7F, address >> 8 & 0x7F, ~address & 1
        t[count], p[count] = t[row], on
        x[count] = width - 1 - across if across < width else across
        y[count] = height - 1 - up if up < height else up
        count += np.uint64(is_event)
    return int(count)
