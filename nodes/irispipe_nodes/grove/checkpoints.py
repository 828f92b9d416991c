"""A trained model of cells, which judges a frame at a few checkpoints until it is sure enough."""

from bisect import bisect_right
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from irispipe_nodes.grove.method import UNDECIDED, Arrays, Costs, Task
from irispipe_nodes.grove.patterns import Lattice, find_leads, list_rows, receive
from irispipe_nodes.jit.kernels import kernel
from irispipe_nodes.jit.lanes import LANES, sum_rows, whole_lanes

_TYPES = [np.dtype(name) for name in ("uint8", "uint8", "int8", "int64")]
_CYCLES_PER_CELL = 50
"""To sort four leads (22), name their leaf (22) and list its row (6)."""


class _Tables(NamedTuple):
    """The constant arrays of a model. `Lattice` describes the first three."""

    sensor: NDArray[np.int64]
    geometry: NDArray[np.int64]
    bands: NDArray[np.uint16]
    scores: NDArray[np.int8]
    """Flat, and padded for `sum_rows`."""
    exits: NDArray[np.int64]


class _Memory(NamedTuple):
    """The arrays that are written during a frame. The first four have an entry for each block."""

    counts: NDArray[np.uint32]
    rank_sums: NDArray[np.int64]
    leads: NDArray[np.int16]
    leaves: NDArray[np.uint8]
    rows: NDArray[np.uint16]
    totals: NDArray[np.int32]
    """Each class's score."""


class Checkpoints:
    """A class's score at a checkpoint is half its previous score, plus an entry for each cell."""

    def __init__(self, task: Task, lattice: Lattice, scores: NDArray[Any], exits: NDArray[Any]):
        self.task, self.lattice = task, lattice
        table = np.concatenate([scores.ravel(), np.zeros(LANES - 1, np.int8)])
        self.scores = table[: scores.size].reshape(scores.shape)
        """Checkpoints × rows × classes."""
        self.exits = np.ascontiguousarray(exits)
        """By checkpoint: the addresses before it, and the lead over the runner-up that decides."""
        self.tables = _Tables(lattice.sensor, lattice.geometry, lattice.bands(), table, self.exits)
        self._times, blocks = self.exits[:, 0].tolist(), lattice.height * lattice.width
        self._per_frame, self._per_address = 2 * blocks, 7 if blocks == task.pixels else 14
        per_cell = _CYCLES_PER_CELL + 2 * task.classes
        self._per_checkpoint = 8 * blocks + lattice.cells * per_cell + 5 * task.classes

    @classmethod
    def load(cls, task: Task, arrays: Arrays) -> Self:
        shapes, regions, scores, exits = (
            arrays[name] for name in ("shapes", "regions", "scores", "exits")
        )
        if [array.dtype for array in (shapes, regions, scores, exits)] != _TYPES:
            raise ValueError("its tables are of the wrong types")
        if shapes.shape[1:] != (4, 2) or len(shapes) > 8 or not 0 < regions.item() <= 8:
            raise ValueError("its cells or regions are impossible")
        lattice, count = Lattice(task, shapes, regions.item()), len(exits)
        expected = (count, lattice.rows, task.classes), (count, 2)
        if not scores.size or (scores.shape, exits.shape) != expected:
            raise ValueError("its tables differ in shape")
        times = exits[:, 0]
        if times.min() < 1 or times.max() > task.pixels or (np.diff(times) <= 0).any():
            raise ValueError("its checkpoints are out of order, or outside the frame")
        if exits[-1, 1] != 0:
            raise ValueError("its last checkpoint doesn't decide")
        return cls(task, lattice, scores, exits)

    def to_arrays(self) -> Arrays:
        shapes, regions = self.lattice.shapes, np.array(self.lattice.regions, np.uint8)
        return {"shapes": shapes, "regions": regions, "scores": self.scores, "exits": self.exits}

    @property
    def costs(self) -> Costs:
        return Costs(
            sum(array.nbytes for array in self.tables),
            sum(array.nbytes for array in self.tally().memory),
            self.cycles(self._times[-1]),
        )

    def cycles(self, addresses: int) -> int:
        judging = self._per_checkpoint * bisect_right(self._times, addresses)
        return self._per_frame * (addresses > 0) + self._per_address * addresses + judging

    def tally(self) -> "CellTally":
        return CellTally(self)


class CellTally:
    """The working memory of a `Checkpoints` model for one frame."""

    def __init__(self, model: Checkpoints) -> None:
        lattice, classes = model.lattice, model.task.classes
        blocks = lattice.height * lattice.width
        self._received = 0
        self.memory = _Memory(
            counts=np.zeros(blocks, np.uint32),
            rank_sums=np.zeros(blocks, np.int64),
            leads=np.zeros(blocks, np.int16),
            leaves=np.zeros(blocks, np.uint8),
            rows=np.zeros(lattice.cells, np.uint16),
            totals=np.zeros(whole_lanes(classes), np.int32),
        )
        self._arguments = lattice.height, classes, model.tables, self.memory

    def reset(self) -> None:
        self._received = 0

    def read(self, addresses: NDArray[np.uint32]) -> tuple[int, int]:
        count, winner = _classify(addresses, self._received, *self._arguments)
        self._received += count
        return count, winner


@kernel
def _classify(
    addresses: NDArray[np.uint32],
    received: int,
    height: int,
    classes: int,
    tables: _Tables,
    memory: _Memory,
) -> tuple[int, int]:
    """Read the addresses that follow a frame's first `received`. A tie goes to the lowest class."""
    sensor, geometry, bands, table, exits = tables
    counts, rank_sums, leads, leaves, rows, totals = memory
    if received == 0:
        counts[:] = 0
        rank_sums[:] = 0
        totals[:] = 0
    read, size = 0, (len(table) - LANES + 1) // len(exits)
    for checkpoint in range(len(exits)):
        due, margin = exits[checkpoint, 0] - received, exits[checkpoint, 1]
        if due <= 0:
            continue
        receive(addresses[read:due], received + read, sensor, counts, rank_sums)
        if due > len(addresses):
            break
        read = due
        find_leads(received + read, sensor, counts, rank_sums, leads)
        length = list_rows(leads, geometry, bands, height, leaves, rows)
        for index in range(len(totals)):
            totals[index] >>= 1
        for lane in range(0, classes, LANES):
            sum_rows(table[checkpoint * size :], classes, rows, length, lane, totals)
        leader, runner_up = 0, -(2**31)
        for index in range(1, classes):
            runner_up = max(runner_up, min(totals[index], totals[leader]))
            if totals[index] > totals[leader]:
                leader = index
        if totals[leader] - runner_up >= margin:
            return read, leader
    return len(addresses), UNDECIDED
