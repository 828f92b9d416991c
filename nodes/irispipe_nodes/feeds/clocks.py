"""A sensor's clock as seen from the host. All times are in microseconds; nothing reads a clock."""

from collections import deque

import numpy as np
from numpy.typing import NDArray

from irispipe_nodes.dvs.formats.sensor_clock import MOST_DRIFT, line_under

SECOND = 1_000_000
MEMORY_S, MIN_DRIFT_FIT_S = 120, 5
MAX_SLEW = 0.05


class ClockMap:
    """Maps sensor time to host time, by the line under all points of arrival against sensor time.

    The delay that even the quickest batch has can't be measured from the host.
    """

    def __init__(self) -> None:
        self.drift: float | None = None
        """Host seconds per sensor second, minus 1, once it is known."""
        self._lowest: deque[tuple[int, int]] = deque(maxlen=MEMORY_S)
        """For each second, the sensor time and the offset of its quickest batch."""
        self._anchor = 0, 0

    def observe(self, sensor_us: int, host_us: int) -> int:
        """Note that an event arrived at `host_us`, and return its delay above the line."""
        point, lowest = (sensor_us, host_us - sensor_us), self._lowest
        if not lowest:
            self._anchor = point
        if not lowest or sensor_us // SECOND > lowest[-1][0] // SECOND:
            self._fit()
            lowest.append(point)
        elif point[1] < lowest[-1][1] and sensor_us >= lowest[-1][0]:
            lowest[-1] = point
        if host_us < self.host_us(sensor_us):
            self._anchor = point
        return host_us - self.host_us(sensor_us)

    def host_us(self, sensor_us: int) -> int:
        """Return the earliest that an event of this time could arrive."""
        at_us, offset_us = self._anchor
        return sensor_us + offset_us + round((self.drift or 0) * (sensor_us - at_us))

    def _fit(self) -> None:
        if len(self._lowest) < MIN_DRIFT_FIT_S:
            return
        anchor, slope = line_under(self._lowest)
        if abs(slope) <= MOST_DRIFT:
            self.drift, self._anchor = slope, anchor
        else:
            self.drift, self._anchor = None, min(self._lowest, key=lambda point: point[1])


class Slew:
    """Turns sensor times into host times, following a changing estimate without a step."""

    def __init__(self, sensor_us: int, host_us: int) -> None:
        self._from = self._to = sensor_us, host_us
        self._rate = 1.0

    def aim(self, sensor_us: int, host_us: int) -> None:
        """Steer towards this pair of times, changing the rate by at most `MAX_SLEW`."""
        if (elapsed_us := sensor_us - self._to[0]) > 0:
            rate = (host_us - self._to[1]) / elapsed_us
            self._from, self._rate = self._to, min(max(rate, 1 - MAX_SLEW), 1 + MAX_SLEW)
            self._to = sensor_us, self._from[1] + round(elapsed_us * self._rate)

    def __call__(self, t_us: NDArray[np.int64]) -> NDArray[np.int64]:
        since_us: NDArray[np.int64] = np.rint((t_us - self._from[0]) * self._rate).astype(np.int64)
        return since_us + self._from[1]
