"""Writing events to a file, whose name gives its format. Each writer streams."""

import io
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy_format

from irispipe import InputError
from irispipe_nodes.dvs.events import EVENT_DTYPE, Events
from irispipe_nodes.recordings import hdf5
from irispipe_nodes.recordings.write_aedat4 import write_aedat4
from irispipe_nodes.recordings.write_evt3 import write_evt3
from irispipe_nodes.sinks import csv_rows

Writer = Callable[[Path, Iterator[Events], tuple[int, int]], list[str]]
"""Takes packets that are not empty, and the sensor's size. Returns what the user should know."""
_CHUNK_ROWS = 2**16
_LONGEST_INDEX_MS = 2**24


def write(
    path: str | Path,
    packets: Events | Iterable[Events],
    size: tuple[int, int],
    overwrite: bool = False,
) -> list[str]:
    """Write a file whole or not at all, and return remarks on it."""
    path = Path(path)
    writer = writer_for(path, overwrite)
    parts = packets.split(2**17) if isinstance(packets, Events) else filter(len, packets)
    partial = path.with_name(f"{path.stem}.partial-{os.getpid()}{path.suffix}")
    try:
        remarks = writer(partial, parts, size)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    return remarks


def writer_for(path: Path, overwrite: bool) -> Writer:
    if path.suffix.lower() not in WRITERS:
        raise InputError(f"{path}: end its name with one of {', '.join(WRITERS)}.")
    if not path.parent.is_dir():
        raise InputError(f"{path}: its folder does not exist.")
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a plain file. Choose another name.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists. Choose another name, or --overwrite.")
    return WRITERS[path.suffix.lower()]


def _write_npy(path: Path, packets: Iterator[Events], size: tuple[int, int]) -> list[str]:
    def header(count: int) -> bytes:  # numpy pads it, so that any count gives the same length.
        about = {"descr": EVENT_DTYPE.descr, "fortran_order": False, "shape": (count,)}
        npy_format.write_array_header_1_0(buffer := io.BytesIO(), about)
        return buffer.getvalue()

    count = 0
    with path.open("wb") as file:
        file.write(header(0))
        for events in packets:
            file.write(events.to_structured().data)
            count += len(events)
        file.seek(0)
        file.write(header(count))
    return []


def _write_csv(path: Path, packets: Iterator[Events], size: tuple[int, int]) -> list[str]:
    with path.open("wb") as file:
        file.write(csv_rows.header(Events.none(*size).columns()))
        for events in packets:
            csv_rows.write(file, events.columns())
    return []


def _write_hdf5(path: Path, packets: Iterator[Events], size: tuple[int, int]) -> list[str]:
    """DSEC's layout, with 64-bit times and no compression, so that it needs no plugin."""
    with hdf5.library().File(path, "w") as file:

        def create(name: str, dtype: np.dtype[np.generic]) -> None:
            file.create_dataset(name, (0,), dtype, maxshape=(None,), chunks=(_CHUNK_ROWS,))

        def append(name: str, values: Any) -> None:
            array = file[name]
            array.resize((len(array) + len(values),))
            array[len(array) - len(values) :] = values

        for name in "txyp":
            create(f"events/{name}", EVENT_DTYPE[name])
        create("ms_to_idx", np.dtype("<u8"))
        file.attrs.update(width=size[0], height=size[1])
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
                for first in range(len(file["ms_to_idx"]), newest[-1] // 1000 + 1, _CHUNK_ROWS):
                    ms = np.arange(first, min(first + _CHUNK_ROWS, newest[-1] // 1000 + 1))
                    append("ms_to_idx", count + newest.searchsorted(1000 * ms))
            count += len(t)
        file["t_offset"] = offset_us
        return [] if "ms_to_idx" in file else ["It spans over 4.6 hours, so it has no ms_to_idx."]


WRITERS: dict[str, Writer] = {
    ".npy": _write_npy,
    ".csv": _write_csv,
    ".h5": _write_hdf5,
    ".hdf5": _write_hdf5,
    ".aedat4": write_aedat4,
    ".raw": write_evt3,
}
