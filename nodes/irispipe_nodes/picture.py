"""The payload for anything that a person looks at."""

import numpy as np
from numpy.typing import NDArray

from irispipe import Payload


class Picture(Payload):
    """An 8-bit picture, gray (height × width) or RGB (height × width × 3), at a stream time."""

    t_us: int
    pixels: NDArray[np.uint8]

    def validate(self) -> None:
        if self.pixels.ndim < 2 or self.pixels.shape[2:] not in ((), (3,)):
            raise ValueError(f"a picture is gray or RGB, not of shape {self.pixels.shape}")

    def span_ns(self) -> tuple[int, int]:
        return self.t_us * 1000, self.t_us * 1000
