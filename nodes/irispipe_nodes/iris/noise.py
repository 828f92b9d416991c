"""Sensor noise. It changes the light, so that a perfect sensor fires when a noisy one would."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from irispipe import freeze

_FINE_WHITE, _FINE_TOP = 2**27, 2**30 - 1
"""Noisy light is held to 27 bits of white, with room for eight times white."""
_GAINS, _SHOTS, _BITS = range(3)
"""Each kind of noise has its own stream of random numbers."""


@dataclass(frozen=True)
class Noise:
    """Every draw depends on the seed, the frame's number and the address alone."""

    gain: float = 0.0
    """Fixed-pattern noise: the relative standard deviation of the pixels' sensitivities."""
    electrons: float | None = None
    """Shot noise: a pixel fires at this many photoelectrons, which arrive at random."""
    bits: int | None = None
    """Section 6.4: this many of a level's top bits are kept, and the rest are random."""
    seed: int = 0

    def add(self, levels: NDArray[Any], white: int, first_frame: int) -> tuple[NDArray[Any], int]:
        """Return noisy `levels` (frames × pixels), and the level of white on their scale."""
        if self.bits is not None and self.bits < white.bit_length():
            levels = self._randomise(levels, white.bit_length() - self.bits, first_frame)
        if not self.gain and self.electrons is None:
            return levels, white
        light = levels * (_gains(self.gain, self.seed, levels.shape[1]) * (_FINE_WHITE / white))
        if self.electrons is not None:
            for frame, row in enumerate(light, first_frame):
                # The time until the n-th event of a Poisson process has a gamma distribution.
                random = np.random.default_rng([self.seed, _SHOTS, frame])
                row *= self.electrons / random.standard_gamma(self.electrons, len(row))
        return freeze(light.clip(0, _FINE_TOP).astype(np.uint32)), _FINE_WHITE

    def _randomise(self, levels: NDArray[Any], low_bits: int, first_frame: int) -> NDArray[Any]:
        frames, pixels = levels.shape
        words = -(-pixels * levels.itemsize // 8)
        stream = np.random.PCG64([self.seed, _BITS]).advance(first_frame * words)
        draws = stream.random_raw((frames, words)).view(levels.dtype)[:, :pixels]
        noisy: NDArray[Any] = levels ^ (draws & (2**low_bits - 1))
        return freeze(noisy)


@lru_cache(4)
def _gains(deviation: float, seed: int, pixels: int) -> NDArray[np.float64]:
    return 1 + deviation * np.random.default_rng([seed, _GAINS]).standard_normal(pixels)
