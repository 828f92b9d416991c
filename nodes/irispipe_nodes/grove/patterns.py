"""Finds the row of a table that stands for a cell of four pixels, part-way through an exposure.

A pixel's *lead* is how many addresses ago it fired, in 4096ths of the sensor, or 0 if it has not
yet. On a large sensor a square block stands for a pixel, with the mean of its pixels' leads.
Training and the voter both find their rows with these kernels.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from irispipe_nodes.grove.learning import POSES, block_side, most_shift
from irispipe_nodes.grove.method import Task
from irispipe_nodes.jit.kernels import kernel

ORDERS = 40
"""Which of four pixels fired first (4), and then which second and third, if any (1 + 3 · 3)."""
LEAVES = 3 * ORDERS
_NARROW, _WIDE = 280, 880
"""The thresholds that sort the spread between a cell's longest and shortest lead into three."""
_FULL_LEAD, _GAIN_BITS = 4096, 36
_ZOOM = 0.15


class Lattice:
    """Cells of some shapes, at every position. Cells of one shape and region share rows."""

    def __init__(self, task: Task, shapes: NDArray[np.uint8], regions: int) -> None:
        self.regions = regions
        block = block_side(task)
        self.height, self.width = -(-task.height // block), -(-task.width // block)
        gain = (_FULL_LEAD << _GAIN_BITS) // (block**2 * task.pixels)
        self.sensor = np.array([task.width, task.pixels, block, self.width, gain])
        """Its width and pixels, a block's side, the blocks across, and the scale of a lead."""
        spans = [self.height, self.width] - shapes.max(axis=1).astype(np.int64)
        fits = (spans > 0).all(axis=1)
        self.shapes, self._spans = shapes[fits], spans[fits]
        """Shapes × 4 pixels × (y, x), without the shapes that don't fit on the sensor."""
        self.geometry = np.column_stack([self.shapes @ np.array([self.width, 1]), self._spans])
        """By shape: its pixels' offsets, and its number of positions down and across."""
        self.cells = int(self._spans.prod(axis=1).sum())
        self.rows = LEAVES * int(np.minimum(regions, self._spans).prod(axis=1).sum())

    def bands(self, shift: Any = (0, 0), zoom: Any = (1, 1)) -> NDArray[np.uint16]:
        """Return the offsets of the regions in a table, as shapes × (height + width).

        The first row of a cell at (y, x) is the sum of the entries y and height + x of its shape.
        """
        bands, first = np.zeros((len(self.shapes), self.height + self.width), np.uint16), 0
        for band, spans in zip(bands, self._spans, strict=True):
            counts = np.minimum(self.regions, spans)
            down, across = (
                ((np.arange(span) + 0.5 - span / 2) * scale + span / 2 + moved) * count // span
                for span, count, moved, scale in zip(spans, counts, shift, zoom, strict=True)
            )
            band[: spans[0]] = first + down.clip(0, counts[0] - 1) * counts[1] * LEAVES
            band[self.height :][: spans[1]] = across.clip(0, counts[1] - 1) * LEAVES
            first += counts.prod() * LEAVES
        return bands

    def posed_bands(self, random: np.random.Generator) -> NDArray[np.uint16]:
        """Return `bands` for each pose. Moving the regions is a cheap way to move the image."""
        reach = np.array([most_shift(self.height), most_shift(self.width)])
        shifts = random.uniform(-1, 1, (POSES - 1, 2)) * 1.4 * reach
        zooms = 1 + random.uniform(-_ZOOM, _ZOOM, (POSES - 1, 2))
        return np.array([self.bands(), *map(self.bands, shifts, zooms)])


@kernel
def receive(
    addresses: NDArray[np.uint32],
    first_rank: int,
    sensor: NDArray[np.int64],
    counts: NDArray[np.uint32],
    rank_sums: NDArray[np.int64],
) -> None:
    """Note, by block, how many pixels have fired and the sum of their ranks."""
    width, pixels, side = np.uint32(sensor[0]), np.uint32(sensor[1]), np.uint32(sensor[2])
    across = np.uint32(sensor[3])
    for place in range(len(addresses)):
        block = addresses[place]
        if block >= pixels:
            continue
        if side > 1:
            y = np.uint32(block // width)
            block = np.uint32(y // side * across + np.uint32(block - y * width) // side)
        counts[block] += 1
        rank_sums[block] += first_rank + place


@kernel
def find_leads(
    received: int,
    sensor: NDArray[np.int64],
    counts: NDArray[np.uint32],
    rank_sums: NDArray[np.int64],
    leads: NDArray[np.int16],
) -> None:
    """Fill `leads` with each block's lead after `received` addresses."""
    gain = sensor[4]
    for block in range(len(leads)):
        lead = (counts[block] * received - rank_sums[block]) * gain >> _GAIN_BITS
        leads[block] = min(lead, _FULL_LEAD)


@kernel
def list_rows(
    leads: NDArray[np.int16],
    geometry: NDArray[np.int64],
    bands: NDArray[np.uint16],
    height: int,
    leaves: NDArray[np.uint8],
    rows: NDArray[np.uint16],
) -> int:
    """Fill `rows` with the row of each cell in which a pixel has fired, and return how many."""
    width, length = bands.shape[1] - height, np.uint64(0)
    for shape in range(len(geometry)):
        down, across = geometry[shape, 4], geometry[shape, 5]
        _find_leaves(leads, geometry[shape], leaves[: (down - 1) * width + across])
        by_x = bands[shape, height:]
        for y in range(down):
            line, before_first = leaves[y * width :], bands[shape, y] - 1
            for x in range(across):
                # An empty cell's row is overwritten by the next one, which avoids a branch.
                rows[length] = before_first + by_x[x] + line[x]
                length += np.uint64(line[x] != 0)
    return int(np.int64(length))


@kernel
def _find_leaves(
    leads: NDArray[np.int16], offsets: NDArray[np.int64], leaves: NDArray[np.uint8]
) -> None:
    """Write each cell's leaf, from 1 to LEAVES, or 0 if none of its pixels has fired.

    The casts keep the arithmetic in 16 bits, so that the compiler fits more cells in a vector.
    """
    short = np.int16
    one, two = leads[offsets[0] :], leads[offsets[1] :]
    three, four = leads[offsets[2] :], leads[offsets[3] :]
    for cell in range(len(leaves)):
        # A key is a lead with its pixel's number in the low bits. A sorting network orders them.
        a, b = short(one[cell] * 4 + 3), short(two[cell] * 4 + 2)
        c, d = short(three[cell] * 4 + 1), short(four[cell] * 4)
        a, b = max(a, b), min(a, b)
        c, d = max(c, d), min(c, d)
        a, c = max(a, c), min(a, c)
        b, d = max(b, d), min(b, d)
        b, c = max(b, c), min(b, c)
        first, second = short(a & 3), short(b & 3)
        third = (c > 3) * short(1 + (short(c & 3) > short(d & 3)))
        later = (b > 3) * short(1 + 3 * short(second - (second > first)) + third)
        spread = short(short(a >> 2) - short(d >> 2))
        contrast = short((spread > _NARROW) + (spread > _WIDE))
        leaves[cell] = (a > 3) * short(1 + contrast * ORDERS + first * 10 + later)
