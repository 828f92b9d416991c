"""A ZeroMQ connection to one peer: greeted, watched, and never reconnected in silence.

The listening end is a ROUTER, so that it can tell its peer from anyone else who connects.
High-water marks are off: they bound nothing reliably, and a ROUTER drops at its own. Credits do
that job.
"""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import msgpack
import trio
import zmq
from zmq.utils.monitor import parse_monitor_message

from irispipe.errors import InputError

WIRE_VERSION = 1
MAX_MESSAGE_BYTES = 2**28 + 2**22
MAX_GREETING_BYTES = 4096
HEARTBEAT_MS = 400
SILENCE_MS = 3700
"""Outlasts a cut of 3 s, which TCP's fourth retransmission bridges."""

Lock = contextlib.AbstractContextManager[Any]
_NO_LOCK: Lock = contextlib.nullcontext()
_EVENTS, _POLLIN, _MORE = int(zmq.EVENTS), int(zmq.POLLIN), int(zmq.SNDMORE)
_DENIED = zmq.EVENT_HANDSHAKE_FAILED_AUTH
_GARBLED = zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL | zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
_JOINED = zmq.EVENT_ACCEPTED | zmq.EVENT_HANDSHAKE_SUCCEEDED
_WATCHED = _JOINED | zmq.EVENT_DISCONNECTED | _DENIED | _GARBLED


def _ignore(*_: Any) -> None:
    """Stands in for a callback that nobody needs."""


def allow_many_sockets(context: zmq.Context[Any]) -> None:
    """Lift ZeroMQ's limit of 1,023, before the context's first socket. A channel takes three."""
    context.set(zmq.MAX_SOCKETS, context.get(zmq.SOCKET_LIMIT))


@dataclass
class Curve:
    """Z85 keys for a link between hosts."""

    public: bytes
    secret: bytes
    peer: bytes


