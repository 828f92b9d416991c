"""A small generated data set, for demonstrations and tests that need no download."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

NAMES = ("disk", "ring", "cross", "triangle")
SIDE = 32


@cache  # A node reads its data when it is checked, and again when it starts.
def draw_shapes(count: int, seed: int) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """Return noisy images of bright shapes in varied poses, and their indices into `NAMES`."""
    random = np.random.default_rng(seed)
    labels = random.permutation(count) % len(NAMES)

    def uniform(low: float, high: float) -> NDArray[np.float32]:
        return random.uniform(low, high, (count, 1, 1)).astype(np.float32)

    axis = np.arange(SIDE, dtype=np.float32) - (SIDE - 1) / 2
    right, down = axis + uniform(-2, 2), axis[:, None] + uniform(-2, 2)
    angle, radius = uniform(-0.3, 0.3), uniform(9, 13)
    x = right * np.cos(angle) + down * np.sin(angle)
    y = down * np.cos(angle) - right * np.sin(angle)
    centre = np.hypot(x, y)
    outlines = (  # Distance outside each shape, in pixels.
        centre - 0.8 * radius,
        abs(centre - 0.85 * radius) - 0.2 * radius,
        np.maximum(np.minimum(abs(x), abs(y)) - 0.25 * radius, centre - 1.1 * radius),
        np.maximum(y, 0.866 * abs(x) - 0.5 * y) - 0.55 * radius,
    )
    cover = np.clip(0.5 - np.choose(labels[:, None, None], outlines), 0, 1)
    noise = 6 * random.standard_normal(cover.shape, np.float32)
    light = uniform(30, 80) + uniform(60, 150) * cover + noise
    return np.clip(light, 0, 255).astype(np.uint8), labels
