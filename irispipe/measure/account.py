"""What one host knows of its part of a run, in the form that hosts exchange."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from irispipe.measure.board import BEGAN_NS, BLOCKED_SINCE_NS, ENDED_NS, Board


@dataclass
class Account:
    nodes: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Each node's pid, settings, results and so on."""
    processes: dict[str, dict[str, Any]] = field(default_factory=dict)
    clock_error_ns: dict[str, float] = field(default_factory=dict)
    """By other host."""
    places: NDArray[np.int64] = field(default_factory=lambda: np.zeros(0, np.int64))
    values: NDArray[np.int64] = field(default_factory=lambda: np.zeros(0, np.int64))
    """The board's words that are not zero."""
    final: bool = False

    def read(self, board: Board) -> None:
        words = np.array(board.words)  # A copy, since the workers go on writing.
        self.places = np.flatnonzero(words)
        self.values = words[self.places]

    def add_to(self, board: Board, clock_offset_ns: int) -> None:
        """Add these counts to `board`. No word is written by two hosts."""
        own = Board(board.layout)
        np.asarray(own.words)[self.places] = self.values
        for words in own.nodes:
            for moment in (BEGAN_NS, ENDED_NS, BLOCKED_SINCE_NS):
                words[moment] += clock_offset_ns if words[moment] else 0
        np.asarray(board.words)[:] += np.asarray(own.words)
