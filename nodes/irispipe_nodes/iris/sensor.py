"""The IRIS pixel array (Section 2): light in, addresses out, brightest first."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from irispipe import InputError, freeze
from irispipe_nodes.iris.firings import Firings
from irispipe_nodes.iris.noise import Noise
from irispipe_nodes.jit.kernels import kernel

EXPOSURE_NS = 20_000_000
THRESHOLD = 10_000
"""Photoelectrons at which a pixel fires."""
WHITE_RATE_HZ = 512e6
"""Photoelectrons that a white pixel gathers per second at light level 1. With the default threshold
it fires after 1/1024 of the default exposure, so every level of a 10-bit image fires."""
_DIGIT_BITS = 10


def white_time_ns(light: float = 1.0, threshold: float = THRESHOLD) -> float:
    """Return how long a white pixel takes to fire."""
    return 1e9 * threshold / (WHITE_RATE_HZ * light)


@dataclass(frozen=True)
class Sensor:
    """A pixel of level I fires `white_ns` · `white` / I after its exposure begins (Figure 1).

    The paper leaves two cases open. Of equal pixels the lower address fires first, and pixels
    that have not fired by the end of the exposure are flushed then, in address order.
    """

    white: int
    """The level of a white pixel."""
    exposure_ns: int = EXPOSURE_NS
    white_ns: float = white_time_ns()
    noise: Noise | None = None

    @property
    def dark(self) -> int:
        """The highest level that is flushed."""
        return self._dark(self.white)

    def expose(self, images: NDArray[Any], first_frame: int = 0, start_ns: int = 0) -> Firings:
        """Expose `images` (count × height × width, unsigned levels) one straight after another."""
        _, height, width = images.shape
        levels, white = self._sense(images, first_frame)
        dark, charge = self._dark(white), float(white * self.white_ns)
        order = _order(levels, dark)
        t_ns, frame = np.empty(order.size, np.int64), np.empty(order.size, np.uint32)
        _time_firings(
            levels, order, dark, charge, start_ns, self.exposure_ns, first_frame, t_ns, frame
        )
        return Firings(freeze(t_ns), order.ravel(), freeze(frame), width, height)

    def order(self, images: NDArray[Any]) -> NDArray[np.uint32]:
        """Return each frame's addresses in firing order, as count × pixels."""
        levels, white = self._sense(images, 0)
        return _order(levels, self._dark(white))

    def ranks(self, images: NDArray[Any]) -> NDArray[np.uint32]:
        """Return each pixel's place in its frame's firing order, as count × pixels."""
        return _invert(self.order(images))

    def rebuild(self, firings: Firings, start_ns: int) -> NDArray[np.float64]:
        """Return one frame's levels from its firing times. Flushed and missing pixels are 0."""
        delay_ns = firings.t_ns - start_ns
        fired = (delay_ns >= 0) & (delay_ns < self.exposure_ns)
        levels = np.zeros(firings.height * firings.width)
        # Times are rounded down, so the true one is half a nanosecond later on average.
        levels[firings.address[fired]] = self.white * self.white_ns / (delay_ns[fired] + 0.5)
        return levels.reshape(firings.height, firings.width)

    def _dark(self, white: int) -> int:
        return min(int(white * self.white_ns / self.exposure_ns), 2**32)

    def _sense(self, images: NDArray[Any], first_frame: int) -> tuple[NDArray[Any], int]:
        if images.dtype.kind != "u":
            raise InputError(
                f"a sensor takes unsigned levels, not {images.dtype}. "
                "Dataset.from_arrays checks and converts other images."
            )
        levels = images.reshape(len(images), math.prod(images.shape[1:]))
        if self.noise is None:
            return levels, self.white
        return self.noise.add(levels, self.white, first_frame)


def _order(levels: NDArray[Any], dark: int) -> NDArray[np.uint32]:
    order = np.empty(levels.shape, np.uint32)
    _sort_addresses(levels, dark, order)
    return freeze(order)


@kernel
def _sort_addresses(levels: NDArray[Any], dark: int, order: NDArray[np.uint32]) -> None:
    """Stable radix sort by falling level. Images of up to 10 bits take one counting pass."""
    pixels = levels.shape[1]
    top = (1 << _DIGIT_BITS) - 1
    # These indices are unsigned, so numba skips its check for negative ones.
    digits = np.empty(pixels, np.uint16)
    places = np.empty(top + 1, np.uint32)
    for frame in range(len(levels)):
        light, addresses = levels[frame], order[frame]
        bits, passes = np.uint64(0), 1
        for pixel in range(pixels):
            bits |= light[pixel]
        while (bits := bits >> np.uint64(_DIGIT_BITS)) != 0:
            passes += 1
        for done in range(passes):
            for pixel in range(pixels):
                level = light[pixel] if light[pixel] > dark else 0
                digits[pixel] = top - ((level >> done * _DIGIT_BITS) & top)
            places[:] = 0
            for digit in digits:
                places[digit] += 1
            total = 0
            for value in range(top + 1):
                places[value], total = total, total + places[value]
            if done == 0:
                for pixel in range(pixels):
                    addresses[places[digits[pixel]]] = pixel
                    places[digits[pixel]] += 1
            else:
                for address in addresses.copy():
                    addresses[places[digits[address]]] = address
                    places[digits[address]] += 1


@kernel
def _time_firings(
    levels: NDArray[Any],
    order: NDArray[np.uint32],
    dark: int,
    charge: float,
    start_ns: int,
    exposure_ns: int,
    first_frame: int,
    t_ns: NDArray[np.int64],
    frames: NDArray[np.uint32],
) -> None:
    """Fill `t_ns` and `frames`. A pixel fires after `charge` / level, or is flushed if dark."""
    for frame in range(len(levels)):
        rows = slice(frame * order.shape[1], (frame + 1) * order.shape[1])
        light, addresses, times = levels[frame], order[frame], t_ns[rows]
        frames[rows] = first_frame + frame
        for place in range(len(addresses)):
            level = light[addresses[place]]
            delay_ns = int(charge / level) if level > dark else exposure_ns
            times[place] = start_ns + frame * exposure_ns + delay_ns


@kernel
def _invert(order: NDArray[np.uint32]) -> NDArray[np.uint32]:
    ranks = np.empty(order.shape, np.uint32)
    for frame in range(len(order)):
        for place in range(order.shape[1]):
            ranks[frame, order[frame, place]] = place
    return ranks
