"""Random planes as a hash of seed, run and cell, so that the order of drawing doesn't matter."""

from typing import Any

import numpy as np

MIXER = ((16, 0x7FEB352D), (15, 0x846CA68B), (16, 1))
"""Shifts and factors of Wellons's 32-bit hash, lowbias32."""
MEAN, SCALE = 4 * 127.5, float(np.float32((4 * (256**2 - 1) / 12) ** -0.5))
"""These standardise the sum of a hash's four bytes, which is nearly normal and within ±3.5σ."""


def mix(bits: Any) -> Any:
    for shift, factor in MIXER:
        bits = (bits ^ (bits >> shift)) * factor
    return bits


def draw(seed: Any, count: Any, stream: int, cells: Any) -> Any:
    """Return one number for each of the numbered `cells`. Seed and count are float32 arrays."""
    key = mix(mix(mix(seed.view(np.uint32)) + stream) + count.view(np.uint32))
    bits = mix(mix(cells.astype(np.uint32)) ^ key)
    total = sum((bits >> shift) & 255 for shift in (0, 8, 16, 24))
    return (np.float32(total) - MEAN) * SCALE
