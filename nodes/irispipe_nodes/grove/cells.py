"""Trains the default method, cells, for which a pixel that has not fired yet is evidence too."""

from typing import Any

import numpy as np
import pydantic
from numpy.typing import NDArray

from irispipe import InputError
from irispipe_nodes.grove.checkpoints import Checkpoints
from irispipe_nodes.grove.learning import Learned, Schedule, scarcity
from irispipe_nodes.grove.method import Examples, Task
from irispipe_nodes.grove.patterns import Lattice, find_leads, list_rows, receive
from irispipe_nodes.iris.sensor import Sensor
from irispipe_nodes.jit.kernels import kernel

_SCHEDULE = Schedule(
    samples=400_000, step=0.75, noises=((0.0, 0.0), (0.01, 0.0), (0.01, 0.0026), (0.01, 0.0))
)
_SHAPES = np.array(
    [
        [(0, 0), (0, 1), (1, 0), (1, 1)],
        [(0, 0), (0, 1), (0, 2), (0, 3)],
        [(0, 0), (1, 0), (2, 0), (3, 0)],
        [(0, 0), (0, 3), (3, 0), (3, 3)],
        [(0, 1), (1, 0), (1, 2), (2, 1)],
    ],
    np.uint8,
)
"""A square, a row, a column, a wide square and a diamond."""
_LAYOUTS = (
    (5, 4, (3, 5, 7, 10, 13, 15)),
    (5, 4, (3, 5, 8, 13)),
    (5, 4, (4, 8, 13)),
    (5, 4, (7, 13)),
    (5, 3, (7, 13)),
    (5, 2, (7, 13)),
    (5, 2, (13,)),
    (3, 2, (13,)),
    (3, 1, (13,)),
)
"""Largest first: the number of shapes, the regions a side, and the checkpoints in sixteenths."""
_TIME_JITTER = 0.2
"""Training moves the checkpoints by up to this share, as a darker or brighter background would."""


class Cells(Learned):
    """Sums a row of scores for every cell of four pixels, at a few points in the exposure."""

    classifier_type = Checkpoints

    table_kb: float = pydantic.Field(1000, gt=0)
    """The most that the tables may take, in thousands of bytes."""
    margin: float | None = pydantic.Field(None, ge=0, le=1000)
    """The lead over the runner-up, in nats, that a verdict needs at the start of a frame.

    By default it is 2 for 50,000 images, and more for fewer, whose models are overconfident.
    """

    def check(self, task: Task) -> None:
        self._lay_out(task)

    def train(self, task: Task, examples: Examples, seed: int) -> Checkpoints:
        lattice, times = self._lay_out(task)
        features = _CellFeatures(lattice, times, np.random.default_rng(seed))
        scores, units = self.learn(features, examples, _SCHEDULE, seed)
        usual = 2 * max(1, scarcity(examples)) ** (4 / 3)
        margin = usual if self.margin is None else self.margin
        # The less of the frame is still to come, the smaller the lead that decides.
        margins = np.ceil(margin * (1 - times / times[-1]) ** 0.75 * units).astype(np.int64)
        return Checkpoints(task, lattice, scores, np.column_stack([times, margins]))

    def _lay_out(self, task: Task) -> tuple[Lattice, NDArray[np.int64]]:
        """Return the lattice and the checkpoints of the largest layout that fits in `table_kb`."""
        for shapes, regions, sixteenths in _LAYOUTS:
            lattice = Lattice(task, _SHAPES[:shapes], regions)
            times = np.unique((np.array(sixteenths) * task.pixels + 15) // 16)
            blank = np.zeros((len(times), lattice.rows, task.classes), np.int8)
            exits = np.column_stack([times, times])
            size = Checkpoints(task, lattice, blank, exits).costs.table_bytes
            if size <= 1000 * self.table_kb:
                return lattice, times
        raise InputError(
            f"the smallest tables for {task.classes:,} classes take {-(-size // 1000):,} kB, but "
            f"table_kb is {self.table_kb:g}. Raise it."
        )


class _CellFeatures:
    """The `Features` of cells, with one table for each checkpoint."""

    def __init__(self, lattice: Lattice, times: NDArray[np.int64], random: np.random.Generator):
        self._lattice, self._times = lattice, times
        self._bands = lattice.posed_bands(random)
        self.tables, self.rows = len(times), lattice.rows

    def summarise(self, sensor: Sensor, images: NDArray[Any], jitter: NDArray[Any]) -> NDArray[Any]:
        lattice, frames = self._lattice, sensor.order(images)
        times = np.rint(np.outer(1 + _TIME_JITTER * jitter, self._times)).astype(np.int64)
        leads = np.empty((*times.shape, lattice.height * lattice.width), np.int16)
        _record_leads(frames, times, lattice.sensor, leads)
        return leads

    def find_rows(
        self, table: int, summaries: NDArray[Any], picks: NDArray[Any], poses: NDArray[Any]
    ) -> tuple[NDArray[np.uint16], NDArray[np.int64]]:
        lattice = self._lattice
        rows = np.empty((len(picks), lattice.cells), np.uint16)
        leads, bands = summaries[picks, table], self._bands[poses]
        return rows, _find_rows(leads, lattice.geometry, bands, lattice.height, rows)


@kernel
def _record_leads(
    frames: NDArray[np.uint32],
    times: NDArray[np.int64],
    sensor: NDArray[np.int64],
    leads: NDArray[np.int16],
) -> None:
    for frame in range(len(frames)):
        counts, rank_sums = np.zeros(leads.shape[2], np.uint32), np.zeros(leads.shape[2], np.int64)
        read = 0
        for checkpoint in range(times.shape[1]):
            due = times[frame, checkpoint]
            receive(frames[frame][read:due], read, sensor, counts, rank_sums)
            find_leads(due, sensor, counts, rank_sums, leads[frame, checkpoint])
            read = due


@kernel
def _find_rows(
    leads: NDArray[np.int16],
    geometry: NDArray[np.int64],
    bands: NDArray[np.uint16],
    height: int,
    rows: NDArray[np.uint16],
) -> NDArray[np.int64]:
    lengths, leaves = np.empty(len(rows), np.int64), np.empty(leads.shape[1], np.uint8)
    for sample in range(len(rows)):
        listed = rows[sample]
        lengths[sample] = list_rows(leads[sample], geometry, bands[sample], height, leaves, listed)
    return lengths
