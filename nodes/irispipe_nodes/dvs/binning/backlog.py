"""Events that wait for their window to close, nearly in order of time.

Where no event is more than `lag` behind an earlier one, a binary search for `t - lag` leaves only
events before `t` on its left, and one for `t + lag` none on its right. So only the few between
are compared one by one.
"""

from collections import deque
from typing import Any

import numpy as np
from numpy.typing import NDArray

from irispipe import freeze
from irispipe_nodes.dvs.binning.accumulate import accumulate
from irispipe_nodes.dvs.events import Bin, Events, Rows
from irispipe_nodes.jit.kernels import kernel

Times = NDArray[np.int64]
_Run = tuple[Times, Events, int]
"""When each of a packet's events is due, the packet, and the first row that still waits."""
_BATCH_PIXELS = 2**17
"""Small windows are counted several to a call, in as many planes as stay in the L2 cache."""


class Backlog:
    """A queue that is emptied by time, and gives events back in order of arrival."""

    def __init__(self) -> None:
        self._runs: deque[_Run] = deque()
        self.lag_us = 0
        """The furthest that any event so far was behind an earlier one."""

    def __bool__(self) -> bool:
        return bool(self._runs)

    def add(self, events: Events, lag_us: int, due_us: Times) -> None:
        """Queue at least one event. Each is due at its own time, unless it came late."""
        self._runs.append((due_us, events, 0))
        self.lag_us = max(self.lag_us, lag_us)

    def oldest_us(self) -> int:
        """Return the earliest time at which a waiting event is due."""
        due_us, _, start = self._runs[0]
        oldest = int(due_us[start])
        if self.lag_us:
            for due_us, _, start in self._runs:
                near = due_us.searchsorted(oldest + self.lag_us)
                oldest = int(due_us[start:near].min(initial=oldest))
                if near < len(due_us):
                    break
        return oldest

    def take(self, end_us: int) -> list[Rows]:
        """Remove and return the events due before `end_us`."""
        runs = self._runs
        taken: list[Rows] = []
        kept: list[_Run] = []
        last = False
        while runs and not last:
            due_us, events, start = runs.popleft()
            low, high, last = _divide(due_us, start, end_us, self.lag_us)
            if start < low:
                taken.append((events, start, low))
            if low < high:
                mixed, early = events[low:high], due_us[low:high] < end_us
                taken.append((mixed[early], 0, int(np.count_nonzero(early))))
                kept.append((freeze(due_us[low:high][~early]), mixed[~early], 0))
            if high < len(due_us):
                kept.append((due_us, events, high))
        runs.extendleft(kept[::-1])
        return taken

    def take_bins(self, start_us: int, window_us: int, until_us: int) -> tuple[list[Bin], int]:
        """Remove plain windows from the oldest packet, and return them and their events' number.

        This spares small windows most of their fixed cost. It may return none.
        """
        if not self._runs:
            return [], 0
        due_us, events, first = self._runs[0]
        most = _BATCH_PIXELS // max(events.width * events.height, 1)
        most = min(most, (min(until_us, due_us.item(-1)) - start_us) // window_us)
        if most < 2:
            return [], 0
        planes = np.empty((most, events.height, events.width), np.int32)
        stops, columns = np.empty(most, np.int64), (due_us, events.x, events.y, events.p)
        count = _count_windows(planes, stops, *columns, first, start_us, window_us, self.lag_us)
        planes.setflags(write=False)
        bins, start = [], first
        for index, stop in enumerate(stops.tolist()[:count]):
            rows, end_us = ((events, start, stop),), start_us + window_us
            bins.append(Bin.counted(rows, stop - start, planes[index], start_us, end_us))
            start, start_us = stop, end_us
        self._runs[0] = due_us, events, start
        return bins, start - first


@kernel
def _divide(due_us: Times, start: int, end_us: int, lag_us: int) -> tuple[int, int, bool]:
    """Return the first row not due before `end_us`, and the row after the last one that is.

    The third value says whether this packet shows that no later one has any that are.
    """
    low = start + int(np.searchsorted(due_us[start:], end_us - lag_us))
    while low < len(due_us) and due_us[low] < end_us:
        low += 1
    high = low
    for row in range(low, len(due_us)):
        if due_us[row] >= end_us + lag_us:
            return low, high, True
        if due_us[row] < end_us:
            high = row + 1
    return low, high, False


@kernel
def _count_windows(
    planes: NDArray[np.int32],
    stops: Times,
    due_us: Times,
    x: Any,
    y: Any,
    p: Any,
    start: int,
    start_us: int,
    window_us: int,
    lag_us: int,
) -> int:
    """Fill a plane and a stop for each window, and return their number.

    It ends before one that is empty, is no single run of rows, or has events outside the sensor.
    """
    for index in range(len(planes)):
        stop, high, last = _divide(due_us, start, start_us + (index + 1) * window_us, lag_us)
        if stop == start or stop < high or not last:
            return index
        planes[index].fill(0)
        if accumulate(planes[index], x, y, p, start, stop):
            return index
        stops[index] = start = stop
    return len(planes)
