"""The payloads of a dynamic vision sensor."""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from irispipe import Payload, freeze
from irispipe_nodes.dvs.accumulate import accumulate
from irispipe_nodes.picture import Picture, red_and_blue

EVENT_DTYPE = np.dtype([("t", "<i8"), ("x", "<u2"), ("y", "<u2"), ("p", "u1")])
_EVENT_BYTES = EVENT_DTYPE.itemsize
LARGEST_SIDE = 8192
"""The most pixels that a sensor may have across or down."""
PayloadT = TypeVar("PayloadT", bound=Payload)


def _unchecked(kind: type[PayloadT], fields: dict[str, Any], nbytes: int) -> PayloadT:
    """Make a payload of fields known to be right. Checks would cost as much as a sparse bin."""
    payload = object.__new__(kind)
    fields["nbytes"] = nbytes
    object.__setattr__(payload, "__dict__", fields)
    return payload


class Events(Payload):
    """Events as columns: `t` in µs, `x` and `y` from the top-left, and `p` 1 for ON, 0 for OFF."""

    t: NDArray[np.int64]
    x: NDArray[np.uint16]
    y: NDArray[np.uint16]
    p: NDArray[np.uint8]
    width: int
    height: int

    def validate(self) -> None:
        if self.t.ndim != 1 or not self.t.shape == self.x.shape == self.y.shape == self.p.shape:
            raise ValueError("t, x, y and p must be columns of one length")

    def span_ns(self) -> tuple[int, int] | None:
        return (int(self.t[0]) * 1000, int(self.t[-1]) * 1000) if len(self.t) else None

    def __len__(self) -> int:
        return len(self.t)

    def __getitem__(self, rows: slice | NDArray[Any]) -> Self:
        if isinstance(rows, slice) and rows.step is None:
            t, x, y, p = self.t[rows], self.x[rows], self.y[rows], self.p[rows]
            return _unchecked(
                type(self),
                {"t": t, "x": x, "y": y, "p": p, "width": self.width, "height": self.height},
                len(t) * _EVENT_BYTES,
            )
        t, x, y, p = (freeze(getattr(self, name)[rows]) for name in "txyp")
        return type(self)(t, x, y, p, self.width, self.height)

    def split(self, size: int) -> Iterator[Self]:
        """Cut into packets of at most `size` events."""
        return (self[start : start + size] for start in range(0, len(self), size))

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        t, x, y, p = (
            freeze(np.concatenate([getattr(part, name) for part in parts])) for name in "txyp"
        )
        return cls(t, x, y, p, parts[0].width, parts[0].height)

    @classmethod
    def none(cls, width: int, height: int) -> Self:
        return cls.from_structured(np.zeros(0, EVENT_DTYPE), width, height)

    @classmethod
    def from_structured(cls, array: NDArray[Any], width: int, height: int) -> Self:
        """Convert from the `t, x, y, p` array that other libraries use."""
        return cls(
            array["t"], array["x"], array["y"], (array["p"] > 0).view(np.uint8), width, height
        )

    def columns(self) -> dict[str, Any]:
        return {"t_us": self.t, "x": self.x, "y": self.y, "p": self.p}

    def to_structured(self) -> NDArray[Any]:
        array = np.empty(len(self), EVENT_DTYPE)
        for name in "txyp":
            array[name] = getattr(self, name)
        return array


class Bin(Payload):
    """One window of stream time, from `t_start_us` up to but not including `t_end_us`."""

    t_start_us: int
    t_end_us: int
    counts: NDArray[np.int32]
    """ON less OFF events per pixel, height × width."""
    events: Events
    """The window's events in order of arrival, all within the sensor."""
    complete: bool = True
    """False if events of this window may have been lost upstream."""

    @classmethod
    def of(cls, events: Events, t_start_us: int, t_end_us: int, complete: bool = True) -> Self:
        """Count a window's events, leaving out any that lie outside the sensor."""
        counts = np.zeros((events.height, events.width), np.int32)
        if accumulate(counts, events.x, events.y, events.p, 0, len(events.t)):
            events = events[(events.x < events.width) & (events.y < events.height)]
        counts.setflags(write=False)
        fields = {
            "t_start_us": int(t_start_us),
            "t_end_us": int(t_end_us),
            "counts": counts,
            "events": events,
            "complete": bool(complete),
        }
        return _unchecked(cls, fields, counts.nbytes + events.nbytes)

    def span_ns(self) -> tuple[int, int]:
        return self.t_start_us * 1000, self.t_end_us * 1000

    def picture(self) -> Picture:
        """Show ON in red and OFF in blue, at full strength from three events."""
        return Picture(self.t_end_us, red_and_blue(self.counts, 3))

    def columns(self) -> dict[str, Any]:
        return {
            "t_start_us": self.t_start_us,
            "t_end_us": self.t_end_us,
            "events": len(self.events),
            "on": np.count_nonzero(self.events.p),
            "complete": self.complete,
        }

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        counts = freeze(reduce(np.add, (part.counts for part in parts)))
        events = Events.merge([part.events for part in parts])
        complete = all(part.complete for part in parts)
        return cls(parts[0].t_start_us, parts[-1].t_end_us, counts, events, complete)
