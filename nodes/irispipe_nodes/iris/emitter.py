"""The `iris.emitter` node."""

from collections.abc import Mapping

import numpy as np

from irispipe import Duration, Facts, InputError, Progress, Source, Yields, setting
from irispipe_nodes.iris.dataset import Dataset
from irispipe_nodes.iris.firings import Firings, Labels
from irispipe_nodes.iris.sensor import DYNAMIC_RANGE, EXPOSURE_NS, Sensor
from irispipe_nodes.iris.sources import SHAPES, ClassNames, DataPath, Split, load_dataset

_BLOCK = 65_536
"""Addresses worked out at a time: enough to hide Python's cost, and few enough to stay in cache."""
_PACED_SPAN_NS = 500_000
"""The most wall time that a paced packet covers."""


class Emitter(Source):
    """An intensity-ranking sensor that is shown one labelled image per exposure.

    Each pixel fires once, at a time inversely proportional to its light. The true classes leave
    by a port of their own, so that a classifier never sees them.
    """

    outputs = {"firings": Firings, "labels": Labels}
    hold_ns = 0

    data: DataPath = setting(
        doc=f'An .npz of images and labels, a CIFAR-10 batch or its folder, or "{SHAPES}".'
    )
    split: Split = setting("test", "Which part of a CIFAR-10 folder or of the shapes to show.")
    classes: ClassNames = setting([], "Show only these classes, by name or number.")
    count: int | None = setting(None, "Stop after this many images.", gt=0)
    exposure: Duration = setting(
        f"{EXPOSURE_NS // 10**6}ms",
        "The frame period. What has not fired by then is flushed.",
        gt=0,
    )
    white_time: Duration | None = setting(
        None, f"When a white pixel fires; by default 1/{DYNAMIC_RANGE} of the exposure.", gt=0
    )
    packet_size: int | None = setting(
        None,
        f"The most addresses in a packet; by default {_BLOCK}, or a quarter frame when paced.",
        gt=0,
    )

    def check(self, upstream: Mapping[str, Facts]) -> Facts:
        if self.white_time and self.white_time >= self.exposure:
            raise InputError(
                "no pixel would fire: make white_time shorter than exposure", setting="white_time"
            )
        data = self._load()
        if len(data.images) * self.exposure >= 2**62:
            raise InputError("the run would last over a century; shorten it", setting="exposure")
        width, height = data.size
        return {"width": width, "height": height, "classes": [list(c) for c in data.classes]}

    def _load(self) -> Dataset:
        return load_dataset(self.data, self.split).select(self.classes, self.count)

    def start(self) -> None:
        self._data = self._load()
        white_ns = self.white_time or self.exposure / DYNAMIC_RANGE
        self._sensor = Sensor(self._data.white, self.exposure, white_ns)
        self._sensor.expose(self._data.images[:1])
        self.results.update(frames=0, addresses=0)
        images, dark = self._data.images, self._sensor.dark
        if dark and (dim := np.count_nonzero(images <= dark) - np.count_nonzero(images == 0)):
            self.warn(
                f"{dim:,} of {images.size:,} pixels are lit but too dim to fire, so they are "
                "flushed in address order. A shorter white_time would rank them."
            )

    def generate(self) -> Yields:
        images = self._data.images
        pixels, pace = images[0].size, self.pace()
        size = self.packet_size or (min(_BLOCK, -(-pixels // 4)) if pace else _BLOCK)
        span_ns = max(1, int(_PACED_SPAN_NS * pace)) if pace else None
        step = max(1, max(size, _BLOCK) // pixels)
        now_ns = 0
        yield Progress(now_ns)
        for first in range(0, len(images), step):
            block = self._sensor.expose(images[first : first + step], first, first * self.exposure)
            start = 0
            while start < len(block):
                stop = min(start + size, len(block))
                if span_ns:
                    oldest_ns = int(block.t_ns[start])
                    yield from map(Progress, range(now_ns + 2 * span_ns, oldest_ns, 2 * span_ns))
                    stop = min(stop, int(block.t_ns.searchsorted(oldest_ns + span_ns)))
                    now_ns = int(block.t_ns[stop - 1])
                yield from self._send(block[start:stop])
                start = stop

    def _send(self, firings: Firings) -> Yields:
        begun, reached = self.results["frames"], int(firings.frame[-1]) + 1
        if reached > begun and "labels" in self.context.connected:
            t_ns = np.full(reached - begun, firings.t_ns[0])
            frames = np.arange(begun, reached, dtype=np.uint32)
            yield Labels(t_ns, frames, self._data.labels[begun:reached])
        self.results.update(frames=reached, addresses=self.results["addresses"] + len(firings))
        self.share_done = self.results["addresses"] / self._data.images.size
        yield firings
