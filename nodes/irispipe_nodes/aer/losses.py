"""What a bus has lost of each frame, so that no verdict on part of a frame passes as whole."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from irispipe import freeze
from irispipe_nodes.aer.grants import LOST
from irispipe_nodes.aer.requests import Indices
from irispipe_nodes.jit import kernel


class Losses:
    """A count for each frame that has lost addresses, and may still have some on the bus."""

    def __init__(self) -> None:
        self._frames, self._counts = np.empty(0, np.uint32), np.empty(0, np.uint32)

    def count(self, departures: NDArray[Any], slots: NDArray[Any]) -> Indices:
        """Return, for each departure that was delivered, its frame's losses before it."""
        if len(losing := _losing(departures)):
            present = self._frames >= slots["tag"].min()
            known, counts = self._frames[present], self._counts[present]
            self._frames = np.union1d(known, losing)
            self._counts = np.zeros(len(self._frames), np.uint32)
            self._counts[self._frames.searchsorted(known)] = counts
        return freeze(_count(departures, self._frames, self._counts))


@kernel
def _losing(departures: NDArray[Any]) -> Indices:
    """Return the frames that lose addresses, with few repeats."""
    frames, count = np.empty(len(departures), np.uint32), 0
    for departure in departures:
        if departure["stamp"] == LOST and (count == 0 or frames[count - 1] != departure["tag"]):
            frames[count] = departure["tag"]
            count += 1
    return frames[:count]


@kernel
def _count(departures: NDArray[Any], losing: Indices, counts: Indices) -> Indices:
    lost, sent, row = np.empty(len(departures), np.uint32), 0, 0
    for departure in departures:
        frame = departure["tag"]
        while row > 0 and losing[row - 1] >= frame:
            row -= 1
        while row < len(losing) and losing[row] < frame:
            row += 1
        if departure["stamp"] == LOST:
            counts[row] += 1
        elif departure["stamp"] >= 0:
            lost[sent] = counts[row] if row < len(losing) and losing[row] == frame else 0
            sent += 1
    return lost[:sent]
