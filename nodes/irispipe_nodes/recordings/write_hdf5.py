"""Writing HDF5 in DSEC's layout, with 64-bit times and no compression, so it needs no plugin."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from irispipe_nodes.dvs.events import EVENT_DTYPE, Events
from irispipe_nodes.dvs.formats.tables import hdf5

CHUNK_ROWS = 2**16
_LONGEST_INDEX_MS = 2**24


class _DeferredErrorFile(io.FileIO):
    """Stores a failed write's error for later. If HDF5 saw it, closing the file would crash."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        rest = whole = memoryview(data).cast("B")
        try:
            while len(rest) and not self.failure:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.failure = error.with_traceback(None)
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = self.failure or error.with_traceback(None)
            return size or 0


def write_hdf5(path: Path, packets: Iterator[Events], size: tuple[int, int]) -> list[str]:
    with _DeferredErrorFile(path, "w+") as disk:
        try:
            with hdf5.library().File(disk, "w") as file:
                file.attrs.update(width=size[0], height=size[1])
                _fill(file, packets, disk)
                indexed = "ms_to_idx" in file
        finally:
            if disk.failure:  # It is the cause of any other error, too.
                raise disk.failure
    return [] if indexed else ["It spans over 4.6 hours, so it has no ms_to_idx."]


def _fill(file: Any, packets: Iterator[Events], disk: _DeferredErrorFile) -> None:
    def create(name: str, dtype: np.dtype[np.generic]) -> None:
        file.create_dataset(name, (0,), dtype, maxshape=(None,), chunks=(CHUNK_ROWS,))

    def append(name: str, values: Any) -> None:
        array = file[name]
        array.resize((len(array) + len(values),))
        array[len(array) - len(values) :] = values
        if disk.failure:
            raise disk.failure

    for name in "txyp":
        create(f"events/{name}", EVENT_DTYPE[name])
    create("ms_to_idx", np.dtype("<u8"))
    offset_us, count = 0, 0
    for events in packets:
        if not count and not 0 <= events.t[0] < 2**32:
            offset_us = int(events.t[0])
        t = events.t - offset_us
        for name, column in zip("txyp", (t, events.x, events.y, events.p), strict=True):
            append(f"events/{name}", column)
        if "ms_to_idx" in file and t.max() // 1000 >= _LONGEST_INDEX_MS:
            del file["ms_to_idx"]
        if "ms_to_idx" in file:
            newest = np.maximum.accumulate(t)
            for first in range(len(file["ms_to_idx"]), newest[-1] // 1000 + 1, CHUNK_ROWS):
                ms = np.arange(first, min(first + CHUNK_ROWS, newest[-1] // 1000 + 1))
                append("ms_to_idx", count + newest.searchsorted(1000 * ms))
        count += len(t)
    file["t_offset"] = offset_us
