"""The filters as nodes."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from irispipe import Duration, Facts, InputError, InputFile, Node, Packet, Yields, setting
from irispipe_nodes.dvs import restarts, selection
from irispipe_nodes.dvs.calibration import Calibration
from irispipe_nodes.dvs.events import LARGEST_SIDE, Events
from irispipe_nodes.dvs.units import whole_us
from irispipe_nodes.filters import geometry, noise

LISTED_PIXELS = 100


class Filter(Node):
    """Counts what goes in and out, and sends no empty packet."""

    inputs = {"events": Events}
    outputs = {"events": Events}

    def apply(self, events: Events) -> Events:
        raise NotImplementedError

    def start(self) -> None:
        self.results.update(events=0, kept=0, outside=0)
        selection.compile_kernels()

    def on_packet(self, packet: Packet[Events]) -> Yields:
        kept = self.apply(packet.payload)
        self.results["events"] += len(packet.payload)
        self.results["kept"] += len(kept)
        if len(kept):
            yield kept

    def close(self) -> None:
        if outside := self.results.get("outside"):
            self.warn(selection.OUTSIDE.format(outside))


class NoiseFilter(Filter):
    """Takes the sensor's size from the facts or, without them, from the first packet."""

    _filter: Any = None

    def build(self, width: int, height: int) -> noise.PixelFilter:
        raise NotImplementedError

    def check(self, upstream: Mapping[str, Facts]) -> Facts:
        self.build(*_size(facts := upstream.get("events", {})) or (1, 1))
        return facts

    def start(self) -> None:
        super().start()
        if size := _size(self.context.facts):
            self._filter = self.build(*size)
        self.compile_kernel()

    def compile_kernel(self) -> None:
        self.build(1, 1)(Events.none(1, 1))
        restarts.compile_kernels()

    def apply(self, events: Events) -> Events:
        self._filter = self._filter or self.build(events.width, events.height)
        kept: Events = self._filter(events)
        self.results["outside"] = self._filter.outside
        return kept


class Denoise(NoiseFilter):
    """Removes background activity: events none of whose eight neighbours fired shortly before."""

    window: Duration = setting("2ms", "How recently a neighbour must have fired.")

    def build(self, width: int, height: int) -> noise.PixelFilter:
        return noise.BackgroundActivity(width, height, whole_us(self.window, "window"))


class Refractory(NoiseFilter):
    """Drops a pixel's events for a while after each one that it lets through."""

    period: Duration = setting("1ms", "How long a pixel stays silent.")

    def build(self, width: int, height: int) -> noise.PixelFilter:
        return noise.Refractory(width, height, whole_us(self.period, "period"))


class HotPixels(NoiseFilter):
    """Finds pixels that fire far more than their neighbours, and drops their events while they do.

    The results list the worst as `[x, y]`, ready for `known`.
    """

    ratio: float = setting(4.0, "A hot pixel fires this many times its neighbours' mean…", ge=1)
    min_rate_hz: float = setting(10.0, "…and this often besides.", ge=0)
    excess: int = setting(50, "Events above that allowance that prove it.", ge=1, le=10**6)
    known: list[tuple[int, int]] = setting([], "Pixels to drop from the start, as [x, y].")

    def build(self, width: int, height: int) -> noise.PixelFilter:
        return noise.HotPixels(width, height, self.ratio, self.min_rate_hz, self.excess, self.known)

    def check(self, upstream: Mapping[str, Facts]) -> Facts:
        facts = upstream.get("events", {})
        return super().check(upstream) if _size(facts) else facts

    def compile_kernel(self) -> None:
        noise.HotPixels(1, 1)(Events.none(1, 1))

    def close(self) -> None:
        super().close()
        if self._filter:
            y, x = self._filter.dropped.nonzero()
            worst = np.argsort(-self._filter.dropped[y, x], kind="stable")[:LISTED_PIXELS]
            self.results.update(hot_pixels=len(x), worst=np.array([x, y]).T[worst].tolist())


class Polarity(Filter):
    """Keeps only ON or only OFF events."""

    keep: Literal["on", "off"] = setting(..., "Which to keep.")

    def apply(self, events: Events) -> Events:
        inside = selection.within_sensor(events)
        self.results["outside"] += len(events) - len(inside)
        on = inside.p.astype(np.bool_)
        return selection.select(inside, on if self.keep == "on" else ~on)


class Mover(Filter):
    """Passes on the new size, and the calibration that fits the moved events."""

    calibration: InputFile | None = setting(
        None, "The input's calibration, to adjust and pass on. Default: the source's, if any."
    )

    def build(self) -> geometry.Move:
        raise NotImplementedError

    def check(self, upstream: Mapping[str, Facts]) -> Facts:
        facts, move = dict(upstream.get("events", {})), self.build()
        lens = Calibration.from_facts(facts)
        if self.calibration:
            if "moves" in facts:
                raise InputError(
                    "give it to the first filter that moves the events", setting="calibration"
                )
            lens = Calibration.read(self.calibration)
        # A later node must know that the sensor's own calibration no longer fits.
        facts.setdefault("unmoved", {**facts, **(lens.to_facts(lens.size) if lens else {})})
        facts["moves"] = [*facts.get("moves", []), type(move).__name__.lower()]
        if size := _size(facts):
            if lens and tuple(lens.size or size) != size:
                raise InputError(
                    "the calibration is for {}×{} pixels, but the input has {}×{}".format(
                        *lens.size or (), *size
                    ),
                    setting="calibration",
                )
            facts["width"], facts["height"] = moved = move.size(*size)
            facts |= move.lens(lens, *size).to_facts(moved) if lens else {}
        elif lens:
            raise InputError(
                "it can't adjust the calibration, because its source doesn't state the sensor's "
                "size. Return `width` and `height` from the source's check()."
            )
        return facts

    def start(self) -> None:
        super().start()
        self._move = self.build()

    def apply(self, events: Events) -> Events:
        moved = self._move(events)
        self.results["outside"] = self._move.outside
        return moved


class Crop(Mover):
    """Keeps a rectangle, whose top-left pixel becomes (0, 0)."""

    x: int = setting(0, "Its first column.", ge=0, lt=LARGEST_SIDE)
    y: int = setting(0, "Its first row.", ge=0, lt=LARGEST_SIDE)
    width: int = setting(..., "Its width.", ge=1, le=LARGEST_SIDE)
    height: int = setting(..., "Its height.", ge=1, le=LARGEST_SIDE)

    def build(self) -> geometry.Crop:
        return geometry.Crop(self.x, self.y, self.width, self.height)


class Flip(Mover):
    """Mirrors the picture. Both ways together turn it by 180°, for a camera that is upside down."""

    horizontal: bool = setting(False, "Swap left and right.")
    vertical: bool = setting(False, "Swap top and bottom.")

    def build(self) -> geometry.Flip:
        if not (self.horizontal or self.vertical):
            raise InputError("it flips nothing. Set `horizontal`, `vertical` or both to true.")
        return geometry.Flip(self.horizontal, self.vertical)


class Downsample(Mover):
    """Makes one pixel of each square of pixels, with all of its events."""

    factor: int = setting(2, "The side of a square.", ge=1, le=LARGEST_SIDE)

    def build(self) -> geometry.Downsample:
        return geometry.Downsample(self.factor)


def _size(facts: Facts) -> tuple[int, int] | None:
    return (facts["width"], facts["height"]) if "width" in facts and "height" in facts else None
