"""Counts each frame's lost addresses, so that no verdict on part of a frame passes as complete."""

import numpy as np

from irispipe import freeze
from irispipe_nodes.aer.requests import Requests, waiting_tags
from irispipe_nodes.aer.state import LOST, Departures, Indices
from irispipe_nodes.jit.kernels import kernel


class FrameLosses:
    """A count for each frame that has lost addresses, and may still have some on the bus."""

    def __init__(self) -> None:
        self._table = np.empty((0, 2), np.uint32)
        """Rows of a frame and its count, by rising frame."""
        self._kept = 0
        """How many rows remained when finished frames were last forgotten."""

    def count(self, departures: Departures) -> Indices:
        """Return, for each departure that was delivered, its frame's losses before it."""
        lost, self._table = _count(departures, self._table)
        return freeze(lost)

    def forget_finished_frames(self, requests: Requests, waiting: int) -> None:
        """This reads the whole queue, so it is done only once the table has grown enough."""
        if len(self._table) > 2 * self._kept + 64 + len(requests.slots) // 256:
            frames = self._table[:, 0]
            unfinished = [frames[-1], *np.unique(waiting_tags(requests, waiting))]
            self._table = self._table[np.isin(frames, unfinished)]
            self._kept = len(self._table)


@kernel
def _count(departures: Departures, table: Indices) -> tuple[Indices, Indices]:
    lost, sent, row = np.empty(len(departures), np.uint32), 0, len(table)
    for departure in departures:
        frame = departure.tag
        while row > 0 and table[row - 1, 0] >= frame:
            row -= 1
        while row < len(table) and table[row, 0] < frame:
            row += 1
        known = row < len(table) and table[row, 0] == frame
        if departure.delivery != LOST:
            lost[sent] = table[row, 1] if known else 0
            sent += 1
        elif known:
            table[row, 1] += 1
        else:
            table = np.concatenate((table[:row], np.array([[frame, 1]], np.uint32), table[row:]))
    return lost[:sent], table
