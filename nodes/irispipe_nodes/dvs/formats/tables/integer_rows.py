"""Splitting rows of integers into columns of events, with one kernel for any layout."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from irispipe_nodes.dvs.events import LARGEST_SIDE
from irispipe_nodes.dvs.formats.decoder import Columns, fresh_columns
from irispipe_nodes.jit.inline import inlined, load_word
from irispipe_nodes.jit.kernels import kernel

Field = tuple[np.dtype[Any], int]
"""A column's type, and its offset in a row."""
Int64s = NDArray[np.int64]
SLACK = 8
"""Fields are read as words, so the rows need this many bytes more at their end."""
_WIDEST_ROW, _RUN = 64, 1024


def suits(fields: Sequence[Field], row_bytes: int) -> bool:
    """Tell whether `RowSplitter` takes these fields of t, x, y and p."""
    return row_bytes <= _WIDEST_ROW and all(
        dtype.kind in "biu" and dtype.isnative and dtype.itemsize >= least
        for (dtype, _), least in zip(fields, (8, 2, 2, 1), strict=True)
    )


class RowSplitter:
    """Gathers as few 8-byte words a row as hold x, y and p, and takes those apart as vectors."""

    def __init__(self, fields: Sequence[Field], row_bytes: int, off: int) -> None:
        (_, t_at), *others = fields
        starts: list[int] = []
        places = {}
        for dtype, at in sorted(others, key=lambda field: field[1]):
            if not starts or at + dtype.itemsize > starts[-1] + 8:
                starts.append(at)
            mask = -1 if dtype.itemsize == 8 else 256**dtype.itemsize - 1
            places[at] = len(starts) - 1, 8 * (at - starts[-1]), mask
        self._row_bytes = row_bytes
        self._layout = t_at, np.array(starts), np.array([places[at] for _, at in others]), off

    def __call__(self, data: NDArray[np.uint8]) -> Columns | None:
        """Return None unless all values are plainly in range."""
        columns = fresh_columns((len(data) - SLACK) // self._row_bytes)
        return columns if _split(data, self._row_bytes, *self._layout, *columns) else None


@kernel
def _split(
    data: NDArray[np.uint8],
    row_bytes: int,
    t_at: int,
    starts: Int64s,
    places: Int64s,
    off: int,
    t: Int64s,
    x: NDArray[np.uint16],
    y: NDArray[np.uint16],
    p: NDArray[np.uint8],
) -> bool:
    """`starts` has each word's offset, and `places` the word, shift and mask of x, y and p."""
    words, wrong = np.empty((len(starts), _RUN), np.int64), 0
    for first in range(0, len(t), _RUN):
        times, at = t[first : first + _RUN], first * row_bytes
        _gather(data, at + t_at, row_bytes, times)
        for word in range(len(starts)):
            _gather(data, at + starts[word], row_bytes, words[word, : len(times)])
        wrong |= _narrow(words, places, off, times, x[first:], y[first:], p[first:])
    return not wrong


@inlined
def _gather(data: NDArray[np.uint8], at: int, step: int, words: Int64s) -> None:
    for row in range(len(words)):
        words[row] = load_word(data, at + row * step)


@inlined
def _narrow(words: Int64s, places: Int64s, off: int, t: Int64s, x: Any, y: Any, p: Any) -> int:
    """Return any bits that no good row has. Times before 0 or after 2041 count as such."""
    xs, x_shift, x_mask = words[places[0, 0]], places[0, 1], places[0, 2]
    ys, y_shift, y_mask = words[places[1, 0]], places[1, 1], places[1, 2]
    ps, p_shift, p_mask = words[places[2, 0]], places[2, 1], places[2, 2]
    t_bits = side_bits = p_bits = 0
    for row in range(len(t)):
        across, down = xs[row] >> x_shift & x_mask, ys[row] >> y_shift & y_mask
        above_off = (ps[row] >> p_shift) - off & p_mask
        x[row], y[row], p[row] = across, down, above_off != 0
        t_bits, side_bits, p_bits = t_bits | t[row], side_bits | across | down, p_bits | above_off
    return t_bits >> 51 | side_bits & -LARGEST_SIDE | p_bits & ~(1 - off)
