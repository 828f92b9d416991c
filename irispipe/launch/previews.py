"""A glimpse of a node's newest output, for the live page."""

from typing import Any

import numpy as np

from irispipe.payload import Payload
from irispipe.runtime.lifecycle import is_picture, plain

WIDEST = 640


def preview(payload: Payload) -> dict[str, Any]:
    """Return a payload's picture, thinned if it is large, or else the last value of each column."""
    source: Any = payload
    if is_picture(type(payload)):
        pixels = np.asarray((source.picture() if hasattr(source, "picture") else source).pixels)
        if pixels.dtype == np.uint8 and pixels.ndim in (2, 3) and pixels.size:
            step = -(-max(pixels.shape[:2]) // WIDEST)
            return {"pixels": pixels[::step, ::step]}
    fields = {field.name: getattr(payload, field.name) for field in payload.payload_fields}
    values = {}
    for name, value in (source.columns() if hasattr(source, "columns") else fields).items():
        if isinstance(value, np.ndarray) and value.ndim == 1 and len(value):
            values[name] = plain(value[-1])
        elif isinstance(value, int | float | str | np.generic):
            values[name] = plain(value)
    return {"values": values}
