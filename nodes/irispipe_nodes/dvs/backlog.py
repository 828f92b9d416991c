"""Events that wait for their window to close, nearly in order of time.

Where no event is more than `lag` behind an earlier one, a binary search for `t - lag` leaves only
events before `t` on its left, and one for `t + lag` none on its right. So only the few between
are compared one by one.
"""

from collections import deque
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from irispipe import freeze
from irispipe_nodes.dvs.events import Events
from irispipe_nodes.jit import kernel

Times = NDArray[np.int64]
_BLOCK = 256


class _Run(NamedTuple):
    """Consecutive events, never none."""

    due_us: Times
    t: Times
    x: NDArray[np.uint16]
    y: NDArray[np.uint16]
    p: NDArray[np.uint8]

    def rows(self, rows: slice | NDArray[np.bool_]) -> "_Run":
        return _Run(self.due_us[rows], self.t[rows], self.x[rows], self.y[rows], self.p[rows])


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
        self._runs.append(_Run(due_us, events.t, events.x, events.y, events.p))
        self.lag_us = max(self.lag_us, lag_us)

    def oldest_us(self) -> int:
        """Return the earliest time at which a waiting event is due."""
        oldest = int(self._runs[0].due_us[0])
        if self.lag_us:
            for due_us, *_ in self._runs:
                near = due_us.searchsorted(oldest + self.lag_us)
                oldest = int(due_us[:near].min(initial=oldest))
                if near < len(due_us):
                    break
        return oldest

    def take(self, end_us: int, width: int, height: int) -> Events | None:
        """Remove and return the events due before `end_us`, if there are any."""
        taken: list[_Run] = []
        kept: list[_Run] = []
        while self._runs:
            run = self._runs.popleft()
            if run.due_us[-1] < end_us - self.lag_us:
                taken.append(run)
                continue
            low = high = run.due_us.searchsorted(end_us - self.lag_us)
            if self.lag_us:
                high = run.due_us.searchsorted(end_us + self.lag_us)
                early = run.due_us[low:high] < end_us
                count = np.count_nonzero(early)
                if early[:count].all():
                    low = high = low + count
            if low:
                taken.append(run.rows(slice(low)))
            if low < high:
                mixed = run.rows(slice(low, high))
                taken.append(mixed.rows(early))
                kept.append(mixed.rows(~early))
            if high < len(run.t):
                kept.append(run.rows(slice(high, None)))
                if run.due_us[-1] >= end_us + self.lag_us:
                    break
        self._runs.extendleft(reversed(kept))
        if not taken:
            return None
        columns: Any = taken[0][1:]
        if len(taken) > 1:
            columns = [np.concatenate(parts) for parts in list(zip(*taken, strict=True))[1:]]
        t, x, y, p = map(freeze, columns)
        return Events(t, x, y, p, width, height)


@kernel
def survey(t: Times, newest_us: int, stale_us: int) -> tuple[int, int, int]:
    """Read times up to the first that is more than `stale_us` behind the newest before it.

    Returns how many were read, the newest time, and the furthest that any was behind.
    """
    lag_us = 0
    for start in range(0, len(t), _BLOCK):
        block = t[start : start + _BLOCK]
        # Most blocks are in order, and this test of that is vectorised.
        steps_back = np.int64(block[0] < newest_us)
        for row in range(len(block) - 1):
            steps_back += block[row + 1] < block[row]
        if not steps_back:
            newest_us = block[-1]
            continue
        for row in range(len(block)):
            if block[row] < newest_us - stale_us:
                return start + row, newest_us, lag_us
            newest_us = max(newest_us, block[row])
            lag_us = max(lag_us, newest_us - block[row])
    return len(t), newest_us, lag_us
