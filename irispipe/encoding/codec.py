"""Payloads as msgpack-ready data. `docs/wire-format.md` specifies the result."""

import math
from collections.abc import Callable, Sequence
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
    """Turns one type of payload into a list of its fields, and back.

    Both functions are generated, as dataclasses do: a loop over the fields is much slower.
    """

    def __init__(
        self, payload_type: type[Payload], store: Store | None = None, fetch: Fetch | None = None
    ) -> None:
        names: dict[str, Any] = {"make": payload_type._from_fields, "store": store, "fetch": fetch}
        names |= {"encode_array": encode_array, "decode_array": decode_array}
        encoded, received, decoded = [], [], []
        for index, field in enumerate(payload_type.payload_fields):
            sent, got = f"payload.{field.name}", f"field{index}"
            forms = [sent, got]
            if field.kind is np.ndarray:
                forms = [f"encode_array({sent}, store)", f"decode_array({got}, fetch)"]
            elif issubclass(field.kind, Payload):
                names[f"codec{index}"] = Codec(field.kind, store, fetch)
                forms = [f"codec{index}.encode({sent})", f"codec{index}.decode({got})"]
            encoded.append(
                f"None if {sent} is None else {forms[0]}" if field.optional else forms[0]
            )
            decoded.append(f"None if {got} is None else {forms[1]}" if field.optional else forms[1])
            received.append(got)
        exec(f"def encode(payload): return [{', '.join(encoded)}]", names)
        unpack = f"[{', '.join(received)}] = fields"
        exec(f"def decode(fields): {unpack}; return make({', '.join(decoded)})", names)
        self.encode: Callable[[Payload], list[Any]] = names["encode"]
        self.decode: Callable[[Sequence[Any]], Payload] = names["decode"]
