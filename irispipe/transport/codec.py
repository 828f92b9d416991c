"""Payloads as msgpack-ready data. `docs/wire-format.md` specifies the result."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from irispipe.payload import NUMERIC_KINDS, Payload

Store = Callable[[NDArray[Any]], int | None]
"""Puts an array in shared memory and returns its offset, or declines."""
Fetch = Callable[[int, int], NDArray[np.uint8]]
"""Returns the bytes of shared memory at an offset and of a length."""


def encode_array(array: NDArray[Any], store: Store | None = None) -> list[Any]:
    offset = store(array) if store else None
    data = array.tobytes() if offset is None else offset
    return [_dtype_name(array.dtype), list(array.shape), data]


@lru_cache(maxsize=64)
def _dtype_name(dtype: np.dtype[Any]) -> str:
    return dtype.str


@lru_cache(maxsize=64)
def _named_dtype(name: str) -> np.dtype[Any]:
    if not isinstance(name, str) or len(name) > 4 or name[1:2] not in NUMERIC_KINDS:
        raise ValueError(f'expected an element type such as "<u2", not {name!r:.40}')
    return np.dtype(name)


def decode_array(encoded: Any, fetch: Fetch | None = None) -> NDArray[Any]:
    """View the received bytes. Nothing is allocated, whatever shape is claimed."""
    name, shape, data = encoded
    dtype = _named_dtype(name)
    if fetch and type(data) is int:
        data = fetch(data, math.prod(shape) * dtype.itemsize)
    array: NDArray[Any] = np.frombuffer(data, dtype)
    if len(shape) == 1 and shape[0] == len(array):
        return array
    if min(shape, default=0) < 0:
        raise ValueError(f"an array can't have the shape {shape}")
    return array.reshape(shape)


def encode_payload(payload: Payload, store: Store | None = None) -> dict[str, Any]:
    values = payload.__dict__
    encoded = {}
    for name, kind, _, _ in payload.payload_fields:
        value = values[name]
        if kind is np.ndarray and value is not None:
            value = encode_array(value, store)
        elif isinstance(value, Payload):
            value = encode_payload(value, store)
        encoded[name] = value
    return encoded


def decode_payload(
    payload_type: type[Payload], encoded: dict[str, Any], fetch: Fetch | None = None
) -> Payload:
    for name, kind, _, _ in payload_type.payload_fields:
        if kind is np.ndarray:
            if (value := encoded.get(name)) is not None:
                encoded[name] = decode_array(value, fetch)
        elif issubclass(kind, Payload) and encoded.get(name) is not None:
            encoded[name] = decode_payload(kind, encoded[name], fetch)
    return payload_type(**encoded)
