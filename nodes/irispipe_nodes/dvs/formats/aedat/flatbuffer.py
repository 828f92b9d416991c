"""Reads and writes the few kinds of FlatBuffers that AEDAT 4 needs. Damage raises `ValueError`."""

import struct
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray


class FlatBufferTable:
    """Fields are found by their number in the schema, through the table's vtable."""

    def __init__(self, data: bytes, at: int) -> None:
        self._data, self._at = data, at
        self._vtable = at - self._read("i", at)
        self._fields = self._read("H", self._vtable) // 2 - 2

    @classmethod
    def root(cls, data: bytes, identifier: bytes) -> Self:
        """Open a buffer that starts with its size."""
        if data[8:12] != identifier:
            raise ValueError(f"it is marked {data[8:12]!r}, not {identifier!r}")
        return cls(data, 4 + int.from_bytes(data[4:8], "little"))

    def number(self, field: int, code: str, default: int = 0) -> Any:
        """Return a scalar of the `struct` type `code`."""
        return self._read(code, at) if (at := self._place(field)) else default

    def array(self, field: int, dtype: DTypeLike, cut: bool = False) -> NDArray[Any]:
        """Return a view of a vector of scalars or structs. If `cut`, it may end early."""
        start, count = self._vector(field)
        if cut:
            count = min(count, (len(self._data) - start) // np.dtype(dtype).itemsize)
        return np.frombuffer(self._data, dtype, count, start)

    def tables(self, field: int) -> Iterator["FlatBufferTable"]:
        start, _ = self._vector(field)
        for number, offset in enumerate(self.array(field, "<u4").tolist()):
            yield FlatBufferTable(self._data, start + 4 * number + offset)

    def _place(self, field: int) -> int:
        offset = self._read("H", self._vtable + 4 + 2 * field) if field < self._fields else 0
        return int(offset and self._at + offset)

    def _vector(self, field: int) -> tuple[int, int]:
        if not (at := self._place(field)):
            return 0, 0
        at += self._read("I", at)
        return at + 4, self._read("I", at)

    def _read(self, code: str, at: int) -> Any:
        if not 0 <= at <= len(self._data) - struct.calcsize(code):
            raise ValueError("an offset leads outside it")
        return struct.unpack_from(f"<{code}", self._data, at)[0]


def size_prefixed(*parts: bytes) -> bytes:
    body = b"".join(parts)
    return struct.pack("<I", len(body)) + body


def encode_vector(identifier: bytes, count: int, items: bytes) -> bytes:
    """Return a buffer whose root table, at byte 20, has one vector. Its items start at byte 32."""
    root_offset, vtable = struct.pack("<I", 16), struct.pack("<2x3H", 6, 8, 4)
    table_and_count = struct.pack("<iII", 6, 4, count)
    return size_prefixed(root_offset, identifier, vtable, table_and_count, items)
