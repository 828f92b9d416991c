"""The UDP formats of faery, SPIF and jAER, without I/O."""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from irispipe import Gap, freeze
from irispipe_nodes.dvs.events import EVENT_DTYPE, Events
from irispipe_nodes.dvs.formats.aedat import jaer
from irispipe_nodes.dvs.formats.sensor_clock import Clock

Format = Literal["faery", "faery32", "spif", "jaer"]
LATEST_US = 4 * 10**15
_FAERY32 = np.dtype([("t", "<u4"), ("x", "<u2"), ("yp", "<u2")])
_REORDER_WINDOW = 64
"""A jAER datagram that is up to this many places late is still recognised as late."""


def events_of(t: Any, x: Any, y: Any, p: Any, size: tuple[int, int]) -> Events:
    """Make events of received columns. Raises `ValueError` for an impossible time or polarity."""
    columns = zip((t, x, y, p), ("i8", "u2", "u2", "u1"), strict=True)
    t, x, y, p = (freeze(column.astype(kind)) for column, kind in columns)
    if len(t) and not -LATEST_US <= t.min() <= t.max() <= LATEST_US:
        raise ValueError(f"a time is beyond ±{LATEST_US:.0e} µs")
    if p.max(initial=0) > 1:
        raise ValueError(f"event {p.argmax() + 1} of a packet has the polarity {p.max()}")
    return Events(t, x, y, p, *size)


class DatagramDecoder:
    """Decodes one sender's datagrams. A malformed or missing one is counted, and gives a gap."""

    def __init__(
        self, format: Format, size: tuple[int, int], chip: jaer.JaerChip = jaer.DVS128
    ) -> None:
        self.format, self.size, self.chip = format, size, chip
        self.counts = dict.fromkeys(("datagrams", "malformed", "missing", "duplicates"), 0)
        self._clock = Clock()
        self._number: int | None = None
        self._awaited: deque[int] = deque(maxlen=_REORDER_WINDOW)

    def decode(self, datagrams: Sequence[bytes], host_us: int) -> Iterator[Events | Gap]:
        """`host_us` becomes the time of events that have none."""
        self.counts["datagrams"] += len(datagrams)
        if self.format == "jaer":
            for datagram in datagrams:
                yield from self._decode_jaer(datagram)
            return
        # Decoding many at once is what keeps up with tens of thousands a second.
        for record_bytes, group in groupby(filter(None, datagrams), self._record_bytes):
            yield from self._decode_group(list(group), record_bytes, host_us)

    def _record_bytes(self, datagram: bytes) -> int:
        """Return the size of the datagram's records, or 0 if it ends inside one."""
        if self.format == "spif":
            length = 4 if datagram[3:4] >= b"\x80" else 8
        else:
            length = EVENT_DTYPE.itemsize if self.format == "faery" else _FAERY32.itemsize
        return 0 if len(datagram) % length else length

    def _decode_group(
        self, group: list[bytes], record_bytes: int, host_us: int
    ) -> Iterator[Events | Gap]:
        try:
            yield events_of(*self._columns(b"".join(group), record_bytes, host_us), self.size)
        except ValueError:
            if len(group) == 1:
                self.counts["malformed"] += 1
                yield Gap()
                return
            for datagram in group:
                yield from self._decode_group([datagram], record_bytes, host_us)

    def _columns(self, data: bytes, record_bytes: int, host_us: int) -> tuple[Any, Any, Any, Any]:
        if not record_bytes:
            raise ValueError("it ends inside an event")
        if self.format == "faery":
            records = np.frombuffer(data, EVENT_DTYPE)
            return records["t"], records["x"], records["y"], records["p"]
        if self.format == "faery32":
            records = np.frombuffer(data, _FAERY32)
            yp = records["yp"]
            return self._clock.unwrap(records["t"]), records["x"], yp >> 1, yp & 1
        words: NDArray[Any] = np.frombuffer(data, "<u4").reshape(-1, record_bytes // 4)
        address, timed = words[:, 0], record_bytes == 8
        if (address >> 31 == timed).any():
            raise ValueError("only some of its events have a time")
        t = self._clock.unwrap(words[:, 1]) if timed else np.full(len(words), host_us)
        return t, address >> 16 & 0x7FFF, address & 0x7FFF, address >> 15 & 1

    def _decode_jaer(self, datagram: bytes) -> Iterator[Events | Gap]:
        if len(datagram) % jaer.RECORD.itemsize != 4:
            self.counts["malformed"] += 1
            yield Gap()
            return
        number = int.from_bytes(datagram[:4], "big")
        ahead = 1 if self._number is None else (number - self._number + 2**31) % 2**32 - 2**31
        if number in self._awaited:
            self._awaited.remove(number)
            self.counts["missing"] -= 1
        elif ahead == 0 or (-_REORDER_WINDOW < ahead < 0 and number != 1):
            self.counts["duplicates"] += 1
            return
        else:
            if ahead != 1:  # A number far behind means that the sender began again.
                self.counts["missing"] += max(ahead - 1, 0)
                self._awaited.extend(range(number - min(ahead - 1, _REORDER_WINDOW), number))
                yield Gap()
            if ahead < 0:
                self._awaited.clear()
            self._number = number
        records = np.frombuffer(datagram, jaer.RECORD, offset=4)
        t, x, y, p = jaer.decode_events(records, self.chip, self._clock)
        yield Events(freeze(t), freeze(x), freeze(y), freeze(p), *self.size)

    def compile_kernels(self) -> None:
        list(DatagramDecoder("jaer", self.size).decode([bytes(12)], 0))
