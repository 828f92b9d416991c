"""msgpack for settings, facts and commands: plain data, paths, arrays, payloads and classes."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path, PurePath
from typing import Any

import msgpack
import numpy as np

from irispipe.encoding.codec import Codec, decode_array, encode_array
from irispipe.fields import NUMERIC_KINDS
from irispipe.payload import Payload
from irispipe.registry import find_class, name_class

ARRAY, PATH, TUPLE, PAYLOAD, CLASS = range(5)


def pack_value(value: Any) -> bytes:
    packed: bytes = msgpack.packb(
        value, default=_extend, strict_types=True, unicode_errors="surrogateescape"
    )
    return packed


def _extension(code: int, content: Any) -> Any:
    return msgpack.ExtType(code, pack_value(content))


def _extend(value: Any) -> Any:
    """Turn a value that msgpack doesn't know into one that it does."""
    match value:
        case np.generic():
            return value.item()
        case np.ndarray() if value.dtype.kind in NUMERIC_KINDS:
            return _extension(ARRAY, encode_array(value.astype(value.dtype.newbyteorder("="))))
        case PurePath():
            return _extension(PATH, str(value))
        case tuple():
            return _extension(TUPLE, list(value))
        case Payload():
            return _extension(PAYLOAD, [type(value), Codec(type(value)).encode(value)])
        case type():
            return _extension(CLASS, name_class(value))
        case Mapping():
            return dict(value)
    raise TypeError(f"a {type(value).__name__} can't be sent to another process")


def unpack_value(packed: bytes, *, import_classes: bool = False) -> Any:
    """Undo `pack_value`. Set `import_classes` only for trusted data: importing runs code."""
    return msgpack.unpackb(
        packed,
        ext_hook=partial(_restore, import_classes),
        strict_map_key=False,
        unicode_errors="surrogateescape",
    )


def _restore(import_classes: bool, code: int, packed: bytes) -> Any:
    value = unpack_value(packed, import_classes=import_classes)
    if code == ARRAY:
        return decode_array(value)
    if code == PATH:
        return Path(value)
    if code == TUPLE:
        return tuple(value)
    if code == PAYLOAD:
        return Codec(value[0]).decode(value[1])
    if code == CLASS and import_classes:
        return find_class(value, Path())
    raise ValueError(f"msgpack extension {code} is not allowed here")
