"""What a pass over a recording finds."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from irispipe import freeze
from irispipe_nodes.dvs.backlog import survey
from irispipe_nodes.dvs.cutter import STALE_US
from irispipe_nodes.jit import kernel
from irispipe_nodes.recordings.decoder import LATEST_US, Block

_NEVER = -(2**62)


@dataclass
class Contents:
    events: int = 0
    on: int = 0
    t_first_us: int | None = None
    t_last_us: int | None = None
    extent: tuple[int, int] = (0, 0)
    """The largest x and y, plus one."""
    outside: int = 0
    """How many events lie beyond the sensor."""
    steps_back: int = 0
    """How many events are earlier than the one before."""
    restarts: int = 0
    """How many of those steps are longer than a second."""
    lag_us: int = 0
    """The furthest that an event is behind an earlier one, leaving out restarts."""
    silence_us: int = 0
    """The longest step forward."""
    _newest_us: int = _NEVER

    def add(self, block: Block, sensor: tuple[int, int]) -> None:
        """Count the next block, and freeze it. A time out of range raises `OverflowError`."""
        t, x, y, p = freeze(block.t), freeze(block.x), freeze(block.y), freeze(block.p)
        if self.t_last_us is None:
            self.t_first_us = self.t_last_us = int(t[0])
        furthest_us, steps_back, silence_us, right, bottom, on = _measure(
            t, x, y, p, self.t_last_us
        )
        if furthest_us >= LATEST_US:
            raise OverflowError
        self.events += len(t)
        self.on += on
        self.steps_back += steps_back
        self.silence_us = max(self.silence_us, silence_us)
        self.extent = max(self.extent[0], right + 1), max(self.extent[1], bottom + 1)
        if right >= sensor[0] or bottom >= sensor[1]:
            self.outside += int(np.count_nonzero((x >= sensor[0]) | (y >= sensor[1])))
        self.t_last_us = int(t[-1])
        if not steps_back and t[0] >= self._newest_us:
            self._newest_us = self.t_last_us
            return
        while len(t):
            read, self._newest_us, lag_us = survey(t, self._newest_us, STALE_US)
            self.lag_us, t = max(self.lag_us, lag_us), t[read:]
            if len(t):
                self._newest_us, self.restarts = _NEVER, self.restarts + 1

    def faults(self) -> list[str]:
        found = []
        if self.steps_back > self.restarts:
            count = self.steps_back - self.restarts
            found.append(f"Time steps back at {count:,} events. All are kept.")
        if self.restarts:
            found.append(
                f"Time jumps back by over a second, as when a clock restarts (times: "
                f"{self.restarts:,}). All events are kept, with their times as stored."
            )
        if self.outside:
            found.append(
                f"{self.outside:,} events lie beyond the sensor's size, and are left out of "
                "windows. Events span {}×{}.".format(*self.extent)
            )
        return found


@kernel
def _measure(
    t: NDArray[np.int64],
    x: NDArray[np.uint16],
    y: NDArray[np.uint16],
    p: NDArray[np.uint8],
    before: int,
) -> tuple[int, int, int, int, int, int]:
    """Each loop keeps to one width of number, so that it is vectorised in full."""
    low, high, steps_back, silence_us = t[0], t[0], int(t[0] < before), t[0] - before
    for row in range(len(t) - 1):
        low, high = min(low, t[row + 1]), max(high, t[row + 1])
        steps_back += t[row + 1] < t[row]
        silence_us = max(silence_us, t[row + 1] - t[row])
    right, bottom, on = x[0], y[0], np.uint32(0)
    for row in range(len(x)):
        right, bottom = max(right, x[row]), max(bottom, y[row])
    for row in range(len(p)):
        on = np.uint32(on + p[row])
    return max(high, -(low + 1)), steps_back, silence_us, int(right), int(bottom), int(on)