class Channel:
    """Calls back from `poll`. Both ends must give the same `terms`, or the dialler is refused."""

    def __init__(
        self,
        context: zmq.Context[Any],
        terms: dict[str, str],
        *,
        listens: bool,
        curve: Curve | None = None,
        silence_ms: int | None = None,
        max_bytes: int = MAX_MESSAGE_BYTES,
    ) -> None:
        self.on_hello: Callable[[], None] = self.welcome
        """A listener's new peer waits for `welcome`."""
        self.on_open: Callable[[dict[str, Any]], None] = _ignore
        self.on_message: Callable[[bytes], None] = _ignore
        self.on_lost: Callable[[str], None] = _ignore
        self.on_refusal: Callable[[str], None] = _ignore
        """A listener turned someone away."""
        self.is_open = False
        self.opened = trio.Event()
        self.replaceable = False
        """Whether a later hello may take the place of the first, as after a restart."""
        self._terms, self._listens = terms, listens
        self._peer: bytes | None = None
        self._peer_fd = -1
        self._accepted: set[int] = set()
        self._connected = self._over = False
        self.socket = socket = context.socket(zmq.ROUTER if listens else zmq.DEALER)
        socket.linger, socket.sndhwm, socket.rcvhwm = 0, 0, 0
        socket.maxmsgsize = max_bytes
        if silence_ms:
            socket.heartbeat_ivl, socket.heartbeat_timeout = HEARTBEAT_MS, silence_ms
        if curve:
            socket.curve_publickey, socket.curve_secretkey = curve.public, curve.secret
            if listens:
                socket.curve_server, socket.zap_domain = True, curve.peer
            else:
                socket.curve_serverkey = curve.peer
        else:
            socket.handshake_ivl = 0  # Within one host, only a suspended job takes long over it.
        self._encrypted = curve is not None
        self.monitor = socket.get_monitor_socket(_WATCHED)

    def listen(self, address: str) -> str:
        try:
            self.socket.bind(address)
        except zmq.ZMQError as error:
            raise InputError(
                f"can't listen on {address}: {zmq.strerror(error.errno or 0)}"
            ) from None
        return str(self.socket.last_endpoint.decode())

    def dial(self, address: str) -> None:
        self.socket.connect(address)
        self.socket.send(msgpack.packb({"irispipe": WIRE_VERSION, **self._terms}))

    def welcome(self, **extra: Any) -> None:
        self.is_open = True
        self.send(msgpack.packb({"irispipe": WIRE_VERSION, **extra}))
        self.opened.set()
        self.on_open(extra)

    def send(self, message: bytes) -> None:
        """Send without waiting. Call `poll` next: a send can swallow the signal of new input."""
        if self.is_open:
            if self._peer:
                self.socket.send(self._peer, _MORE)
            self.socket.send(message, copy=False)  # pyzmq still copies below 64 kB.

    def poll(self) -> None:
        """Handle all input that has come."""
        socket = self.socket
        while socket.get(_EVENTS) & _POLLIN:
            if self._listens and (peer := socket.recv()) != self._peer:
                self._meet(peer)
            elif self.is_open:
                self.on_message(socket.recv())
            elif self._listens:
                socket.recv()
            else:
                self._read_answer(socket.recv())

    def _meet(self, peer: bytes) -> None:
        frame, *_ = self.socket.recv_multipart(copy=False)
        self.watch(poll_first=False)
        if reason := self._object_to(_read_greeting(frame.bytes)):
            self.socket.send_multipart([peer, msgpack.packb({"refused": reason})])
            self.on_refusal(reason)
            return
        # The manual promises SRCFD for TCP alone. libzmq sets it for ipc:// too, on Linux.
        self._peer, self._peer_fd, self.is_open = peer, frame.get(zmq.SRCFD), False
        self._over = False
        self.on_hello()
        if self._peer_fd not in self._accepted:
            self._lose("it left as soon as it had said hello")

    def _object_to(self, hello: dict[str, Any]) -> str | None:
        if "irispipe" not in hello:
            return "its first message was not an irispipe hello"
        if hello["irispipe"] != WIRE_VERSION:
            return f"it speaks wire version {hello['irispipe']!r:.20}, not {WIRE_VERSION}"
        for key, value in self._terms.items():
            if hello.get(key) != value:
                return f"it has another {key}"
        return "this link has a peer already" if self._peer and not self.replaceable else None

    def _read_answer(self, message: bytes) -> None:
        answer = _read_greeting(message)
        if answer.get("irispipe") != WIRE_VERSION:
            self._lose(f"it refused this end, saying: {answer.get('refused', '?')!s:.200}")
        elif not self._over:
            self.is_open = True
            self.opened.set()
            self.on_open(answer)

    def watch(self, poll_first: bool = True) -> None:
        """Handle news of the connection itself, which the data socket does not give."""
        while self.monitor.get(_EVENTS) & _POLLIN:
            news = parse_monitor_message(self.monitor.recv_multipart())
            event, fd = int(news["event"]), news["value"]
            if event == zmq.EVENT_ACCEPTED:
                self._accepted.add(fd)
            elif event == zmq.EVENT_HANDSHAKE_SUCCEEDED:
                self._connected = True
            elif event == zmq.EVENT_DISCONNECTED:
                if poll_first:
                    self.poll()
                self._accepted.discard(fd)
                if fd == self._peer_fd if self._listens else self._connected:
                    self._lose("it went silent, closed the connection or sent an oversized message")
            elif self._encrypted:
                self._note_failed_handshake(event)

    def _note_failed_handshake(self, event: int) -> None:
        if not self._listens:
            unknown = "it does not know this host's key"
            self._lose(unknown if event == _DENIED else "it did not prove to hold the expected key")
        elif event == _DENIED:
            self.on_refusal("its key is unknown")
        else:
            self.on_refusal("it did not complete the CURVE handshake with this host's key")

    def _lose(self, reason: str) -> None:
        self.is_open, self._peer_fd = False, -1
        if not self._over:
            self._over = True
            self.on_lost(reason)

    async def serve(self, lock: Lock = _NO_LOCK) -> None:
        """Handle input as it comes. Give a `lock` if another thread uses the channel too."""
        async with trio.open_nursery() as nursery:
            nursery.start_soon(serve_socket, self.socket, self.poll, lock)
            nursery.start_soon(serve_socket, self.monitor, self.watch, lock)

    def close(self, linger_ms: int = 0) -> None:
        with contextlib.suppress(zmq.ZMQError):
            self.socket.disable_monitor()
        self.is_open = False
        self.monitor.close(linger=0)
        self.socket.close(linger=linger_ms)


async def serve_socket(
    socket: zmq.Socket[bytes], drain: Callable[[], None], lock: Lock = _NO_LOCK
) -> None:
    """Call `drain` when there may be input. The descriptor signals edges, so it must take all."""
    fd = socket.fileno()
    while True:
        with lock:
            drain()
        await trio.lowlevel.wait_readable(fd)


def _read_greeting(message: bytes) -> dict[str, Any]:
    with contextlib.suppress(ValueError):
        if len(message) <= MAX_GREETING_BYTES and isinstance(it := msgpack.unpackb(message), dict):
            return it
    return {}
