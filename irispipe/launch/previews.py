"""A glimpse of a node's newest output, for the live page."""

from typing import Any

import numpy as np

from irispipe.payload import Payload, columns_of, has_picture
from irispipe.runtime.lifecycle import is_picture, plain

WIDEST = 640


def preview(payload: Payload) -> dict[str, Any]:
    """Return a payload's picture, thinned if it is large, or else the last value of each column."""
    if is_picture(type(payload)):
        picture: Any = payload.picture() if has_picture(type(payload)) else payload
        pixels = np.asarray(picture.pixels)
        if pixels.dtype == np.uint8 and pixels.ndim in (2, 3) and pixels.size:
            step = -(-max(pixels.shape[:2]) // WIDEST)
            return {"pixels": pixels[::step, ::step]}
    values = {}
    for name, value in columns_of(payload).items():
        if isinstance(value, np.ndarray) and value.ndim == 1 and len(value):
            values[name] = plain(value[-1])
        elif isinstance(value, int | float | str | np.generic):
            values[name] = plain(value)
    return {"values": values}
