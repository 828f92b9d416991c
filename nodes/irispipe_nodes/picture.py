"""The payload for anything that a person looks at."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from irispipe import Payload, freeze


class Picture(Payload):
    """An 8-bit picture, gray (height × width) or RGB (height × width × 3), at a stream time."""

    t_us: int
    pixels: NDArray[np.uint8]

    def validate(self) -> None:
        if self.pixels.ndim < 2 or self.pixels.shape[2:] not in ((), (3,)):
            raise ValueError(f"a picture is gray or RGB, not of shape {self.pixels.shape}")

    def span_ns(self) -> tuple[int, int]:
        return self.t_us * 1000, self.t_us * 1000


def red_and_blue(counts: NDArray[Any], full: int) -> NDArray[np.uint8]:
    """Colour whole numbers: white at 0, pure red from `full` up and pure blue from `-full` down."""
    strength = np.arange(-full, full + 1) / full
    red, blue = np.maximum(strength, 0), np.maximum(-strength, 0)
    palette = np.rint(255 * (1 - np.array([blue, red + blue, red]).T)).astype(np.uint8)
    pixels: NDArray[np.uint8] = palette.take(np.clip(counts, -full, full) + full, axis=0)
    return freeze(pixels)
