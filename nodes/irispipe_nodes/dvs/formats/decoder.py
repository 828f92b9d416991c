"""What every format's decoder offers the reader."""

import struct
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any, Literal, NamedTuple
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from irispipe import InputError, usable_cores
from irispipe_nodes.dvs.imu import Imu
from irispipe_nodes.dvs.triggers import Triggers
from irispipe_nodes.picture import Picture

TimeUnit = Literal["s", "ms", "us", "ns"]
Columns = tuple[NDArray[np.int64], NDArray[np.uint16], NDArray[np.uint16], NDArray[np.uint8]]
Side = Imu | Picture | Triggers
"""What a recording holds beside its events."""
SIDES = {"imu": "IMU samples", "frames": "frames", "triggers": "triggers"}
BLOCK_EVENTS = 2**17
THREADS = min(usable_cores(), 4)
LARGEST_PACKET = 2**28
"""The most bytes that one packet, chunk or message of a file may have, once decompressed."""
LATEST_US = 4 * 10**15
"""Stream time is int64 nanoseconds. This is the year 2096 in Unix time."""
GRAVITY_M_S2 = 9.80665
_PARSE_ERRORS = (ValueError, struct.error, zlib.error, BadZipFile, RuntimeError, EOFError, OSError)

# glibc keeps up to twice the largest array freed so far, and gives the rest back to the system.
# Without this, many blocks pay for their pages afresh, which takes a tenth of a pipeline's time.
np.empty(2**23, np.uint8)


@dataclass(frozen=True)
class Hints:
    """What the user says of a file that doesn't describe itself."""

    columns: str | None = None
    time_unit: TimeUnit | None = None
    stream: str | None = None
    width: int | None = None
    height: int | None = None


class Block(NamedTuple):
    """Consecutive events, as fresh columns of `Events`, and how much of the file has been read."""

    t: NDArray[np.int64]
    x: NDArray[np.uint16]
    y: NDArray[np.uint16]
    p: NDArray[np.uint8]
    share_done: float


class Decoder:
    """Reads one format. Making one reads only a little of the file, and refuses a wrong one."""

    format: str
    takes: tuple[str, ...] = ()
    """Which of the hints `columns`, `time_unit` and `stream` mean something to it."""

    def __init__(self, path: Path, hints: Hints) -> None:
        self.path, self.hints = path, hints
        self.bytes = path.stat().st_size
        self.threads = THREADS
        """How many may decode at once, where the format allows it."""
        self.size: tuple[int, int] | None = None
        """Width and height, if the file states them."""
        self.sides: set[str] = set()
        """The keys of `SIDES` that the file may hold."""
        self.assumed: list[str] = []
        """What the file doesn't state and was inferred."""
        self.warnings: dict[str, str] = {}
        """What is wrong with the file, by kind. Complete once `blocks` has ended."""
        self.gaps = 0
        """How often `blocks` has met a loss of events. It rises before the block after one."""

    def blocks(self) -> Iterator[Block]:
        """Yield all events in the file's order, a bounded number at a time."""
        raise NotImplementedError

    def side(self, name: str) -> Iterator[Side | int]:
        """Yield one of `sides`, in a pass of its own. A number is the time that it has reached."""
        raise NotImplementedError

    def refuse(self, problem: str) -> InputError:
        return InputError(f"{self.path}: {problem}")

    @contextmanager
    def parsing(self, place: str) -> Iterator[None]:
        """Turn the errors of parsers and decompressors into a refusal."""
        try:
            yield
        except InputError:
            raise
        except _PARSE_ERRORS as error:
            raise self.refuse(f"{place} is damaged ({error}). Use another copy.") from None

    def note(self, assumption: str) -> None:
        if assumption not in self.assumed:
            self.assumed.append(assumption)

    def cut_off(self, at_byte: int) -> None:
        self.warnings["cut"] = (
            f"It is cut off at byte {at_byte:,}. All whole events before that are kept."
        )

    def choose(self, names: Iterable[str]) -> str:
        """Pick among streams of events: as told, else the left camera's, else the first."""
        options, wanted = sorted(set(names), key=lambda n: ("left" not in n, n)), self.hints.stream
        if not options:
            raise self.refuse("it holds no stream of events.")
        if wanted is None:
            if len(options) > 1:
                self.note(f"Of the streams {options}, the first is read. Set `stream` for another.")
            return options[0]
        matches = [wanted] if wanted in options else [name for name in options if wanted in name]
        if len(matches) != 1:
            raise self.refuse(f"set `stream` to one of {options}, not {wanted!r}.")
        return matches[0]


def nearest(names: Iterable[str], chosen: str, rivals: Iterable[str]) -> str | None:
    """Return the name that starts most like `chosen`, less any that go better with a rival."""

    def shared(one: str, other: str) -> int:
        return sum(takewhile(bool, map(str.__eq__, one.split("/"), other.split("/"))))

    rivals = list(rivals)
    own = [n for n in sorted(names) if all(shared(n, chosen) >= shared(n, r) for r in rivals)]
    return max(own, key=lambda name: shared(name, chosen), default=None)


def fills(extent: tuple[int, int], sensor: tuple[int, int]) -> bool:
    """Tell whether events of this extent come within 5% of both far edges of a sensor."""
    return all(0.95 * side <= reach <= side for reach, side in zip(extent, sensor, strict=True))


def times_of(part: Side | int) -> NDArray[np.int64]:
    return np.atleast_1d(part if isinstance(part, int) else part.t_us)


def fresh_columns(count: int) -> Columns:
    return (
        np.empty(count, np.int64),
        np.empty(count, np.uint16),
        np.empty(count, np.uint16),
        np.empty(count, np.uint8),
    )


def first_rows(columns: Columns, count: int, share_done: float) -> Block:
    t, x, y, p = columns
    return Block(t[:count], x[:count], y[:count], p[:count], share_done)


def inivation_imu(t_us: NDArray[Any], rows: NDArray[Any]) -> Imu:
    """Convert n × 6 readings in g and °/s. The camera's axes are (−x, y, −z) of iniVation's."""
    with np.errstate(invalid="ignore"):
        turned = rows.astype(np.float64) * (-1, 1, -1, -1, 1, -1)
    return Imu(t_us, turned[:, :3] * GRAVITY_M_S2, np.radians(turned[:, 3:]))
