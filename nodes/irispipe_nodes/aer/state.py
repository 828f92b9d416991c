"""The records that the kernels of a link share. Times are in ticks since the link's first event."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Times = NDArray[np.int64]
Indices = NDArray[np.uint32]
UNLIMITED = 2**62


class Rules(NamedTuple):
    """A link's design, in the numbers that its kernels use."""

    policy: int
    reorders: bool
    """Whether the policy chooses by address, so that an event can overtake another."""
    width: int
    pixels: int
    transfer: int
    """The time of one transfer."""
    row_transfer: int
    """The time to send a row's address."""
    queue_size: int
    one_per_pixel: bool
    resets: bool
    ticks_per_ns: int
    zero_ns: int = 0
    """The stream time of tick 0."""
    address_work: int = 0
    """The receiver's time for an address, or 0 if there is no receiver."""
    verdict_work: int = 0
    fifo_size: int = UNLIMITED
    stalls: bool = False


State: TypeAlias = Any
"""A record of the type `STATE`."""
STATE = np.dtype(
    [
        ("now", "i8"),  # Every event before this time has arrived.
        ("newest", "i8"),  # The latest timestamp.
        ("free", "i8"),  # The earliest time for the next grant.
        ("crossed", "i8"),  # When the last transfer ended.
        ("frame", "i8"),  # The newest frame, under early reset.
        ("departed", "i8"),  # The rows of the departures that are filled.
        # The queue.
        ("waiting", "i8"),
        ("slots_used", "i8"),  # The most events that ever waited.
        ("next_ticket", "i8"),
        # The policies.
        ("cursor", "i8"),  # The address at which the next search or the scanner goes on.
        ("row_end", "i8"),  # The address after the row whose burst is under way.
        ("row_ticket", "i8"),  # The first ticket that came too late for that burst.
        ("silent_from", "i8"),  # Without an arbiter: when the last sender falls silent.
        # The receiver.
        ("done", "i8"),  # When it will have emptied its FIFO.
        ("done_frame", "i8"),  # The newest frame that it has seen.
        ("fifo_first", "i8"),
        ("fifo_end", "i8"),
        # The figures of the report.
        ("wait_sum", "f8"),  # One running sum, so that packet boundaries can't change it.
        *((name, "i8") for name in ("wait_max", "row_time", "stalled", "queue_peak", "fifo_peak")),
        *((name, "i8") for name in ("granted", "inversions", "unordered")),
        *((name, "i8") for name in ("queue_full", "collided", "fifo_full", "withdrawn")),
    ]
)

Departures = NDArray[Any]
"""Rows of the type `DEPARTURE`, one for each event that has been delivered or lost."""
DEPARTURE = np.dtype(
    [("delivery", "i8"), ("arrival", "i8"), ("address", "u4"), ("tag", "u4")], align=True
)
LOST = -1
"""The time of delivery of an event that was lost."""
