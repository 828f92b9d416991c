"""NumPy's `.npy`: a structured array, or a table of N×4 or 4×N numbers."""

import math
import tokenize
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.lib import format as npy_format
from numpy.typing import NDArray

from irispipe_nodes.recordings.decoder import Block, Hints
from irispipe_nodes.recordings.layout import MICROSECOND_DIGITS, SAMPLE_PLACES, SAMPLE_ROWS
from irispipe_nodes.recordings.table import LATEST_US, Narrower, TableDecoder

BLOCK_ROWS = 65_536
_EXPECTED = "Save an N×4 array of numbers, or a structured array with the fields t, x, y and p."


class NpyDecoder(TableDecoder):
    format = "npy"

    def __init__(self, path: Path, hints: Hints) -> None:
        super().__init__(path, hints)
        self._read_header()
        starts = np.linspace(0, max(self._rows - SAMPLE_ROWS, 0), SAMPLE_PLACES).astype(int)
        rows = np.unique(starts[:, None] + np.arange(min(SAMPLE_ROWS, self._rows)))
        columns = self._columns()
        numeric = [column.ndim == 1 and column.dtype.kind in "biuf" for column in columns]
        sample = np.full((len(rows), len(columns)), np.nan)
        for place in np.flatnonzero(numeric):
            sample[:, place] = columns[place][rows]
        self.lay_out(sample, self._dtype.names, [column.dtype.kind == "f" for column in columns])
        if not all(numeric[place] for place in self.layout.places):
            raise self.refuse(f"it holds {self._dtype}. {_EXPECTED}")

    def blocks(self) -> Iterator[Block]:
        narrower = Narrower(self)
        for start in range(0, self._rows, BLOCK_ROWS):
            stop = min(start + BLOCK_ROWS, self._rows)
            # A fresh mapping for each block keeps the resident memory flat.
            columns = self._columns()
            t, x, y, p = (columns[place][start:stop].copy() for place in self.layout.places)
            place = partial(_place, start)
            for column in (t, x, y):
                if column.dtype.kind == "f" and not (finite := np.isfinite(column)).all():
                    row = int(finite.argmin())
                    raise self.refuse(f"{place(row)} holds {column[row]}. Remove that row.")
            x, y = (np.rint(axis) if axis.dtype.kind == "f" else axis for axis in (x, y))
            t = _microseconds(t, MICROSECOND_DIGITS[self.layout.time_unit])
            yield narrower.block((t, x, y, p), place, stop / self._rows)

    def _read_header(self) -> None:
        with self.path.open("rb") as file:
            try:
                if npy_format.read_magic(file) == (1, 0):
                    shape, fortran, self._dtype = npy_format.read_array_header_1_0(file)
                else:
                    shape, fortran, self._dtype = npy_format.read_array_header_2_0(file)
            except (ValueError, TypeError, SyntaxError, tokenize.TokenError) as error:
                raise self.refuse(f"its header is damaged ({error}). {_EXPECTED}") from None
            self._offset = file.tell()
        if self._dtype.names and len(shape) == 1:
            usable = not self._dtype.hasobject and self._dtype.itemsize > 0
        else:
            usable = len(shape) == 2 and self._dtype.kind in "iuf"
            if usable and shape[0] == 4 and shape[1] != 4:
                shape, fortran = shape[::-1], not fortran
            usable = usable and 4 <= shape[1] <= 16
        if not usable or shape[0] < 0:
            raise self.refuse(f"it holds {self._dtype} in the shape {shape}. {_EXPECTED}")
        self._rows, self._row_shape = shape[0], shape[1:]
        self._order: Literal["C", "F"] = "F" if fortran and self._row_shape else "C"
        row_bytes = math.prod(self._row_shape) * self._dtype.itemsize
        present = (self.path.stat().st_size - self._offset) // row_bytes
        if present < self._rows:
            problem = f"it is cut off, with room for {present:,} of its {self._rows:,} events."
            if self._order == "F":
                raise self.refuse(f"{problem} It is stored by column, so save it again.")
            self.warnings["cut"], self._rows = problem.capitalize(), present

    def _columns(self) -> list[NDArray[Any]]:
        shape = (self._rows, *self._row_shape)
        array: NDArray[Any] = np.zeros((0, *self._row_shape), self._dtype)
        if self._rows:
            mapping = np.memmap(self.path, self._dtype, "r", self._offset, shape, self._order)
            array = np.asarray(mapping)
        return [array[name] for name in self._dtype.names] if self._dtype.names else list(array.T)


def _place(start: int, row: int) -> str:
    return f"row {start + row} (counting from 0)"


def _microseconds(t: NDArray[Any], digits: int) -> NDArray[Any]:
    """Multiply by 10^digits and round to the nearest, ties to even. What overflows stays huge."""
    if t.dtype.kind == "f":
        t = np.clip(t.astype(np.float64), -1e19, 1e19)
        if digits <= 0:
            return np.asarray(np.rint(t / 10**-digits))
        # The fraction is scaled apart, since Unix seconds times 10⁶ would be rounded twice.
        whole = np.trunc(t)
        return np.asarray(whole * 10**digits + np.rint((t - whole) * 10**digits))
    if not digits:
        return t
    if t.dtype == np.uint64:
        t = np.minimum(t, 2**63 - 1)
    t = t.astype(np.int64)
    if digits > 0:
        limit = LATEST_US // 10**digits
        return np.asarray(np.clip(t, -limit, limit) * 10**digits)
    whole, rest = np.divmod(t, 10**-digits)
    return np.asarray(whole + (2 * rest + whole % 2 > 10**-digits))
