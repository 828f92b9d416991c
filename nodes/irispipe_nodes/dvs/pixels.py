"""The pixels of a dynamic vision sensor: any sequence of log-intensity frames in, events out."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from irispipe import freeze
from irispipe_nodes.dvs.events import Events
from irispipe_nodes.jit.kernels import kernel

Frame = NDArray[np.float32]


@dataclass(frozen=True)
class PixelModel:
    """How pixels turn light into events. `dvs.simulator` describes each field."""

    threshold: float = 0.2
    mismatch: float = 0.1
    imbalance: float = 0.05
    refractory_us: float = 100.0
    noise_hz: float = 0.5


class PixelArray:
    """Fires when log intensity has moved by a threshold, taking it as linear between frames.

    Each crossing moves the pixel's reference. One within the refractory time gives no event.
    """

    def __init__(self, first: Frame, model: PixelModel, random: np.random.Generator) -> None:
        self.model, self.random = model, random
        self.height, self.width = first.shape
        self.t_us = 0
        self._level = np.array(first, np.float32).ravel()
        self._reference = self._level.copy()
        self._ready_us = np.full(first.size, -np.inf)
        gains = np.maximum(1 + model.mismatch * random.standard_normal(first.size), 0.25)
        self._on = (model.threshold * (1 + model.imbalance / 2) * gains).astype(np.float32)
        self._off = (model.threshold * (1 - model.imbalance / 2) * gains).astype(np.float32)

    def expose(self, frame: Frame, t_us: int) -> Events:
        """Return the events up to but not including `t_us`, when the light is `frame`, in order."""
        if frame.shape != (self.height, self.width) or t_us <= self.t_us:
            raise ValueError("each frame must be later than the last, and of the same size")
        level = np.array(frame, np.float32).ravel()
        span_us = t_us - self.t_us
        noise_count = self.random.poisson(self.model.noise_hz * level.size * span_us / 1e6)
        offsets, codes = _find_crossings(
            self._level, level, self._reference, self._on, self._off, self._ready_us,
            self.t_us, span_us, float(self.model.refractory_us),
            self.random.random((noise_count, 2)),
        )  # fmt: skip
        t, x, y, p = _in_time_order(offsets, codes, self.t_us, span_us, self.width)
        self._level, self.t_us = level, t_us
        return Events(freeze(t), freeze(x), freeze(y), freeze(p), self.width, self.height)


@kernel
def _find_crossings(
    before: Frame,
    after: Frame,
    reference: Frame,
    on: Frame,
    off: Frame,
    ready_us: NDArray[np.float64],
    start_us: int,
    span_us: int,
    refractory_us: float,
    noise: NDArray[np.float64],
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return each event's time since `start_us`, and its code: twice its pixel, plus 1 for ON."""
    # Counting first keeps the loop over all pixels free of branches.
    crossings = np.empty(len(after), np.int32)
    capacity = len(noise)
    for pixel in range(len(after)):
        change = after[pixel] - reference[pixel]
        count = max(change / on[pixel], -change / off[pixel])
        crossings[pixel] = np.int32(count if count < np.float32(1e4) else np.float32(0))
        capacity += crossings[pixel]
    firing, fired = np.empty(len(after), np.uint32), 0
    for pixel in range(len(after)):
        firing[np.uint64(fired)] = pixel
        fired += crossings[pixel] > 0

    offsets, codes, total = np.empty(capacity, np.int64), np.empty(capacity, np.int64), 0
    for pixel in firing[:fired]:
        rising = after[pixel] > reference[pixel]
        step = on[pixel] if rising else -off[pixel]
        for _ in range(crossings[pixel]):
            reference[pixel] += step
            fraction = (reference[pixel] - before[pixel]) / (after[pixel] - before[pixel])
            offset = min(fraction if fraction > 0 else 0.0, 1.0) * span_us
            if start_us + offset >= ready_us[pixel]:
                ready_us[pixel] = start_us + offset + refractory_us
                offsets[total], codes[total] = min(int(offset), span_us - 1), 2 * pixel + rising
                total += 1
    for draw in range(len(noise)):
        offsets[total] = min(int(noise[draw, 0] * span_us), span_us - 1)
        codes[total] = int(noise[draw, 1] * 2 * len(after))
        total += 1
    return offsets[:total], codes[:total]


@kernel
def _in_time_order(
    offsets: NDArray[np.int64], codes: NDArray[np.int64], start_us: int, span_us: int, width: int
) -> tuple[NDArray[np.int64], NDArray[np.uint16], NDArray[np.uint16], NDArray[np.uint8]]:
    """Sort by counting, into the columns of `Events`."""
    places = np.zeros(span_us + 1, np.int64)
    for offset in offsets:
        places[offset + 1] += 1
    for offset in range(span_us):
        places[offset + 1] += places[offset]
    t, p = np.empty(len(codes), np.int64), np.empty(len(codes), np.uint8)
    x, y = np.empty(len(codes), np.uint16), np.empty(len(codes), np.uint16)
    for event in range(len(codes)):
        row = places[offsets[event]]
        places[offsets[event]] += 1
        t[row], p[row] = start_us + offsets[event], codes[event] & 1
        y[row], x[row] = divmod(codes[event] >> 1, width)
    return t, x, y, p
