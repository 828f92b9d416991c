"""The filters as nodes."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

from irispipe import Duration, Facts, InputError, InputFile, Node, Packet, Yields, setting
from irispipe_nodes.dvs import restarts, selection
from irispipe_nodes.dvs.calibration import Calibration
from irispipe_nodes.dvs.events import LARGEST_SIDE, Events, whole_us
from irispipe_nodes.filters import geometry, noise

LISTED_PIXELS = 100
_SOME_OUTSIDE = "Events lay outside the sensor and were left out: see `outside`. Check its size."
"""For nodes that can have replicas, each of which knows only its own count."""


class FilterNode(Node):
    """Counts what goes in and out, and sends no empty packet."""

    inputs = {"events": Events}
    outputs = {"events": Events}

    _filter: Any = None

    def apply(self, events: Events) -> Events:
        kept: Events = self._filter(events, self.empty)
        self.results["outside"] = self._filter.outside
        return kept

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
            self.warn(_SOME_OUTSIDE if self.stateless else selection.OUTSIDE.format(outside))

    def on_setting(self, name: str) -> None:
        """Hand a tunable setting to the filter, which keeps its state."""
        if self._filter:
            setattr(self._filter, name, getattr(self, name))

    @classmethod
    def combine_results(cls, parts: Sequence[Mapping[str, Any]]) -> Mapping[str, Any]:
        names = "events", "kept", "outside"
        return {name: sum(part.get(name, 0) for part in parts) for name in names}


class NoiseNode(FilterNode):
    """Takes the sensor's size from the facts or, without them, from the first packet."""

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
        return super().apply(events)

    def on_reset(self) -> None:
        if self._filter:
            self._filter.forget()


class Denoise(NoiseNode):
    """Removes background activity: events none of whose eight neighbours fired shortly before."""

    window: Duration = setting("2ms", "How recently a neighbour must have fired.", tunable=True)

    def build(self, width: int, height: int) -> noise.PixelFilter:
        return noise.BackgroundActivity(width, height, whole_us(self.window, "window"))

    def check(self, upstream: Mapping[str, Facts]) -> Facts:
        """The fact `denoise_us` is the shortest such window on the way, as the run begins."""
        facts, window_us = super().check(upstream), self.window // 1000
        shortest_us = min(window_us, facts.get("denoise_us", window_us))
        return {**facts, "denoise_us": self.context.facts.get("denoise_us", shortest_us)}

    def on_setting(self, name: str) -> None:
        if self._filter:
            self._filter.window_us = self.window // 1000


class Refractory(NoiseNode):
    """Drops a pixel's events for a while after each one that it lets through."""

    period: Duration = setting("1ms", "How long a pixel stays silent.", tunable=True)

    def build(self, width: int, height: int) -> noise.PixelFilter:
        return noise.RefractoryFilter(width, height, whole_us(self.period, "period"))

    def on_setting(self, name: str) -> None:
        if self._filter:
            self._filter.period_us = self.period // 1000


class HotPixels(NoiseNode):
    """Finds pixels that fire far more than their neighbours, and drops their events while they do.

    The results list the worst as `[x, y]`, ready for `known`.
    """

    ratio: float = setting(
        4.0, "A hot pixel fires this many times its neighbours' mean…", ge=1, tunable=True
    )
    min_rate_hz: float = setting(10.0, "…and this often besides.", ge=0, tunable=True)
    excess: int = setting(
        50, "Events above that allowance that prove it.", ge=1, le=10**6, tunable=True
    )
    known: list[tuple[int, int]] = setting([], "Pixels to drop from the start, as [x, y].")

    def build(self, width: int, height: int) -> noise.PixelFilter:
        rule = self.ratio, self.min_rate_hz, self.excess
        return noise.HotPixelFilter(width, height, *rule, self.known)

    def check(self, upstream: Mapping[str, Facts]) -> Facts:
        facts = upstream.get("events", {})
        return super().check(upstream) if _size(facts) else facts

    def compile_kernel(self) -> None:
        noise.HotPixelFilter(1, 1)(Events.none(1, 1))

    def close(self) -> None:
        super().close()
        if self._filter:
            y, x = self._filter.dropped.nonzero()
            worst = np.argsort(-self._filter.dropped[y, x], kind="stable")[:LISTED_PIXELS]
            self.results.update(hot_pixels=len(x), worst=np.array([x, y]).T[worst].tolist())


class Polarity(FilterNode):
    """Keeps only ON or only OFF events."""

    stateless = True

    keep: Literal["on", "off"] = setting(..., "Which to keep.", tunable=True)

    def apply(self, events: Events) -> Events:
        inside = selection.within_sensor(events)
        self.results["outside"] += len(events) - len(inside)
        on = inside.p.astype(np.bool_)
        return selection.select(inside, on if self.keep == "on" else ~on, self.empty)


class GeometryNode(FilterNode):
    """Passes on the new size, and the calibration that fits the moved events."""

    stateless = True

    calibration: InputFile | None = setting(
        None, "The input's calibration, to adjust and pass on. Default: the source's, if any."
    )

    def build(self) -> geometry.GeometricFilter:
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
        facts["moves"] = [*facts.get("moves", []), move.name]
        if size := _size(facts):
            if lens and lens.size and tuple(lens.size) != size:
                raise InputError(
                    f"the calibration is for {lens.size[0]}×{lens.size[1]} pixels, but the input "
                    f"has {size[0]}×{size[1]}",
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
        self._filter = self.build()


class Crop(GeometryNode):
    """Keeps a rectangle, whose top-left pixel becomes (0, 0)."""

    x: int = setting(0, "Its first column.", ge=0, lt=LARGEST_SIDE, tunable=True)
    y: int = setting(0, "Its first row.", ge=0, lt=LARGEST_SIDE, tunable=True)
    width: int = setting(..., "Its width.", ge=1, le=LARGEST_SIDE)
    height: int = setting(..., "Its height.", ge=1, le=LARGEST_SIDE)

    def build(self) -> geometry.Cropper:
        return geometry.Cropper(self.x, self.y, self.width, self.height)


class Flip(GeometryNode):
    """Mirrors the picture. Both ways together turn it by 180°, for a camera that is upside down."""

    horizontal: bool = setting(False, "Swap left and right.")
    vertical: bool = setting(False, "Swap top and bottom.")

    def build(self) -> geometry.Flipper:
        if not (self.horizontal or self.vertical):
            raise InputError("it flips nothing. Set `horizontal`, `vertical` or both to true.")
        return geometry.Flipper(self.horizontal, self.vertical)


class Downsample(GeometryNode):
    """Makes one pixel of each square of pixels, with all of its events."""

    factor: int = setting(2, "The side of a square.", ge=1, le=LARGEST_SIDE)

    def build(self) -> geometry.Downsampler:
        return geometry.Downsampler(self.factor)


def _size(facts: Facts) -> tuple[int, int] | None:
    return (facts["width"], facts["height"]) if "width" in facts and "height" in facts else None
