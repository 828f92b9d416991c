"""Events that wait for their window to close, nearly in order of time.

Where no event is more than `lag` behind an earlier one, a binary search for `t - lag` leaves only
events before `t` on its left, and one for `t + lag` none on its right. So only the few between
are compared one by one.
"""

from collections import deque

import numpy as np
from numpy.typing import NDArray

from irispipe_nodes.dvs.events import Events
from irispipe_nodes.jit import kernel

Times = NDArray[np.int64]
_Run = tuple[Times, Events, int]
"""When each of a packet's events is due, the packet, and the first row that still waits."""
_BLOCK = 1024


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

    def take(self, end_us: int) -> Events | None:
        """Remove and return the events due before `end_us`, if there are any."""
        runs, lag_us = self._runs, self.lag_us
        taken: list[Events] = []
        kept: list[_Run] = []
        while runs:
            due_us, events, start = runs.popleft()
            low = high = max(int(due_us.searchsorted(end_us - lag_us)), start)
            if start < low:
                taken.append(events[start:low])
            if lag_us:
                high = max(int(due_us.searchsorted(end_us + lag_us)), low)
            if low < high:
                mixed, early = events[low:high], due_us[low:high] < end_us
                if early.any():
                    taken.append(mixed[early])
                if not early.all():
                    kept.append((due_us[low:high][~early], mixed[~early], 0))
            if high < len(due_us):
                kept.append((due_us, events, high))
                break
        runs.extendleft(kept[::-1])
        return Events.merge(taken) if len(taken) > 1 else taken[0] if taken else None


@kernel
def survey(t: Times, newest_us: int, stale_us: int) -> tuple[int, int, int]:
    """Read times up to the first that is more than `stale_us` behind the newest before it.

    Returns how many were read, the newest time, and the furthest that any was behind.
    """
    lag_us = 0
    for start in range(0, len(t), _BLOCK):
        block = t[start : start + _BLOCK]
        # Most blocks are in order, and this test of that is vectorised.
        steps_back = block[0] < newest_us
        for row in range(len(block) - 1):
            steps_back |= block[row + 1] < block[row]
        if not steps_back:
            newest_us = block[-1]
            continue
        for row in range(len(block)):
            if block[row] < newest_us - stale_us:
                return start + row, newest_us, lag_us
            newest_us = max(newest_us, block[row])
            lag_us = max(lag_us, newest_us - block[row])
    return len(t), newest_us, lag_us
