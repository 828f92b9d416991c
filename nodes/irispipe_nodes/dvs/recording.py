"""The one reader of event recordings, for `dvs.file`, the commands and Python callers."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from irispipe import InputError, freeze
from irispipe_nodes.dvs.backlog import survey
from irispipe_nodes.dvs.events import LARGEST_SIDE, Events
from irispipe_nodes.dvs.windows import STALE_US
from irispipe_nodes.recordings.decoder import Block, Decoder, Hints, TimeUnit
from irispipe_nodes.recordings.layout import MICROSECOND_DIGITS
from irispipe_nodes.recordings.npy import NpyDecoder
from irispipe_nodes.recordings.text import TextDecoder

PACKET_SIZE = 65_536
DECODERS: dict[bytes, type[Decoder]] = {b"\x93NUMPY": NpyDecoder, b"": TextDecoder}
"""By the bytes that a file starts with. The first match is used."""
SENSORS = (
    (34, 34), (128, 128), (240, 180), (304, 240), (320, 240), (320, 320), (346, 260),
    (640, 480), (1280, 720), (1280, 800), (1280, 960),
)  # fmt: skip
_NEVER = -(2**62)


@dataclass
class Contents:
    """What a pass over a recording found."""

    events: int = 0
    on: int = 0
    t_first_us: int | None = None
    t_last_us: int | None = None
    extent: tuple[int, int] = (0, 0)
    """The largest x and y, plus one."""
    steps_back: int = 0
    """How many events are earlier than the one before."""
    lag_us: int = 0
    """The furthest that one is behind an earlier one, leaving out jumps of over a second."""
    silence_us: int = 0
    """The longest step forward."""

    @classmethod
    def of(cls, blocks: Iterable[Block]) -> Self:
        found, newest_us = cls(), _NEVER
        for t, x, y, p, _ in blocks:
            if found.t_last_us is None:
                found.t_first_us = found.t_last_us = int(t[0])
            steps = np.diff(t, prepend=found.t_last_us)
            found.events += len(t)
            found.on += int(np.count_nonzero(p))
            found.steps_back += int(np.count_nonzero(steps < 0))
            found.silence_us = max(found.silence_us, int(steps.max()))
            found.t_last_us = int(t[-1])
            width, height = found.extent
            found.extent = max(width, int(x.max()) + 1), max(height, int(y.max()) + 1)
            if not found.steps_back:
                newest_us = found.t_last_us
            while found.steps_back and len(t):
                read, newest_us, lag_us = survey(freeze(t), newest_us, STALE_US)
                found.lag_us, t = max(found.lag_us, lag_us), t[read:]
                if len(t):
                    newest_us = _NEVER
        return found


class Recording:
    """A file of events, read in bounded memory. `dvs.file` describes the options.

    Opening it reads a sample. Where the file states no size, asking for one reads it through.
    """

    def __init__(
        self,
        path: str | Path,
        *,
        width: int | None = None,
        height: int | None = None,
        columns: str | None = None,
        time_unit: TimeUnit | None = None,
    ) -> None:
        self.path = Path(path)
        self.share_done = 0.0
        """How far `packets` has got, from 0 to 1."""
        if time_unit not in (None, *MICROSECOND_DIGITS):
            raise InputError(f"time_unit is one of {list(MICROSECOND_DIGITS)}, not {time_unit!r}")
        try:
            if self.path.exists() and not self.path.is_file():
                raise InputError(f"{path} is not a plain file. Name a recording.")
            with self.path.open("rb") as file:
                start = file.read(64)
            if not start:
                raise InputError(f"{path} is empty.")
            kind = next(kind for magic, kind in DECODERS.items() if start.startswith(magic))
            self.decoder = kind(self.path, Hints(columns, time_unit))
        except OSError as error:
            raise InputError(f"can't read {path}: {error.strerror}") from None
        stated = self.decoder.size or (None, None)
        self._size = stated[0] if width is None else width, stated[1] if height is None else height
        if not all(side is None or 1 <= side <= LARGEST_SIDE for side in self._size):
            raise self.decoder.refuse(
                f"a sensor of {self._size[0]}×{self._size[1]} is beyond the limit. Set `width` "
                f"and `height`, from 1 to {LARGEST_SIDE}."
            )

    @cached_property
    def contents(self) -> Contents:
        """Reads the file through, once, and so finds any fault in it."""
        return Contents.of(self._blocks())

    @property
    def size(self) -> tuple[int, int]:
        """Width and height: as given, else as the file states, else from the events."""
        width, height = self._size
        if width and height:
            return width, height
        if not self.contents.events:
            raise self.decoder.refuse("it holds no events, so set `width` and `height`.")
        likely = likely_sensor(*self.contents.extent)
        return width or likely[0], height or likely[1]

    @property
    def assumed(self) -> list[str]:
        """Sentences on what neither the file nor the options state."""
        if all(self._size):
            return self.decoder.assumed
        size, extent = ("{}×{}".format(*pair) for pair in (self.size, self.contents.extent))
        return [*self.decoder.assumed, f"The sensor is {size}, since events span {extent}."]

    @property
    def warnings(self) -> list[str]:
        """Sentences on what is wrong with the file. Reads it through."""
        contents, found = self.contents, []
        if contents.steps_back:
            found.append(f"Time steps back at {contents.steps_back:,} events. All are kept.")
        if any(np.greater(contents.extent, self.size)):
            found.append("Events span {}×{}, beyond the sensor's size.".format(*contents.extent))
        return [*self.decoder.warnings.values(), *found]

    def packets(self, size: int = PACKET_SIZE) -> Iterator[Events]:
        """Yield the events in the file's order, at most `size` at a time."""
        if size < 1:
            raise InputError(f"a packet holds at least one event, not {size}")
        sensor = self.size
        for block in self._blocks():
            self.share_done = block.share_done
            yield from _events(block, sensor).split(size)

    def read(self) -> Events:
        """Return all events at once."""
        blocks = list(self._blocks())
        self.contents = Contents.of(blocks)
        parts = [_events(block, self.size) for block in blocks]
        return Events.merge(parts or [Events.none(*self.size)])

    def _blocks(self) -> Iterator[Block]:
        return (block for block in self.decoder.blocks() if len(block.t))


def likely_sensor(width: int, height: int) -> tuple[int, int]:
    """Round an extent up to a known sensor, if events come within 5% of both its far edges."""
    fits = (s for s in SENSORS if 0.95 * s[0] <= width <= s[0] and 0.95 * s[1] <= height <= s[1])
    return next(fits, (width, height))


def _events(block: Block, sensor: tuple[int, int]) -> Events:
    return Events(freeze(block.t), freeze(block.x), freeze(block.y), freeze(block.p), *sensor)
