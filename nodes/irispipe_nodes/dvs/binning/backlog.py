"""Events that wait for their window to close, nearly in order of time.

Where no event is more than `lag` behind an earlier one, a binary search for `t - lag` leaves only
events before `t` on its left, and one for `t + lag` none on its right. So only the few between
are compared one by one.
"""

from collections import deque

import numpy as np
from numpy.typing import NDArray

from irispipe import freeze
from irispipe_nodes.dvs.events import Events, Rows
from irispipe_nodes.jit.kernels import kernel

Times = NDArray[np.int64]
_Run = tuple[Times, Events, int]
"""When each of a packet's events is due, the packet, and the first row that still waits."""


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
