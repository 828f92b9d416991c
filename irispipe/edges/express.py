"""A copy of an edge's newest message in shared memory, which overtakes the socket.

It saves the two thread wake-ups inside ZeroMQ. Every message still goes through the socket too, and
the receiver uses whichever copy it sees first. So a copy that is missed, overwritten or half
written (which its checksum shows) costs only time.
"""

import contextlib
import mmap
import os
import platform
import struct
import zlib

import trio

USABLE = platform.machine() == "x86_64"
"""Elsewhere a message could be seen before the arrays that it points to, for want of a barrier."""
SIZE_BYTES = 65536
_HEADER = struct.Struct("qII")
_ONE = struct.pack("Q", 1)


class ExpressLane:
    def __init__(self, memory_fd: int, doorbell_fd: int) -> None:
        self._memory = mmap.mmap(memory_fd, SIZE_BYTES)
        self._doorbell = doorbell_fd

    def write(self, number: int, message: bytes, ring: bool) -> None:
        if len(message) <= SIZE_BYTES - _HEADER.size:
            self._memory[_HEADER.size : _HEADER.size + len(message)] = message
            _HEADER.pack_into(self._memory, 0, number, len(message), zlib.crc32(message, number))
            if ring:
                os.write(self._doorbell, _ONE)

    def read(self, number: int) -> bytes | None:
        """Return message `number`, counting from 1, if it is there and whole."""
        written, length, checksum = _HEADER.unpack_from(self._memory)
        if written != number:
            return None
        message = self._memory[_HEADER.size : _HEADER.size + length]
        return message if length and zlib.crc32(message, number) == checksum else None

    async def wait_for_ring(self) -> None:
        with contextlib.suppress(BlockingIOError):
            os.read(self._doorbell, len(_ONE))
        await trio.lowlevel.wait_readable(self._doorbell)

    def clear(self) -> None:
        _HEADER.pack_into(self._memory, 0, 0, 0, 0)

    def close(self) -> None:
        self._memory.close()
