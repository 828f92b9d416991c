"""Turns another node's pictures or bins into the light on a sensor."""

import numpy as np
from numpy.typing import NDArray

from irispipe import InputError, freeze
from irispipe_nodes.dvs.events import Bin
from irispipe_nodes.picture import Picture


def light_of(view: Picture | Bin) -> tuple[NDArray[np.uint16], int]:
    """Return levels (height × width) and the level of white.

    Colour is R + G + B. In a bin, a pixel's level is |ON events − OFF events|, up to 255.
    """
    if isinstance(view, Bin):
        return freeze(np.abs(view.counts).clip(0, 255).astype(np.uint16)), 255
    if not view.pixels.size:
        raise InputError(f"the picture at {view.t_us} µs has no pixels")
    channels = np.atleast_3d(view.pixels)
    return freeze(channels.sum(axis=2, dtype=np.uint16)), 255 * channels.shape[2]


def check_same_size(first: tuple[int, ...], shape: tuple[int, ...], t_ns: int) -> None:
    if shape != first:
        raise InputError(
            f"the picture at {t_ns // 1000} µs is {shape[1]}×{shape[0]}, but the first was "
            f"{first[1]}×{first[0]}. A sensor has one size: resize the pictures upstream."
        )
