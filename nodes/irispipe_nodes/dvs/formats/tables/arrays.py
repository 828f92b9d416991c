"""What `.npy`, `.npz` and HDF5 share: events as a table of numbers, read a block at a time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from irispipe_nodes.dvs.formats.binary import in_threads
from irispipe_nodes.dvs.formats.decoder import BLOCK_EVENTS, LATEST_US, Block, Hints
from irispipe_nodes.dvs.formats.sensor_clock import Clock
from irispipe_nodes.dvs.formats.tables import stated
from irispipe_nodes.dvs.formats.tables.coordinates import Size
from irispipe_nodes.dvs.formats.tables.layout import (
    MICROSECOND_DIGITS,
    SAMPLE_PLACES,
    SAMPLE_ROWS,
    role_of,
    stated_unit,
)
from irispipe_nodes.dvs.formats.tables.table import Narrower, TableDecoder, microseconds
from irispipe_nodes.dvs.formats.tables.timing import RUN_ROWS, Run

EXPECTED = "Save an N×4 array of numbers, or arrays or fields named t, x, y and p."
Shapes = Mapping[str, tuple[tuple[int, ...], np.dtype[Any]]]
"""The shape and type of each array in a file, by its path there."""


class Table(NamedTuple):
    rows: int
    names: Sequence[str] | None
    read: Callable[[int, int], Sequence[NDArray[Any]]]
    """Returns the columns from one row up to another. Asked for rows in rising order."""


class ArrayDecoder(TableDecoder):
    sampled_rows: int | None = None
    """How far in to look for a sample, where skipping ahead is slow."""
    offset_us = 0
    _sizes: Sequence[Size] = ()
    """The ways to read the size that the file states."""

    def __init__(self, path: Path, hints: Hints) -> None:
        super().__init__(path, hints)
        with self.parsing("it"), ExitStack() as stack:
            rows, names, read = self.open(stack)
            reach = min(rows, self.sampled_rows or rows)
            step = max((reach - SAMPLE_ROWS) // (SAMPLE_PLACES - 1), SAMPLE_ROWS)
            starts = range(0, reach or 1, step)
            if step < RUN_ROWS // 2:  # A short table is one run.
                long = [read(0, reach)]
                parts = [[column[at : at + SAMPLE_ROWS] for column in long[0]] for at in starts]
            else:
                lengths = cycle([RUN_ROWS, SAMPLE_ROWS, SAMPLE_ROWS])
                stretches = [read(at, min(at + next(lengths), rows)) for at in starts]
                long = stretches[::3]
                parts = [[column[:SAMPLE_ROWS] for column in part] for part in stretches]
        columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
        numeric = [column.ndim == 1 and column.dtype.kind in "biuf" for column in columns]
        sample = np.full((len(columns[0]), len(columns)), np.nan)
        with np.errstate(invalid="ignore"):
            for place in np.flatnonzero(numeric):
                sample[:, place] = columns[place]
        self.lay_out(sample, names, [column.dtype.kind == "f" for column in columns])
        if not all(numeric[place] for place in self.layout.places):
            raise self.refuse(f"not all of its columns are numbers. {EXPECTED}")
        runs = list(map(self._run_of, long))
        self._choose_size(runs)
        self.check_sample(runs, reach)

    def _run_of(self, columns: Sequence[NDArray[Any]]) -> Run:
        t, x, y, p = (columns[at] for at in self.layout.places)
        finite = np.isfinite(t) & np.isfinite(x) & np.isfinite(y) & np.isfinite(p)
        t = microseconds(t[finite], MICROSECOND_DIGITS[self.layout.time_unit])
        return Run(t, np.rint(x[finite], dtype=float), np.rint(y[finite], dtype=float), p[finite])

    def _choose_size(self, runs: Sequence[Run]) -> None:
        """Take the way round that leaves out clearly fewer events, or else the likelier one."""

        def share_outside(size: Size) -> float:
            outside = np.concatenate([(run.x >= size[0]) | (run.y >= size[1]) for run in runs])
            return round(int(outside.sum()) / max(len(outside), 1), 2)

        if self._sizes:
            self.size = min(self._sizes, key=share_outside)

    def take_stated(self, values: stated.Values) -> None:
        """Follow what the file says of its sensor and its clock."""
        self._sizes = stated.sizes(values)
        unit = stated_unit(stated.time_unit(values))
        if "t_offset" in values:  # As in DSEC, whose times are in µs.
            offset, unit = np.asarray(values["t_offset"]).item(), unit or "us"
            if not isinstance(offset, int | float) or not abs(offset) < LATEST_US:
                raise ValueError("t_offset is out of range")
            self.offset_us = int(offset)
        self.hints = replace(self.hints, time_unit=self.hints.time_unit or unit)

    def open(self, stack: ExitStack) -> Table:
        raise NotImplementedError

    def table_of(self, arrays: Mapping[str, Any], labels: Sequence[str] | None = None) -> Table:
        """Join columns, or take apart one array, whose columns `labels` may name.

        Each array has a `shape` and `dtype`, and slices.
        """
        first, *others = arrays.values()
        shape, names = first.shape, first.dtype.names
        if others:
            if len(lengths := {array.shape for array in arrays.values()}) > 1:
                raise self.refuse(f"{list(arrays)} differ in length ({lengths}). Save them again.")
            names = [path.rpartition("/")[2] for path in arrays]
            return Table(shape[0], names, lambda a, b: [array[a:b] for array in arrays.values()])
        if names and len(shape) == 1:
            return Table(shape[0], names, lambda a, b: list(map(first[a:b].__getitem__, names)))
        if len(shape) == 2 and first.dtype.kind in "iuf":
            if labels and len(labels) != shape[not is_wide(shape)]:
                labels = None
            if is_wide(shape):
                return Table(shape[1], labels, lambda a, b: list(first[:, a:b]))
            if 4 <= shape[1] <= 16:
                return Table(shape[0], labels, lambda a, b: list(first[a:b].T))
        raise self.refuse(f"it holds {first.dtype} in the shape {shape}. {EXPECTED}")

    def blocks(self) -> Iterator[Block]:
        """One thread reads ahead, since reading may be decompressing, and must go in order."""
        narrower, clock, digits = Narrower(self), Clock(), MICROSECOND_DIGITS[self.layout.time_unit]
        with self.parsing("it"), ExitStack() as stack:
            table = self.open(stack)
            loaded = in_threads(partial(self.columns_of, table), runs_of(table.rows), 1)
            for run, (t, x, y, p) in zip(runs_of(table.rows), loaded, strict=True):
                if t.dtype.kind in "iu" and t.itemsize == 4:
                    t = clock.unwrap(t)
                columns = microseconds(t, digits), x, y, p
                block = narrower.block(columns, partial(place_of, run), run.stop / table.rows)
                yield block._replace(t=block.t + self.offset_us) if self.offset_us else block

    def columns_of(self, table: Table, run: range) -> list[NDArray[Any]]:
        """Return t, x, y and p of these rows, with finite times and whole coordinates."""
        columns = table.read(run.start, run.stop)
        t, x, y, p = (np.ascontiguousarray(columns[at]) for at in self.layout.places)
        for column in (t, x, y):
            if column.dtype.kind == "f" and not (finite := np.isfinite(column)).all():
                row = int(finite.argmin())
                raise self.refuse(f"{place_of(run, row)} holds {column[row]}. Remove that row.")
        return [t, *(np.rint(axis) if axis.dtype.kind == "f" else axis for axis in (x, y)), p]


def find_tables(shapes: Shapes) -> dict[str, list[str]]:
    """Return what may be events: a folder's arrays named as columns, or else single arrays."""
    folders: dict[str, list[str]] = {}
    for path, (shape, dtype) in shapes.items():
        folder, _, name = path.rpartition("/")
        if len(shape) == 1 and not dtype.names and role_of(name):
            folders.setdefault(folder or "/", []).append(path)
    tables = {}
    for folder, paths in folders.items():
        if across := [path for path in paths if role_of(path.rpartition("/")[2]) == "x"]:
            # Another array of times, as of frames, is no column. One that is merely short is.
            alike = [path for path in paths if shapes[path][0] == shapes[across[0]][0]]
            tables[folder] = alike if len(alike) >= 4 else paths
    single = [
        path
        for path, (shape, dtype) in shapes.items()
        if {"x", "y"} <= set(map(role_of, dtype.names or ())) or (len(shape) == 2 and 4 in shape)
    ]
    named = [path for path in single if "event" in path.lower() or shapes[path][1].names]
    return tables | {path: [path] for path in (named if named or tables else single)}


def is_wide(shape: tuple[int, ...]) -> bool:
    return len(shape) == 2 and shape[0] == 4 != shape[1]


def runs_of(rows: int) -> Iterator[range]:
    return (range(at, min(at + BLOCK_EVENTS, rows)) for at in range(0, rows, BLOCK_EVENTS))


def place_of(run: range, row: int) -> str:
    return f"row {run[row]} (counting from 0)"
