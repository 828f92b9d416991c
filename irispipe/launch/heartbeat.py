"""Shows whether a worker is alive, by ZeroMQ's heartbeats, which need no Python at either end.

The heartbeats have a connection of their own that carries nothing else. A missed one breaks the
connection, as may happen when the whole job is suspended, and this connection alone can be made
again without loss.
"""

from typing import Any

import zmq

from irispipe.edges.channel import HEARTBEAT_MS

TIMEOUT_MS = 2 * HEARTBEAT_MS
HANDSHAKE_BYTES = 256


def answer_heartbeats(context: zmq.Context[Any], address: str) -> zmq.Socket[bytes]:
    """Return a listening socket that only has to stay open. It is never read."""
    socket: zmq.Socket[bytes] = context.socket(zmq.PULL)
    socket.linger, socket.rcvhwm, socket.maxmsgsize = 0, 1, HANDSHAKE_BYTES
    socket.bind(address)
    return socket


class HeartbeatProbe:
    def __init__(self, context: zmq.Context[Any]) -> None:
        self._socket = socket = context.socket(zmq.PUSH)
        socket.linger, socket.immediate = 0, True  # It is then writable only while connected.
        socket.heartbeat_ivl, socket.heartbeat_timeout = HEARTBEAT_MS, TIMEOUT_MS

    def dial(self, address: str) -> None:
        self._socket.connect(address)

    def is_beating(self) -> bool:
        return bool(self._socket.get(zmq.EVENTS) & zmq.POLLOUT)

    def close(self) -> None:
        self._socket.close()
