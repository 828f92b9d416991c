"""CURVE keys for links between hosts, and the check of a caller's key."""

import os
from pathlib import Path
from typing import Any

import zmq
import zmq.auth
from zmq.utils import z85

from irispipe.edges.channel import serve_socket
from irispipe.errors import InputError
from irispipe.files.rule import check_writable


def secret_file(public_file: Path) -> Path:
    return public_file.with_name(public_file.name + "_secret")


def check_new_keys(folder: Path, name: str) -> Path:
    """Return the path of a host's public key, if it and the secret one may be written."""
    public_file = folder / f"{name}.key"
    check_writable(folder)
    for file in (public_file, secret_file(public_file)):
        if os.path.lexists(file):
            raise InputError(f"{file} exists. Delete it first if this host is to have a new key.")
    return public_file


def create_keys(folder: Path, name: str) -> Path:
    """Write `name.key` and, readable by its owner alone, `name.key_secret`."""
    public_file = check_new_keys(folder, name)
    folder.mkdir(parents=True, exist_ok=True)
    secret_file(public_file).touch(mode=0o600, exist_ok=False)
    zmq.auth.create_certificates(os.fspath(folder), name)
    return public_file


def read_keys(file: Path) -> tuple[bytes, bytes]:
    """Return the public key and the secret one, which is empty in a public file."""
    if not file.is_file():
        raise InputError(f"{file} does not exist. Make keys with `irispipe keys`.", setting="key")
    try:
        public, secret = zmq.auth.load_certificate(file)
    except (OSError, ValueError) as error:
        raise InputError(f"can't read a key from {file}: {error}", setting="key") from None
    keys = [public, secret or b""] if file.name.endswith("_secret") else [public]
    if any(len(key) != 40 or not set(key) <= set(z85.Z85CHARS) for key in keys):
        raise InputError(f"{file} is damaged. Make new keys with `irispipe keys`.", setting="key")
    return public, secret or b""


class KeyChecker:
    """Answers ZeroMQ's authentication requests (RFC 27). Without it any key would be let in.

    Each listening socket gives the one key that it expects as its domain.
    """

    def __init__(self, context: zmq.Context[Any]) -> None:
        self._socket = context.socket(zmq.REP)
        self._socket.bind("inproc://zeromq.zap.01")

    async def serve(self) -> None:
        await serve_socket(self._socket, self._answer)

    def _answer(self) -> None:
        while self._socket.poll(0):
            version, request, domain, _, _, mechanism, *proof = self._socket.recv_multipart()
            known = mechanism == b"CURVE" and z85.encode(proof[0]) == domain
            self._socket.send_multipart([version, request, b"200" if known else b"400", *[b""] * 3])

    def close(self) -> None:
        self._socket.close(linger=0)
