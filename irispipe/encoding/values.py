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


def _extend(value: Any) -> Any:
    match value:
        case np.generic():
            return value.item()
        case np.ndarray() if value.dtype.kind in NUMERIC_KINDS:
            return msgpack.ExtType(
                ARRAY, pack_value(encode_array(value.astype(value.dtype.newbyteorder("="))))
            )
        case PurePath():
            return msgpack.ExtType(PATH, pack_value(str(value)))
        case tuple():
            return msgpack.ExtType(TUPLE, pack_value(list(value)))
        case Payload():
            return msgpack.ExtType(
                PAYLOAD, pack_value([type(value), Codec(type(value)).encode(value)])
            )
        case type():
            return msgpack.ExtType(CLASS, pack_value(name_class(value)))
        case Mapping():
            return dict(value)
    raise TypeError(f"a {type(value).__name__} can't be sent to another process")


def unpack_value(packed: bytes, *, import_classes: bool = False) -> Any:
    """Undo `pack_value`. Only a launcher's word to its own workers may name code to import."""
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
