"""What lies beside `events.txt` in a folder of the Event Camera Dataset: IMU samples and frames."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from irispipe import InputError
from irispipe_nodes.dvs.cells import best_separator, is_number
from irispipe_nodes.dvs.imu import Imu
from irispipe_nodes.picture import Picture
from irispipe_nodes.recordings.decoder import GRAVITY_M_S2, LATEST_US, Decoder, Side
from irispipe_nodes.recordings.table import microseconds
from irispipe_nodes.recordings.text_head import cells_of

EVENTS = "events.txt"
_FILES = {"imu": "imu.txt", "frames": "images.txt"}
_ROWS = 256
_IMAGE_ROW = re.compile(
    r'\s*"?([-+.\d]+(?:,\d+(?=["\s;|]))?(?:[eE][-+]?\d+)?)"?\s*[\s,;|]\s*"?(.*?)[\s",;]*'
)
Rows = tuple[NDArray[Any], NDArray[Any]]
"""Times in µs, and a row of readings for each."""


def sides_beside(events: Path) -> set[str]:
    beside = {side for side, name in _FILES.items() if events.with_name(name).is_file()}
    return beside if events.name == EVENTS else set()


def read_side(decoder: Decoder, name: str, digits: int) -> Iterator[Side]:
    """Times are in the unit of the events, which 10^`digits` turns into µs."""
    path = decoder.path.with_name(_FILES[name])
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = ((f"{path}: line {number}", line) for number, line in enumerate(file, 1))
        if name == "imu":
            yield from imu_tables(decoder, _tables(_imu_rows(lines), digits))
        else:
            yield from _pictures(lines, path.parent, digits)


def imu_tables(decoder: Decoder, tables: Iterable[Rows]) -> Iterator[Imu]:
    """Take six readings in SI units. The accelerometer's three are those that feel gravity."""
    gyro_first = None
    for t_us, rows in tables:
        if rows.shape[1:] != (6,) or not (np.abs(t_us) < LATEST_US).all():
            raise decoder.refuse("each IMU sample needs a time in range, and six readings.")
        halves = np.hsplit(rows, 2)
        if gyro_first is None:
            first, last = (np.median(np.linalg.norm(h, axis=1)) - GRAVITY_M_S2 for h in halves)
            gyro_first = abs(last) < 2 and abs(first) > 4
            order = "gx gy gz ax ay az" if gyro_first else "ax ay az gx gy gz"
            decoder.note(f"IMU readings are {order}, in SI units and the camera's axes.")
        yield Imu(t_us, *(halves[::-1] if gyro_first else halves))


def _imu_rows(lines: Iterator[tuple[str, str]]) -> Iterator[list[float]]:
    separator, count = "", 0
    for place, line in lines:
        cells = cells_of(line, separator or best_separator(line))
        if not cells or not (separator or sum(map(is_number, cells)) >= 4):
            continue
        if not separator:
            separator, count = best_separator(line), len(cells)
        if len(cells) != count or count not in (7, 8) or not all(map(is_number, cells)):
            if len(cells) < count and not line.endswith("\n"):
                return
            raise InputError(f"{place} is not t and six readings. Correct or remove it.")
        yield [float(cell.replace(",", ".")) for cell in cells[-7:]]  # An eighth numbers the rows.


def _tables(rows: Iterator[list[float]], digits: int) -> Iterator[Rows]:
    for first in rows:
        table = np.array(list(chain([first], islice(rows, _ROWS))))
        yield microseconds(table[:, 0], digits), table[:, 1:]


def _pictures(lines: Iterator[tuple[str, str]], folder: Path, digits: int) -> Iterator[Picture]:
    from PIL import Image

    begun = False
    for place, line in lines:
        row = _IMAGE_ROW.fullmatch(line)
        if not (row and is_number(row[1]) and Path(row[2]).suffix):
            if begun and cells_of(line, best_separator(line)):
                raise InputError(f"{place} is not t and a picture's path. Correct or remove it.")
            continue
        begun = True
        try:
            with Image.open(folder / row[2]) as image:
                pixels = np.asarray(image if image.mode == "L" else image.convert("RGB"))
            t_us = microseconds(np.array([float(row[1].replace(",", "."))]), digits)
            picture = Picture(int(t_us[0]), pixels)
        except (OSError, ValueError) as error:
            raise InputError(f"{place}: can't read {row[2]} ({error}). Correct its path.") from None
        yield picture
