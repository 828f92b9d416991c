"""Payloads as msgpack-ready data. `docs/wire-format.md` specifies the result."""

import math
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from irispipe.payload import Payload

Store = Callable[[NDArray[Any]], int | None]
"""Puts an array in shared memory and returns its offset, or declines."""
Fetch = Callable[[np.dtype[Any], int, int], NDArray[Any]]
"""Returns a number of elements of shared memory, from an offset."""
SMALLEST_STORED_BYTES = 8192

_NAMES = {dtype: dtype.str for dtype in map(np.dtype, "?bhiqBHIQefdgFDG")}
_DTYPES = {name: np.dtype(name) for name in _NAMES.values()}
_DTYPES |= {name.replace("|", "<"): dtype for name, dtype in _DTYPES.items()}


def encode_array(array: NDArray[Any], store: Store | None = None) -> tuple[Any, ...]:
    offset = store(array) if store and array.nbytes >= SMALLEST_STORED_BYTES else None
    return _NAMES[array.dtype], array.shape, array.tobytes() if offset is None else offset


def decode_array(encoded: Any, fetch: Fetch | None = None) -> NDArray[Any]:
    """View the received bytes. Nothing is allocated, whatever shape is claimed."""
    name, shape, data = encoded
    if (dtype := _DTYPES.get(name)) is None:
        raise ValueError(f'expected a little-endian element type such as "<u2", not {name!r:.40}')
    if type(data) is int and fetch:
        array = fetch(dtype, math.prod(shape), data)
    else:
        array = np.frombuffer(data, dtype)
    if array.shape == shape:
        return array
    if min(shape, default=0) < 0:
        raise ValueError(f"an array can't have the shape {shape}")
    return array.reshape(shape)


class Codec:
    """Turns one type of payload into a list of its fields, and back."""

    def __init__(
        self, payload_type: type[Payload], store: Store | None = None, fetch: Fetch | None = None
    ) -> None:
        self._type, self._store, self._fetch = payload_type, store, fetch
        fields = payload_type.payload_fields
        # With two names more it returns a tuple for any number of fields.
        self._values_of = attrgetter(*(field.name for field in fields), "nbytes", "nbytes")
        self._arrays = [index for index, field in enumerate(fields) if field.kind is np.ndarray]
        self._nested = [
            (index, Codec(field.kind, store, fetch))
            for index, field in enumerate(fields)
            if issubclass(field.kind, Payload)
        ]

    def encode(self, payload: Payload) -> list[Any]:
        *values, _, _ = self._values_of(payload)
        for index in self._arrays:
            if (array := values[index]) is not None:
                values[index] = encode_array(array, self._store)
        for index, codec in self._nested:
            if values[index] is not None:
                values[index] = codec.encode(values[index])
        return values

    def decode(self, encoded: Sequence[Any]) -> Payload:
        values = [*encoded]
        for index in self._arrays:
            if (array := values[index]) is not None:
                values[index] = decode_array(array, self._fetch)
        for index, codec in self._nested:
            if values[index] is not None:
                values[index] = codec.decode(values[index])
        return self._type(*values)
