"""Filters that move events, and what each does to the sensor's size and calibration."""

from dataclasses import dataclass, replace

import numpy as np

from irispipe import InputError, freeze
from irispipe_nodes.dvs.calibration import Calibration
from irispipe_nodes.dvs.events import Events
from irispipe_nodes.filters.selection import select


@dataclass
class Crop:
    """Keeps a rectangle, whose top-left pixel becomes (0, 0)."""

    x: int
    y: int
    width: int
    height: int

    def size(self, width: int, height: int) -> tuple[int, int]:
        if self.x + self.width > width or self.y + self.height > height:
            raise InputError(
                f"{self.width}×{self.height} pixels from ({self.x}, {self.y}) reach beyond the "
                f"{width}×{height} sensor. Choose a smaller rectangle."
            )
        return self.width, self.height

    def lens(self, lens: Calibration, width: int, height: int) -> Calibration:
        return replace(lens, cx=lens.cx - self.x, cy=lens.cy - self.y)

    def __call__(self, events: Events) -> Events:
        size = self.size(events.width, events.height)
        # Coordinates before the corner wrap round to large ones, so one test does for both sides.
        x, y = freeze(events.x - np.uint16(self.x)), freeze(events.y - np.uint16(self.y))
        return within_sensor(Events(events.t, x, y, events.p, *size))


@dataclass
class Flip:
    """Mirrors left and right, top and bottom, or both."""

    horizontal: bool = False
    vertical: bool = False

    def size(self, width: int, height: int) -> tuple[int, int]:
        return width, height

    def lens(self, lens: Calibration, width: int, height: int) -> Calibration:
        if self.horizontal:
            lens = replace(lens, cx=width - 1 - lens.cx, p2=-lens.p2)
        if self.vertical:
            lens = replace(lens, cy=height - 1 - lens.cy, p1=-lens.p1)
        return lens

    def __call__(self, events: Events) -> Events:
        events = within_sensor(events)
        x = freeze(events.width - 1 - events.x) if self.horizontal else events.x
        y = freeze(events.height - 1 - events.y) if self.vertical else events.y
        return replace(events, x=x, y=y)


@dataclass
class Downsample:
    """Makes one pixel of each square of `factor` × `factor`, with all of its events."""

    factor: int

    def size(self, width: int, height: int) -> tuple[int, int]:
        return -(-width // self.factor), -(-height // self.factor)

    def lens(self, lens: Calibration, width: int, height: int) -> Calibration:
        cx, cy = ((centre + 0.5) / self.factor - 0.5 for centre in (lens.cx, lens.cy))
        return replace(lens, fx=lens.fx / self.factor, fy=lens.fy / self.factor, cx=cx, cy=cy)

    def __call__(self, events: Events) -> Events:
        events = within_sensor(events)
        x, y = freeze(events.x // self.factor), freeze(events.y // self.factor)
        return Events(events.t, x, y, events.p, *self.size(events.width, events.height))


def within_sensor(events: Events) -> Events:
    """Leave out the events that lie outside the sensor."""
    if events.x.max(initial=0) < events.width and events.y.max(initial=0) < events.height:
        return events
    return select(events, (events.x < events.width) & (events.y < events.height))
