"""Taking IMU samples, frames and triggers by time, to send them in step with the events."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from irispipe_nodes.dvs.cutter import STALE_US
from irispipe_nodes.picture import Picture
from irispipe_nodes.recordings.decoder import Side

Times = NDArray[np.int64]
ENDED = 2**63 - 1
_ERA, _LAST_ERA = 2**53, 1000


class Eras:
    """Turns a stream's times into keys that never fall: each clock restart begins a new era."""

    def __init__(self) -> None:
        self._era, self._last_us = 0, -_ERA

    def keys(self, t_us: Times) -> Times:
        restarts = np.diff(t_us, prepend=self._last_us) < -STALE_US
        eras = np.minimum(self._era + np.cumsum(restarts), _LAST_ERA)
        self._era, self._last_us = int(eras[-1]), int(t_us[-1])
        return np.maximum.accumulate(eras * _ERA + t_us)

    def key(self, t_us: int) -> int:
        return int(self.keys(np.array([t_us]))[0])


class Track:
    """One stream's data from `start_us` up to `end_us`, with `shift_us` added to its times."""

    def __init__(
        self, parts: Iterator[Side | int], start_us: int, end_us: int, shift_us: int
    ) -> None:
        self._parts, self._bounds, self._shift_us = parts, (start_us, end_us), shift_us
        self._eras = Eras()
        self.key = self.t_us = ENDED
        """Of the next item. No data is earlier."""
        self._advance()

    def take(self, until: int) -> Side | None:
        """Return the next data with keys up to `until`, if the current part has any."""
        part, stop = self._part, int(self._keys.searchsorted(until, "right"))
        if self.key > until:
            return None
        rows, (start_us, end_us) = np.arange(self._start, stop), self._bounds
        rows = rows[(self._times[rows] >= start_us) & (self._times[rows] < end_us)]
        self._move_to(stop)
        if isinstance(part, int) or not len(rows):
            return None
        if isinstance(part, Picture):
            return replace(part, t_us=part.t_us + self._shift_us)
        t_us, *others = (getattr(part, field.name)[rows] for field in part.payload_fields)
        return type(part)(t_us + self._shift_us, *others)

    def _move_to(self, row: int) -> None:
        if row == len(self._keys):
            return self._advance()
        self._start, self.key = row, int(self._keys[row])
        self.t_us = int(self._times[row:].min()) + self._shift_us
        return None

    def _advance(self) -> None:
        part = next(self._parts, None)
        self._part: Side | int = 0 if part is None else part
        self._times = np.atleast_1d(self._part if isinstance(self._part, int) else self._part.t_us)
        self._keys = self._eras.keys(self._times + self._shift_us)
        if part is None or self._times.min() - STALE_US >= self._bounds[1]:
            self.key = self.t_us = ENDED
        else:
            self._move_to(0)
