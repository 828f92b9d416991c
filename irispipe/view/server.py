"""Serves a few read-only pages on loopback, from a thread and a trio loop of its own.

Hypercorn shields its writes from cancellation. On the launcher's loop, a browser that had stopped
reading would therefore keep a run from ending.
"""

import logging
import re
import socket
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, Self

import trio
from hypercorn.config import Config, Sockets
from hypercorn.trio.run import worker_serve
from hypercorn.utils import wrap_app

Pages = Mapping[str, tuple[str, Callable[[], bytes]]]
"""By path: the media type, and what makes the content."""
# Any port, since a tunnel may change it. Another name means a site that has rebound its own to us.
_OWN_HOST = re.compile(rb"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
_HEADERS = [
    (b"cache-control", b"no-store"),
    (b"x-content-type-options", b"nosniff"),
    (b"x-frame-options", b"DENY"),
    (b"cross-origin-resource-policy", b"same-origin"),
]


class Server:
    def __init__(self, pages: Pages) -> None:
        self._pages = pages
        self._thread = threading.Thread(
            target=trio.run, args=[self._serve], name="irispipe view", daemon=True
        )
        self._started, self._stop = threading.Event(), trio.Event()

    def __enter__(self) -> Self:
        self._socket = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}/"
        self._thread.start()
        self._started.wait()
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(trio.RunFinishedError):
            self._token.run_sync_soon(self._stop.set)
        self._thread.join(0.5)

    async def _serve(self) -> None:
        self._token = trio.lowlevel.current_trio_token()
        self._started.set()
        config = Config()
        config.graceful_timeout = 0
        config.errorlog = logging.getLogger("irispipe.view")
        await worker_serve(
            wrap_app(self._answer, config.wsgi_max_body_size, "asgi"),
            config,
            sockets=Sockets([], [self._socket], []),
            shutdown_trigger=self._stop.wait,
        )

    async def _answer(self, scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] == "lifespan":
            for stage in ("startup", "shutdown"):
                await receive()
                await send({"type": f"lifespan.{stage}.complete"})
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            status, media_type, body = self._respond(scope)
            headers = [(b"content-type", f"{media_type}; charset=utf-8".encode()), *_HEADERS]
            headers.append((b"content-length", b"%d" % len(body)))
            await send({"type": "http.response.start", "status": status, "headers": headers})
            await send({"type": "http.response.body", "body": body})

    def _respond(self, scope: Any) -> tuple[int, str, bytes]:
        if not _OWN_HOST.fullmatch(dict(scope["headers"]).get(b"host", b"")):
            return 403, "text/plain", b"Open this page as 127.0.0.1 or localhost."
        if scope["method"] not in ("GET", "HEAD"):
            return 405, "text/plain", b"This page can only be read."
        if scope["path"] not in self._pages:
            return 404, "text/plain", b"There is no such page."
        media_type, make = self._pages[scope["path"]]
        return 200, media_type, make()
